package session

import (
	"errors"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/session/presence"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// FollowPurges moves every session to the new history now, and not at its next call.
func (m *Manager) FollowPurges() (err error) {
	m.written.Purge()
	for _, s := range m.all() {
		s.mu.Lock()
		err = errors.Join(err, s.followPurges())
		s.mu.Unlock()
	}
	return err
}

// followPurges deletes the session if its codebase has gone.
func (s *session) followPurges() error {
	erasures, err := s.m.Store.Erasures(s.Codebase)
	count := len(erasures.GetPurges())
	if err != nil || s.deleted || count <= s.Purges {
		return err
	}
	purges := erasures.Purges[s.Purges:]
	if slices.ContainsFunc(purges, (*record.Purge).GetWhole) {
		return s.delete()
	}
	covers := func(path string) bool {
		return slices.ContainsFunc(purges, func(p *record.Purge) bool { return state.Covers(p, path) })
	}
	var unread error
	e, err := s.work.Purge(covers, func(blob gitobj.Hash) bool {
		purged, err := s.m.Store.WasPurged(s.Codebase, blob)
		unread = errors.Join(unread, err)
		return purged
	})
	if err := errors.Join(err, unread); err != nil {
		return err
	}
	update, err := e.Finish()
	if err != nil {
		return err
	}
	h := s.header
	h.Purges = count
	h.Unsettled = slices.DeleteFunc(slices.Clone(h.Unsettled), func(c presence.Conflict) bool { return covers(c.Path) })
	// Most sessions lose nothing, and need no write: after a restart they come to the same result.
	if len(update.Drafts) > 0 || len(update.Header.CrossFile) < len(s.work.CrossFile) || len(h.Unsettled) < len(s.Unsettled) {
		if err := s.save(h, update); err != nil {
			return err
		}
	}
	s.apply(h, update)
	return nil
}

// refusePurged keeps purged content from coming back onto this node's disk, as from a work folder.
func (s *session) refusePurged(update workspace.Update) error {
	if s.Purges == 0 {
		return nil
	}
	for path, d := range update.Drafts {
		for _, entry := range []*gitobj.Entry{d.Edited, d.Seen} {
			if entry == nil {
				continue
			}
			if purged, err := s.m.Store.WasPurged(s.Codebase, entry.Hash); err != nil {
				return err
			} else if purged {
				return state.ErrPurged(path)
			}
		}
	}
	return nil
}
