package session

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// resumed is an id that a session once had. Next is the id that replaced it,
// sealed with the old one, so that an agent which lost the reply can get it
// again although no id is stored. It is empty if the work was taken over without the old id.
type resumed struct {
	Owner []byte `json:"owner"`
	Next  []byte `json:"next"`
}

// successor returns the id that replaced oldID, or "".
func (r resumed) successor(oldID string) string {
	next, err := uuid.FromBytes(seal(oldID, r.Next))
	if err != nil {
		return ""
	}
	return next.String()
}

func seal(oldID string, next []byte) []byte {
	pad, sealed := sha256.Sum256([]byte("seal "+oldID)), make([]byte, len(next))
	subtle.XORBytes(sealed, next, pad[:])
	return sealed
}

// successorOf returns the id of the changeset's owner if that replaced oldID, or else "". A resume that
// commits after its caller or its node has gone would otherwise leave the submission with an id that nobody has.
func successorOf(oldID string, changeset *record.Changeset) string {
	next := resumed{Next: changeset.GetSealedId()}.successor(oldID)
	if owner := hashOf(next); next == "" || !bytes.Equal(owner[:], changeset.Owner) {
		return ""
	}
	return next
}

func (s *session) owners() []ownerHash {
	owners := []ownerHash{ownerHash(s.Owner)}
	for _, r := range s.Resumed {
		owners = append(owners, ownerHash(r.Owner))
	}
	return owners
}

func errAlreadyResumed(newID string) error {
	err := &fault.Error{
		Kind:    fault.Exists,
		Message: "that session was already resumed: go on with the id that the resume returned",
		Details: map[string]string{"dk-error": "ALREADY_RESUMED"},
	}
	if newID != "" {
		err.Details["dk-new-session-id"] = newID
	}
	return err
}

var errNotYours = fault.New(fault.Denied, "that session was opened with another identity's token: use the same one")

// resume gives a session's work to a new id, and fences off the old one.
func (m *Manager) resume(ctx context.Context, c Connection, codebase, newID string) error {
	s, err := m.lock(c.Resume)
	if err != nil {
		if taken, err := m.takeOffered(ctx, c, codebase, newID); taken || err != nil {
			return err
		}
		return m.resumeSubmission(ctx, c, codebase, newID)
	}
	defer s.mu.Unlock()
	old := hashOf(c.Resume)
	earlier := slices.IndexFunc(s.Resumed, func(r resumed) bool { return bytes.Equal(r.Owner, old[:]) })
	switch {
	case s.Codebase != codebase:
		return fault.New(fault.Invalid, "that session is on the codebase %q: resume it there", s.Codebase)
	case s.Caller.Identity != c.Caller.Identity:
		return errNotYours
	case earlier >= 0:
		return errAlreadyResumed(s.Resumed[earlier].successor(c.Resume))
	case s.Status == abandoned:
		return s.errAbandoned(false)
	case s.requireWhole() != nil:
		return s.requireWhole()
	}
	if err := s.reconcile(); errors.Is(err, errFenced) {
		return errAlreadyResumed(successorOf(c.Resume, s.changeset))
	} else if err != nil {
		return err
	}
	next := uuid.MustParse(newID)
	return s.handOver(ctx, c, newID, resumed{old[:], seal(c.Resume, next[:])})
}

// handOver makes newID the session's id.
func (s *session) handOver(ctx context.Context, c Connection, newID string, former resumed) error {
	owner := hashOf(newID)
	err := s.editHeader(func(h *header) {
		h.Resumed = append(slices.Clone(h.Resumed), former)
		h.Owner, h.Caller, h.Intent = owner[:], c.Caller, cmp.Or(c.Intent, h.Intent)
		h.Status, h.Reason, h.Since = active, "", time.Now()
	})
	if err != nil {
		return err
	}
	s.deactivate(errReplaced)
	s.m.register(s)
	// Without a quorum the session still resumes, and claims at its next Submit.
	ctx, cancel := context.WithTimeout(ctx, catchUpPatience)
	defer cancel()
	if err := s.claimChangeset(ctx); err != nil {
		s.m.Logger.Debug("a resumed session has not claimed its changeset yet", "error", err)
	}
	return nil
}

// resumeSubmission rebuilds a session of another node from what it submitted.
func (m *Manager) resumeSubmission(ctx context.Context, c Connection, codebase, newID string) error {
	old := hashOf(c.Resume)
	changeset, err := m.Store.ChangesetOwnedBy(codebase, old[:])
	byChangeset := changeset == nil && err == nil
	if byChangeset {
		if changeset, err = m.leftHeld(c, codebase); changeset != nil {
			old = ownerHash(changeset.Owner)
		}
	}
	switch {
	case err != nil:
		return err
	case changeset == nil || changeset.State == state.Closed:
		return fault.New(fault.NotFound, "there is no session to resume with that id. Work that was never submitted is only on the node that "+
			"opened the session: resume there, or Connect without resume_session_id")
	case changeset.Identity != c.Caller.Identity:
		return errNotYours
	case !bytes.Equal(changeset.Owner, old[:]):
		return errAlreadyResumed(successorOf(c.Resume, changeset))
	}
	h, next := newHeader(c, codebase, newID), uuid.MustParse(newID)
	h.Resumed = []resumed{{Owner: old[:]}}
	// A changeset's id is no secret, so it seals nothing.
	if !byChangeset {
		h.Resumed[0].Next = seal(c.Resume, next[:])
	}
	err = m.Log.Do(ctx, &record.Command{Codebase: codebase, Action: &record.Command_Reassign{
		Reassign: &record.Reassign{ChangesetId: changeset.Id, FromOwner: old[:], ToOwner: h.Owner, SealedId: h.Resumed[0].Next},
	}})
	fenced := state.Refused(err, record.Refusal_REFUSAL_FENCED)
	if err != nil && !fenced {
		return err
	}
	// The old session could submit until it was fenced off.
	if changeset, err = m.Store.Changeset(codebase, changeset.Id); err != nil {
		return err
	}
	if fenced {
		return errAlreadyResumed(successorOf(c.Resume, changeset))
	}
	h.Changeset, h.Alias, h.Agent = changeset.Id, changeset.SessionAlias, changeset.Agent
	h.Intent = cmp.Or(c.Intent, changeset.Intent)
	work := workspace.Header{Origin: changeset.OriginVersion, Base: changeset.BaseVersion, Rebuilt: true}
	if changeset.State != state.Merged {
		work.Landed, work.Reverts = changeset.LandedVersion, changeset.Reverts
	}
	submitted := m.Store.Tree(codebase, gitobj.HashFrom(changeset.Tree))
	return m.create(h, work, func(e *workspace.Edit) error { return e.Restore(submitted, changeset.Symbols) })
}

// checkCursor refuses a cursor that the cluster has not reached, such as one from before a restore: the
// watch would pass over every event up to it. Without a quorum, the node may just be behind.
func (m *Manager) checkCursor(ctx context.Context, codebase string, after *uint64) error {
	head, err := m.Store.Codebase(codebase)
	if err != nil || after == nil || *after <= head.LastEvent || m.CatchUp(ctx) != nil {
		return err
	}
	if head, err = m.Store.Codebase(codebase); err != nil || *after <= head.LastEvent {
		return err
	}
	return fault.New(fault.Precondition,
		"the cursor %d is beyond the last event, %d, so it is another codebase's or from before a restore: read the current state, then watch without a cursor", *after, head.LastEvent)
}
