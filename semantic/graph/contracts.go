package graph

import (
	"fmt"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// unimplemented returns the abstract methods that a concrete type inherits and
// surely does not implement. Go is left out: its types do not say what they implement.
func (r *resolver) unimplemented(t decl) []decl {
	family := t.file.family
	if t.kind() != refs.Type || t.has(refs.Abstract) || family != java && family != rust && family != javascript {
		return nil
	}
	var ancestors []decl
	closed := r.hierarchy(t, func(at decl) bool {
		ancestors = append(ancestors, at)
		return true
	})
	if !closed {
		return nil
	}
	var lacking []decl
	for _, base := range ancestors[1:] {
		for i, end := base.file.Members(base.path()); i < end; i++ {
			wanted := decl{base.file, i}
			if wanted.kind() != refs.Func || !wanted.has(refs.Abstract) || wanted.has(refs.Conditional) || universalMembers[family][wanted.name()] {
				continue
			}
			implements := func(d decl) bool { return !d.has(refs.Abstract) && (family == javascript || sameArity(d, wanted)) }
			if !r.listedUnread(t.file.packageScope(), wanted.name()) &&
				!slices.ContainsFunc(ancestors, func(at decl) bool { return slices.ContainsFunc(r.ownMembers(at, wanted.name()), implements) }) {
				lacking = append(lacking, wanted)
			}
		}
	}
	return lacking
}

// unmetContracts finds the types that user newly derived from an interface to
// which changer added a method. They are returned from user's side.
func unmetContracts(userBase, changerBase, merged *Graph, user, changer side) []Clash {
	var clashes []Clash
	r := merged.resolver()
	for _, p := range user.paths {
		written, landed := user.file(p), merged.file(p)
		if written == nil || landed == nil || written.family == golang || IsFixture(p) || !slices.ContainsFunc(written.Decls, isHeritage) {
			continue
		}
		for _, added := range declsOnlyIn(written, userBase.file(p)) {
			heritage := landed.named(added.owner(), "")
			if !isHeritage(*added.get()) || len(heritage) == 0 {
				continue
			}
			t, ok := r.ownerOf(heritage[0])
			if !ok {
				continue
			}
			for _, wanted := range r.unimplemented(t) {
				if !changer.has(wanted) || (side{Graph: changerBase}).has(wanted) {
					continue
				}
				clashes = append(clashes, Clash{
					Path: p, Symbol: place{landed, symbolOfHeritage(landed, added)}.qualifiedName(), OtherPath: wanted.file.Path, OtherSymbol: wanted.symbolName(),
					Reason: fmt.Sprintf("%s makes %s implement %s, and %s requires the method %s of it", user.label, t.name(), wanted.owner(), changer.label, wanted.name()),
				})
			}
		}
	}
	return clashes
}

func isHeritage(d refs.Decl) bool {
	return (d.Kind == refs.Base || d.Kind == refs.Contract) && d.Type != 0
}

func isAbstract(d refs.Decl) bool { return d.Kind == refs.Func && d.Flags&refs.Abstract != 0 }

// adds reports whether the side, outside Go, has a declaration of some sort that base lacks.
func (s side) adds(base *Graph, ofSort func(refs.Decl) bool) bool {
	return slices.ContainsFunc(s.paths, func(p string) bool {
		f := s.file(p)
		return f != nil && f.family != golang && slices.ContainsFunc(declsOnlyIn(f, base.file(p)), func(d decl) bool { return ofSort(*d.get()) })
	})
}

// has reports whether the side has an abstract method with as many parameters as d.
func (s side) has(d decl) bool {
	f := s.file(d.file.Path)
	return f != nil && slices.ContainsFunc(f.named(d.owner(), d.name()), func(own decl) bool { return own.has(refs.Abstract) && sameArity(own, d) })
}

// symbolOfHeritage returns the symbol of a file that says that a type has a base: the type, or its impl block.
func symbolOfHeritage(f *file, heritage decl) int {
	_, typeName := splitPath(heritage.owner())
	baseName := heritage.file.text(heritage.file.Exprs[heritage.get().Type].Name)
	for _, u := range f.usesOf(baseName) {
		if (u.Kind == refs.Inherit || u.Kind == refs.Implement) && (place{f, int(u.From)}).outline().Name == typeName {
			return int(u.From)
		}
	}
	return -1
}
