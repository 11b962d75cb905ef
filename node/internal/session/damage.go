package session

import (
	"fmt"

	"github.com/dgraph-io/badger/v4"

	"github.com/agentmesh/agentmesh/node/internal/disk"
	"github.com/agentmesh/agentmesh/node/internal/fault"
)

// takeLoss marks every session of a store that was salvaged. Nothing says which of them lost an edit, and none may land in part.
func (m *Manager) takeLoss(sessions []*session) error {
	loss, err := m.Local.Get(disk.LossKey)
	if err != nil || loss == nil {
		return err
	}
	m.loss = string(loss)
	for _, s := range sessions {
		if err := s.editHeader(func(h *header) { h.Damage = m.loss }); err != nil {
			return err
		}
	}
	return m.store(func(txn *badger.Txn) error { return txn.Delete([]byte(disk.LossKey)) })
}

// errUnknown also gives the reason that a session may have been lost whole.
func (m *Manager) errUnknown() error {
	if m.loss == "" {
		return errUnknownSession
	}
	return fmt.Errorf("%w. It may also have been lost: %s", errUnknownSession, m.loss)
}

// requireWhole refuses a session that may lack something which it had acknowledged.
func (s *session) requireWhole() error {
	if cause := s.unreadable.Load(); cause != nil {
		return errDamaged(*cause)
	}
	if s.Damage != "" {
		return errDamaged(s.Damage)
	}
	return nil
}

func errDamaged(cause string) error {
	return fault.Coded(fault.Precondition, "SESSION_DAMAGED", "this session may have lost edits, so it cannot go on: %s. "+
		"Connect for a new session and make the edits there. What is left of this one's files can be listed and read until you close it", cause)
}
