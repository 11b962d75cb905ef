package extract

import (
	"cmp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// useTree reads a part of a use declaration, whose path so far is prefix.
func (r *rustReader) useTree(n *node, prefix refs.ExprID) {
	imported := func(name string, e refs.ExprID) {
		if r.use(refs.Import, e, n.at()); r.bodies > 0 {
			r.bind(name, e)
		} else if name != "_" {
			r.declare(name, 0, refs.Decl{Kind: refs.Alias, Type: e, Flags: refs.Imported})
		}
	}
	switch {
	case n == nil:
	case n.is("scoped_use_list"):
		r.useTree(n.get("list"), r.usePath(n.get("path"), prefix))
	case n.is("use_list"):
		for _, item := range n.all() {
			r.useTree(item, prefix)
		}
	case n.is("use_wildcard"):
		source := r.use(refs.Import, r.usePath(n.first(), prefix), n.at())
		if r.bodies > 0 {
			r.guarded = true // until the function ends, any name may come from there
		} else {
			r.declare("", 0, refs.Decl{Kind: refs.Wildcard, Type: source, Flags: refs.Imported})
		}
	case n.is("use_as_clause"):
		imported(n.get("alias").text(), r.usePath(n.get("path"), prefix))
	case n.is("self"):
		imported(r.Text(r.Exprs[prefix].Name), prefix)
	case n.is("identifier") && prefix == 0: // a crate, which is in scope anyway
	default:
		imported(lastName(n.text()), r.usePath(n, prefix))
	}
}

func (r *rustReader) usePath(n *node, prefix refs.ExprID) refs.ExprID {
	switch {
	case n == nil || n.is("self") && prefix != 0:
		return prefix
	case n.is("scoped_identifier"):
		return r.usePath(n.get("name"), r.usePath(n.get("path"), prefix))
	case prefix == 0:
		return r.segment(n)
	}
	return r.step(prefix, n.text())
}

// segment returns the first part of a path.
func (r *rustReader) segment(n *node) refs.ExprID {
	switch name := n.text(); name {
	case "crate", "$crate":
		return r.module("crate")
	case "self":
		return cmp.Or(r.scope(), r.module("self"))
	case "super":
		return r.step(cmp.Or(r.scope(), r.module("self")), name)
	default:
		// A local variable does not hide a module of its name.
		if l, ok := r.local(name); ok && (capitalised(name) || r.Exprs[l.expr].Name != 0) {
			return l.expr
		}
		return r.Named(refs.OpName, r.scope(), name)
	}
}

// step extends a path.
func (r *rustReader) step(of refs.ExprID, name string) refs.ExprID {
	if name != "super" || r.Exprs[of].Op != refs.OpScope {
		return r.member(of, name)
	}
	inner := r.Text(r.Exprs[of].Name)
	if at := strings.LastIndexByte(inner, '.'); at >= 0 {
		return r.Named(refs.OpScope, 0, inner[:at])
	}
	return r.module("self")
}

var (
	rustPointers   = setOf("Box Rc Arc Cow Pin Ref RefMut MutexGuard")
	rustContainers = setOf("Vec VecDeque Option HashSet BTreeSet Mutex RwLock RefCell OnceCell")
)

// typ reads a type, and returns the one whose members a value of it has.
func (r *rustReader) typ(n *node) refs.ExprID {
	if n == nil {
		return 0
	}
	switch n.kind {
	case "type_identifier", "scoped_type_identifier":
		return r.use(refs.TypeUse, r.path(n), n.at())
	case "primitive_type":
		return r.external()
	case "reference_type":
		return r.typ(n.get("type"))
	case "dynamic_type", "abstract_type":
		return r.typ(n.get("trait"))
	case "array_type":
		r.expr(n.get("length"))
		return r.list(r.typ(n.get("element")))
	case "type_binding":
		r.typ(n.get("type"))
		return 0
	case "generic_type":
		var arguments []refs.ExprID
		for _, argument := range n.get("type_arguments").all() {
			if !argument.is("lifetime") {
				arguments = append(arguments, r.typ(argument))
			}
		}
		generic := r.typ(n.get("type"))
		switch name := lastName(n.get("type").text()); {
		case len(arguments) == 0:
		case rustPointers[name]:
			return arguments[0]
		case rustContainers[name] || strings.HasSuffix(name, "Result"):
			return r.list(arguments[0])
		case name == "HashMap" || name == "BTreeMap":
			return r.list(arguments[min(1, len(arguments)-1)])
		}
		return generic
	}
	var first refs.ExprID
	for _, child := range n.all() {
		first = cmp.Or(first, r.typ(child))
	}
	if n.is("trait_bounds", "bounded_type") {
		return first
	}
	return 0
}

// path returns a name, a path or a field, and leaves recording its use to the caller.
func (r *rustReader) path(n *node) refs.ExprID {
	switch {
	case n.is("identifier", "type_identifier", "self"):
		return r.name(n.text())
	case n.is("generic_function", "generic_type", "generic_type_with_turbofish"):
		r.typ(n.get("type_arguments"))
		return r.path(n.first())
	case n.is("field_expression"):
		return r.member(r.value(r.expr(n.get("value"))), n.get("field").text())
	case !n.is("scoped_identifier", "scoped_type_identifier"):
		return r.expr(n)
	}
	var of refs.ExprID
	switch qualifier := n.get("path"); {
	case qualifier == nil:
		return r.segment(n.get("name"))
	case qualifier.is("bracketed_type"):
		r.typ(qualifier)
	case len(qualifier.all()) == 0:
		of = r.use(refs.Mention, r.segment(qualifier), n.at())
	default:
		of = r.use(refs.Mention, r.path(qualifier), n.at())
	}
	return r.step(of, n.get("name").text())
}
