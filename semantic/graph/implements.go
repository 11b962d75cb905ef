package graph

import (
	"go/token"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// These edges are written nowhere in the source: from a method to the one that
// it overrides, and from a Go type to the interfaces whose methods it has.

// implemented returns the links from a declaration to what it implements.
func (r *resolver) implemented(d decl) []link {
	var links []link
	add := func(to decl, certain bool) {
		if l, ok := implementsLink(d, to, certain); ok {
			links = append(links, l)
		}
	}
	isGo := d.file.family == golang
	owner, isMember := r.ownerOf(d)
	switch {
	case isGo && d.kind() == refs.Type:
		var tried []decl
		for _, method := range r.goMethods(d) {
			r.goInterfacesWith(method, func(_, face decl) {
				if !slices.Contains(tried, face) {
					tried = append(tried, face)
					if ok, certain := r.satisfies(d, face); ok {
						add(face, certain)
					}
				}
			})
		}
	case d.kind() != refs.Func || !isMember || d.name() == refs.Constructor:
	case isGo && owner.kind() == refs.Type:
		r.goInterfacesWith(d, func(abstract, face decl) {
			if ok, certain := r.satisfies(owner, face); ok {
				add(abstract, certain)
			}
		})
	case !isGo:
		r.hierarchy(owner, func(base decl) bool {
			for _, overridden := range r.ownMembers(base, d.name()) {
				if base != owner && overrides(d, overridden) {
					add(overridden, true)
				}
			}
			return true
		})
	}
	return links
}

func implementsLink(from, to decl, certain bool) (link, bool) {
	if from.place().index < 0 || to.place().index < 0 {
		return link{}, false
	}
	return link{from.place(), to.place(), Implements, certain, from.place().outline().Line}, true
}

func overrides(d, inherited decl) bool {
	if d.kind() != refs.Func || inherited.kind() != refs.Func {
		return false
	}
	switch d.file.family {
	case java:
		return sameArity(d, inherited)
	case rust:
		return d.has(refs.Overrides)
	}
	return true
}

// implementers yields the links to a declaration from what implements it.
func (r *resolver) implementers(d decl, yield func(link) bool) bool {
	family, more := d.file.family, true
	add := func(from decl, certain bool) {
		if l, ok := implementsLink(from, d, certain); ok {
			more = yield(l)
		}
	}
	owner, isMember := r.ownerOf(d)
	switch {
	case family == golang && d.kind() == refs.Interface:
		// A type may get some of the methods by embedding, so any one of them makes it a candidate.
		var tried []decl
		for _, method := range r.goMethods(d) {
			r.membersNamed(golang, memberKey(golang, method.name()), method.name(), func(candidate decl) bool {
				if !sameArity(candidate, method) {
					return true
				}
				if t, ok := r.ownerOf(candidate); ok && t.kind() == refs.Type && !slices.Contains(tried, t) {
					tried = append(tried, t)
					if ok, certain := r.satisfies(t, d); ok {
						add(t, certain)
					}
				}
				return more
			})
			if !more {
				break
			}
		}
	case d.kind() == refs.Func && isMember && d.name() != refs.Constructor && family.resolved() &&
		(owner.kind() == refs.Interface || family != golang && family != rust):
		r.membersNamed(family, memberKey(family, d.name()), d.name(), func(candidate decl) bool {
			t, ok := r.ownerOf(candidate)
			switch {
			case !ok || t == owner:
			case family != golang:
				if overrides(candidate, d) && r.derives(t, owner) {
					add(candidate, true)
				}
			case t.kind() == refs.Type && sameArity(candidate, d):
				if ok, certain := r.satisfies(t, owner); ok {
					add(candidate, certain)
				}
			}
			return more
		})
	}
	return more
}

// goMethods returns the methods that a type or an interface declares itself.
func (r *resolver) goMethods(t decl) []decl {
	var methods []decl
	for f := range r.lookup(declaredKey(goScope(t.file.dir), t.name())) {
		for i, end := f.Members(t.name()); i < end && samePackage(f, t.file); i++ {
			if f.Decls[i].Kind == refs.Func {
				methods = append(methods, decl{f, i})
			}
		}
	}
	return methods
}

// goInterfacesWith visits the interfaces that list a method like this one.
func (r *resolver) goInterfacesWith(method decl, visit func(abstract, face decl)) {
	r.membersNamed(golang, abstractKey(method.name()), method.name(), func(abstract decl) bool {
		if abstract.has(refs.Abstract) && sameArity(abstract, method) {
			if face, ok := r.ownerOf(abstract); ok {
				visit(abstract, face)
			}
		}
		return true
	})
}

// satisfies reports whether a Go type has the methods of an interface. Types
// are compared as text, without their packages, so the match is certain only
// if no part of the interface is outside the codebase.
func (r *resolver) satisfies(t, face decl) (ok, certain bool) {
	// An interface that is private to a package or a test is not for types elsewhere.
	if face.file.dir != t.file.dir && (!token.IsExported(face.name()) || face.file.isGoTest()) {
		return false, false
	}
	ok = true
	certain = r.hierarchy(face, func(part decl) bool {
		for i, end := part.file.Members(part.name()); i < end && ok; i++ {
			if wanted := (decl{part.file, i}); wanted.kind() == refs.Func {
				have := r.typeMember(t, wanted.name(), wantCallee, false)
				ok = have.state == declared && have.decls[0].kind() == refs.Func && sameTypes(have.decls[0], wanted) &&
					(token.IsExported(wanted.name()) || have.decls[0].file.dir == part.file.dir)
			}
		}
		return ok
	})
	return ok, certain
}
