package session

import (
	"context"
	"slices"
	"time"
)

// An agent that restarts has lost its session's id. So a client that keeps a watch open for as long as it lives
// can put its session on offer: once the watch is gone, the same identity may take the work over by its changeset.

// LeftWork is a session on offer that holds edits, and whose agent has gone.
type LeftWork struct {
	Changeset, Agent, Intent string
	Files                    []string
	since                    time.Time
}

// Offer puts a session on offer, and lists the work that its identity has left on this node, newest first.
func (m *Manager) Offer(id string) (left []LeftWork, err error) {
	var identity, codebase, own string
	err = m.with(id, writing, func(s *session) error {
		// Many attempts share their worker's identity, and none may take another's work.
		if s.Caller.ForAttempt {
			return nil
		}
		identity, codebase, own = s.Caller.Identity, s.Codebase, s.Changeset
		if s.Offered {
			return nil
		}
		return s.editHeader(func(h *header) { h.Offered = true })
	})
	if err != nil || own == "" {
		return nil, err
	}
	m.eachLeft(identity, codebase, func(s *session) {
		if s.Changeset != own {
			left = append(left, LeftWork{s.Changeset, s.Agent, s.Intent, slices.Clone(s.work.Modified()), s.Since})
		}
	})
	slices.SortFunc(left, func(a, b LeftWork) int { return b.since.Compare(a.since) })
	return left, nil
}

// eachLeft visits such sessions with their lock held. One that is busy has not been left.
func (m *Manager) eachLeft(identity, codebase string, visit func(*session)) {
	for _, s := range m.all() {
		if !s.mu.TryLock() {
			continue
		}
		isTheirs := s.Offered && !s.deleted && s.requireWhole() == nil && s.Caller.Identity == identity && s.Codebase == codebase
		// What it had in the queue may have landed since.
		if isTheirs && len(s.watches) == 0 && len(s.work.Modified()) > 0 && s.reconcile() == nil && len(s.work.Modified()) > 0 {
			visit(s)
		}
		s.mu.Unlock()
	}
}

// takeOffered resumes the left work whose changeset the connection names, if there is such.
func (m *Manager) takeOffered(ctx context.Context, c Connection, codebase, newID string) (taken bool, err error) {
	m.eachLeft(c.Caller.Identity, codebase, func(s *session) {
		if s.Changeset == c.Resume && !c.Caller.ForAttempt {
			taken, err = true, s.handOver(ctx, c, newID, resumed{Owner: s.Owner})
		}
	})
	return taken, err
}
