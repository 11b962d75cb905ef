package extract

import (
	"cmp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

func (r *rustReader) children(n *node) (last refs.ExprID) {
	for _, child := range n.all() {
		last = r.expr(child)
	}
	return last
}

// expr reads a statement or an expression, and returns what it stands for.
func (r *rustReader) expr(n *node) refs.ExprID {
	if n == nil {
		return 0
	}
	switch n.kind {
	case "identifier", "self", "scoped_identifier", "generic_function":
		return r.use(refs.Mention, r.path(n), n.at())
	case "field_expression":
		if n.get("field").is("integer_literal") {
			r.expr(n.get("value"))
			return 0
		}
		return r.use(refs.Mention, r.path(n), n.get("field").at())
	case "call_expression":
		return r.callExpr(n, 0)
	case "struct_expression":
		return r.literal(n)
	case "macro_invocation":
		r.macro(n.get("macro"), n.find("token_tree"))
	case "try_expression":
		return r.element(r.value(r.expr(n.first())))
	case "index_expression":
		r.expr(n.last())
		if n.last().is("range_expression") {
			return r.expr(n.first())
		}
		return r.element(r.value(r.expr(n.first())))
	case "reference_expression", "unary_expression", "parenthesized_expression", "await_expression", "unsafe_block":
		return r.children(n)
	case "type_cast_expression":
		r.expr(n.get("value"))
		return r.value(r.typ(n.get("type")))
	case "closure_expression":
		return r.closure(n, 0)
	case "block":
		return r.block(n)
	case "string_literal", "raw_string_literal", "integer_literal", "float_literal", "boolean_literal":
		return r.external()
	case "attribute_item", "inner_attribute_item", "label", "lifetime":
	default:
		r.statement(n)
	}
	return 0
}

func (r *rustReader) block(n *node) refs.ExprID {
	defer r.closeScope(r.openScope())
	// Items are in scope in the whole block.
	for _, child := range n.all() {
		if child.is("use_declaration") {
			r.useTree(child.get("argument"), 0)
		} else if strings.HasSuffix(child.kind, "_item") && child.get("name") != nil {
			r.bind(child.get("name").text(), 0)
		}
	}
	return r.value(r.children(n))
}

func (r *rustReader) statement(n *node) {
	switch n.kind {
	case "use_declaration":
	case "expression_statement":
		if n.first().is("call_expression") {
			r.callExpr(n.first(), refs.Discarded)
		} else {
			r.children(n)
		}
	case "let_declaration", "let_condition":
		v := r.expr(n.get("value"))
		r.expr(n.get("alternative"))
		r.pattern(n.get("pattern"), r.value(cmp.Or(r.typ(n.get("type")), v)))
	case "if_expression", "while_expression":
		r.branches++
		mark := r.openScope()
		r.expr(n.get("condition"))
		r.expr(cmp.Or(n.get("consequence"), n.get("body")))
		r.closeScope(mark)
		r.expr(n.get("alternative"))
	case "for_expression":
		r.branches++
		defer r.closeScope(r.openScope())
		r.pattern(n.get("pattern"), r.element(r.value(r.expr(n.get("value")))))
		r.expr(n.get("body"))
	case "match_expression":
		r.branches++
		subject := r.value(r.expr(n.get("value")))
		for _, arm := range n.get("body").all() {
			mark := r.openScope()
			r.pattern(arm.get("pattern"), subject)
			r.expr(arm.get("value"))
			r.closeScope(mark)
		}
	default:
		if r.bodies == 0 || !r.item(n, rustAttributes{}) {
			r.children(n)
		}
	}
}

func (r *rustReader) closure(n *node, first refs.ExprID) refs.ExprID {
	defer r.closeScope(r.openScope())
	for _, param := range n.get("parameters").all() {
		if param.is("parameter") {
			r.pattern(param.get("pattern"), r.value(r.typ(param.get("type"))))
		} else {
			r.pattern(param, first)
		}
		first = 0
	}
	return r.Apply(refs.OpFunc, cmp.Or(r.typ(n.get("return_type")), r.value(r.expr(n.get("body")))))
}

// pattern binds the variables of a pattern that matches v.
func (r *rustReader) pattern(n *node, v refs.ExprID) {
	switch {
	case n == nil:
	case n.text() == "_":
	case n.field == "condition":
		r.expr(n)
	case n.is("identifier", "shorthand_field_identifier") && !capitalised(n.text()):
		r.bind(n.text(), v)
	case n.is("identifier", "scoped_identifier", "scoped_type_identifier", "type_identifier"):
		r.use(refs.Mention, r.path(n), n.at())
	case n.is("macro_invocation"):
		r.expr(n)
	case n.is("struct_pattern"):
		of := r.value(r.use(refs.TypeUse, r.path(n.get("type")), n.at()))
		for _, field := range n.all() {
			if name := field.get("name"); field.is("field_pattern") {
				r.pattern(cmp.Or(field.get("pattern"), name), r.value(r.member(of, name.text())))
			}
		}
	default:
		switch wrapper := n.get("type").text(); {
		case wrapper == "Some" || wrapper == "Ok":
			v = r.element(v)
		case !n.is("match_pattern", "ref_pattern", "mut_pattern", "reference_pattern", "or_pattern"):
			v = 0
		}
		for _, part := range n.all() {
			r.pattern(part, v)
		}
	}
}

func (r *rustReader) callExpr(n *node, flags refs.UseFlags) refs.ExprID {
	function := n.get("function")
	u := refs.Use{Expr: r.path(function), Flags: flags | refs.Literals}
	callee, count := r.Exprs[u.Expr], 0
	name := r.Text(callee.Name)
	var last refs.ExprID
	for _, argument := range n.get("arguments").all() {
		if argument.is("attribute_item") {
			u.Flags |= refs.Spread
		} else if count++; !strings.HasSuffix(argument.kind, "_literal") {
			u.Flags &^= refs.Literals
		}
		if argument.is("closure_expression") && callee.Op == refs.OpMember && elementCallbacks[name] {
			r.closure(argument, r.element(callee.Of))
		} else {
			last = r.expr(argument)
		}
	}
	result := r.call(u, count, cmp.Or(function.get("field"), function).at())
	qualifier := function.get("path").text()
	switch {
	case callee.Op == refs.OpMember && (name == "clone" || name == "to_owned" || name == "default") && count == 0:
		return r.value(callee.Of)
	case rustPointers[qualifier] && (name == "new" || name == "clone"):
		return r.value(last)
	case name == "Some" || name == "Ok" || rustContainers[qualifier] && name == "new" && count == 1:
		return r.value(r.list(r.value(last)))
	}
	return result
}

func (r *rustReader) literal(n *node) refs.ExprID {
	u := refs.Use{Expr: r.path(n.get("name"))}
	var fields []string
	for _, field := range n.get("body").all() {
		name := cmp.Or(field.get("field"), field.first())
		switch {
		case field.is("field_initializer", "shorthand_field_initializer"):
			fields = append(fields, name.text())
			r.expr(field.last())
			// The fields of an enum's variant are not recorded.
			r.guard(true, func() { r.use(refs.Mention, r.Named(refs.OpField, r.value(u.Expr), name.text()), name.at()) })
		case field.is("base_field_initializer"):
			u.Flags |= refs.Spread
			r.children(field)
		}
	}
	u.Keywords = r.Intern(strings.Join(fields, ","))
	r.call(u, 0, n.at())
	return r.value(u.Expr)
}

// rustExpressionMacros take ordinary expressions. What other macros make of their tokens is not known.
var rustExpressionMacros = setOf("assert assert_eq assert_ne debug_assert debug_assert_eq debug_assert_ne print println eprint eprintln " +
	"format write writeln panic vec dbg bail ensure anyhow")

func (r *rustReader) macro(name, arguments *node) {
	short := lastName(name.text())
	if !rustExpressionMacros[short] {
		r.record(refs.Use{Kind: refs.Macro, Expr: r.Named(refs.OpName, r.scope(), short+"!"), Flags: refs.Guarded}, name.at())
	}
	defer r.closeScope(r.openScope())
	r.guard(!rustExpressionMacros[short], func() { r.tokens(arguments) })
}

// tokens finds the paths, fields and calls among a macro's tokens, which the grammar leaves unparsed.
func (r *rustReader) tokens(tree *node) {
	if tree == nil {
		return
	}
	list := tree.tokens
	peek := func(i int) *node {
		if i < 0 || i >= len(list) {
			return nil
		}
		return list[i]
	}
	var current refs.ExprID
	for i := 0; i < len(list); i++ {
		token, before, next := list[i], peek(i-1).text(), peek(i+1)
		switch {
		case token.text() == "|" || token.text() == "let" || token.text() == "for" || token.text() == "=>":
			r.guarded = true // until the macro ends, a name may be one that a pattern binds
			continue
		case token.is("token_tree", "token_repetition"):
			r.tokens(token)
			current = 0
			continue
		case token.text() == "?":
			current = r.element(current)
			continue
		case !token.is("identifier", "self", "crate", "super") && token.text() != "$crate" && token.text() != "default":
			if token.text() != "." && token.text() != "::" {
				current = 0
			}
			continue
		case next.text() == "!" && peek(i+2).is("token_tree"):
			r.macro(token, peek(i+2))
			current, i = 0, i+2
			continue
		case next.text() == ":" || next.text() == "=" && before != "." || before == "'":
			continue
		case before == ".":
			current = r.member(r.value(current), token.text())
		case before == "::":
			current = r.step(current, token.text())
		case next.text() == "::":
			current = r.segment(token)
		default:
			current = r.name(token.text())
		}
		if !next.is("token_tree") || !strings.HasPrefix(next.text(), "(") {
			r.use(refs.Mention, current, token.at())
			continue
		}
		r.tokens(next)
		count, flags := countArguments(next)
		current = r.call(refs.Use{Expr: current, Flags: flags}, count, token.at())
		i++
	}
}

func countArguments(tree *node) (count int, flags refs.UseFlags) {
	flags = refs.Literals
	started := false
	for _, token := range tree.tokens[1:max(1, len(tree.tokens)-1)] {
		switch text := token.text(); {
		case text == ",":
			started = false
			continue
		case strings.ContainsAny(text[:min(1, len(text))], "|<$"): // commas may not separate arguments
			flags |= refs.Spread
		case !strings.HasSuffix(token.kind, "_literal"):
			flags &^= refs.Literals
		}
		if !started {
			started = true
			count++
		}
	}
	return count, flags
}
