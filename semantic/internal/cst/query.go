package cst

// #include "cst.h"
import "C"

import (
	"regexp"
	"runtime"
	"slices"
	"unsafe"

	sitter "github.com/smacker/go-tree-sitter"
)

// Query is a compiled tree-sitter query, whose only predicates are #match? and #not-match?.
type Query struct {
	compiled   *sitter.Query
	native     unsafe.Pointer
	names      []string
	conditions [][]condition // by pattern
}

type condition struct {
	capture string
	pattern *regexp.Regexp
	want    bool
}

// Capture is a node that a pattern names.
type Capture struct {
	Name string
	Node Node
}

// NewQuery compiles a query.
func NewQuery(grammar *Grammar, text []byte) (*Query, error) {
	compiled, err := sitter.NewQuery(text, grammar.language)
	if err != nil {
		return nil, err
	}
	q := &Query{compiled: compiled, native: nativePointer(compiled, "c"), conditions: make([][]condition, compiled.PatternCount())}
	for id := range compiled.CaptureCount() {
		q.names = append(q.names, compiled.CaptureNameForId(id))
	}
	for i := range compiled.PatternCount() {
		for _, steps := range compiled.PredicatesForPattern(i) {
			pattern, err := regexp.Compile(compiled.StringValueForId(steps[2].ValueId))
			if err != nil {
				return nil, err
			}
			q.conditions[i] = append(q.conditions[i], condition{q.names[steps[1].ValueId], pattern, compiled.StringValueForId(steps[0].ValueId) == "match?"})
		}
	}
	return q, nil
}

// MatchesAt visits the matches whose outermost node is n. It looks no deeper than the patterns reach.
func (q *Query) MatchesAt(n Node, src []byte, visit func(pattern int, captures []Capture)) {
	var match []Capture
	found := q.run(n)
	for i, c := range found {
		match = append(match, Capture{q.names[c.name], Node{n.tree, uint32(c.node)}})
		if i+1 == len(found) || found[i+1].match != c.match {
			if q.holds(int(c.pattern), match, src) {
				visit(int(c.pattern), match)
			}
			match = match[:0]
		}
	}
}

func (q *Query) run(n Node) []C.cst_capture {
	defer runtime.KeepAlive(q.compiled)
	for t := n.tree; ; {
		count := int(C.cst_match(q.native, &t.nodes[0], t.firstHandle(), C.uint32_t(n.index), &t.captures[0], C.uint32_t(len(t.captures))))
		if count <= len(t.captures) {
			return t.captures[:count]
		}
		t.captures = make([]C.cst_capture, count)
	}
}

func (q *Query) holds(pattern int, match []Capture, src []byte) bool {
	return !slices.ContainsFunc(q.conditions[pattern], func(cond condition) bool {
		return slices.ContainsFunc(match, func(c Capture) bool {
			return c.Name == cond.capture && cond.pattern.Match(src[c.Node.Start():c.Node.End()]) != cond.want
		})
	})
}
