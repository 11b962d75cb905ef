package outline

import (
	"cmp"
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strings"

	sitter "github.com/smacker/go-tree-sitter"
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
	node    *sitter.Node
	subject string
	lead    int
	pattern uint16 // of the subject: a later pattern overrides an earlier one

	names, signature               []Span
	owner, value, binds, docstring Span
	inner, body, after, single     *sitter.Node
	declarators                    []*sitter.Node

	commas, ordered, repeatable, payload, enumeration, exports, prototype bool
}

type captures struct {
	marks        map[uintptr]*mark
	literalSpans []Span
}

type query struct {
	compiled *sitter.Query
	names    []string
	// conditions holds each pattern's #match? predicates. The binding's own
	// filter compiles the expression again for every match.
	conditions [][]condition
}

type condition struct {
	capture uint32
	pattern *regexp.Regexp
	want    bool
}

// compileQuery panics on a faulty query: they are embedded, and a test compiles each.
func compileQuery(grammar *sitter.Language, files []string) *query {
	var text []byte
	for _, name := range files {
		content, err := queryFiles.ReadFile("queries/" + name + ".scm")
		if err != nil {
			panic(err)
		}
		text = append(text, content...)
	}
	compiled, err := sitter.NewQuery(text, grammar)
	if err != nil {
		panic(fmt.Sprintf("outline query %v: %v", files, err))
	}
	q := &query{compiled: compiled, conditions: make([][]condition, compiled.PatternCount())}
	for id := range compiled.CaptureCount() {
		q.names = append(q.names, compiled.CaptureNameForId(id))
	}
	for i := range compiled.PatternCount() {
		for _, steps := range compiled.PredicatesForPattern(i) {
			q.conditions[i] = append(q.conditions[i], condition{
				capture: steps[1].ValueId,
				pattern: regexp.MustCompile(compiled.StringValueForId(steps[2].ValueId)),
				want:    compiled.StringValueForId(steps[0].ValueId) == "match?",
			})
		}
	}
	return q
}

func (q *query) run(root *sitter.Node, src []byte) *captures {
	found := &captures{marks: map[uintptr]*mark{}}
	cursor := sitter.NewQueryCursor()
	defer cursor.Close()
	cursor.Exec(q.compiled, root)
	for match, ok := cursor.NextMatch(); ok; match, ok = cursor.NextMatch() {
		if q.holds(match, src) {
			q.record(found, match)
		}
	}
	for _, m := range found.marks {
		m.names, m.signature = outermost(m.names), outermost(m.signature)
	}
	found.literalSpans = outermost(found.literalSpans)
	return found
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

func (q *query) holds(match *sitter.QueryMatch, src []byte) bool {
	for _, cond := range q.conditions[match.PatternIndex] {
		for _, c := range match.Captures {
			if c.Index == cond.capture && cond.pattern.Match(src[c.Node.StartByte():c.Node.EndByte()]) != cond.want {
				return false
			}
		}
	}
	return true
}

func (q *query) record(found *captures, match *sitter.QueryMatch) {
	var m *mark
	for _, c := range match.Captures {
		name := q.names[c.Index]
		if name == "literal" {
			found.literalSpans = append(found.literalSpans, spanOf(c.Node))
			return
		}
		if name != "about" && !slices.Contains(subjects, name) {
			continue
		}
		if m = found.marks[c.Node.ID()]; m == nil {
			m = &mark{node: c.Node}
			found.marks[c.Node.ID()] = m
		}
		if name != "about" && match.PatternIndex >= m.pattern {
			m.subject, m.pattern = name, match.PatternIndex
		}
	}
	if m == nil {
		return
	}
	for _, c := range match.Captures {
		m.set(q.names[c.Index], c.Node)
	}
}

func (m *mark) set(capture string, n *sitter.Node) {
	switch capture {
	case "name":
		m.names = append(m.names, spanOf(n))
	case "signature":
		m.signature = append(m.signature, spanOf(n))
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
