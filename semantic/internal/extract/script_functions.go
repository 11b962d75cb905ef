package extract

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// function reads any kind of function. Its parameters that have no type get those of the function type expected.
func (s *scriptReader) function(n *node, this, expected refs.ExprID) refs.Decl {
	defer s.closeScope(s.openScope())
	if !n.is("arrow_function", "function_type") {
		s.bind("this", this)
	}
	if isFunction(n) {
		s.bind(n.get("name").text(), 0)
	}
	s.typeParameters(n)
	body := n.get("body")
	body.walk(func(inner *node) bool {
		if inner.is("variable_declaration") {
			s.hoistVariables(inner)
		}
		return inner.get("parameters") == nil && !inner.is("arrow_function")
	})
	d := refs.Decl{Kind: refs.Func}
	var signature refs.Signature
	var types []refs.ExprID
	var repeated refs.ExprID
	result := cmp.Or(n.get("return_type"), n.get("type"))
	outer, call := *s, s.Apply(refs.OpCall, expected)
	s.returned = 0
	d.Branches = s.body(func() {
		signature.Params, types = s.parameters(n, call)
		if d.Type, s.promised = s.typ(result), call; result != nil {
			s.promised, signature.Results = d.Type, []string{typeText(result)}
		}
		if v := s.value(s.expecting(body, s.promised)); result == nil {
			d.Type = s.either(s.returned, v)
		}
	})
	s.returned, s.promised = outer.returned, outer.promised
	if last := len(types) - 1; last >= 0 && signature.Params[last].Mode == refs.Variadic && types[last] != 0 {
		repeated, types = s.Expr(refs.Expr{Op: refs.OpTuple, Name: s.Intern(refs.Repeated), Of: s.element(s.value(types[last]))}), types[:last]
	}
	if rest := s.prepend(types, repeated); rest != 0 {
		d.Type = s.Expr(refs.Expr{Op: refs.OpTuple, Of: d.Type, Arg: rest})
	}
	if strings.Contains(body.text(), "arguments") {
		d.Flags |= refs.AnyArgs
	}
	d.Params = s.Intern(signature.String())
	return d
}

// prepend puts the types of parameters before a tuple. It leaves out those at the end that tell nothing.
func (s *scriptReader) prepend(types []refs.ExprID, rest refs.ExprID) refs.ExprID {
	for _, t := range slices.Backward(types) {
		if rest != 0 || t != 0 && s.Exprs[t].Op != refs.OpExternal {
			rest = s.Expr(refs.Expr{Op: refs.OpTuple, Of: t, Arg: rest})
		}
	}
	return rest
}

func typeText(annotation *node) string { return strings.TrimLeft(annotation.text(), ": ") }

// parameters binds those of a function, and returns their declared types. call is one of the function that it stands in for.
func (s *scriptReader) parameters(function *node, call refs.ExprID) (params []refs.Param, types []refs.ExprID) {
	list := function.get("parameters").all()
	if only := function.get("parameter"); only != nil {
		list = []*node{only}
	}
	for _, n := range list {
		pattern := cmp.Or(n.get("pattern"), n)
		declared := s.typ(n.get("type"))
		t := declared
		if initial := s.expr(n.get("value")); n.get("type") == nil {
			t = cmp.Or(s.parameterOf(call, len(params)), initial)
		}
		for _, part := range n.all() {
			if part.is("decorator") {
				s.expr(part.first())
			}
		}
		if pattern.is("this") {
			s.bind("this", s.value(t))
			continue
		}
		if this, _ := s.local("this"); this.expr != 0 && (n.find("accessibility_modifier") != nil || n.has("readonly")) {
			s.field(pattern.text(), t)
		}
		s.pattern(pattern, s.value(t), s.bindNode)
		s.fix(pattern.text(), declared)
		param := refs.Param{Mode: refs.Required, Type: typeText(n.get("type"))}
		if pattern.is("identifier") {
			param.Name = pattern.text()
		}
		switch {
		case pattern.is("rest_pattern"):
			param = refs.Param{Mode: refs.Variadic}
		case n.is("optional_parameter", "assignment_pattern") || n.get("value") != nil,
			!s.typed && s.bodies == 1 && param.Name != "" && toleratesUndefined(function.get("body"), param.Name):
			param.Mode = refs.Optional
		}
		params, types = append(params, param), append(types, declared)
	}
	return params, types
}

// toleratesUndefined reports whether a JavaScript function tests a parameter
// before using it, or never uses it: its way of making the parameter optional.
func toleratesUndefined(body *node, name string) bool {
	used, tested := body.text() == name, false
	check := func(n *node) bool {
		for _, child := range n.all() {
			if child.is("identifier", "shorthand_property_identifier") && child.text() == name {
				used = true
				tested = tested || n.is("unary_expression", "ternary_expression", "spread_element") || n.field == "condition" ||
					n.find("optional_chain", "undefined", "null") != nil || n.has("||") || n.has("&&") || n.has("??") || n.has("||=") || n.has("??=")
			}
		}
		return !tested
	}
	check(body)
	body.walk(check)
	return tested || !used
}
