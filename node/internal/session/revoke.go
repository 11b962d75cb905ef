package session

import (
	"context"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
)

// requireToken ends a session whose token no longer holds. Its work stays, for
// a new token of the same identity to resume.
func (s *session) requireToken() error {
	_, err := s.m.overseer().Token(s.Caller)
	if fault.KindOf(err) == fault.Unauthenticated {
		s.deactivate(err)
	}
	return err
}

// EndRevoked takes the sessions of revoked and expired tokens out of sight,
// until ctx ends. Their calls are refused at once, without it.
func (m *Manager) EndRevoked(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		holds := map[string]bool{}
		for _, s := range m.all() {
			// A session that is locked has just been checked.
			if !s.mu.TryLock() {
				continue
			}
			if hash := string(s.Caller.TokenHash); (s.peer != nil || s.sight != hidden) && !holds[hash] {
				holds[hash] = s.requireToken() == nil && hash != ""
			}
			s.mu.Unlock()
		}
	}
}
