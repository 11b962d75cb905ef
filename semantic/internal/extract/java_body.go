package extract

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// expr reads a declaration, a statement or an expression, and returns what it stands for.
func (j *javaReader) expr(n *node) refs.ExprID {
	if n == nil {
		return 0
	}
	switch n.kind {
	case "identifier", "field_access":
		return j.use(refs.Mention, j.path(n), cmp.Or(n.get("field"), n).at())
	case "this":
		return j.value(j.this)
	case "super":
		return j.Apply(refs.OpSuper, j.value(j.this))
	case "type_identifier", "scoped_type_identifier", "generic_type", "array_type":
		return j.typ(n)
	case "method_invocation":
		return j.invocation(n, 0)
	case "object_creation_expression":
		class := j.base(n.get("type"), refs.Call)
		j.arguments(n, refs.Use{Expr: class}, n.get("type").at())
		j.body(func() { j.localClass(n.find("class_body")) })
		return j.value(class)
	case "explicit_constructor_invocation":
		class := j.super
		if n.get("constructor").is("this") {
			class = j.this
		}
		j.arguments(n, refs.Use{Expr: class}, n.at())
	case "method_reference":
		of := j.expr(n.first())
		if !n.has("new") {
			of = j.member(of, n.last().text())
		}
		j.call(refs.Use{Expr: of, Flags: refs.Spread}, 0, n.at())
	case "lambda_expression":
		j.lambda(n, 0)
	case "cast_expression":
		j.expr(n.get("value"))
		return j.value(j.typ(n.get("type")))
	case "parenthesized_expression":
		return j.expr(n.first())
	case "array_access":
		j.expr(n.get("index"))
		return j.element(j.value(j.expr(n.get("array"))))
	case "string_literal", "class_literal":
		j.children(n)
		return j.external()
	case "marker_annotation", "annotation":
		j.use(refs.TypeUse, j.path(n.get("name")), n.at())
		j.expr(n.get("arguments"))
	case "element_value_pair":
		j.expr(n.get("value"))
	default:
		j.statement(n)
	}
	return 0
}

func (j *javaReader) statement(n *node) {
	switch n.kind {
	case "expression_statement":
		if n.first().is("method_invocation") {
			j.invocation(n.first(), refs.Discarded)
		} else {
			j.children(n)
		}
	case "break_statement", "continue_statement":
	case "labeled_statement":
		j.expr(n.last())
	case "switch_label": // the constants of an enum are written without it
		j.guard(true, func() { j.children(n) })
	case "instanceof_expression":
		j.expr(n.get("left"))
		j.expr(n.get("pattern"))
		j.bind(n.get("name").text(), j.value(j.typ(n.get("right"))))
	case "type_pattern", "record_pattern_component":
		j.bind(n.last().text(), j.value(j.typ(n.first())))
	case "catch_formal_parameter":
		j.children(n.find("catch_type"))
		j.bind(n.get("name").text(), j.value(j.typ(n.find("catch_type").first())))
	case "resource":
		if n.get("name") == nil {
			j.children(n)
		} else {
			j.bind(n.get("name").text(), j.value(cmp.Or(j.typ(n.get("type")), j.expr(n.get("value")))))
		}
	case "enhanced_for_statement":
		j.branches++
		defer j.closeScope(j.openScope())
		j.bind(n.get("name").text(), j.value(cmp.Or(j.typ(n.get("type")), j.element(j.value(j.expr(n.get("value")))))))
		j.expr(n.get("body"))
	case "if_statement", "while_statement", "do_statement":
		j.branches++
		j.children(n)
	case "for_statement", "catch_clause", "switch_expression":
		j.branches++
		fallthrough
	case "block", "constructor_body", "try_with_resources_statement":
		defer j.closeScope(j.openScope())
		j.body(func() { j.children(n) })
	default:
		if !j.declaration(n) {
			j.children(n)
		}
	}
}

func (j *javaReader) lambda(n *node, first refs.ExprID) {
	defer j.closeScope(j.openScope())
	if only := n.get("parameters"); only.is("identifier") {
		j.bind(only.text(), first)
	}
	j.parameters(n)
	j.body(func() { j.expr(n.get("body")) })
}

// javaQualifiedClass matches a class that is written with its package.
var javaQualifiedClass = regexp.MustCompile(`^([a-z]\w*\.){2,}[A-Z]\w*[a-z]\w*$`)

// path returns a name or a member, and leaves recording its use to the caller.
func (j *javaReader) path(n *node) refs.ExprID {
	switch {
	case n.is("identifier", "type_identifier"):
		return j.name(n.text())
	case !n.is("field_access", "scoped_type_identifier", "scoped_identifier"):
		return j.expr(n)
	}
	if text := n.text(); len(text) < 200 && !capitalised(text) && capitalised(n.last().text()) {
		first, _, _ := strings.Cut(text, ".")
		if _, isLocal := j.local(first); !n.is("field_access") && isDotted(text) || !isLocal && first != "this" && javaQualifiedClass.MatchString(text) {
			return j.qualified(text, n.at(), refs.TypeUse)
		}
	}
	of := j.use(refs.Mention, j.path(n.first()), n.at())
	if n.last().is("this") { // Outer.this
		return j.value(of)
	}
	return j.member(of, n.last().text())
}

func (j *javaReader) invocation(n *node, flags refs.UseFlags) refs.ExprID {
	name := n.get("name")
	u := refs.Use{Flags: flags}
	if object := n.get("object"); object != nil {
		u.Expr = j.member(j.expr(object), name.text())
		j.Dynamic = j.Dynamic || name.text() == "forName" && object.text() == "Class" || name.text() == "loadClass"
	} else if _, isLocal := j.local(name.text() + "()"); !isLocal {
		u.Expr = j.Named(refs.OpName, j.scope(), name.text())
	}
	j.children(n.get("type_arguments"))
	return j.arguments(n, u, name.at())
}

// arguments reads the arguments of a call, records it, and returns its result.
func (j *javaReader) arguments(n *node, u refs.Use, offset int) refs.ExprID {
	callee := j.Exprs[u.Expr]
	list := n.get("arguments").all()
	for _, argument := range list {
		if argument.is("lambda_expression") && callee.Op == refs.OpMember && elementCallbacks[j.Text(callee.Name)] {
			j.lambda(argument, j.element(j.value(callee.Of)))
		} else {
			j.expr(argument)
		}
	}
	return j.call(u, len(list), offset)
}
