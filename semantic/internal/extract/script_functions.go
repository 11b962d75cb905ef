package extract

import (
	"cmp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// function reads any kind of function. Its first parameter gets first, if it has no type.
func (s *scriptReader) function(n *node, this, first refs.ExprID) refs.Decl {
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
	outer := s.returned
	s.returned = 0
	d.Branches = s.body(func() {
		signature.Params = s.parameters(n, first)
		if v := s.expr(body); s.Exprs[v].Op == refs.OpCall {
			s.returned = v
		}
	})
	d.Type, s.returned = s.returned, outer
	if result := cmp.Or(n.get("return_type"), n.get("type")); result != nil {
		d.Type = s.typ(result)
		signature.Results = []string{typeText(result)}
	}
	if strings.Contains(body.text(), "arguments") {
		d.Flags |= refs.AnyArgs
	}
	d.Params = s.Intern(signature.String())
	return d
}

func typeText(annotation *node) string { return strings.TrimLeft(annotation.text(), ": ") }

func (s *scriptReader) parameters(function *node, first refs.ExprID) []refs.Param {
	list := function.get("parameters").all()
	if only := function.get("parameter"); only != nil {
		list = []*node{only}
	}
	var params []refs.Param
	for i, n := range list {
		pattern := cmp.Or(n.get("pattern"), n)
		t := s.typ(n.get("type"))
		if s.expr(n.get("value")); i == 0 && n.get("type") == nil {
			t = first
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
		params = append(params, param)
	}
	return params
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
