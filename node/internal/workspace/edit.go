package workspace

import (
	"errors"
	"maps"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// Edit is a change to a workspace that takes effect whole, or not at all. After
// an error it must be dropped.
type Edit struct {
	w      *Workspace
	header Header
	base   gitobj.Tree
	// drafts and blobs are those that the edit has made.
	drafts      map[string]Draft
	blobs       map[gitobj.Hash][]byte
	wrote       bool
	staleQuotes []quote
}

// Begin starts an edit, which changes nothing until it is finished and applied.
func (w *Workspace) Begin() (*Edit, error) {
	base, err := w.baseTree()
	return &Edit{w: w, header: w.Header, base: base, drafts: map[string]Draft{}, blobs: map[gitobj.Hash][]byte{}}, err
}

// Paths lists those that the edit has touched, in no order.
func (e *Edit) Paths() []string { return slices.Collect(maps.Keys(e.drafts)) }

// Changes says how some paths would differ from the base after the edit. The
// tree can read both sides of each.
func (e *Edit) Changes(paths []string) (changes []gitobj.Change, content gitobj.Tree, err error) {
	content = e.base.Over(func(hash gitobj.Hash) ([]byte, error) {
		if blob, ok := e.blobs[hash]; ok {
			return blob, nil
		}
		return e.w.blob(hash)
	})
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		if d := e.draft(path); d.Edited != nil {
			before, err := e.base.File(path)
			if err != nil {
				return nil, content, err
			}
			changes = append(changes, gitobj.Change{Path: path, Before: before, After: *d.Edited})
		}
	}
	return changes, content, nil
}

func (e *Edit) draft(path string) Draft {
	if d, ok := e.drafts[path]; ok {
		return d
	}
	return e.w.drafts[path]
}

func (e *Edit) update(path string, change func(*Draft)) {
	d := e.draft(path)
	change(&d)
	e.drafts[path] = d
}

func (e *Edit) load(entry gitobj.Entry) (rebase.File, error) {
	if content, ok := e.blobs[entry.Hash]; ok && entry.HasBlob() {
		return rebase.File{Entry: entry, Content: content}, nil
	}
	return rebase.Load(e.base, entry)
}

// keep holds on to a file's content, for as long as a draft names it.
func (e *Edit) keep(file rebase.File) *gitobj.Entry {
	if file.HasBlob() && file.Content != nil {
		e.blobs[file.Hash] = file.Content
	}
	return &file.Entry
}

// current is the file as the workspace shows it.
func (e *Edit) current(path string) (rebase.File, error) {
	entry, err := e.entry(path)
	if err != nil {
		return rebase.File{}, err
	}
	return e.load(entry)
}

// entry is current without the content.
func (e *Edit) entry(path string) (gitobj.Entry, error) {
	if d := e.draft(path); d.Edited != nil {
		return *d.Edited, nil
	}
	return e.base.File(path)
}

// seenAndCurrent is the file as the agent last saw it, and as the workspace shows it.
func (e *Edit) seenAndCurrent(path string) (seen, current rebase.File, err error) {
	entry, err := e.w.seenEntry(path, e.draft(path))
	if err != nil {
		return seen, current, err
	}
	seen, seenErr := e.load(entry)
	current, currentErr := e.current(path)
	return seen, current, errors.Join(seenErr, currentErr)
}

func (w *Workspace) seenEntry(path string, d Draft) (gitobj.Entry, error) {
	if d.Seen != nil {
		return *d.Seen, nil
	}
	origin, err := w.Version(w.Origin)
	if err != nil {
		return gitobj.Entry{}, err
	}
	return origin.File(path)
}

func (e *Edit) facts(path string, file rebase.File) (*syntax.Facts, error) {
	return state.FactsOf(e.base, path, file.Entry, file.Content)
}

func (e *Edit) diff(path string, before, after rebase.File) ([]SymbolChange, error) {
	old, oldErr := e.facts(path, before)
	current, err := e.facts(path, after)
	var changes []SymbolChange
	for _, c := range syntax.Diff(old, current) {
		changes = append(changes, SymbolChange{c.QualifiedName, c.Kind, c.Change})
	}
	return changes, errors.Join(oldErr, err)
}

// put makes a file what the workspace shows at a path.
func (e *Edit) put(path string, file rebase.File) error {
	if len(file.Content) > state.MaxFileSize {
		return errTooLarge(path)
	}
	entry, err := e.base.File(path)
	if err != nil {
		return err
	}
	if entry == file.Entry {
		e.update(path, func(d *Draft) { d.Edited, d.Symbols = nil, nil })
		return nil
	}
	symbols, err := e.diff(path, rebase.File{Entry: entry}, file)
	edited := e.keep(file)
	e.update(path, func(d *Draft) { d.Edited, d.Symbols = edited, symbols })
	return err
}

func errTooLarge(path string) error {
	return fault.New(fault.Invalid, "%q would be over the limit of 50 MiB for one file: split it, or keep it outside the codebase", path)
}

// setSeen notes that the agent knows a file to be so.
func (e *Edit) setSeen(path string, file rebase.File) {
	seen := e.keep(file)
	e.update(path, func(d *Draft) { d.Seen = seen })
}

func errNoFile(path string) error {
	return fault.New(fault.NotFound, "there is no file %q in this session: FileList shows what there is", path)
}
