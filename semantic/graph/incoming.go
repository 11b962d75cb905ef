package graph

import (
	"context"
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
func (g *Graph) Incoming(s Symbol, limit int) []Edge { return g.resolver().incoming(s, limit) }

// AllIncoming is Incoming with no limit, for as long as ctx lasts.
func (g *Graph) AllIncoming(ctx context.Context, s Symbol) ([]Edge, error) {
	return until(ctx, g, func(r *resolver) []Edge { return r.incoming(s, 0) })
}

// until runs a search that has no bound of its own, and gives it up when ctx ends.
func until[T any](ctx context.Context, g *Graph, search func(*resolver) []T) ([]T, error) {
	r := g.resolver()
	r.ended = ctx.Err
	found := search(r)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return found, nil
}

func (r *resolver) givenUp() bool { return r.ended != nil && r.ended() != nil }

func (r *resolver) incoming(s Symbol, limit int) []Edge {
	to, ok := r.placeOf(s)
	if !ok {
		return nil
	}
	defer r.release()
	if limit > 0 {
		r.budget = incomingBudget
	}
	var list edgeList
	add := func(l link) bool {
		list.add(l)
		return limit <= 0 || len(list.links) < limit
	}
	if r.users(to, add); limit <= 0 || len(list.links) < limit {
		for _, d := range to.decls() {
			if r.givenUp() || !r.implementers(d, add) {
				break
			}
		}
	}
	return list.edges()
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
		if s == (spelling{name: "default"}) && len(to.file.named(refs.Exports, refs.CommonJS)) > 0 {
			for _, other := range r.namesOfModule(to.file) {
				spelled(other)
			}
		}
		var paths []string
		if s.only != nil {
			paths = []string{s.only.Path}
		} else {
			paths = r.likeliestFirst(r.mayUse(decls[0], s.name), to.file)
		}
		for _, p := range paths {
			if r.givenUp() {
				return false
			}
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
	if f.family == golang || f.family == java {
		return nil
	}
	id, ok := f.Names.Find(name)
	if !ok {
		return nil
	}
	var out []spelling
	for i := range f.Decls {
		d := decl{f, i}
		if !d.forwards() || d.get().Name == id || f.Exprs[d.get().Type].Name != id {
			continue
		}
		v := r.eval(f, d.get().Type, wantCallee)
		sought := func(to decl) bool { return slices.Contains(decls, to) }
		if !slices.ContainsFunc(v.via, sought) && (v.state != declared || !slices.ContainsFunc(v.decls, sought)) {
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

// namesOfModule returns how other files spell a CommonJS module, which they may call as what it exports.
func (r *resolver) namesOfModule(module *file) (out []spelling) {
	for queue, i := []*file{module}, 0; i < len(queue); i++ {
		for _, p := range r.importers(loadable{fileLoadable, queue[i].Path}) {
			f := r.file(p)
			isIt := func(e refs.Expr) bool {
				return e.Op == refs.OpModule && r.locate(f, f.text(e.Name)).path == queue[i].Path
			}
			if at := slices.IndexFunc(f.Exprs, isIt); at >= 0 {
				out = append(out, spelling{f.text(f.Exprs[at].Name), f})
			}
			for index, d := range f.Decls {
				switch alias := (decl{f, index}); {
				case !alias.forwards() || alias.name() == "" || !isIt(f.Exprs[d.Type]):
				case alias.owner() != refs.Exports:
					out = append(out, spelling{alias.name(), f})
				case alias.name() != "default":
					out = append(out, spelling{name: alias.name()})
				case !slices.Contains(queue, f):
					queue = append(queue, f)
				}
			}
		}
	}
	return out
}

// mayUse returns, sorted, the paths of all files that can refer to d by a name, and some more.
func (g *Graph) mayUse(d decl, name string) []string {
	k := mentionKey(name)
	if d.file.family != golang {
		return g.index.paths(k)
	}
	// Go's rules of visibility exclude most files that have a common name.
	if !token.IsExported(name) {
		return g.index.pathsUnder(k, d.file.dir)
	}
	importPath, known := g.goImportPath(d.file.dir)
	if !known || d.owner() != "" {
		return g.index.paths(k)
	}
	importers := sortedPaths(g.index.paths(mentionKey(importPath)))
	return slices.DeleteFunc(g.index.paths(k), func(p string) bool { return !importers.seek(p) && !within(p, d.file.dir) })
}

// sortedPaths is a set that is asked about paths in their order.
type sortedPaths []string

// seek drops the paths before p, and reports whether p is next.
func (s *sortedPaths) seek(p string) bool {
	// Doubling the stride suits a set of any size.
	stride := 1
	for stride < len(*s) && (*s)[stride-1] < p {
		*s, stride = (*s)[stride:], 2*stride
	}
	at, found := slices.BinarySearch((*s)[:min(stride, len(*s))], p)
	*s = (*s)[at:]
	return found
}

// likeliestFirst orders sorted paths by how likely they are to use what a file
// declares: the file, its folder, the importers of its Go package, then the
// rest, each by distance.
func (g *Graph) likeliestFirst(paths []string, to *file) []string {
	const sameFile, sameFolder, importing = 3 << 16, 2 << 16, 1 << 16
	if len(paths) < 2 {
		return paths
	}
	var importPath string
	var importers sortedPaths
	if to.family == golang {
		importPath, _ = g.goImportPath(to.dir)
		importers = g.index.paths(mentionKey(importPath))
	}
	depth := strings.Count(to.Path, "/")
	order := make([]int64, len(paths)) // the rank negated, then the position
	for i, p := range paths {
		rank := sharedFolders(p, to.Path)
		switch {
		case p == to.Path:
			rank += sameFile
		case rank == depth && rank == strings.Count(p, "/"):
			rank += sameFolder
		case importers.seek(p) && g.mentions(p, importPath):
			rank += importing
		}
		order[i] = int64(-rank)<<32 | int64(i)
	}
	slices.Sort(order)
	ranked := make([]string, len(paths))
	for i, entry := range order {
		ranked[i] = paths[uint32(entry)]
	}
	return ranked
}

func (g *Graph) mentions(path, name string) (ok bool) {
	if f := g.file(path); f != nil {
		_, ok = f.Names.Find(name)
	}
	return ok
}
