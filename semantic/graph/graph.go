// Package graph resolves the references between the files of one tree: who
// calls what, which tests reach it, what a change can affect, and whether two
// changes that merge as text still agree.
//
// A Graph stores no edges between symbols. It holds each file's facts, where its
// imports lead and an index from names to files, and resolves what a question
// needs when it is asked. A change revisits only the files whose imports it may redirect.
package graph

import (
	"iter"
	"path"
	"slices"
	"strings"
	"sync"

	iradix "github.com/hashicorp/go-immutable-radix/v2"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// File is one file of a tree.
type File struct {
	Path string
	Blob [20]byte
	// Facts is nil for a file that has no grammar.
	Facts *syntax.Facts
	// Manifest is the file's content if IsManifest(Path).
	Manifest []byte
}

// Graph is the symbol graph of one tree. It is immutable and safe for concurrent use.
type Graph struct {
	files     *iradix.Tree[*file]
	manifests *iradix.Tree[*manifest]
	index     index
	layout    *layout
	// named lists the manifests by the names of their projects.
	named func() map[projectName][]*manifest
	// probes is nil except in a tracer's graph, which only one goroutine uses.
	probes *[]key

	// A crowded index is built anew once, for all the graphs that are made from this one.
	renewOnce sync.Once
	renewed   index
}

// file is a File with what follows from its path.
type file struct {
	File
	*refs.Table        // never nil
	family      family // empty unless it is code
	dir         string // "." for the root
	loading     loading
}

var noReferences refs.Table

func newFile(f File) *file {
	out := &file{File: f, Table: &noReferences, dir: path.Dir(f.Path)}
	if f.Facts != nil {
		out.Table, out.family = &f.Facts.Refs, familyOf(f.Facts.Language)
	}
	return out
}

func (f *file) text(id refs.NameID) string { return f.Names.At(id) }

// New builds the graph of a tree. Of files with one path, the last counts.
func New(files []File) *Graph {
	all, manifests := iradix.New[*file]().Txn(), iradix.New[*manifest]().Txn()
	for _, f := range files {
		all.Insert([]byte(f.Path), newFile(f))
		if IsManifest(f.Path) {
			manifests.Insert([]byte(f.Path), parseManifest(f.Path, f.Manifest))
		}
	}
	g := &Graph{files: all.Commit(), manifests: manifests.Commit(), layout: &layout{}}
	g.named = byName(g.manifests)
	// Following imports takes an index, and the whole index takes where they lead.
	g.index = newIndex(g.under(""), (*file).appendModuleKeys)
	t := g.newTracer()
	for f := range g.under("") {
		f.loading = t.loadingOf(f)
	}
	g.index = g.wholeIndex()
	return g
}

// With returns the graph of the tree without the paths in remove and with the
// files in put. It shares all else with g, which stays as it is.
func (g *Graph) With(put []File, remove []string) *Graph {
	if len(put) == 0 && len(remove) == 0 {
		return g
	}
	files, manifests := g.files.Txn(), g.manifests.Txn()
	var edits []edit
	for _, p := range remove {
		if old, ok := files.Delete([]byte(p)); ok {
			manifests.Delete([]byte(p))
			edits = append(edits, edit{before: old})
		}
	}
	for _, f := range put {
		next := newFile(f)
		old, _ := files.Insert([]byte(f.Path), next)
		if old != nil {
			next.loading = old.loading
		}
		if IsManifest(f.Path) {
			manifests.Insert([]byte(f.Path), parseManifest(f.Path, f.Manifest))
		}
		edits = append(edits, edit{old, next})
	}
	out := &Graph{files: files.Commit(), manifests: manifests.Commit(), layout: g.layout, named: g.named}
	out.setIndex(g.indexToEdit(), edits)
	if slices.ContainsFunc(edits, edit.changesManifest) {
		out.named = byName(out.manifests)
	}
	if slices.ContainsFunc(edits, edit.changesLayout) {
		out.layout = &layout{}
		out.replace(out.reloaded(g, edits))
	}
	return out
}

// replace swaps files in a graph that is not yet shared.
func (g *Graph) replace(edits []edit) {
	files := g.files.Txn()
	for _, e := range edits {
		files.Insert([]byte(e.after.Path), e.after)
	}
	g.files = files.Commit()
	g.setIndex(g.index, edits)
}

// setIndex gives g the index of its files, which these edits made from those of base.
func (g *Graph) setIndex(base index, edits []edit) {
	var ok bool
	if g.index, ok = base.with(edits); !ok {
		g.index = g.wholeIndex()
	}
}

func (g *Graph) wholeIndex() index { return newIndex(g.under(""), (*file).appendKeys) }

func (g *Graph) indexToEdit() index {
	if !g.index.crowded() {
		return g.index
	}
	g.renewOnce.Do(func() { g.renewed = g.wholeIndex() })
	return g.renewed
}

// File returns the file at a path.
func (g *Graph) File(path string) (File, bool) {
	if f := g.file(path); f != nil {
		return f.File, true
	}
	return File{}, false
}

// Files yields every file, in order of path.
func (g *Graph) Files() iter.Seq[File] {
	return func(yield func(File) bool) {
		for f := range g.under("") {
			if !yield(f.File) {
				return
			}
		}
	}
}

func (g *Graph) file(path string) *file {
	g.note(pathProbe, path)
	if id, ok := g.index.idOf[path]; ok {
		return g.index.fileAt(id)
	}
	f, _ := g.files.Get([]byte(path))
	return f
}

// firstFile returns the first of the paths that exists, or nil.
func (g *Graph) firstFile(paths ...string) *file {
	for _, p := range paths {
		if f := g.file(p); f != nil {
			return f
		}
	}
	return nil
}

// under yields the files at any depth below a folder, in order of path.
func (g *Graph) under(dir string) iter.Seq[*file] {
	prefix := dir + "/"
	if dir == "" || dir == "." {
		prefix = ""
	}
	return func(yield func(*file) bool) {
		g.files.Root().WalkPrefix([]byte(prefix), func(_ []byte, f *file) bool { return !yield(f) })
	}
}

// lookup yields, in order of path, the files that have a key and perhaps a few that do not.
func (g *Graph) lookup(k key) iter.Seq[*file] {
	return func(yield func(*file) bool) {
		entries, gained := g.index.entriesOf(k), g.index.gainedBy(k)
		if len(gained) == 0 {
			for _, entry := range entries {
				if f := g.index.fileAt(uint32(entry)); f != nil && !yield(f) {
					return
				}
			}
			return
		}
		for _, p := range g.index.pathsOf(entries, gained) {
			if f := g.file(p); f != nil && !yield(f) {
				return
			}
		}
	}
}

// upwards yields a folder and those above it, the root (".") last.
func upwards(dir string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for at := dir; yield(at) && at != "." && at != "/"; {
			at = path.Dir(at)
		}
	}
}

// within reports whether p is dir or lies below it.
func within(p, dir string) bool {
	return dir == "." || strings.HasPrefix(p, dir) && (len(p) == len(dir) || p[len(dir)] == '/')
}

func sortedSet[T string | key | loadableID](items []T) []T {
	slices.Sort(items)
	return slices.Compact(items)
}

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
