package graph

import (
	"fmt"
	"slices"
	"strings"
)

// Cycle is a chain of imports that leads back to where it starts.
type Cycle struct {
	// Path and Line are those of the import that closes the cycle.
	Path string
	Line int
	// Chain lists the Go packages, or the files, with the first one again at the end.
	Chain []string
	// Fatal means that the code does not build.
	Fatal bool
}

// hop is an import that runs when its file is loaded.
type hop struct {
	file *file
	line int
	to   string // a Go folder, or a file
}

// node returns what imports of the file lead to.
func (f *file) node() string {
	if f.family == golang {
		return f.dir
	}
	return f.Path
}

// hops returns a file's imports of the codebase. Rust and Java allow cycles, and have none.
func (g *Graph) hops(f *file) []hop {
	if f == nil || !f.family.dynamic() && (!f.importable() || f.isGoTest() || f.goBuild() != "") {
		return nil
	}
	var hops []hop
	for _, required := range f.Requires {
		m := g.locate(f, f.text(required.Spec))
		// `from package import module` needs only the module to have finished loading.
		if f.family == python && m.state == inModule && required.Member != 0 {
			if inner := g.locate(f, pythonSubmodule(f.text(required.Spec), f.text(required.Member))); inner.state == inModule {
				m = inner
			}
		}
		if m.state == inModule && !m.uncertain && !required.Lazy && m.path != f.node() {
			hops = append(hops, hop{f, int(required.Line), m.path})
		}
	}
	return hops
}

func pythonSubmodule(spec, name string) string {
	if strings.HasSuffix(spec, ".") {
		return spec + name
	}
	return spec + "." + name
}

func (g *Graph) hopsFrom(node string, f family) []hop {
	if f != golang {
		return g.hops(g.file(node))
	}
	var hops []hop
	for _, member := range g.goFiles(node) {
		hops = append(hops, g.hops(member)...)
	}
	return hops
}

// route returns the shortest chain of imports from one node to another, or nil.
func (g *Graph) route(from, to string, f family) []hop {
	cameBy := map[string]hop{from: {}}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		for _, h := range g.hopsFrom(queue[0], f) {
			if _, seen := cameBy[h.to]; seen {
				continue
			}
			cameBy[h.to] = h
			queue = append(queue, h.to)
			if h.to != to {
				continue
			}
			var route []hop
			for at := h; at.file != nil; at = cameBy[at.file.node()] {
				route = append(route, at)
			}
			slices.Reverse(route)
			return route
		}
	}
	return nil
}

// newHops returns the imports that a change added between nodes that had none.
func newHops(before, after *Graph, changed []string) []hop {
	var added []hop
	for _, p := range changed {
		was, now := before.file(p), after.file(p)
		if now == nil || IsFixture(p) || was != nil && sameImports(was, now) {
			continue
		}
		had := before.hopsFrom(now.node(), now.family)
		for _, h := range after.hops(now) {
			same := func(other hop) bool { return other.to == h.to && other.file.node() == now.node() }
			if !slices.ContainsFunc(had, same) && !slices.ContainsFunc(added, same) {
				added = append(added, h)
			}
		}
	}
	return added
}

func chainOf(first hop, back []hop) []string {
	chain := []string{first.file.node(), first.to}
	for _, h := range back {
		chain = append(chain, h.to)
	}
	return chain
}

// Cycles returns the import cycles that a change made between Go packages, or
// between Python or JavaScript modules that were not in one cycle before.
func Cycles(before, after *Graph, changed []string) []Cycle {
	var cycles []Cycle
	closed := map[string]bool{}
	for _, h := range newHops(before, after, changed) {
		family, node := h.file.family, h.file.node()
		back := after.route(h.to, node, family)
		if back == nil || closed[node] && closed[h.to] || before.route(h.to, node, family) != nil && before.route(node, h.to, family) != nil {
			continue
		}
		chain := chainOf(h, back)
		for _, member := range chain {
			closed[member] = true
		}
		cycles = append(cycles, Cycle{Path: h.file.Path, Line: h.line, Chain: chain, Fatal: family == golang})
	}
	return cycles
}

// jointCycles finds the cycles of Go packages that need an import from each side.
func jointCycles(base, merged *Graph, us, them side) []Clash {
	ours := slices.DeleteFunc(newHops(base, us.Graph, us.paths), func(h hop) bool { return h.file.family != golang })
	if len(ours) == 0 {
		return nil
	}
	theirs := newHops(base, them.Graph, them.paths)
	if len(theirs) == 0 {
		return nil
	}
	var clashes []Clash
	for _, h := range ours {
		back := merged.route(h.to, h.file.dir, golang)
		for _, other := range theirs {
			onRoute := func(step hop) bool { return step.to == other.to && step.file.dir == other.file.dir }
			if other.file.family == golang && slices.ContainsFunc(back, onRoute) {
				clashes = append(clashes, Clash{
					Path: h.file.Path, Symbol: FileScope, OtherPath: other.file.Path, OtherSymbol: FileScope,
					Reason: fmt.Sprintf("together the two changes make an import cycle: %s", strings.Join(chainOf(h, back), " -> ")),
				})
			}
		}
	}
	return clashes
}
