package session

import (
	"context"
	"errors"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
)

// Reopen is Connect for a caller that cannot keep an id, and derives it from a secret instead. It wakes the
// session with that id, which keeps its changeset and so its grants, or else opens one.
// The caller makes one call at a time for an id.
func (m *Manager) Reopen(id string, c Connection) error {
	if err := m.checkConnection(c); err != nil {
		return err
	}
	err := m.wake(id, c)
	if !errors.Is(err, errUnknownSession) {
		return err
	}
	codebase, err := m.Store.FindCodebase(c.Codebase)
	if err != nil {
		return err
	}
	return m.open(c, codebase, id)
}

// wake makes a session active. One that cannot go on is deleted, and is then unknown.
func (m *Manager) wake(id string, c Connection) error {
	s, err := m.lock(id)
	if err != nil {
		return err
	}
	defer s.mu.Unlock()
	if s.Caller.Identity != c.Caller.Identity {
		return errNotYours
	}
	err = s.readChangeset()
	if s.Status == abandoned || errors.Is(err, errFenced) || s.requireWhole() != nil {
		if err := s.delete(); err != nil {
			return err
		}
		return errUnknownSession
	}
	if err != nil || s.Status == active {
		return err
	}
	return s.editHeader(func(h *header) { h.Status, h.Reason, h.Since = active, "", time.Now() })
}

// CloseUnlessEscalated closes a session, but keeps one for which a person was asked
// something, since closing it would end the request or the grant.
func (m *Manager) CloseUnlessEscalated(ctx context.Context, id string) error {
	escalated := false
	err := m.with(id, reading, func(s *session) error {
		mandate, err := m.Store.Mandate(s.Codebase, s.Changeset)
		escalated = len(mandate.GetEscalations()) > 0 && (s.changeset == nil || s.awaitsMerge())
		return err
	})
	if escalated || fault.KindOf(err) == fault.NotFound {
		return nil
	}
	return m.Close(ctx, id)
}
