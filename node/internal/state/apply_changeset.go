package state

import (
	"bytes"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// The states of a changeset, by shorter names.
const (
	Submitted = record.ChangesetState_CHANGESET_STATE_SUBMITTED
	Approved  = record.ChangesetState_CHANGESET_STATE_APPROVED
	Rejected  = record.ChangesetState_CHANGESET_STATE_REJECTED
	Merged    = record.ChangesetState_CHANGESET_STATE_MERGED
	Closed    = record.ChangesetState_CHANGESET_STATE_CLOSED
)

// The types of replicated events, as the Agent Protocol names them.
const (
	EventSubmitted = "changeset.submitted"
	EventVerified  = "changeset.verified"
	EventMerged    = "changeset.merged"
)

// keptEvents is how far back a watch can resume.
const keptEvents = 100_000

// EventsKeptAfter reports whether a watch can resume from a cursor. Any later event that is
// missing is then about a submission that was closed without landing.
func EventsKeptAfter(cursor uint64, head *record.Codebase) bool {
	return cursor+keptEvents >= head.LastEvent
}

func (a *applier) submit(c *record.Submit) error {
	next := c.GetChangeset()
	held, err := load[record.Changeset](a, a.space.changeset(next.GetId()))
	switch {
	case err != nil:
		return err
	case next == nil:
		return refuse(record.Refusal_REFUSAL_INVALID, "the submission is empty")
	case held != nil && (held.State == Closed || !bytes.Equal(held.Owner, next.Owner)):
		return fenced(held)
	case held != nil && held.Submission == next.Submission && held.SubmittedAt == a.command.Time && bytes.Equal(held.Tree, next.Tree):
		return nil
	case next.Submission != held.GetSubmission()+1 || next.LandedVersion != held.GetLandedVersion():
		return refuse(record.Refusal_REFUSAL_STALE, "changeset %s has moved on since this submission was made", next.Id)
	}
	base, err := load[record.Version](a, a.space.version(next.BaseVersion))
	if err != nil {
		return err
	}
	if base == nil {
		return refuse(record.Refusal_REFUSAL_NOT_FOUND, "there is no version %d to build on", next.BaseVersion)
	}
	if err := a.putUploaded(c.GetParts()); err != nil {
		return err
	}
	if _, err := a.changes(base.Tree, next.Tree); err != nil {
		return err
	}
	if held == nil {
		a.set(a.space.owner(next.Owner), []byte(next.Id))
	}
	if IsHeld(held) {
		if err := a.withdrawHold(held, "its agent has changed it"); err != nil {
			return err
		}
	}
	a.discard(held)
	next.State, next.SubmittedAt, next.Evidence = Submitted, a.command.Time, nil
	if a.failureStands(held, next.Tree) {
		next.State, next.Evidence, next.GatesAtMerge = Rejected, held.Evidence, false
	}
	return a.putChangeset(next, &record.Event{Type: EventSubmitted, Details: next.Intent, Edits: c.GetEdits(), Symbols: next.Symbols})
}

func (a *applier) recordEvidence(c *record.RecordEvidence) error {
	changeset, err := a.openSubmission(c.GetChangesetId(), c.GetSubmission())
	if err != nil || proto.Equal(changeset.Evidence, c.GetEvidence()) {
		return err
	}
	if a.failureStands(changeset, c.GetEvidence().GetTree()) {
		if !c.GetEvidence().GetPassed() {
			// Keep the first failure. The new one may be a timeout, which a later pass would be allowed to replace.
			return nil
		}
		return refuse(record.Refusal_REFUSAL_STALE,
			"validation_failed: this same tree failed its gates on node %s, and under strict a failure stands: fix it or the flaky test, then Submit and Verify again",
			changeset.Evidence.NodeId)
	}
	verdict := "approved"
	changeset.Evidence, changeset.State = c.GetEvidence(), Approved
	if !c.GetEvidence().GetPassed() {
		verdict, changeset.State, changeset.GatesAtMerge = "rejected", Rejected, false
	}
	return a.putChangeset(changeset, &record.Event{Type: EventVerified, Details: verdict})
}

// failureStands reports whether the changeset has failed on that very tree, in a way that a later pass may not replace.
func (a *applier) failureStands(changeset *record.Changeset, tree []byte) bool {
	evidence := changeset.GetEvidence()
	return a.clusterVersion >= standingFailuresVersion && evidence.GetStands() && bytes.Equal(evidence.Tree, tree)
}

func (a *applier) approve(c *record.Approve) error {
	changeset, err := a.openSubmission(c.GetChangesetId(), c.GetSubmission())
	if err != nil {
		return err
	}
	if changeset.State == Rejected {
		return refuse(record.Refusal_REFUSAL_STALE, "validation_failed: the submission failed its gates: fix it, then Submit and Verify again")
	}
	changeset.State, changeset.GatesAtMerge = Approved, true
	return a.putChangeset(changeset, nil)
}

func (a *applier) land(c *record.Land) error {
	codebase, err := a.codebase()
	if err != nil {
		return err
	}
	cluster, err := load[record.Cluster](a, clusterKey)
	if err != nil {
		return err
	}
	if !bytes.Equal(codebase.Commit, c.GetParent()) || cluster.GetAuthorityRevision() != c.GetAuthorityRevision() {
		return refuse(record.Refusal_REFUSAL_STALE, "the head, a token or a grant changed since the merge was made")
	}
	if err := a.putUploaded(c.GetParts()); err != nil {
		return err
	}
	for _, version := range c.GetVersions() {
		if err := a.landVersion(codebase, version); err != nil {
			return err
		}
	}
	return a.putCodebase(codebase)
}

func (a *applier) landVersion(codebase *record.Codebase, version *record.Version) error {
	changeset, err := a.openSubmission(version.ChangesetId, version.Submission)
	if err != nil {
		return err
	}
	if changeset.State == Rejected {
		return refuse(record.Refusal_REFUSAL_STALE, "changeset %s failed its gates since the merge was made", changeset.Id)
	}
	if version.Evidence == nil {
		version.Evidence = changeset.Evidence
	}
	if err := a.takePull(codebase, version.Pull); err != nil {
		return err
	}
	if err := a.appendVersion(codebase, version); err != nil {
		return err
	}
	if err := a.recordLanding(version); err != nil {
		return err
	}
	// The version has its own copy of the symbols and the evidence.
	changeset.Symbols, changeset.Evidence = nil, nil
	changeset.State, changeset.LandedVersion = Merged, version.Number
	if err := a.appendEvent(codebase, changeset, &record.Event{Type: EventMerged, Version: version.Number}); err != nil {
		return err
	}
	if err := a.landHold(codebase, changeset); err != nil {
		return err
	}
	return a.put(a.space.changeset(changeset.Id), changeset)
}

func (a *applier) reassign(c *record.Reassign) error {
	changeset, err := a.changeset(c.GetChangesetId())
	switch {
	case err != nil:
		return err
	case bytes.Equal(changeset.Owner, c.GetToOwner()):
		return nil
	case changeset.State == Closed || !bytes.Equal(changeset.Owner, c.GetFromOwner()):
		return fenced(changeset)
	}
	changeset.Owner, changeset.SealedId = c.GetToOwner(), c.GetSealedId()
	if changeset.Hold != nil {
		changeset.Hold.Left = false
	}
	a.set(a.space.owner(changeset.Owner), []byte(changeset.Id))
	return a.putChangeset(changeset, nil)
}

func (a *applier) endChangeset(c *record.EndChangeset) error {
	changeset, err := a.changeset(c.GetChangesetId())
	if err != nil {
		return err
	}
	if !bytes.Equal(changeset.Owner, c.GetOwner()) {
		return fenced(changeset)
	}
	switch {
	case c.GetKeepHeld() && changeset.Hold.GetLeft():
		return nil
	case c.GetKeepHeld() && IsHeld(changeset):
		changeset.Hold.Left = true
		return a.putChangeset(changeset, nil)
	case IsHeld(changeset):
		if err := a.withdrawHold(changeset, "its work was discarded"); err != nil {
			return err
		}
	}
	if err := a.endMandate(changeset.Id); err != nil {
		return err
	}
	a.discard(changeset)
	changeset.State, changeset.Symbols = Closed, nil
	return a.putChangeset(changeset, nil)
}

func fenced(changeset *record.Changeset) error {
	if changeset.State == Closed {
		return refuse(record.Refusal_REFUSAL_FENCED, "changeset %s is closed: Connect again for a new one", changeset.Id)
	}
	return refuse(record.Refusal_REFUSAL_FENCED, "changeset %s was resumed by another session: go on in that one", changeset.Id)
}

func (a *applier) changeset(id string) (*record.Changeset, error) {
	changeset, err := load[record.Changeset](a, a.space.changeset(id))
	if err == nil && changeset == nil {
		return nil, refuse(record.Refusal_REFUSAL_NOT_FOUND, "changeset %s has no submission: Submit first", id)
	}
	return changeset, err
}

// openSubmission is what makes a submission land once: it finds a changeset
// only while that submission is its latest and has not landed.
func (a *applier) openSubmission(id string, submission uint64) (*record.Changeset, error) {
	changeset, err := a.changeset(id)
	if err != nil {
		return nil, err
	}
	if changeset.Submission != submission || changeset.State == Merged || changeset.State == Closed {
		return nil, refuse(record.Refusal_REFUSAL_STALE, "submission %d of changeset %s was merged, closed or replaced by a later one", submission, id)
	}
	return changeset, nil
}

// putChangeset stores a changeset and, unless it is nil, an event about it.
func (a *applier) putChangeset(changeset *record.Changeset, event *record.Event) error {
	if err := a.put(a.space.changeset(changeset.Id), changeset); err != nil || event == nil {
		return err
	}
	codebase, err := a.codebase()
	if err != nil {
		return err
	}
	if err := a.appendEvent(codebase, changeset, event); err != nil {
		return err
	}
	return a.putCodebase(codebase)
}

// appendEvent logs an event about a changeset. The caller stores the codebase.
func (a *applier) appendEvent(codebase *record.Codebase, about *record.Changeset, event *record.Event) error {
	codebase.LastEvent++
	event.Sequence, event.Time = codebase.LastEvent, a.command.Time
	event.ChangesetId, event.Agent, event.SessionAlias = about.GetId(), about.GetAgent(), about.GetSessionAlias()
	if event.Sequence > keptEvents {
		a.remove(a.space.event(event.Sequence - keptEvents))
	}
	return a.put(a.space.event(event.Sequence), event)
}
