package session

import (
	"cmp"
	"context"

	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// Resolution settles one conflict, or all of them.
type Resolution struct {
	// Conflict is an id, or empty for all.
	Conflict string
	rebase.Choice
}

// Resolved is the outcome of Resolve. With no conflict left, the session's
// edits are submitted, and Merge will run the gates on them.
type Resolved struct {
	Changeset string
	Settled   int
	Remaining []workspace.Conflict
}

// Resolve settles conflicts by choosing a side or giving the text.
func (m *Manager) Resolve(ctx context.Context, id string, r Resolution) (result Resolved, err error) {
	defer func() { m.publishCall(id, Activity{Kind: ActivitySubmit, Err: err, Conflicts: result.Remaining}) }()
	err = m.with(id, writing, func(s *session) error {
		result.Changeset = s.Changeset
		chosen, err := s.work.Choose(r.Conflict)
		if err != nil {
			return err
		}
		err = s.edit(func(e *workspace.Edit) error {
			for _, c := range chosen {
				if err := e.Resolve(c, r.Choice); err != nil {
					return err
				}
			}
			if err := s.admitEdit(e, e.Paths()); err != nil {
				return err
			}
			return s.noteResolved(ctx, chosen, r.Side)
		})
		if err != nil {
			return err
		}
		result.Settled = len(chosen)
		_, result.Remaining, err = s.submit(ctx, Submission{Intent: cmp.Or(s.SubmitIntent, s.Intent)}, true)
		return err
	})
	return result, err
}
