package session

import (
	"context"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/undo"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// Reverted is the outcome of Revert.
type Reverted struct {
	undo.Plan
	Codebase string
	// From is the tree that the plan starts from.
	From gitobj.Tree
	// Conflicts are those that are now open in the session.
	Conflicts []workspace.Conflict
}

// Revert moves the session to the head and writes the inverse of some landings into it. If that of one version
// conflicts, the session gets the conflicts to settle. Those of several cannot be settled at once, so nothing is written.
func (m *Manager) Revert(ctx context.Context, id string, req undo.Request) (result Reverted, err error) {
	m.catchUp(ctx)
	err = m.with(id, writing, func(s *session) error {
		if result.Conflicts, err = s.sync(ctx); err != nil || len(result.Conflicts) > 0 {
			return err
		}
		base, view, err := s.work.Trees()
		if err != nil {
			return err
		}
		h := s.work.HeadAt(s.work.Base, base)
		if result, err = s.planRevert(ctx, req, h, view); err != nil || len(result.Conflicted) > 0 && !req.Single() {
			return err
		}
		if err := s.edit(func(e *workspace.Edit) error { return e.Revert(h, result.Reverted(), result.Result) }); err != nil {
			return err
		}
		result.Conflicts, err = s.work.Conflicts()
		return err
	})
	return result, err
}

// PreviewRevert is what Revert would do to the head. It changes nothing.
func (m *Manager) PreviewRevert(ctx context.Context, id string, req undo.Request) (result Reverted, err error) {
	m.catchUp(ctx)
	err = m.with(id, reading, func(s *session) error {
		h, err := s.head()
		if err == nil {
			result, err = s.planRevert(ctx, req, h, h.Tree)
		}
		return err
	})
	return result, err
}

func (s *session) planRevert(ctx context.Context, req undo.Request, h workspace.Head, from gitobj.Tree) (Reverted, error) {
	planner := undo.Planner{Store: s.m.Store, Indexes: s.m.Indexes, Codebase: s.Codebase, Head: h.Version, Rules: h.Rules.Until(ctx)}
	plan, err := planner.Plan(req, from)
	return Reverted{Plan: plan, Codebase: s.Codebase, From: from}, err
}
