package outline

import (
	"strings"

	sitter "github.com/smacker/go-tree-sitter"
)

// readDeclarator finds the name in a declarator of C or C++. Declarators nest
// to any depth, as in *(*name[4])(int), which a query cannot express.
func (r treeReader) readDeclarator(m *mark, declarator *sitter.Node) {
	name, function := declaredName(declarator)
	if name == nil {
		return
	}
	span := spanOf(name)
	if i := strings.LastIndex(r.text(span), "::"); i > 0 {
		m.owner, span.Start = Span{span.Start, span.Start + i}, span.Start+i+2
	}
	m.names = append(m.names, span)
	if function == nil && m.subject == kindFunction && name.Type() == "field_identifier" {
		m.subject = kindField // the grammar reads "int n = 0;" as a pure virtual function
	}
	if function == nil || m.subject == kindType {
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
func declaredName(n *sitter.Node) (name, function *sitter.Node) {
	for range maxDepth {
		if n == nil || !strings.HasSuffix(n.Type(), "_declarator") {
			break
		}
		function = nil
		if n.Type() == "function_declarator" {
			function = n
		}
		inner := n.ChildByFieldName("declarator")
		if inner == nil && !strings.HasPrefix(n.Type(), "abstract_") {
			inner = n.NamedChild(0)
		}
		n = inner
	}
	return n, function
}

// parameterTypes gives each parameter without its name and default, and a final const.
func parameterTypes(function *sitter.Node) []Span {
	var types []Span
	for _, child := range children(function) {
		if child.Type() == "type_qualifier" {
			types = append(types, spanOf(child))
		}
		if child.Type() != "parameter_list" {
			continue
		}
		for _, parameter := range children(child) {
			if !parameter.IsNamed() || isComment(parameter) {
				continue
			}
			span := spanOf(parameter)
			if name, _ := declaredName(parameter.ChildByFieldName("declarator")); name != nil {
				span.End = int(name.StartByte())
			}
			types = append(types, span)
		}
	}
	return types
}
