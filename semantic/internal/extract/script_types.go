package extract

import (
	"cmp"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

var (
	scriptContainers = setOf("Array ReadonlyArray Set ReadonlySet Iterable Map ReadonlyMap Record WeakMap")
	// scriptWrappers have the members of their first argument, or some of them.
	scriptWrappers = setOf("Promise PromiseLike Readonly Partial Required NonNullable Awaited Pick Omit Exclude Extract NoInfer InstanceType PropsWithChildren")
)

// typ reads a TypeScript type, and returns the one whose members a value of it has.
func (s *scriptReader) typ(n *node) refs.ExprID {
	if n == nil {
		return 0
	}
	switch n.kind {
	case "type_annotation", "parenthesized_type", "readonly_type", "constraint":
		return s.typ(n.first())
	case "type_identifier", "nested_type_identifier":
		return s.use(refs.TypeUse, s.path(n), n.at())
	case "this_type":
		this, _ := s.local("this")
		return this.expr
	case "predefined_type", "literal_type":
		if n.text() != "any" && n.text() != "unknown" {
			return s.external()
		}
	case "array_type":
		return s.list(s.typ(n.first()))
	case "tuple_type":
		var first refs.ExprID
		for _, item := range n.all() {
			first = s.either(first, s.typ(cmp.Or(item.get("type"), item)))
		}
		return s.list(first)
	case "generic_type":
		return s.genericType(n)
	case "union_type", "intersection_type":
		if len(n.all()) == 1 {
			return s.typ(n.first())
		}
		return s.either(s.typ(n.first()), s.typ(n.last()))
	case "conditional_type":
		s.typ(n.get("left"))
		s.typ(n.get("right"))
		return s.either(s.typ(n.get("consequence")), s.typ(n.get("alternative")))
	case "object_type":
		return s.objectType(n)
	case "lookup_type":
		of := s.typ(n.first())
		if s.typ(n.last()); n.last().find("string") != nil && of != 0 {
			return s.value(s.member(of, unquoted(n.last())))
		}
		return s.element(s.value(of))
	case "function_type", "constructor_type", "method_signature", "call_signature", "construct_signature":
		return s.Apply(refs.OpFunc, s.function(n, 0, 0).Type)
	case "type_query":
		return s.value(s.expr(n.first()))
	case "infer_type", "mapped_type_clause":
		s.bind(n.first().text(), 0)
		s.typ(n.get("type"))
	default:
		for _, child := range n.all() {
			s.typ(child)
		}
	}
	return 0
}

func (s *scriptReader) genericType(n *node) refs.ExprID {
	var first, last refs.ExprID
	for i, argument := range n.get("type_arguments").all() {
		if last = s.typ(argument); i == 0 {
			first = last
		}
	}
	generic := s.typ(n.get("name"))
	switch name := lastName(n.get("name").text()); {
	case scriptWrappers[name]:
		return first
	case scriptContainers[name]:
		return s.list(last)
	case name == "ReturnType":
		return s.Apply(refs.OpCall, first)
	case name == "FC" || name == "FunctionComponent":
		return s.functionOf(first)
	}
	return generic
}

// objectType reads one that has no name.
func (s *scriptReader) objectType(n *node) (t refs.ExprID) {
	for _, member := range n.all() {
		of := member
		if member.is("property_signature") {
			of = member.get("type")
		}
		memberType, name := s.typ(of), member.get("name")
		switch {
		case name.is("computed_property_name"):
			s.children(name)
		case name != nil && memberType != 0 && s.Exprs[memberType].Op != refs.OpExternal:
			t = s.Expr(refs.Expr{Op: refs.OpTuple, Name: s.Intern(refs.HasMember + unquoted(name)), Of: memberType, Arg: t})
		case member.is("call_signature"):
			t = s.either(t, memberType)
		}
	}
	return t
}

// functionOf is the type of a function that takes one argument.
func (s *scriptReader) functionOf(parameter refs.ExprID) refs.ExprID {
	if parameter == 0 {
		return 0
	}
	return s.Apply(refs.OpFunc, s.Tuple([]refs.ExprID{0, parameter}))
}

// parameterOf is the type of a parameter of the function that a call runs.
func (s *scriptReader) parameterOf(call refs.ExprID, position int) refs.ExprID {
	return s.Result(call, 1+position)
}

// expecting reads a value where one of some type belongs, which gives a function there the types of its parameters.
func (s *scriptReader) expecting(n *node, expected refs.ExprID) refs.ExprID {
	switch {
	case expected == 0:
	case isFunction(n) || n.is("method_definition"):
		return s.Apply(refs.OpFunc, s.function(n, 0, expected).Type)
	case n.is("parenthesized_expression", "jsx_expression"):
		return s.expecting(n.first(), expected)
	case n.is("object"):
		for _, item := range n.all() {
			if key := cmp.Or(item.get("key"), item.get("name")); key.is("property_identifier") {
				s.expecting(cmp.Or(item.get("value"), item), s.member(expected, key.text()))
			} else {
				s.expr(item)
			}
		}
		return 0
	}
	return s.expr(n)
}
