package session

import (
	"context"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// Orient tells all that the agent must know before it acts. A mode, unless
// empty, is the session's from now on.
func (m *Manager) Orient(ctx context.Context, id, mode string) (result oversight.Orientation, err error) {
	declared, err := policy.ParseMode(mode)
	if err != nil {
		return result, fault.New(fault.Invalid, "%v", err)
	}
	m.catchUp(ctx)
	err = m.with(id, reading, func(s *session) error {
		if declared != "" && declared != s.Mode {
			if err := s.editHeader(func(h *header) { h.Mode = declared }); err != nil {
				return err
			}
		}
		result, err = s.orient()
		return err
	})
	return result, err
}

func (s *session) orient() (oversight.Orientation, error) {
	a, err := s.attempt()
	if err != nil {
		return oversight.Orientation{}, err
	}
	return s.m.overseer().Orient(a, s.Mode)
}

// agentMode is the effective mode, or the default where that cannot be known.
func (s *session) agentMode() policy.Mode {
	if orientation, err := s.orient(); err == nil && orientation.Mode != "" {
		return orientation.Mode
	}
	return policy.Default().AgentMode
}

// pending describes all of the session's unmerged edits.
func (s *session) pending() (oversight.Attempt, error) {
	e, err := s.work.Begin()
	if err != nil {
		return oversight.Attempt{}, err
	}
	return s.attemptAfter(e, s.work.Modified())
}

// SelectWork ties the session to a work item, or with no id to the one that fits.
func (m *Manager) SelectWork(ctx context.Context, id, work string) (oversight.Orientation, error) {
	return m.selectWork(ctx, id, func(*session) (string, error) { return work, nil })
}

// TakeWork selects a work item, which it first creates unless it has an id. The
// item is the session's own, so it can only narrow what the session may do.
func (m *Manager) TakeWork(ctx context.Context, id, work string, spec oversight.WorkSpec) (oversight.Orientation, error) {
	return m.selectWork(ctx, id, func(s *session) (string, error) {
		if work != "" {
			return work, nil
		}
		current, err := m.overseer().SelectedWork(s.Codebase, s.Changeset)
		if err != nil {
			return "", err
		}
		// Refused here too, so that no item is left behind.
		if current.ID != "" && !current.Finished && len(s.work.Modified()) > 0 {
			return "", oversight.ErrBusy(current.ID)
		}
		spec.ForSession = true
		created, err := m.overseer().CreateWork(ctx, s.Codebase, s.Caller, spec)
		return created.GetId(), err
	})
}

func (m *Manager) selectWork(ctx context.Context, id string, find func(*session) (string, error)) (result oversight.Orientation, err error) {
	m.catchUp(ctx)
	err = m.with(id, writing, func(s *session) error {
		work, err := find(s)
		if err != nil {
			return err
		}
		a, err := s.pending()
		if err != nil {
			return err
		}
		if err := m.overseer().SelectWork(ctx, a, work); err != nil {
			return err
		}
		result, err = s.orient()
		return err
	})
	return result, err
}

// RecordDeviation says why the work needs files outside its scope: those that
// the session has changed, or else those given. It returns the codebase too.
func (m *Manager) RecordDeviation(ctx context.Context, id, reason string, paths []string) (codebase string, e *record.Escalation, err error) {
	if len(paths) > workspace.MaxModifiedFiles {
		return "", nil, fault.New(fault.Limit, "a deviation names at most %d files", workspace.MaxModifiedFiles)
	}
	if err := m.screen("reason", reason); err != nil {
		return "", nil, err
	}
	m.catchUp(ctx)
	err = m.with(id, writing, func(s *session) error {
		a, err := s.pending()
		if err != nil {
			return err
		}
		a = s.onHead(a)
		if a.Changes, err = changesAt(a.Changes, paths); err != nil {
			return err
		}
		if err := oversight.Screen(a, m.isSession); err != nil {
			return err
		}
		codebase = s.Codebase
		e, err = m.overseer().Deviate(ctx, a, reason)
		return err
	})
	return codebase, e, err
}

// changesAt has a change for each path, an empty one where nothing is written
// yet. With no paths it keeps all.
func changesAt(changes []gitobj.Change, paths []string) ([]gitobj.Change, error) {
	if len(paths) == 0 {
		return changes, nil
	}
	written := map[string]gitobj.Change{}
	for _, c := range changes {
		written[c.Path] = c
	}
	picked := make([]gitobj.Change, len(paths))
	for i, path := range paths {
		path, err := gitobj.CleanPath(path)
		if err != nil {
			return nil, err
		}
		picked[i] = written[path]
		picked[i].Path = path
	}
	return picked, nil
}

// Attempt describes a session to a decision that is made outside it, such as on a push.
func (m *Manager) Attempt(ctx context.Context, id string) (a oversight.Attempt, err error) {
	m.catchUp(ctx)
	err = m.with(id, reading, func(s *session) error {
		a, err = s.attempt()
		return err
	})
	return a, err
}
