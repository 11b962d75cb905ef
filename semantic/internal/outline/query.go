package outline

import (
	"cmp"
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/cst"
)

// queries/README.md explains the captures.
//
//go:embed queries/*.scm
var queryFiles embed.FS

// The kinds of definition. Each is also the name of a capture.
const (
	kindFunction  = "function"
	kindStruct    = "struct"
	kindImpl      = "impl"
	kindInterface = "interface"
	kindType      = "type"
	kindConst     = "const"
	kindModule    = "module"
	kindVariable  = "variable"
	kindField     = "field"
	kindVariant   = "variant"
	kindTest      = "test"
	kindKey       = "key"
	kindSection   = "section"
)

var subjects = []string{
	kindFunction, kindStruct, "enum", "trait", kindImpl, "class", kindInterface, kindType, kindConst, "static",
	kindModule, kindVariable, kindField, kindVariant, "macro", kindTest,
	"import", "preamble", "group", "item", "attribute", "label", "inline", "continuation",
}

// mark is all that a query says about one node.
type mark struct {
	node    cst.Node
	subject string
	lead    int
	pattern int // of the subject: a later pattern overrides an earlier one

	names, signature                      []Span
	owner, value, binds, docstring, title Span
	inner, body, after, single            cst.Node
	declarators                           []cst.Node

	commas, ordered, repeatable, payload, enumeration, exports, prototype bool
}

type query struct {
	*cst.Query
	literalKinds []string
}

// literalLine is a pattern that is not run: it would make the query visit every node of a file.
var literalLine = regexp.MustCompile(`(?m)^(.*) @literal$`)

// compileQuery panics on a faulty query: they are embedded, and a test compiles each.
func compileQuery(grammar *cst.Grammar, files []string) *query {
	var text []byte
	for _, name := range files {
		content, err := queryFiles.ReadFile("queries/" + name + ".scm")
		if err != nil {
			panic(err)
		}
		text = append(text, content...)
	}
	compiled, err := cst.NewQuery(grammar, literalLine.ReplaceAll(text, nil))
	if err != nil {
		panic(fmt.Sprintf("outline query %v: %v", files, err))
	}
	q := &query{Query: compiled}
	for _, line := range literalLine.FindAllSubmatch(text, -1) {
		q.literalKinds = append(q.literalKinds, strings.FieldsFunc(string(line[1]), func(r rune) bool { return !IsWord(byte(r)) })...)
	}
	return q
}

func (q *query) literalsIn(root cst.Node) (spans []Span) {
	root.Walk(func(n cst.Node) bool {
		isLiteral := n.IsNamed() && slices.Contains(q.literalKinds, n.Kind())
		if isLiteral {
			spans = append(spans, spanOf(n))
		}
		return !isLiteral
	})
	return outermost(spans)
}

// markOf returns what the query says about a node, or nil. Only the patterns that
// start at the node or above it can say anything, so no function's body is searched.
func (r treeReader) markOf(n cst.Node) *mark {
	if n.IsNamed() && !r.asked[n] {
		r.ask(n)
		if m := r.marks[n]; m != nil {
			m.names, m.signature = outermost(m.names), outermost(m.signature)
		}
	}
	return r.marks[n]
}

func (r treeReader) ask(n cst.Node) {
	if n.Exists() && !r.asked[n] {
		r.asked[n] = true
		r.ask(n.Parent())
		r.query.MatchesAt(n, r.Source, r.record)
	}
}

// outermost sorts spans, and drops each that lies in another.
func outermost(spans []Span) []Span {
	slices.SortFunc(spans, func(a, b Span) int { return cmp.Or(a.Start-b.Start, b.End-a.End) })
	kept := spans[:0]
	for _, s := range spans {
		if len(kept) == 0 || s.Start >= kept[len(kept)-1].End {
			kept = append(kept, s)
		}
	}
	return kept
}

func (r treeReader) record(pattern int, captures []cst.Capture) {
	var m *mark
	for _, c := range captures {
		if c.Name != "about" && !slices.Contains(subjects, c.Name) {
			continue
		}
		if m = r.marks[c.Node]; m == nil {
			m = &mark{node: c.Node}
			r.marks[c.Node] = m
		}
		if c.Name != "about" && pattern >= m.pattern {
			m.subject, m.pattern = c.Name, pattern
		}
	}
	if m == nil {
		return
	}
	for _, c := range captures {
		m.set(c.Name, c.Node)
	}
}

func (m *mark) set(capture string, n cst.Node) {
	switch capture {
	case "name":
		m.names = append(m.names, spanOf(n))
	case "signature":
		m.signature = append(m.signature, spanOf(n))
	case "title":
		m.title = spanOf(n)
	case "owner":
		m.owner = spanOf(n)
	case "value":
		m.value = spanOf(n)
	case "binds":
		m.binds = spanOf(n)
	case "docstring":
		m.docstring = spanOf(n)
	case "declarator":
		m.declarators = append(m.declarators, n)
	case "inner":
		m.inner = n
	case "members", "entries":
		m.body = n
	case "members.after", "entries.after":
		m.after = n
	case "entries.single":
		m.single = n
	case "prototype":
		m.prototype = true
	case "leading":
		m.lead = 1
	case "ordered":
		m.ordered = true
	case "repeatable":
		m.repeatable = true
	case "payload":
		m.payload = true
	case "enumeration":
		m.enumeration = true
	case "exports":
		m.exports = true
	}
	m.commas = m.commas || strings.HasPrefix(capture, "entries")
}
