package extract

import (
	"cmp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

var (
	pythonContainers = setOf("list List set Set frozenset Sequence MutableSequence Iterable Iterator Collection Generator " +
		"AsyncIterator AsyncIterable deque dict Dict Mapping MutableMapping defaultdict")
	pythonWrappers = setOf("Optional Final ClassVar Annotated Awaitable Required NotRequired")
)

// annotation reads a type, and returns the one whose members a value of it has.
func (p *pythonReader) annotation(n *node) refs.ExprID {
	switch {
	case n == nil:
		return 0
	case n.is("type"):
		return p.annotation(n.first())
	case n.is("none"):
		return 0
	case n.is("identifier", "attribute") && lastName(n.text()) == "Self":
		return p.self
	case n.is("identifier", "attribute"):
		if t := p.use(refs.TypeUse, p.path(n), n.at()); lastName(n.text()) != "Any" {
			return t
		}
		return 0
	case n.is("string"):
		return p.quotedType(n)
	case n.is("binary_operator", "union_type"):
		left, right := p.annotation(n.first()), p.annotation(n.last())
		if left != 0 && right != 0 {
			return 0
		}
		return cmp.Or(left, right)
	case !n.is("generic_type", "subscript"):
		p.children(n)
		return 0
	}
	generic, name := p.annotation(n.first()), lastName(n.first().text())
	arguments := n.all()[1:]
	if n.is("generic_type") {
		arguments = n.last().all()
	}
	if name == "Literal" || len(arguments) == 0 {
		return 0
	}
	var types []refs.ExprID
	for i, argument := range arguments {
		if i > 0 && name == "Annotated" {
			p.expr(argument.first())
		} else {
			types = append(types, p.annotation(argument))
		}
	}
	switch {
	case pythonWrappers[name]:
		return types[0]
	case pythonContainers[name] && strings.HasSuffix(name, "Generator"):
		return p.list(types[0])
	case pythonContainers[name]:
		return p.list(types[len(types)-1])
	case name == "type" || name == "Type" || name == "Union":
		return 0
	}
	return generic
}

// quotedType reads a forward reference, if it is a plain name.
func (p *pythonReader) quotedType(n *node) (e refs.ExprID) {
	dotted := strings.TrimSuffix(n.find("string_content").text(), " | None")
	if !isDotted(dotted) {
		return 0
	}
	first, rest, _ := strings.Cut(dotted, ".")
	e = p.name(first)
	for part := range strings.FieldsFuncSeq(rest, func(r rune) bool { return r == '.' }) {
		e = p.member(e, part)
	}
	p.guard(true, func() { p.use(refs.TypeUse, e, n.at()) })
	return e
}

func isDotted(text string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."
	return text != "" && text[0] != '.' && strings.Trim(text, letters) == ""
}
