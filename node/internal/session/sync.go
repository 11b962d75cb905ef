package session

import (
	"context"

	"github.com/agentmesh/agentmesh/node/internal/rebase"
)

// plan merges the session's edits onto the head, as a dry run.
func (s *session) plan() (head, rebase.Plan, error) {
	h, err := s.head()
	if err != nil {
		return h, rebase.Plan{}, err
	}
	base, view, err := s.trees()
	if err != nil {
		return h, rebase.Plan{}, err
	}
	plan, err := rebase.NewPlan(s.m.Indexes, s.Codebase, base, view, h.tree, h.options)
	if err == nil && plan.Clean() {
		plan.Clashes, err = s.lingering(h, plan)
	}
	return h, plan, err
}

// follow moves the session to the head as planned, and returns the conflicts
// that are then open.
func (s *session) follow(h head, plan rebase.Plan) (conflicts []Conflict, err error) {
	if h.version == s.Base && plan.Clean() {
		return nil, nil
	}
	err = s.edit(func(e *edit) error {
		if conflicts, err = e.describePlan(h, plan); err != nil {
			return err
		}
		for _, c := range conflicts {
			if c.OtherPath != "" {
				e.Across = append(e.Across, c)
			}
		}
		return e.moveTo(h, plan.Result)
	})
	return conflicts, err
}

// sync moves the session to the head, unless it has conflicts to settle first.
// Either way it returns those that are open.
func (s *session) sync() ([]Conflict, error) {
	if s.hasConflicts() {
		return s.conflicts()
	}
	h, plan, err := s.plan()
	if err != nil {
		return nil, err
	}
	return s.follow(h, plan)
}

// Synced is where a session stands after Sync.
type Synced struct {
	Version   uint64
	Conflicts []Conflict
}

// Sync brings in the head and keeps the session's edits. A session with open
// conflicts stays where it is.
func (m *Manager) Sync(ctx context.Context, id string) (result Synced, err error) {
	m.catchUp(ctx)
	err = m.with(id, writing, func(s *session) error {
		result.Conflicts, err = s.sync()
		result.Version = s.Base
		return err
	})
	return result, err
}

// Preview is what Submit would find.
type Preview struct {
	Conflicts      []Conflict
	Files, Symbols int
}

// Preview makes Submit's check for conflicts, and changes nothing.
func (m *Manager) Preview(ctx context.Context, id string) (preview Preview, err error) {
	m.catchUp(ctx)
	err = m.with(id, reading, func(s *session) error {
		for _, path := range s.modified() {
			preview.Files++
			preview.Symbols += len(s.drafts[path].Symbols)
		}
		if s.hasConflicts() {
			preview.Conflicts, err = s.conflicts()
			return err
		}
		h, plan, err := s.plan()
		if err != nil {
			return err
		}
		e, err := s.begin()
		if err != nil {
			return err
		}
		preview.Conflicts, err = e.describePlan(h, plan)
		return err
	})
	return preview, err
}
