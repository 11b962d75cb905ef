package graph

import (
	"maps"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// maxTracedLosses is how many of a file's lost functions are traced one by one.
const maxTracedLosses = 8

// exposure says where losses can be felt: in the uses of some names in the files
// that mention them, and in every use of some other files.
func (r *resolver) exposure(lost []loss) (names map[string]bool, mentioning, everyUse []string) {
	names = map[string]bool{}
	type search struct {
		scope, name string
		member      bool
	}
	searched, mentions := map[search]bool{}, map[string]bool{}
	expose := func(d decl, name string) {
		if s := (search{d.file.packageScope(), name, d.owner() != ""}); !searched[s] {
			names[name], searched[s] = true, true
			for _, p := range r.mayUse(d, name) {
				mentions[p] = true
			}
		}
	}
	for _, l := range lost {
		importers, traced := l.whole, 0
		for _, d := range l.decls {
			family := d.file.family
			switch {
			case d.has(refs.Imported) && d.owner() != refs.Exports && family != python && family != rust:
				// Such an import serves only its own file.
			case d.kind() == refs.Wildcard:
				for _, brought := range r.broughtIn(d) {
					expose(brought, brought.name())
				}
				importers = importers || family != rust
			case d.name() == "":
				for _, inherited := range r.broughtIn(d) {
					expose(inherited, inherited.name())
				}
			case d.name() == refs.Constructor:
				_, class := splitPath(d.owner())
				expose(d, class)
			default:
				expose(d, d.name())
			}
			// Imports and exports may have given a function other names.
			if d.kind() == refs.Func && d.owner() == "" && d.place().index >= 0 && family != golang && traced < maxTracedLosses {
				traced++
				r.users(d.place(), func(l link) bool {
					everyUse = append(everyUse, l.from.file.Path)
					return true
				})
			}
		}
		if importers {
			everyUse = sortedSet(append(everyUse, r.directImporters(l.path)...))
		}
	}
	return names, slices.Collect(maps.Keys(mentions)), everyUse
}

// broughtIn returns the members of the base type, or of the module, that a nameless declaration takes in.
func (r *resolver) broughtIn(d decl) (members []decl) {
	add := func(f *file, owner string) {
		for i, end := f.Members(owner); i < end; i++ {
			if f.Decls[i].Name != 0 {
				members = append(members, decl{f, i})
			}
		}
	}
	// Rust's tests take in their module, and nothing takes them in.
	if d.kind() == refs.Wildcard && d.file.family == rust && (d.owner() == "tests" || d.owner() == "test") {
		return nil
	}
	switch source := r.unalias(r.eval(d.file, d.get().Type, wantValue)); {
	case source.state == inModule && d.file.family == rust:
		add(r.file(source.module.path), "")
	case source.state == declared:
		r.hierarchy(source.decls[0], func(t decl) bool {
			if add(t.file, t.path()); t.file.family == golang {
				members = append(members, r.goMethods(t)...)
			}
			return true
		})
	}
	return members
}

// directImporters returns the files that import a file, or its package.
func (g *Graph) directImporters(p string) []string {
	f := g.file(p)
	if f.family == golang || f.family == "" && IsManifest(p) {
		importPath, _ := g.goImportPath(f.dir)
		return append(g.index.paths(mentionKey(importPath)), g.index.paths(declaredKey(goScope(f.dir), ""))...)
	}
	if f.family == rust { // all else names what it takes from the file
		if parent := g.rustParent(f); parent != nil {
			return []string{parent.Path}
		}
		return nil
	}
	var paths []string
	for _, u := range g.partOf(p, f.family) {
		if u.kind != familyLoadable {
			paths = append(paths, g.importers(u)...)
		}
	}
	return paths
}
