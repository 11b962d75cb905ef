package session

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/landing"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

// session is guarded by mu. It holds no file content in memory.
type session struct {
	m  *Manager
	mu sync.Mutex
	header
	holdings

	// changeset is the replicated record as of this call; nil before the first Submit.
	changeset *record.Changeset
	// base and view, without and with the edits, are set on first use.
	base, view *state.Tree
	// shown holds, by path and symbol, the blob from which Context last quoted it.
	shown    map[string]map[string]state.Hash
	read     readings
	lastUsed time.Time // zero until it is used in this run of the node
	listed   bool
	peer     *agh.Peer
	watches  map[*watch]bool
	// verifying is its latest run of the gates, which may have ended.
	verifying *verification
	calls     int // those that are running without the lock
	deleted   bool
}

func (m *Manager) newSession(h header) *session {
	return &session{m: m, header: h, holdings: newHoldings()}
}

// trees returns the session's base and its view.
func (s *session) trees() (base, view state.Tree, err error) {
	if s.view == nil {
		if base, err = s.versionTree(s.Base); err != nil {
			return base, view, err
		}
		if view, err = overlay(base, s.unmerged, s.draft); err != nil {
			return base, view, err
		}
		s.base, s.view = &base, &view
	}
	return *s.base, *s.view, nil
}

// versionTree is a stored tree that can also read the session's blobs. It may
// be used only while the session is locked.
func (s *session) versionTree(number uint64) (state.Tree, error) {
	tree, err := s.m.Store.VersionTree(s.Codebase, number)
	return tree.Over(s.localBlob), err
}

// head is a codebase's latest version on this node.
type head struct {
	version uint64
	tree    state.Tree
	options merge.Options
}

func (s *session) head() (head, error) {
	codebase, err := s.m.Store.Codebase(s.Codebase)
	if err != nil {
		return head{}, err
	}
	tree := s.m.Store.Head(codebase)
	return head{codebase.Version, tree.Over(s.localBlob), mergeOptions(tree)}, nil
}

// mergeOptions takes the cautious default under a broken policy. Verify and
// Merge report that, and meanwhile no write should be lost to it.
func mergeOptions(tree state.Tree) merge.Options {
	rules, err := landing.LoadPolicy(tree)
	return merge.Options{WithinSymbols: err == nil && rules.MergeSameSymbol}
}

func (s *session) hasConflicts() bool {
	return len(s.Across) > 0 || slices.ContainsFunc(s.unmerged, func(path string) bool { return s.drafts[path].Clash != nil })
}

// unsubmitted reports a write that the latest submission does not carry.
func (s *session) unsubmitted() (bool, error) {
	c := s.changeset
	if s.Draft > c.GetSubmission() {
		return true, nil
	}
	if c == nil || c.State == state.Merged || c.BaseVersion != s.Base {
		return false, nil
	}
	// A Submit that timed out may have gone through after a later write.
	_, view, err := s.trees()
	return err == nil && view.Hash() != state.HashFrom(c.Tree), err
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
	if c.LandedVersion <= s.Landed || s.hasConflicts() {
		return nil
	}
	h, err := s.head()
	if err != nil {
		return err
	}
	from, view, err := s.trees()
	if err != nil {
		return err
	}
	// What landed is no longer the session's edit, also if it has moved since it submitted.
	submittedOn, err := s.versionTree(c.BaseVersion)
	if err != nil {
		return err
	}
	landed, err := rebase.Trees(submittedOn, s.m.Store.Tree(s.Codebase, state.HashFrom(c.Tree)), from, h.options)
	if err != nil {
		return err
	}
	result, err := rebase.Trees(landed.Tree, view, h.tree, h.options)
	if err != nil {
		return err
	}
	return s.edit(func(e *edit) error {
		e.Landed, e.Waived = c.LandedVersion, nil
		e.Reverts = slices.DeleteFunc(slices.Clone(e.Reverts), func(number uint64) bool { return slices.Contains(c.Reverts, number) })
		return e.moveTo(h, result)
	})
}
