package outline

import (
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/cst"
)

// readDeclarator finds the name in a declarator of C or C++. Declarators nest
// to any depth, as in *(*name[4])(int), which a query cannot express.
func (r treeReader) readDeclarator(m *mark, declarator cst.Node) {
	name, function := declaredName(declarator)
	if !name.Exists() {
		return
	}
	span := spanOf(name)
	if i := strings.LastIndex(r.text(span), "::"); i > 0 {
		m.owner, span.Start = Span{span.Start, span.Start + i}, span.Start+i+2
	}
	m.names = append(m.names, span)
	if !function.Exists() && m.subject == kindFunction && name.Kind() == "field_identifier" {
		m.subject = kindField // the grammar reads "int n = 0;" as a pure virtual function
	}
	if !function.Exists() || m.subject == kindType {
		return
	}
	if m.subject != kindFunction {
		// A prototype may stand beside its definition.
		m.subject, m.prototype = kindFunction, true
	}
	if r.Language.overloads {
		m.signature = append(m.signature, parameterTypes(function)...)
	}
}

// declaredName also returns the function declarator, if the name is that of a function.
func declaredName(n cst.Node) (name, function cst.Node) {
	for range maxDepth {
		if !n.Exists() || !strings.HasSuffix(n.Kind(), "_declarator") {
			break
		}
		function = cst.Node{}
		if n.Kind() == "function_declarator" {
			function = n
		}
		inner := n.Child("declarator")
		if !inner.Exists() && !strings.HasPrefix(n.Kind(), "abstract_") {
			inner = firstNamed(n)
		}
		n = inner
	}
	return n, function
}

// parameterTypes gives each parameter without its name and default, and a final const.
func parameterTypes(function cst.Node) []Span {
	var types []Span
	for child := range function.Children() {
		if child.Kind() == "type_qualifier" {
			types = append(types, spanOf(child))
		}
		if child.Kind() != "parameter_list" {
			continue
		}
		for parameter := range child.Children() {
			if !parameter.IsNamed() || isComment(parameter) {
				continue
			}
			span := spanOf(parameter)
			if name, _ := declaredName(parameter.Child("declarator")); name.Exists() {
				span.End = name.Start()
			}
			types = append(types, span)
		}
	}
	return types
}

func firstNamed(n cst.Node) cst.Node {
	for child := range n.Children() {
		if child.IsNamed() {
			return child
		}
	}
	return cst.Node{}
}
