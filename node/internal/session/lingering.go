package session

import (
	"cmp"
	"errors"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

// lingering finds the conflicts between files with work that the session has
// already moved past. A three-way comparison no longer sees those, yet the
// agent may still write from its memory of the origin.
func (s *session) lingering(h workspace.Head, plan rebase.Plan) ([]graph.Clash, error) {
	if h.Version == s.work.Origin || len(plan.Changes) == 0 {
		return nil, nil
	}
	headGraph, headErr := s.m.Indexes.Graph(s.Codebase, h.Tree)
	merged, mergedErr := s.m.Indexes.GraphFrom(s.Codebase, h.Tree, plan.Tree)
	origin, originErr := s.work.Version(s.work.Origin)
	if err := errors.Join(headErr, mergedErr, originErr); err != nil {
		return nil, err
	}
	clashes, err := graph.Lingering(headGraph, merged, gitobj.Paths(plan.Changes), func() (*graph.Graph, []string, error) {
		changes, diffErr := origin.Diff(h.Tree)
		originGraph, err := s.m.Indexes.Graph(s.Codebase, origin)
		return originGraph, gitobj.Paths(changes), errors.Join(diffErr, err)
	})
	if err != nil {
		return nil, err
	}
	misplaced, err := rebase.LayoutClashes(origin, h.Tree, plan.Tree, plan.Changes)
	clashes = append(misplaced, clashes...)
	var failure error
	clashes = slices.DeleteFunc(clashes, func(c graph.Clash) bool {
		if slices.Contains(s.work.Waived, workspace.Conflict{Path: c.Path, Symbol: cmp.Or(c.Symbol, merge.EntireFile)}.ID()) {
			return true
		}
		// Breaking one's own earlier work is a fault for Verify to report, not a conflict.
		version, err := s.m.Store.LastChange(s.Codebase, s.work.Origin, h.Version, c.OtherPath, c.OtherSymbol)
		failure = errors.Join(failure, err)
		return version.GetChangesetId() == s.Changeset
	})
	return clashes, errors.Join(err, failure)
}
