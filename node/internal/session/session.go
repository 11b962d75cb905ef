package session

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/session/presence"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// session is guarded by mu. It holds no file content in memory.
type session struct {
	m  *Manager
	mu sync.Mutex
	header
	work *workspace.Workspace

	// changeset is the replicated record as of this call; nil before the first Submit.
	changeset *record.Changeset
	lastUsed  time.Time // zero until it is used in this run of the node
	sight     sight
	// announced is the time of activity that others were last told.
	announced time.Time
	// conflicts describes the workspace's open ones, unless it is nil.
	conflicts []presence.Conflict
	peer      *agh.Peer
	watches   map[*watch]bool
	// verifying is its latest run of the gates, which may have ended.
	verifying *verification
	calls     int // those that are running without the lock
	deleted   bool
	charged   charge
	// stored is false until the local store has the session.
	stored bool
	// unreadable is set, with or without the lock, once some of its content has been found damaged.
	unreadable atomic.Pointer[string]
	// combinesWithHead lists the symbols that its latest submission shared with the head, for its review and its failures.
	combinesWithHead []rebase.Place
}

func (m *Manager) newSession(h header, work workspace.Header) *session {
	s := &session{m: m, header: h}
	s.work = workspace.New(source{s}, work)
	return s
}

// edit runs a change of the workspace and, unless it fails, commits it.
func (s *session) edit(change func(*workspace.Edit) error) error {
	e, err := s.work.Begin()
	if err != nil {
		return err
	}
	if err := change(e); err != nil {
		return err
	}
	return s.commit(e)
}

// commit stores an edit and puts it in effect.
func (s *session) commit(e *workspace.Edit) error { return s.commitDespite(e, nil) }

// commitRead is commit for an edit that only notes what the agent has seen. On a full disk that
// is kept in memory: if it is lost, the agent's next write is merged as one made from memory.
func (s *session) commitRead(e *workspace.Edit) error { return s.commitDespite(e, badgerdb.ErrNoRoom) }

func (s *session) commitDespite(e *workspace.Edit, harmless error) error {
	update, err := e.Finish()
	if err != nil {
		return err
	}
	h := s.header
	if update.Wrote {
		h.WrittenFor = s.changeset.GetSubmission() + 1
		if s.changesFiles(update) {
			h.Edited, h.Refusal, h.FolderDeleted = time.Now(), "", false
		}
		if err := s.admit(update); err != nil {
			return err
		}
	}
	if err := s.save(h, update); err != nil && !errors.Is(err, harmless) {
		return err
	}
	s.apply(h, update)
	return nil
}

// admit refuses what the agent may not store. An edit that makes the session smaller is within any limit.
func (s *session) admit(update workspace.Update) error {
	if growth := update.Bytes() - s.work.Bytes(); growth > 0 {
		if err := s.checkQuota(growth); err != nil {
			return err
		}
	}
	return s.refusePurged(update)
}

func (s *session) apply(h header, update workspace.Update) {
	s.header = h
	s.work.Apply(update)
	s.conflicts = nil
	s.recharge()
	s.announce()
}

// editHeader stores a change of the header and puts it in effect.
func (s *session) editHeader(change func(*header)) error {
	h := s.header
	change(&h)
	if err := s.save(h, workspace.Update{Header: s.work.Header}); err != nil {
		return err
	}
	s.header = h
	return nil
}

func (s *session) head() (workspace.Head, error) {
	codebase, err := s.m.Store.Codebase(s.Codebase)
	if err != nil {
		return workspace.Head{}, err
	}
	return s.work.HeadAt(codebase.Version, s.m.Store.Head(codebase)), nil
}

// unsubmitted reports a write that the latest submission does not carry.
func (s *session) unsubmitted() (bool, error) {
	c := s.changeset
	if s.WrittenFor > c.GetSubmission() {
		return true, nil
	}
	if c == nil || c.State == state.Merged || c.BaseVersion != s.work.Base {
		return false, nil
	}
	// A Submit that timed out may have gone through after a later write.
	_, view, err := s.work.Trees()
	return err == nil && view.Hash() != gitobj.HashFrom(c.Tree), err
}

var errFenced = &fault.Error{
	Kind:    fault.Precondition,
	Message: "this session's changeset was resumed or closed on another node: go on there. Its files can still be read here",
}

// readChangeset reads the replicated changeset, and deactivates a session that no longer owns it.
func (s *session) readChangeset() (err error) {
	if s.changeset, err = s.m.Store.Changeset(s.Codebase, s.Changeset); err != nil || s.changeset == nil {
		return err
	}
	c := s.changeset
	s.recharge()
	if c.State == state.Closed || !slices.ContainsFunc(s.owners(), func(o ownerHash) bool { return bytes.Equal(o[:], c.Owner) }) {
		s.deactivate(errFenced)
		return errFenced
	}
	return nil
}

// reconcile reads the replicated changeset. If a submission has landed, perhaps
// after its caller gave up, the session moves to the head and keeps only what
// was written since.
func (s *session) reconcile() (err error) {
	if err := s.readChangeset(); err != nil || s.changeset == nil {
		return err
	}
	c := s.changeset
	// Open conflicts are against the current base, so they are settled first.
	if c.LandedVersion <= s.work.Landed || s.work.HasConflicts() || s.requireWhole() != nil {
		return nil
	}
	return s.takeLanding(c)
}

// takeLanding moves to the head, past a changeset's latest submission.
func (s *session) takeLanding(c *record.Changeset) error {
	h, err := s.head()
	if err != nil {
		return err
	}
	landed := workspace.Landing{
		Version: s.changeset.GetLandedVersion(),
		Base:    c.BaseVersion,
		Tree:    s.m.Store.Tree(s.Codebase, gitobj.HashFrom(c.Tree)),
		Reverts: c.Reverts,
	}
	return s.edit(func(e *workspace.Edit) error { return e.TakeLanding(h, landed) })
}
