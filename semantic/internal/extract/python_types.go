package extract

import (
	"regexp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

var (
	pythonContainers = setOf("list List set Set frozenset Sequence MutableSequence Iterable Iterator Collection Generator " +
		"AsyncIterator AsyncIterable AsyncGenerator ContextManager AbstractContextManager deque dict Dict Mapping MutableMapping defaultdict")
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
		return p.either(p.annotation(n.first()), p.annotation(n.last()))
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
	case name == "Union":
		generic = 0
		for _, t := range types {
			generic = p.either(generic, t)
		}
	case name == "Callable":
		return p.Apply(refs.OpFunc, types[len(types)-1])
	case name == "type" || name == "Type":
		return 0
	}
	return generic
}

// quotedName matches the names in a quoted type.
var quotedName = regexp.MustCompile(`[A-Za-z_][\w.]*`)

// quotedType reads a forward reference. It knows the type that is meant only if that is a name, perhaps an optional one.
func (p *pythonReader) quotedType(n *node) (meant refs.ExprID) {
	text := n.find("string_content").text()
	plain := strings.TrimSuffix(text, " | None")
	if outer, inner, ok := strings.Cut(plain, "["); ok && lastName(outer) == "Optional" {
		plain = strings.TrimSuffix(inner, "]")
	} else if ok && !pythonContainers[lastName(outer)] && !strings.EqualFold(lastName(outer), "type") {
		plain = outer
	}
	if strings.Contains(text, "Literal[") {
		return 0
	}
	for _, dotted := range quotedName.FindAllString(text, -1) {
		var e refs.ExprID
		for i, part := range strings.Split(dotted, ".") {
			if i == 0 {
				e = p.name(part)
			} else if part != "" {
				e = p.member(e, part)
			}
		}
		p.guard(true, func() { p.use(refs.TypeUse, e, n.at()) })
		if dotted == plain {
			meant = e
		}
	}
	if lastName(plain) == "Self" {
		return p.self
	}
	return meant
}

func isDotted(text string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."
	return text != "" && text[0] != '.' && strings.Trim(text, letters) == ""
}
