package graph

import (
	"go/token"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// incomingBudget is how many files that use a name a limited search reads.
const incomingBudget = 200

// Incoming returns up to limit edges that lead to a symbol, those from nearby
// files first. With a limit the search is bounded, and may miss distant users of
// a very common name; a limit of zero or less finds all.
func (g *Graph) Incoming(s Symbol, limit int) []Edge {
	to, ok := g.placeOf(s)
	if !ok {
		return nil
	}
	r := g.resolver()
	if limit > 0 {
		r.budget = incomingBudget
	}
	var list edgeList
	add := func(l link) bool {
		list.add(l)
		return limit <= 0 || len(list.edges) < limit
	}
	if r.users(to, add); limit <= 0 || len(list.edges) < limit {
		for _, d := range to.decls() {
			if !r.implementers(d, add) {
				break
			}
		}
	}
	return list.edges
}

// spelling is a name under which a symbol is used, everywhere or in one file.
type spelling struct {
	name string
	only *file
}

// users yields the links that lead to a symbol, and reports whether yield took them all.
func (r *resolver) users(to place, yield func(link) bool) bool {
	decls := to.decls()
	var spellings []spelling
	spelled := func(s spelling) {
		if !slices.Contains(spellings, s) {
			spellings = append(spellings, s)
		}
	}
	for _, d := range decls {
		if d.name() != refs.Constructor {
			spelled(spelling{name: d.name()})
		} else if owner, ok := r.ownerOf(d); ok {
			decls = append(decls, owner)
			spelled(spelling{name: owner.name()})
			spelled(spelling{name: refs.Constructor})
		}
	}
	for i := 0; i < len(spellings); i++ {
		s := spellings[i]
		var paths []string
		if s.only != nil {
			paths = []string{s.only.Path}
		} else {
			paths = r.likeliestFirst(r.mayUse(decls[0], s.name), to.file)
		}
		for _, p := range paths {
			f := r.file(p)
			if f == nil || f.family != to.file.family {
				continue
			}
			uses := f.usesOf(s.name)
			if len(uses) > 0 {
				if r.scanned++; r.budget > 0 && r.scanned > r.budget {
					return false
				}
			}
			for _, u := range uses {
				for _, l := range r.links(f, u) {
					if l.to == to && !yield(l) {
						return false
					}
				}
			}
			for _, other := range r.renamings(f, s.name, decls) {
				spelled(other)
			}
		}
	}
	return true
}

// usesOf returns the file's uses that end in a name.
func (f *file) usesOf(name string) []refs.Use {
	id, ok := f.Names.Find(name)
	var uses []refs.Use
	for i := 0; ok && i < len(f.Uses); i++ {
		if f.Exprs[f.Uses[i].Expr].Name == id {
			uses = append(uses, f.Uses[i])
		}
	}
	return uses
}

// renamings returns the other names that a file's imports and exports give to the declarations.
func (r *resolver) renamings(f *file, name string, decls []decl) []spelling {
	id, ok := f.Names.Find(name)
	if !ok || f.family == golang || f.family == java {
		return nil
	}
	var out []spelling
	for i := range f.Decls {
		d := decl{f, i}
		if !d.forwards() || d.get().Name == id || f.Exprs[d.get().Type].Name != id {
			continue
		}
		v := r.eval(f, d.get().Type, wantCallee)
		if v.state != declared || !slices.ContainsFunc(v.decls, func(to decl) bool { return slices.Contains(decls, to) }) {
			continue
		}
		s := spelling{name: d.name()}
		if f.family == javascript && d.owner() != refs.Exports {
			s.only = f
		}
		out = append(out, s)
	}
	return out
}

// mayUse returns, sorted, the paths of all files that can refer to d by a name, and some more.
func (g *Graph) mayUse(d decl, name string) []string {
	paths := g.index.paths(mentionKey(name))
	if d.file.family != golang {
		return paths
	}
	// Go's rules of visibility exclude most files that have a common name.
	var importers []string
	if token.IsExported(name) {
		importPath, known := g.goImportPath(d.file.dir)
		if !known || d.owner() != "" {
			return paths
		}
		importers = g.index.paths(mentionKey(importPath))
	}
	return slices.DeleteFunc(paths, func(p string) bool {
		_, imports := slices.BinarySearch(importers, p)
		return !imports && !within(p, d.file.dir)
	})
}

// likeliestFirst orders sorted paths by how likely they are to use what a file
// declares: the file, its folder, the importers of its Go package, then the
// rest, each by distance.
func (g *Graph) likeliestFirst(paths []string, to *file) []string {
	const sameFile, sameFolder, importing = 3 << 16, 2 << 16, 1 << 16
	var importPath string
	var importers []string
	if to.family == golang && len(paths) > 1 {
		importPath, _ = g.goImportPath(to.dir)
		importers = g.index.paths(mentionKey(importPath))
	}
	type ranked struct {
		path string
		rank int
	}
	order := make([]ranked, len(paths))
	for i, p := range paths {
		rank := sharedFolders(p, to.Path)
		for len(importers) > 0 && importers[0] < p {
			importers = importers[1:]
		}
		switch {
		case p == to.Path:
			rank += sameFile
		case rank == strings.Count(p, "/") && rank == strings.Count(to.Path, "/"):
			rank += sameFolder
		case len(importers) > 0 && importers[0] == p && g.mentions(p, importPath):
			rank += importing
		}
		order[i] = ranked{p, rank}
	}
	slices.SortFunc(order, func(a, b ranked) int {
		if a.rank != b.rank {
			return b.rank - a.rank
		}
		return strings.Compare(a.path, b.path)
	})
	for i := range order {
		paths[i] = order[i].path
	}
	return paths
}

func (g *Graph) mentions(path, name string) (ok bool) {
	if f := g.file(path); f != nil {
		_, ok = f.Names.Find(name)
	}
	return ok
}
