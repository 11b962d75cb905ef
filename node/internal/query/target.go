package query

import (
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/search"
)

// symbolNamed finds the one symbol that a request means. Its refusals list the candidates.
func (v View) symbolNamed(name string) (graph.Symbol, error) {
	const mostCandidates, mostNamesakes = 8, 2000
	name = strings.TrimSpace(name)
	if name == "" {
		return graph.Symbol{}, fault.New(fault.Invalid, "no symbol is named: give its name, its id or path::name")
	}
	found := v.Index.Lookup(v.Graph, name, mostNamesakes)
	if len(found) == 0 {
		advice := "give its name, its id or path::name"
		if near := v.Index.Search(v.Graph, search.Query{Text: name, Limit: 3}); len(near) > 0 {
			advice = "the nearest are " + labels(near)
		}
		return graph.Symbol{}, fault.New(fault.NotFound, "no symbol is called %.200q: %s", name, advice)
	}
	found = preferred(found, func(s graph.Symbol) bool { return strings.HasSuffix(name, s.Name) })
	found = preferred(found, func(s graph.Symbol) bool { return !v.Graph.IsImport(s) })
	found = preferred(found, func(s graph.Symbol) bool { return s.QualifiedName == name })
	if len(found) > 1 {
		return graph.Symbol{}, fault.New(fault.Invalid, "%.200q names several symbols: give one as path::name, such as %s",
			name, labels(found[:min(len(found), mostCandidates)]))
	}
	return found[0], nil
}

// preferred keeps the symbols that pass the test, or all if none does.
func preferred(symbols []graph.Symbol, test func(graph.Symbol) bool) []graph.Symbol {
	if !slices.ContainsFunc(symbols, test) {
		return symbols
	}
	return slices.DeleteFunc(symbols, func(s graph.Symbol) bool { return !test(s) })
}

func labels(symbols []graph.Symbol) string {
	names := make([]string, len(symbols))
	for i, s := range symbols {
		names[i] = clip(label(s), 200)
	}
	return strings.Join(names, ", ")
}
