package graph

import (
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// maxHierarchy bounds the types and modules that one look-up visits.
const maxHierarchy = 256

// member resolves of.name, as written in a file.
func (r *resolver) member(from *file, of value, name string, w want) value {
	if of.state == missing {
		return of
	}
	switch of = r.unalias(of); of.state {
	case inModule:
		return from.family.rules().export(r, from, of.module, name, w).doubted(of.uncertain)
	case declared:
		var v value
		for _, d := range of.decls {
			if d.kind() == refs.Namespace {
				v = r.scopeMember(d.file, d.path(), name, w)
			} else if d.isType() {
				v = r.typeMember(d, name, w, of.super)
			} else {
				v = r.attachedMember(from, d, name, w)
			}
			if v.state != missing {
				break
			}
		}
		v.onValue = of.instance
		if isOther := func(d decl) bool { return d.has(refs.Static) == of.instance }; from.family == javascript && len(v.decls) > 1 {
			if meant := slices.DeleteFunc(slices.Clone(v.decls), isOther); len(meant) > 0 {
				v.decls = meant
			}
		}
		return v.doubted(of.uncertain)
	case structural:
		return r.structuralMember(from, of, name, w)
	}
	return value{state: of.state, uncertain: of.uncertain}
}

// The methods of standard containers that give an element, and those that give
// another container of the same elements.
var (
	takingMethods = setOf("get pop shift find at next unwrap expect unwrap_or unwrap_or_else unwrap_or_default " +
		"orElseThrow orElse remove poll peek getFirst getLast borrow borrow_mut")
	keepingMethods = setOf("iter iter_mut into_iter as_ref as_mut as_deref clone cloned copied ok map_err ok_or ok_or_else " +
		"context with_context first last get_mut take lock read write filter rev values slice concat sort copy stream iterator")
)

func (r *resolver) containerMethod(from *file, of value, name string) (value, bool) {
	if from.family == golang || of.file.Exprs[of.expr].Op != refs.OpList {
		return value{}, false
	}
	// In Rust these give an Option, which is a container too.
	optional := from.family == rust && (name == "get" || name == "pop" || name == "next" || name == "find")
	if keepingMethods[name] || optional {
		of.returns = returnsContainer
	} else if takingMethods[name] {
		of.returns = returnsElement
	}
	return of, of.returns != returnsUnknown
}

// scopeMember looks a name up in a file or one of its namespaces, and then in
// all that these take in by wildcard.
func (r *resolver) scopeMember(f *file, owner, name string, w want) value {
	type scope struct {
		file  *file
		owner string
	}
	queue := []scope{{f, owner}}
	result := value{state: missing}
	for i := 0; i < len(queue); i++ {
		at := queue[i]
		if !at.file.family.resolved() || at.file.family != f.family || i == maxHierarchy {
			return value{state: external}
		}
		if candidates := at.file.named(at.owner, name); len(candidates) > 0 {
			// Rust keeps functions apart from modules, so a module hides none.
			v := r.choose(candidates, w)
			isModule := v.state == inModule || v.state == declared && v.decls[0].kind() == refs.Namespace
			if f.family != rust || w != wantCallee || !isModule {
				return v
			}
		}
		if at.file.MayHide(name) {
			result.state = external
		}
		for _, d := range at.file.named(at.owner, "") {
			if d.kind() != refs.Wildcard {
				continue
			}
			var next scope
			switch source := r.unalias(r.eval(d.file, d.get().Type, wantValue)); {
			case source.state == inModule && f.family != java:
				next = scope{r.file(source.module.path), ""}
				if f.family == javascript {
					next.owner = refs.Exports
				}
			case source.state == declared && source.decls[0].kind() == refs.Namespace:
				next = scope{source.decls[0].file, source.decls[0].path()}
			default:
				if v := r.member(at.file, source, name, w); v.found() {
					return v
				} else if v.state != missing {
					result.state = external
				}
			}
			if next.file != nil && !slices.Contains(queue, next) {
				queue = append(queue, next)
			}
		}
	}
	return result
}

// ownMembers returns what a type itself declares under a name, in any file.
// The empty name gives its bases.
func (r *resolver) ownMembers(t decl, name string) []decl {
	switch t.file.family {
	case golang:
		return r.goPackageDecls(t.file, t.name(), name)
	case rust:
		return r.rustMembers(t, name)
	}
	return t.file.named(t.path(), name)
}

// hierarchy visits a type and its bases in the order in which members are
// looked up, until visit returns false. It reports whether all are known.
func (r *resolver) hierarchy(t decl, visit func(decl) bool) (closed bool) {
	if !r.descend() {
		return false
	}
	defer r.ascend()
	closed = true
	for queue, i := []decl{t}, 0; i < len(queue); i++ {
		at := queue[i]
		if i == maxHierarchy || !visit(at) {
			return false
		}
		bases, known := r.bases(at)
		closed = closed && known && !at.file.Unreliable()
		bases = slices.DeleteFunc(bases, func(base decl) bool { return slices.Contains(queue, base) })
		if t.file.family == golang { // the shallowest embedded member wins
			queue = append(queue, bases...)
		} else {
			queue = slices.Insert(queue, i+1, bases...)
		}
	}
	return closed
}

// bases returns the types of the codebase that t extends, embeds or implements,
// and whether no others can give it members.
func (r *resolver) bases(t decl) (bases []decl, known bool) {
	known = true
	add := func(f *file, e refs.ExprID) {
		switch v := r.unalias(r.eval(f, e, wantValue)); {
		case v.state == declared && v.decls[0].isType():
			bases = append(bases, v.decls[0])
		case v.state != structural && !plainBases[t.file.family][f.text(f.Exprs[e].Name)]:
			known = false
		}
	}
	for _, d := range r.ownMembers(t, "") {
		add(d.file, d.get().Type)
	}
	// A macro beside a Rust type may write impl blocks for it.
	for _, d := range t.file.named(t.owner(), "") {
		known = known && (t.file.family != rust || d.get().Type != 0)
	}
	// A Go type that is defined as another has its fields, and an interface's methods.
	if of := t.get().Type; of != 0 && t.file.Exprs[of].Op != refs.OpExternal {
		add(t.file, of)
	}
	return bases, known
}

// plainBases are outside types that bring only the members in universalMembers.
var plainBases = map[family]map[string]bool{
	python: setOf("object ABC Generic Protocol"),
	java:   setOf("Object Serializable Cloneable"),
	rust:   setOf("Display Debug Default Clone Copy From Drop PartialEq Eq Hash Send Sync FromStr"),
}

// universalMembers exist without a declaration in the codebase.
var universalMembers = map[family]map[string]bool{
	javascript: setOf("constructor prototype name length toString valueOf hasOwnProperty call apply bind then catch finally"),
	java:       setOf("toString equals hashCode clone getClass notify notifyAll wait finalize length values valueOf name ordinal compareTo"),
	rust: setOf("clone default from into try_from try_into to_string to_owned fmt eq ne cmp partial_cmp hash from_str " +
		"as_ref as_mut borrow borrow_mut drop max min type_id serialize deserialize"),
}

// typeMember looks a name up in a type and its bases.
func (r *resolver) typeMember(t decl, name string, w want, skipOwn bool) value {
	family := t.file.family
	separate := family == java || family == rust // a field and a method may share a name
	var found, otherKind []decl
	hidden := false
	closed := r.hierarchy(t, func(at decl) bool {
		// Go and Rust declare methods in any file.
		hidden = hidden || at.file.MayHide(name) || (family == golang || family == rust) && r.listedUnread(at.file.packageScope(), name)
		if skipOwn && at == t {
			return true
		}
		for _, d := range r.ownMembers(at, name) {
			overridden := d.kind() == refs.Func && d.owner() != "" && slices.ContainsFunc(found, func(nearer decl) bool {
				return family == java && (nearer.file != d.file || nearer.owner() != d.owner()) && sameArity(nearer, d)
			})
			if separate && (d.kind() == refs.Func) != bool(w) {
				otherKind = append(otherKind, d)
			} else if !overridden {
				found = append(found, d)
			}
		}
		// Java's overloads may be spread over the hierarchy.
		return len(found) == 0 || family == java && w == wantCallee && name != refs.Constructor
	})
	if len(found) == 0 {
		// A Java field cannot be called, but a nested class can be constructed.
		found = slices.DeleteFunc(otherKind, func(d decl) bool { return family == java && w == wantCallee && !d.isType() })
	}
	if len(found) == 0 && family == golang && closed {
		found = r.goAliasMethods(t, name)
	}
	switch {
	case len(found) > 0:
		v := r.choose(found, w)
		v.open = hidden || family == java && !closed && name != refs.Constructor
		return v
	case !closed || hidden || universalMembers[family][name] || family == python && strings.HasPrefix(name, "__"):
		return value{state: external}
	}
	return value{state: missing, decls: []decl{t}}
}

// derives reports whether t is base or has it among its bases.
func (r *resolver) derives(t, base decl) (yes bool) {
	r.hierarchy(t, func(at decl) bool {
		yes = at == base
		return !yes
	})
	return yes
}

// ownerOf returns the type that a member belongs to.
func (r *resolver) ownerOf(d decl) (decl, bool) {
	var v value
	switch {
	case d.get().On != 0:
		v = r.unalias(r.eval(d.file, d.get().On, wantValue))
	case d.file.family == golang && d.owner() != "":
		v = r.unalias(r.choose(r.goPackageDecls(d.file, "", d.owner()), wantValue))
	case d.owner() != "":
		v = r.scope(d.file, d.owner())
	}
	if v.state != declared || !v.decls[0].isType() {
		return decl{}, false
	}
	return v.decls[0], true
}

// membersNamed yields the members of any type that have a name. For a family
// that is matched by name, it yields top-level declarations too.
func (r *resolver) membersNamed(f family, k key, name string, yield func(decl) bool) {
	for candidate := range r.lookup(k) {
		id, ok := candidate.Names.Find(name)
		if !ok || candidate.family != f {
			continue
		}
		for i := range candidate.Decls {
			d := &candidate.Decls[i]
			if d.Name != id || d.Flags&refs.Imported != 0 {
				continue
			}
			isMember := d.Owner != 0 && (d.Kind == refs.Func || f.dynamic())
			if (isMember || !f.resolved()) && !yield(decl{candidate, i}) {
				return
			}
		}
	}
}

// surelyMissing checks a missing member against what only a search of the whole
// codebase can show: a subclass, or a trait for all types, may still supply it.
func (r *resolver) surelyMissing(v value, name string) bool {
	if v.state != missing || v.uncertain {
		return false
	}
	if len(v.decls) == 0 {
		return true
	}
	t, sure := v.decls[0], true
	if family := t.file.family; family.dynamic() || family == rust {
		r.membersNamed(family, memberKey(family, name), name, func(d decl) bool {
			owner, ok := r.ownerOf(d)
			if family == rust {
				sure = ok && owner.kind() != refs.Interface
			} else if ok {
				sure = !r.derives(owner, t)
			}
			return sure
		})
	}
	return sure
}
