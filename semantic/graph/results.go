package graph

import (
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// result returns result n of calling v. A TypeScript function lists the types of its parameters after its one result.
func (r *resolver) result(from *file, v value, n int) value {
	v = r.signatures(r.unalias(r.callable(from, v)), n)
	switch {
	case v.returns != returnsUnknown && n > 0:
		return value{}
	case v.returns == returnsElement:
		v.returns = returnsUnknown
		return r.element(v, refs.OpElement)
	case v.returns == returnsContainer:
		v.returns = returnsUnknown
		return v
	case v.state == declared && v.decls[0].kind() == refs.Func:
		return r.declaredResult(v, n)
	case v.state == declared && !v.instance: // a conversion or a construction
		return r.instance(v)
	case v.isEither():
		return r.firstKnown(v, func(part value) value { return r.result(from, part, n) })
	}
	if v = r.underlying(v); v.state != structural || v.file.Exprs[v.expr].Op != refs.OpFunc {
		// What an external function returns may well be a type of ours.
		return value{state: min(v.state, external), uncertain: true}
	}
	return r.instance(r.eval(v.file, v.file.nth(v.file.Exprs[v.expr].Of, n), wantValue)).doubted(v.uncertain)
}

// signatures replaces a value that is called by the functions that describe the call, where those have another name.
func (r *resolver) signatures(v value, n int) value {
	if v.state != declared || !v.decls[0].isType() || !v.decls[0].file.family.dynamic() || !v.instance && n == 0 {
		return v
	}
	name := refs.CallSignature
	if !v.instance {
		name = refs.Constructor
	} else if v.decls[0].file.family == python {
		name = "__call__"
	}
	if found := r.typeMember(v.decls[0], name, wantCallee, false); found.state == declared {
		return found.doubted(v.uncertain)
	}
	return value{state: external, uncertain: true}
}

func (r *resolver) declaredResult(v value, n int) value {
	first := v.decls[0]
	results := first.file.nth(first.get().Type, n)
	if results == 0 && n == 0 && first.hasAttached() { // a constructor function
		v.instance = true
		return v
	}
	doubted := v.uncertain || slices.ContainsFunc(v.decls[1:], func(overload decl) bool {
		return overload.file == first.file && overload.file.nth(overload.get().Type, n) != results
	})
	found := r.instance(r.eval(first.file, results, wantValue))
	for _, overload := range v.decls[1:] {
		if n > 0 && first.file.family == javascript && !found.isKnown() {
			found = r.instance(r.eval(overload.file, overload.file.nth(overload.get().Type, n), wantValue))
		}
	}
	return found.doubted(doubted)
}

// nth returns a member of a tuple. Any other type is a tuple of one.
func (f *file) nth(id refs.ExprID, n int) refs.ExprID {
	for ; id != 0; n-- {
		e := f.Exprs[id]
		switch name := f.text(e.Name); {
		case e.Op != refs.OpTuple || name != "" && name != refs.Repeated:
			if n == 0 {
				return id
			}
			return 0
		case n == 0 || name == refs.Repeated:
			return e.Of
		}
		id = e.Arg
	}
	return 0
}

func (v value) isKnown() bool { return v.found() || v.state == structural }

func (v value) tupleName() string {
	if v.state != structural || v.file.Exprs[v.expr].Op != refs.OpTuple {
		return ""
	}
	return v.file.text(v.file.Exprs[v.expr].Name)
}

func (v value) isEither() bool { return v.tupleName() == refs.Either }

// firstKnown asks each type of a union in turn. Since a value may be of another, nothing is surely missing from it.
func (r *resolver) firstKnown(union value, ask func(part value) value) value {
	if !r.descend() {
		return value{}
	}
	defer r.ascend()
	e, none := union.file.Exprs[union.expr], value{state: external}
	for _, part := range []refs.ExprID{e.Of, e.Arg} {
		switch v := ask(r.instance(r.eval(union.file, part, wantValue))); {
		case v.isKnown():
			return v.doubted(union.uncertain)
		case v.state == unknown || v.uncertain:
			none.uncertain = true
		}
	}
	return none
}

// structuralMember looks a name up in a union, or in an object type that has no name.
func (r *resolver) structuralMember(from *file, of value, name string, w want) value {
	for strings.HasPrefix(of.tupleName(), refs.HasMember) {
		e := of.file.Exprs[of.expr]
		if of.tupleName()[len(refs.HasMember):] == name {
			// The member is no symbol, so all that it passes on is its type.
			v := r.instance(r.eval(of.file, e.Of, wantValue)).doubted(of.uncertain)
			v.unnamed = true
			return v
		}
		of.expr = e.Arg
	}
	if of.isEither() {
		return r.firstKnown(of, func(part value) value { return r.member(from, part, name, w) })
	}
	if inner, ok := r.containerMethod(from, of, name); ok {
		return inner
	}
	return value{state: external}
}

// hasAttached reports whether a JavaScript file assigns properties to a function or a variable that is not an object literal.
func (d decl) hasAttached() bool {
	if d.file.family != javascript || d.kind() != refs.Func && d.kind() != refs.Value || d.file.Exprs[d.get().Type].Op == refs.OpScope {
		return false
	}
	start, end := d.file.Members(d.path())
	return start < end
}

// attachedMember looks a name up in a function or a variable. Anybody may add to those, so none is surely missing.
func (r *resolver) attachedMember(from *file, d decl, name string, w want) value {
	if !d.hasAttached() {
		return value{state: external}
	}
	if own := d.file.named(d.path(), name); len(own) > 0 {
		return r.choose(own, w)
	}
	if name == "prototype" {
		return value{state: declared, decls: []decl{d}, instance: true, unnamed: true}
	}
	if d.kind() == refs.Value && r.descend() {
		defer r.ascend()
		if v := r.member(from, r.instance(r.eval(d.file, d.get().Type, wantValue)), name, w); v.found() {
			return v
		}
	}
	return value{state: external, uncertain: true}
}
