package undo

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/graph"
)

// maxDependents is more than anybody reads, and bounds the search for their authors.
const maxDependents = 200

// Dependent is a place where work that stays depends on a landing that would go.
type Dependent struct {
	// By is the landing that wrote it, or nil if none did.
	By                   *record.Version
	Path, Symbol, Reason string
}

func (w *planning) add(d Dependent) {
	same := func(other Dependent) bool {
		return other.By.GetNumber() == d.By.GetNumber() && other.Path == d.Path && other.Symbol == d.Symbol
	}
	if len(w.plan.Dependents) < maxDependents && !slices.ContainsFunc(w.plan.Dependents, same) {
		w.plan.Dependents = append(w.plan.Dependents, d)
	}
}

// authors lists the landings after a version that stay and have changed a symbol or, if none has, the latest that changed its file.
func (w *planning) authors(after uint64, path, symbol string) (found []*record.Version, err error) {
	for upTo := w.Head; len(w.plan.Dependents)+len(found) < maxDependents; {
		v, err := w.Store.LastChange(w.Codebase, after, upTo, path, symbol)
		if v == nil {
			return found, err
		}
		upTo = v.Number - 1
		inSymbol := slices.ContainsFunc(v.Symbols, func(c *record.SymbolChange) bool { return c.Name == symbol && string(c.Path) == path })
		switch {
		case w.asked[v.Number]:
		case inSymbol:
			found = append(found, v)
		case len(found) == 0:
			return []*record.Version{v}, nil
		default:
			return found, nil
		}
	}
	return found, nil
}

// noteConflicts names the work that has changed the very text of a version.
func (w *planning) noteConflicts(v *record.Version, conflicted map[string]rebase.Merged) error {
	maps.Copy(w.plan.Conflicted, conflicted)
	for _, path := range slices.Sorted(maps.Keys(conflicted)) {
		for _, c := range conflicted[path].Conflicts {
			authors, err := w.authors(v.Number, path, c.Symbol)
			if err != nil {
				return err
			}
			if len(authors) == 0 {
				w.add(Dependent{nil, path, c.Symbol, fmt.Sprintf("it has changed since %s: %s", state.VersionName(v.Number), c.Reason)})
			}
			for _, by := range authors {
				w.add(Dependent{by, path, c.Symbol, "it changed what " + state.VersionName(v.Number) + " wrote"})
			}
		}
	}
	return nil
}

// findUsers names the work that the graph shows would break. It judges only the final tree, since the steps
// towards it may be broken. A fault that no later landing has a part in is left to the gates.
func (w *planning) findUsers(from gitobj.Tree) error {
	changes, diffErr := from.Diff(w.plan.Tree)
	before, beforeErr := w.Indexes.Graph(w.Codebase, from)
	after, afterErr := w.Indexes.GraphFrom(w.Codebase, from, w.plan.Tree)
	if err := errors.Join(diffErr, beforeErr, afterErr); err != nil {
		return err
	}
	paths, oldest := gitobj.Paths(changes), slices.Min(w.plan.Reverted())
	for _, d := range slices.Concat(graph.Broken(before, after, paths), graph.Mismatched(before, after, paths)) {
		// A file with a conflict still has text of the landings that go.
		if _, conflicted := w.plan.Conflicted[d.Path]; conflicted {
			continue
		}
		authors, err := w.authors(oldest, d.Path, d.Symbol)
		if err != nil {
			return err
		}
		for _, by := range authors {
			w.add(Dependent{by, d.Path, d.Symbol, d.Message})
		}
	}
	return w.findRemovers(from, graph.Unresolved(before, after, paths))
}

// findRemovers names the work that has removed or changed what the code that comes back uses.
func (w *planning) findRemovers(from gitobj.Tree, unresolved []graph.Dangling) error {
	isFaulty := func(path string) bool {
		return slices.ContainsFunc(unresolved, func(d graph.Dangling) bool { return d.Path == path })
	}
	for _, l := range w.plan.Landings {
		if l.Skipped != "" || !slices.ContainsFunc(l.Edits, func(e *record.Edit) bool { return isFaulty(string(e.Path)) }) {
			continue
		}
		landed, before, err := w.sidesOf(l.Version)
		if err != nil {
			return err
		}
		alone, err := rebase.NewPlan(w.Indexes, w.Codebase, landed, before, from, w.Rules)
		if err != nil {
			return err
		}
		for _, c := range alone.Clashes {
			authors, err := w.authors(l.Number, c.OtherPath, c.OtherSymbol)
			if err != nil {
				return err
			}
			if isFaulty(c.Path) && len(authors) > 0 {
				w.add(Dependent{authors[0], c.OtherPath, c.OtherSymbol, fmt.Sprintf("it removed or changed this, and the code that comes back in %s uses it", c.Path)})
			}
		}
	}
	return nil
}
