package extract

import (
	"cmp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// scriptReader reads JavaScript and TypeScript.
type scriptReader struct {
	*collector
	typed    bool
	blocks   int // blocks entered outside any function
	returned refs.ExprID
	promised refs.ExprID // the declared result of the function being read

	openExports bool // the module may export names that its text does not show
	exportsThis int  // what collector.visible has for this while it is the exports object
}

// topLevel reports whether a declaration here is one of the module or namespace.
func (s *scriptReader) topLevel() bool { return s.bodies == 0 && s.blocks == 0 }

func (s *scriptReader) children(n *node) {
	for _, child := range n.all() {
		s.expr(child)
	}
}

// expr reads a statement or an expression, and returns what it stands for.
func (s *scriptReader) expr(n *node) refs.ExprID {
	if n == nil {
		return 0
	}
	switch n.kind {
	case "identifier", "shorthand_property_identifier":
		return s.use(refs.Mention, s.path(n), n.at())
	case "member_expression":
		return s.use(refs.Mention, s.path(n), n.get("property").at())
	case "this":
		s.escapes(n)
		this, _ := s.local("this")
		return this.expr
	case "super":
		this, _ := s.local("this")
		return s.Apply(refs.OpSuper, this.expr)
	case "call_expression", "new_expression":
		return s.callExpr(n, 0)
	case "await_expression", "parenthesized_expression", "non_null_expression":
		return s.expr(n.first())
	case "satisfies_expression":
		return s.expecting(n.first(), s.typ(n.last()))
	case "as_expression":
		if subject := s.expr(n.first()); len(n.all()) == 1 {
			return subject
		}
		return s.value(s.typ(n.last()))
	case "subscript_expression":
		s.expr(n.get("index"))
		return s.element(s.value(s.expr(n.get("object"))))
	case "ternary_expression":
		s.expr(n.get("condition"))
		return s.value(s.either(s.value(s.expr(n.get("consequence"))), s.value(s.expr(n.get("alternative")))))
	case "binary_expression":
		return s.binary(n)
	case "assignment_expression":
		s.escapes(n.get("left"))
		return s.assignment(n)
	case "augmented_assignment_expression", "update_expression":
		s.written(n.first())
		s.children(n)
	case "arrow_function", "function_expression", "function", "generator_function", "method_definition":
		return s.Apply(refs.OpFunc, s.function(n, 0, 0).Type)
	case "class":
		s.blocks++
		defer func() { s.blocks-- }()
		defer s.closeScope(s.openScope())
		s.bind(n.get("name").text(), 0)
		s.class(n, "")
	case "array":
		var first refs.ExprID
		for _, item := range n.all() {
			first = cmp.Or(first, s.value(s.expr(item)))
		}
		return s.value(s.list(first))
	case "string", "template_string", "number", "regex":
		s.children(n)
		return s.external()
	case "jsx_opening_element", "jsx_self_closing_element":
		s.jsx(n)
	case "jsx_closing_element":
	case "type_annotation", "type_arguments":
		s.typ(n)
	default:
		s.statement(n)
	}
	return 0
}

func (s *scriptReader) binary(n *node) refs.ExprID {
	read := s.lookAt
	if n.has("??") || n.has("||") || n.has("&&") { // these pass an operand on
		read = s.expr
	}
	left, right := s.value(read(n.get("left"))), s.value(read(n.get("right")))
	switch {
	case n.has("??") || n.has("||"):
		return s.value(s.either(left, right))
	case n.has("&&"):
		return right
	case n.has("instanceof"):
		s.narrow(n.get("left").text(), right)
	}
	return 0
}

func (s *scriptReader) jsx(n *node) {
	var props refs.ExprID
	for _, child := range n.all() {
		switch {
		case child.is("jsx_attribute") && props != 0 && s.typed:
			s.expecting(child.last(), s.member(props, child.first().text()))
		case child.field != "name":
			s.expr(child)
		case child.is("member_expression") || capitalised(child.text()): // not an HTML tag
			props = s.parameterOf(s.call(refs.Use{Expr: s.path(child), Flags: refs.Spread}, 0, child.at()), 0)
		}
	}
}

func (s *scriptReader) statement(n *node) {
	switch n.kind {
	case "import_statement":
		s.importStatement(n)
	case "export_statement":
		s.exportStatement(n)
	case "expression_statement":
		switch {
		case n.first().is("call_expression"):
			s.callExpr(n.first(), refs.Discarded)
		case n.first().is("assignment_expression"):
			s.assignment(n.first())
		default:
			s.children(n)
		}
	case "return_statement":
		s.returned = s.either(s.returned, s.value(s.expecting(n.first(), s.promised)))
	case "statement_block", "switch_body", "for_statement", "for_in_statement", "catch_clause":
		s.block(n)
	case "if_statement", "while_statement", "do_statement", "switch_statement":
		s.branches++
		s.guard(strings.Contains(n.get("condition").text(), "typeof "), func() { s.children(n) })
	case "unary_expression":
		s.guard(n.has("typeof"), func() { s.lookAt(n.first()) })
	default:
		if !s.declaration(n, func(string) {}) {
			s.children(n)
		}
	}
}

func (s *scriptReader) block(n *node) {
	defer s.closeScope(s.openScope())
	s.blocks++
	defer func() { s.blocks-- }()
	s.hoist(n)
	switch n.kind {
	case "for_in_statement":
		s.branches++
		element := s.element(s.value(s.expr(n.get("right"))))
		if n.has("in") {
			element = 0
		}
		s.pattern(n.get("left"), element, s.bindNode)
		s.expr(n.get("body"))
	case "catch_clause":
		s.branches++
		s.pattern(n.get("parameter"), 0, s.bindNode)
		s.expr(n.get("body"))
	case "for_statement":
		s.branches++
		s.children(n)
	default:
		s.children(n)
	}
}

func (s *scriptReader) bindNode(name *node, v refs.ExprID) { s.bind(name.text(), s.value(v)) }

// hoist binds the names that a block declares, which closures may use before that.
func (s *scriptReader) hoist(block *node) {
	for _, n := range block.all() {
		switch {
		case n.is("lexical_declaration"):
			s.hoistVariables(n)
		case n.is("switch_case", "switch_default"):
			s.hoist(n)
		case strings.HasSuffix(n.kind, "_declaration") && n.get("name") != nil:
			s.bind(n.get("name").text(), 0)
		}
	}
}

func (s *scriptReader) hoistVariables(declaration *node) {
	for _, declarator := range declaration.all() {
		scriptTargets(declarator.get("name"), func(name string) { s.bind(name, 0) })
	}
}

// scriptTargets visits the names that a pattern binds.
func scriptTargets(n *node, visit func(string)) {
	if n.is("identifier", "shorthand_property_identifier_pattern") {
		visit(n.text())
	}
	for _, part := range n.all() {
		if part.field != "right" && part.field != "key" {
			scriptTargets(part, visit)
		}
	}
}

// pattern takes a value apart, and gives each name that it binds to bind.
func (s *scriptReader) pattern(n *node, v refs.ExprID, bind func(name *node, v refs.ExprID)) {
	property := func(key *node) refs.ExprID {
		if s.bodies == 0 && len(s.sharing.among) > 0 {
			defer s.share(s.share(s.takenBy(key)))
		}
		if v == 0 || !key.is("property_identifier", "shorthand_property_identifier_pattern") {
			s.children(key)
			return 0
		}
		if s.fromModule(v) {
			return s.use(refs.Import, s.member(v, key.text()), key.at())
		}
		return s.use(refs.Mention, s.member(v, key.text()), key.at())
	}
	switch {
	case n == nil:
	case n.is("identifier"):
		bind(n, v)
	case n.is("shorthand_property_identifier_pattern"):
		bind(n, property(n))
	case n.is("pair_pattern"):
		s.pattern(n.get("value"), property(n.get("key")), bind)
	case n.is("assignment_pattern", "object_assignment_pattern"):
		s.expr(n.get("right"))
		s.guard(true, func() { s.pattern(n.get("left"), v, bind) })
	case n.is("object_pattern", "array_pattern", "rest_pattern"):
		for _, part := range n.all() {
			if n.is("object_pattern") && !part.is("rest_pattern") {
				s.pattern(part, v, bind)
			} else {
				s.pattern(part, 0, bind)
			}
		}
	default:
		s.written(n)
		s.expr(n)
	}
}

// path returns a name or a member, and leaves recording its use to the caller.
func (s *scriptReader) path(n *node) refs.ExprID {
	s.escapes(n)
	switch {
	case n.is("identifier", "shorthand_property_identifier", "type_identifier"):
		return s.name(n.text())
	case n.text() == "module.exports":
		return s.name("exports")
	case n.is("member_expression", "nested_identifier", "nested_type_identifier") && len(n.all()) > 1:
		of := n.first()
		if of.is("nested_identifier") {
			return s.member(s.path(of), n.last().text())
		}
		return s.member(s.lookAt(of), n.last().text())
	}
	return s.expr(n)
}

func (s *scriptReader) assignment(n *node) refs.ExprID {
	left, right := n.get("left"), n.get("right")
	if s.bodies == 0 && (s.assignedFunction(n) || s.commonJSExport(left, right)) {
		return 0
	}
	s.written(left)
	v := s.value(s.expr(right))
	this, _ := s.local("this")
	if l, isLocal := s.local(left.text()); isLocal && left.is("identifier") {
		if !l.fixed {
			s.reassign(left.text(), v)
		}
	} else if left.get("object").is("this") && this.expr != 0 && !s.typed && left.is("member_expression") {
		s.field(left.get("property").text(), v)
	} else {
		// Assigning to a member may create it.
		if !s.typed && s.bodies == 0 {
			s.assignedMember(left, v)
		}
		s.guard(!s.typed, func() { s.expr(left) })
	}
	return v
}

func (s *scriptReader) callExpr(n *node, flags refs.UseFlags) refs.ExprID {
	function, arguments := cmp.Or(n.get("function"), n.get("constructor")), n.get("arguments")
	if loaded, ok := s.loadedModule(function, arguments); ok {
		return loaded
	}
	if s.assignedMethods(function, arguments) {
		return 0
	}
	s.typ(n.get("type_arguments"))
	u := refs.Use{Expr: s.path(function), Flags: flags}
	if function.is("super") {
		u.Expr = s.member(u.Expr, refs.Constructor)
	}
	if n.has("?.") || n.find("optional_chain") != nil {
		u.Flags |= refs.Guarded
	}
	callee := s.Exprs[u.Expr]
	if object := function.get("object"); !s.typed && callee.Op == refs.OpMember && object.is("identifier") {
		callee.Arg = s.Named(refs.OpUnknown, 0, object.text())
		u.Expr = s.Expr(callee)
	}
	if arguments.is("template_string") || callee.Op == refs.OpScope {
		u.Flags |= refs.Spread
	}
	for i, argument := range arguments.all() {
		if argument.is("spread_element") {
			u.Flags |= refs.Spread
		}
		var expected refs.ExprID
		if i == 0 && callee.Op == refs.OpMember && elementCallbacks[s.Text(callee.Name)] {
			expected = s.functionOf(s.element(s.value(callee.Of)))
		} else if s.typed && (isFunction(argument) || argument.is("object")) {
			expected = s.parameterOf(s.Apply(refs.OpCall, u.Expr), i)
		}
		s.expecting(argument, expected)
	}
	return s.call(u, len(arguments.all()), cmp.Or(function.get("property"), function).at())
}
