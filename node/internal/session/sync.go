package session

import (
	"context"

	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// plan merges the session's edits onto the head, as a dry run.
func (s *session) plan(ctx context.Context) (workspace.Head, rebase.Plan, error) {
	h, err := s.head()
	if err != nil {
		return h, rebase.Plan{}, err
	}
	base, view, err := s.work.Trees()
	if err != nil {
		return h, rebase.Plan{}, err
	}
	plan, err := rebase.NewPlan(s.m.Indexes, s.Codebase, base, view, h.Tree, h.Rules.Until(ctx))
	if err == nil && plan.Clean() {
		plan.Clashes, err = s.lingering(h, plan)
	}
	return h, plan, err
}

// follow moves the session to the head as planned, and returns the conflicts
// that are then open.
func (s *session) follow(h workspace.Head, plan rebase.Plan) (conflicts []workspace.Conflict, err error) {
	if h.Version == s.work.Base && plan.Clean() {
		return nil, nil
	}
	err = s.edit(func(e *workspace.Edit) error {
		conflicts, err = e.Follow(h, plan)
		return err
	})
	return conflicts, err
}

// sync moves the session to the head, unless it has conflicts to settle first.
// Either way it returns those that are open.
func (s *session) sync(ctx context.Context) ([]workspace.Conflict, error) {
	if s.work.HasConflicts() {
		return s.tellConflicts()
	}
	h, plan, err := s.plan(ctx)
	if err != nil {
		return nil, err
	}
	return s.follow(h, plan)
}

// tellConflicts returns the open conflicts, for a call that passes them on to the agent.
func (s *session) tellConflicts() ([]workspace.Conflict, error) {
	if s.work.HasUntold() {
		err := s.edit(func(e *workspace.Edit) error {
			e.Tell()
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return s.work.Conflicts()
}

// Synced is where a session stands after Sync.
type Synced struct {
	Version   uint64
	Conflicts []workspace.Conflict
}

// Sync brings in the head and keeps the session's edits. A session with open
// conflicts stays where it is.
func (m *Manager) Sync(ctx context.Context, id string) (result Synced, err error) {
	m.catchUp(ctx)
	err = m.with(id, writing, func(s *session) error {
		result.Conflicts, err = s.sync(ctx)
		result.Version = s.work.Base
		return err
	})
	return result, err
}

// Preview is what Submit would find.
type Preview struct {
	Conflicts      []workspace.Conflict
	Files, Symbols int
}

// Preview makes Submit's check for conflicts, and changes nothing.
func (m *Manager) Preview(ctx context.Context, id string) (preview Preview, err error) {
	m.catchUp(ctx)
	err = m.with(id, reading, func(s *session) error {
		for _, path := range s.work.Modified() {
			preview.Files++
			preview.Symbols += len(s.work.Draft(path).Symbols)
		}
		if s.work.HasConflicts() {
			preview.Conflicts, err = s.work.Conflicts()
			return err
		}
		h, plan, err := s.plan(ctx)
		if err != nil {
			return err
		}
		preview.Conflicts, err = s.work.Preview(h, plan)
		return err
	})
	return preview, err
}
