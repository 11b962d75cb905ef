package session

import (
	"context"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// Revert moves the session to the head and writes the inverse of a version into
// it. It returns the conflicts with what has changed since.
func (m *Manager) Revert(ctx context.Context, id, version string) (conflicts []workspace.Conflict, err error) {
	m.catchUp(ctx)
	err = m.with(id, writing, func(s *session) error {
		found, err := m.Store.FindVersion(s.Codebase, version)
		if err != nil {
			return err
		}
		if found.Number == 1 {
			return fault.New(fault.Invalid, "v1 is the import, and has nothing before it to go back to")
		}
		if conflicts, err = s.sync(ctx); err != nil || len(conflicts) > 0 {
			return err
		}
		if err := s.edit(func(e *workspace.Edit) error { return e.Revert(found.Number) }); err != nil {
			return err
		}
		conflicts, err = s.work.Conflicts()
		return err
	})
	return conflicts, err
}
