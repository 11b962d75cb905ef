package session

import (
	"context"
	"errors"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// Revert moves the session to the head and writes the inverse of a version into
// it. It returns the conflicts with what has changed since.
func (m *Manager) Revert(ctx context.Context, id, version string) (conflicts []Conflict, err error) {
	m.catchUp(ctx)
	err = m.with(id, writing, func(s *session) error {
		found, err := m.Store.FindVersion(s.Codebase, version)
		if err != nil {
			return err
		}
		if found.Number == 1 {
			return fault.New(fault.Invalid, "v1 is the import, and has nothing before it to go back to")
		}
		if conflicts, err = s.sync(); err != nil || len(conflicts) > 0 {
			return err
		}
		if err := s.edit(func(e *edit) error { return e.revert(found.Number) }); err != nil {
			return err
		}
		conflicts, err = s.conflicts()
		return err
	})
	return conflicts, err
}

func (e *edit) revert(number uint64) error {
	landed, landedErr := e.s.versionTree(number)
	before, beforeErr := e.s.versionTree(number - 1)
	_, view, err := e.s.trees()
	if err = errors.Join(landedErr, beforeErr, err); err != nil {
		return err
	}
	h := head{e.Base, e.base, mergeOptions(e.base)}
	result, err := rebase.Trees(landed, before, view, h.options)
	if err != nil {
		return err
	}
	if result.Tree.Hash() == view.Hash() && len(result.Conflicted) == 0 {
		return fault.New(fault.Precondition, "nothing of %s is left to revert", state.VersionName(number))
	}
	e.written(true)
	if !slices.Contains(e.Reverts, number) {
		e.Reverts = append(slices.Clone(e.Reverts), number)
	}
	return e.moveTo(h, result)
}
