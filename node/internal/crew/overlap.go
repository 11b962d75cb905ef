package crew

import (
	"cmp"
	"maps"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/merge"
)

// Overlap is a symbol that several sessions are changing, or in which one has a conflict with a change that has landed.
type Overlap struct {
	// Symbol is FILE::SYMBOL.
	Symbol   string
	Conflict bool
	Sides    []Side
}

// Side is one party to an overlap.
type Side struct {
	Alias, Agent, Intent string
	Landed               bool
}

// Changing lists, as FILE::SYMBOL and in order, what the session is changing or has a conflict in.
func (f Facts) Changing() (symbols []string) {
	marked := map[string]bool{}
	for _, c := range f.Conflicts {
		symbols, marked[c.Path] = append(symbols, c.Path+"::"+c.Symbol), true
	}
	for path, names := range f.Files {
		for _, name := range names {
			// Markers keep a file from parsing, and it then counts as changed whole.
			if name != merge.EntireFile || !marked[path] {
				symbols = append(symbols, path+"::"+name)
			}
		}
	}
	slices.Sort(symbols)
	return slices.Compact(symbols)
}

// Overlaps lists conflicts first, and then those with the most sides.
func Overlaps(members []Member) []Overlap {
	bySymbol := map[string]Overlap{}
	for _, m := range members {
		for _, symbol := range m.Changing() {
			o := bySymbol[symbol]
			o.Symbol, o.Sides = symbol, append(o.Sides, Side{Alias: m.Alias, Agent: m.Agent, Intent: m.Intent})
			bySymbol[symbol] = o
		}
	}
	landedSides := map[string]map[Side]bool{}
	for _, m := range members {
		for _, c := range m.Conflicts {
			symbol, landed := c.Path+"::"+c.Symbol, Side{c.Alias, c.Agent, c.Intent, true}
			if landedSides[symbol] == nil {
				landedSides[symbol] = map[Side]bool{}
			}
			o := bySymbol[symbol]
			if o.Conflict = true; c.Agent != "" && !landedSides[symbol][landed] {
				o.Sides, landedSides[symbol][landed] = append(o.Sides, landed), true
			}
			bySymbol[symbol] = o
		}
	}
	maps.DeleteFunc(bySymbol, func(_ string, o Overlap) bool { return len(o.Sides) < 2 && !o.Conflict })
	for _, o := range bySymbol {
		slices.SortFunc(o.Sides, func(a, b Side) int {
			return cmp.Or(falseFirst(a.Landed, b.Landed), cmp.Compare(a.Agent, b.Agent), cmp.Compare(a.Alias, b.Alias))
		})
	}
	return slices.SortedFunc(maps.Values(bySymbol), func(a, b Overlap) int {
		return cmp.Or(falseFirst(b.Conflict, a.Conflict), cmp.Compare(len(b.Sides), len(a.Sides)), cmp.Compare(a.Symbol, b.Symbol))
	})
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
