package session

import (
	"errors"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// ErrNotHere is Inspect's error for a session that this node does not hold.
var ErrNotHere = errors.New("this node has no session with that alias")

// Inspection is a session's work as a person reads it. It is valid only during the call that received it.
type Inspection struct {
	Version uint64
	// Tree is Base with the edits. A file with an open conflict has markers around both sides.
	Base, Tree gitobj.Tree
	s          *session
}

// Describe says of a file whether the session has changed it, and who else is changing it.
func (in Inspection) Describe(path string) Listed {
	return Listed{path, in.s.work.Draft(path).Modified(), in.s.byOthers(path)}
}

// Inspect reads the session that has an alias in one of some codebases, also if it has lapsed or
// its token has ended. That is no use of the session, and its agent has seen nothing more.
func (m *Manager) Inspect(codebases []string, alias string, read func(Inspection) error) error {
	// A changeset that was resumed elsewhere and then here again has left an older session behind.
	var newest *session
	var since int64
	for _, s := range m.withAlias(codebases, alias) {
		s.mu.Lock()
		if !s.deleted && s.Status != abandoned && s.Since.UnixNano() >= since {
			newest, since = s, s.Since.UnixNano()
		}
		s.mu.Unlock()
	}
	if newest == nil {
		return ErrNotHere
	}
	return newest.inspect(read)
}

func (m *Manager) withAlias(codebases []string, alias string) (found []*session) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, held := range m.sessions {
		if held.alias == alias && slices.Contains(codebases, held.codebase) {
			found = append(found, held.session)
		}
	}
	return found
}

func (s *session) inspect(read func(Inspection) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.followPurges(); err != nil {
		return err
	}
	if s.deleted {
		return ErrNotHere
	}
	if err := s.reconcile(); err != nil && !errors.Is(err, errFenced) {
		return err
	}
	base, tree, err := s.work.MarkedTrees()
	if err != nil {
		return err
	}
	return read(Inspection{s.work.Base, base, tree, s})
}
