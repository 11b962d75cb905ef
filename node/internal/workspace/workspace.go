// Package workspace decides what an agent's edits do to its files: from the
// drafts so far, a codebase's trees and an edit, to new drafts and conflicts.
// It has no lock, disk or clock. Its caller stores each Update, then applies it.
//
// Agents write whole files from memory, and a workspace moves to the head after
// a merge or a conflict. So each path remembers what the agent last read or wrote
// there. A write is an edit of that, and is merged with what the agent has not
// seen. Otherwise it would silently undo other agents' work.
package workspace

import (
	"iter"
	"maps"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
)

// Source is all that a workspace reads from outside.
type Source interface {
	// Version returns the tree of a version of the codebase.
	Version(number uint64) (gitobj.Tree, error)
	// Blob returns content that an earlier Update added.
	Blob(hash gitobj.Hash) ([]byte, error)
	// MergeRules says how files are merged onto a tree.
	MergeRules(tree gitobj.Tree) rebase.Rules
	// LastChange finds the latest change to a file up to a version, or gives nil if it is as it was imported.
	LastChange(upTo uint64, path string) (*Landed, error)
	// Normalize gives content the line ends that git would store at a path, where stored has landed.
	Normalize(rules gitobj.Files, path string, content []byte, stored gitobj.Entry) ([]byte, error)
	// LastAuthor finds who last changed a symbol in the versions (after, upTo], or gives nil.
	LastAuthor(after, upTo uint64, path, symbol string) (*Author, error)
}

// Author is who landed a version, and what for.
type Author struct{ Agent, Alias, Intent string }

// Workspace is a version of a codebase with one agent's edits on top. It holds
// no file content, and is not safe for concurrent use.
type Workspace struct {
	// Header changes only through Apply.
	Header
	source Source

	// drafts has one for every file that was ever written, also if it has landed since.
	drafts map[string]Draft
	// modified lists, in order, the paths whose draft is modified.
	modified []string
	// The sums below let an edit cost what it changes, however many drafts there are.
	totals
	// editedUnder counts, for each folder, the edited files that exist anywhere below it.
	editedUnder map[string]int
	// uses counts how often the drafts name each blob.
	uses map[gitobj.Hash]int
	// sizes holds the blobs that Updates have added.
	sizes map[gitobj.Hash]int

	// base and view, without and with the edits, are made on first use. An edit drops view.
	base, view *gitobj.Tree
	// quoted holds, by path and symbol, the blob from which the agent was last given that symbol alone.
	quoted map[string]map[string]gitobj.Hash
	read   readings
	// reopened says that the workspace was loaded, and so has lost its readings.
	reopened bool
}

// New returns a workspace with no drafts.
func New(source Source, h Header) *Workspace {
	w := Load(source, h, nil, nil)
	w.reopened = false
	return w
}

// Load returns a workspace from what its Updates stored. sizes has the length of each blob.
func Load(source Source, h Header, drafts map[string]Draft, sizes map[gitobj.Hash]int) *Workspace {
	w := &Workspace{
		source:      source,
		drafts:      map[string]Draft{},
		editedUnder: map[string]int{},
		uses:        map[gitobj.Hash]int{},
		sizes:       map[gitobj.Hash]int{},
		quoted:      map[string]map[string]gitobj.Hash{},
		read:        readings{},
		reopened:    true,
	}
	w.Apply(w.updateFor(h, drafts, nil))
	for hash, size := range sizes {
		w.sizes[hash] = size
		w.bytes += size
	}
	return w
}

// Draft returns what is kept for a path, or the zero Draft.
func (w *Workspace) Draft(path string) Draft { return w.drafts[path] }

// Drafted lists the paths that have a draft, in no order.
func (w *Workspace) Drafted() iter.Seq[string] { return maps.Keys(w.drafts) }

// Modified lists, in order, the paths that are changed or have a conflict. The
// list holds until the next Apply, and the caller must not change it.
func (w *Workspace) Modified() []string { return w.modified }

// Blobs lists the content that the drafts keep alive, in no order.
func (w *Workspace) Blobs() iter.Seq[gitobj.Hash] { return maps.Keys(w.sizes) }

// Names reports whether some draft refers to that content.
func (w *Workspace) Names(hash gitobj.Hash) bool { return w.uses[hash] > 0 }

// Size is the length of one of Blobs, or else 0.
func (w *Workspace) Size(hash gitobj.Hash) int { return w.sizes[hash] }

// Bytes is the length of all Blobs.
func (w *Workspace) Bytes() int { return w.bytes }

// HasConflicts reports whether any conflict is open.
func (w *Workspace) HasConflicts() bool { return len(w.CrossFile) > 0 || w.conflictedFiles > 0 }

// Trees returns the workspace's version without its edits, and with them. The
// first call after an edit takes time for every modified file.
func (w *Workspace) Trees() (base, view gitobj.Tree, err error) {
	base, err = w.baseTree()
	if err != nil {
		return base, view, err
	}
	if w.view == nil {
		view, err = base.With(w.puts())
		if err != nil {
			return base, view, err
		}
		w.view = &view
	}
	return base, *w.view, nil
}

func (w *Workspace) baseTree() (gitobj.Tree, error) {
	if w.base == nil {
		base, err := w.Version(w.Base)
		if err != nil {
			return base, err
		}
		w.base = &base
	}
	return *w.base, nil
}

func (w *Workspace) puts() []gitobj.Put {
	var puts []gitobj.Put
	for _, path := range w.modified {
		if d := w.drafts[path]; d.Edited != nil {
			puts = append(puts, gitobj.Put{Path: path, Entry: *d.Edited})
		}
	}
	return puts
}

// Version returns a version's tree, as WithBlobs does.
func (w *Workspace) Version(number uint64) (gitobj.Tree, error) {
	tree, err := w.source.Version(number)
	return w.WithBlobs(tree), err
}

// WithBlobs returns a tree that can also read the workspace's content. To use
// that tree is to use the workspace.
func (w *Workspace) WithBlobs(tree gitobj.Tree) gitobj.Tree { return tree.Over(w.blob) }

func (w *Workspace) blob(hash gitobj.Hash) ([]byte, error) {
	if _, held := w.sizes[hash]; !held {
		return nil, nil
	}
	return w.source.Blob(hash)
}

// Head is a version that a workspace can move to.
type Head struct {
	Version uint64
	Tree    gitobj.Tree
	Rules   rebase.Rules
}

// HeadAt describes a version with that tree.
func (w *Workspace) HeadAt(version uint64, tree gitobj.Tree) Head {
	return Head{version, w.WithBlobs(tree), w.source.MergeRules(tree)}
}
