package query

import (
	"context"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

const mostTargets = 1000

// Edits is how a session's View differs from the version that it rests on.
type Edits struct {
	Base  *graph.Graph
	Paths []string
}

// changedSymbol is a symbol with the graph that has it: the base, if it was deleted.
type changedSymbol struct {
	graph.Symbol
	graph *graph.Graph
}

func (e Edits) symbols(edited *graph.Graph) []changedSymbol {
	var changed []changedSymbol
	for _, path := range e.Paths {
		before, _ := e.Base.File(path)
		after, _ := edited.File(path)
		for _, change := range syntax.Diff(before.Facts, after.Facts) {
			g := edited
			if change.Change == syntax.Deleted {
				g = e.Base
			}
			if s, ok := g.Symbol(graph.SymbolID(path, change.QualifiedName)); ok {
				changed = append(changed, changedSymbol{s, g})
			}
		}
	}
	return changed
}

// Impact follows uses outward from the request's targets or, with none, from the
// symbols that the edits changed. Edits is nil where there is no session.
func Impact(ctx context.Context, v View, edits *Edits, req *agentmeshv1.ImpactRequest) (*agentmeshv1.ImpactResponse, error) {
	depth, err := setting("the depth", req.GetDepth(), 3, 20)
	if err != nil {
		return nil, err
	}
	limit, err := setting("the limit", req.GetLimit(), 100, 2000)
	if err != nil {
		return nil, err
	}
	changed, err := v.targets(ctx, req.GetTargets(), edits)
	if err != nil {
		return nil, err
	}
	walk := impactWalk{view: v, limit: limit, room: maxReplyBytes, seen: make(map[string]bool), response: &agentmeshv1.ImpactResponse{}}
	var frontier []reached
	for _, s := range changed {
		if walk.seen[s.ID] {
			continue
		}
		walk.seen[s.ID] = true
		walk.list(&walk.response.Changed, s.Symbol, mostTargets)
		frontier = append(frontier, reached{changedSymbol: s, certain: true})
	}
	for distance := 1; distance <= depth && len(frontier) > 0; distance++ {
		if frontier, err = walk.spread(ctx, frontier, distance); err != nil {
			return nil, err
		}
	}
	return walk.response, walk.addTests(ctx, changed)
}

func (v View) targets(ctx context.Context, names []string, edits *Edits) ([]changedSymbol, error) {
	switch {
	case len(names) > mostTargets:
		return nil, fault.New(fault.Invalid, "there are %d targets, and can be at most %d", len(names), mostTargets)
	case len(names) == 0 && edits == nil:
		return nil, fault.New(fault.Invalid, "name a symbol or a file, or ask within a session for the impact of its changes")
	case len(names) == 0:
		return edits.symbols(v.Graph), nil
	}
	var changed []changedSymbol
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if path, err := gitobj.CleanPath(name); err == nil {
			if _, isFile := v.Graph.File(path); isFile {
				for _, s := range declarations(v.Graph, path) {
					changed = append(changed, changedSymbol{symbolIn(path, s), v.Graph})
				}
				continue
			}
		}
		s, err := v.symbolNamed(name)
		if err != nil {
			return nil, err
		}
		changed = append(changed, changedSymbol{s, v.Graph})
	}
	return changed, nil
}

type reached struct {
	changedSymbol
	certain bool
}

type impactWalk struct {
	view     View
	limit    int
	room     allowance
	seen     map[string]bool
	response *agentmeshv1.ImpactResponse
}

// spread lists the users of the frontier, and returns them as the next one.
func (w *impactWalk) spread(ctx context.Context, frontier []reached, distance int) ([]reached, error) {
	var next []reached
	for _, used := range frontier {
		edges, err := used.graph.AllIncoming(ctx, used.Symbol)
		if err != nil {
			return nil, err
		}
		for _, edge := range importsLast(edges) {
			if w.seen[edge.From.ID] || used.graph.InTestCode(edge.From) {
				continue
			}
			user, exists := w.view.current(edge.From, used.graph)
			if !exists {
				continue
			}
			affected := &agentmeshv1.AffectedSymbol{
				Symbol: w.view.symbolInfo(user), Distance: uint32(distance),
				UsesId: used.ID, EdgeKind: string(edge.Kind), Certain: used.certain && edge.Certain,
			}
			if len(w.response.Affected) == w.limit || !w.room.take(affected) {
				w.response.Truncated = true
				return nil, nil
			}
			w.seen[user.ID] = true
			w.response.Affected = append(w.response.Affected, affected)
			next = append(next, reached{changedSymbol{user, w.view.Graph}, affected.Certain})
		}
	}
	return next, nil
}

// importsLast keeps a list that is cut from being spent on import lines.
func importsLast(edges []graph.Edge) []graph.Edge {
	var uses, imports []graph.Edge
	for _, edge := range edges {
		if edge.Kind == graph.Import {
			imports = append(imports, edge)
		} else {
			uses = append(uses, edge)
		}
	}
	return append(uses, imports...)
}

// current finds, in the view, a symbol that came from the graph given.
func (v View) current(s graph.Symbol, from *graph.Graph) (graph.Symbol, bool) {
	if from == v.Graph {
		return s, true
	}
	return v.Graph.Symbol(s.ID)
}

func (w *impactWalk) addTests(ctx context.Context, changed []changedSymbol) error {
	listed := make(map[string]bool)
	for _, s := range changed {
		tests, err := s.graph.NearestTests(ctx, s.Symbol, w.limit+1)
		if err != nil {
			return err
		}
		for _, found := range tests {
			test, exists := w.view.current(found, s.graph)
			if !exists || listed[test.ID] {
				continue
			}
			listed[test.ID] = true
			if !w.list(&w.response.Tests, test, w.limit) {
				return nil
			}
		}
	}
	return nil
}

// list reports whether there was room for the symbol.
func (w *impactWalk) list(to *[]*agentmeshv1.SymbolInfo, s graph.Symbol, limit int) bool {
	if len(*to) < limit {
		if info := w.view.symbolInfo(s); w.room.take(info) {
			*to = append(*to, info)
			return true
		}
	}
	w.response.Truncated = true
	return false
}
