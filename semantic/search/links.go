package search

import (
	"slices"

	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

const (
	linkSteps   = 2
	linkSources = 20  // at each step
	maxLinks    = 500 // of one symbol's members, and of its uses

	linkShare  = 0.5 // of the evidence goes on at each step
	wordsShare = 0.3 // of a match of words counts in that
)

// followLinks passes evidence on to what the best candidates call or contain.
// A report names what its writer called, and the fault is often a step or two below.
func (l *locator) followLinks() {
	passing := make(map[*candidate]float32)
	for _, c := range l.best(linkSources) {
		passing[c] = c.pointedAt() + wordsShare*c.words
	}
	for range linkSteps {
		var from []hit
		for c, weight := range passing {
			from = append(from, hit{path: c.path, symbol: c.symbol, score: weight})
		}
		slices.SortFunc(from, bestFirst)
		clear(passing)
		for _, h := range from[:min(len(from), linkSources)] {
			// Not a sum, or a helper that everything calls would come first.
			share(linkShare*h.score, l.below(l.candidate(h.path, h.symbol)), func(c *candidate, part float32) { passing[c] = max(passing[c], part) })
		}
		for c, weight := range passing {
			c.linked += weight
		}
	}
}

func (l *locator) membersOf(c *candidate) []*candidate {
	var found []*candidate
	symbols := l.symbolsOf(c.path)
	for i := c.symbol + 1; i < len(symbols) && symbols[i].Start < c.declared.End && len(found) < maxLinks; i++ {
		if symbols[i].Parent == c.symbol {
			found = append(found, l.candidate(c.path, i))
		}
	}
	return slices.DeleteFunc(found, func(member *candidate) bool { return member == nil })
}

// below returns a symbol's members and what it calls.
func (l *locator) below(c *candidate) []*candidate {
	found := l.membersOf(c)
	edges := l.graph.Outgoing(c.result())
	for _, edge := range edges[:min(len(edges), maxLinks)] {
		if !edge.Kind.IsCall() && edge.To.Kind != syntax.Function && edge.Kind != graph.Inherits {
			continue
		}
		i := slices.IndexFunc(l.symbolsOf(edge.To.Path), func(s syntax.Symbol) bool { return s.QualifiedName == edge.To.QualifiedName })
		if i < 0 {
			continue
		}
		if to := l.candidate(edge.To.Path, i); to != c && !slices.Contains(found, to) {
			found = append(found, to)
		}
	}
	return found
}
