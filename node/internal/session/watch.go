package session

import (
	"context"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/session/feed"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

type watch struct{ end context.CancelCauseFunc }

// Watch delivers other sessions' events until ctx or the session ends. named,
// unless empty, must be the session's codebase.
func (m *Manager) Watch(ctx context.Context, id, named string, req feed.Watch) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	w := &watch{end}
	var watched *session
	var codebase, alias string
	err := m.with(id, reading, func(s *session) error {
		if named != "" {
			if found, err := m.Store.FindCodebase(named); err != nil {
				return err
			} else if found.Name != s.Codebase {
				return fault.New(fault.Denied, "a session watches only its own codebase, %q: Connect to %q to watch that", s.Codebase, found.Name)
			}
		}
		if s.watches == nil {
			s.watches = map[*watch]bool{}
		}
		s.watches[w], watched, codebase, alias = true, s, s.Codebase, s.Alias
		return nil
	})
	if err != nil {
		return err
	}
	defer func() {
		watched.mu.Lock()
		defer watched.mu.Unlock()
		delete(watched.watches, w)
		watched.lastUsed = time.Now()
	}()
	if err := m.checkCursor(ctx, codebase, req.After); err != nil {
		return err
	}
	wants := req.Wants
	req.Wants = func(event feed.Event) (bool, error) {
		// A review is news to the changeset's author most of all.
		if event.Alias == alias && event.Type != state.EventReviewed {
			return false, nil
		}
		return wants(event)
	}
	return m.Feeds.Watch(ctx, codebase, req)
}
