package state

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// A hold is part of its changeset's record. So a held submission is kept, purged and landed once, like any other.

// HoldVersion is the first cluster version at which a submission can be held.
const HoldVersion = 2

// The states of a hold, by shorter names.
const (
	HoldWaiting     = record.HoldState_HOLD_STATE_WAITING
	HoldLanded      = record.HoldState_HOLD_STATE_LANDED
	HoldDenied      = record.HoldState_HOLD_STATE_DENIED
	HoldGatesFailed = record.HoldState_HOLD_STATE_GATES_FAILED
	HoldConflict    = record.HoldState_HOLD_STATE_CONFLICT
	HoldStopped     = record.HoldState_HOLD_STATE_STOPPED
	HoldWithdrawn   = record.HoldState_HOLD_STATE_WITHDRAWN
)

// The types of events about the end of a hold.
const (
	EventHeldLanded    = "escalation.landed"
	EventHeldNotLanded = "escalation.not_landed"
)

// keptHoldsPerAgent is how many of an agent's held changes it can be told of when it returns.
const keptHoldsPerAgent = 5

// HoldStateName is a state as users read it.
func HoldStateName(s record.HoldState) string {
	return strings.ToLower(strings.TrimPrefix(s.String(), "HOLD_STATE_"))
}

// IsHeld reports that the leader will land a changeset's submission once it may.
func IsHeld(c *record.Changeset) bool { return c.GetHold().GetState() == HoldWaiting }

// Held lists a codebase's changesets that are held.
func (s *Store) Held(codebase string) ([]*record.Changeset, error) {
	prefix := spaceOf(codebase).tagged(heldTag, "")
	var ids []string
	if err := s.eachKey(prefix, func(key string) { ids = append(ids, key[len(prefix):]) }); err != nil {
		return nil, err
	}
	held, err := s.changesetsWithHolds(codebase, ids)
	return slices.DeleteFunc(held, func(c *record.Changeset) bool { return !IsHeld(c) }), err
}

// HeldBy lists, newest first, an agent's latest changesets whose submission is or was held.
func (s *Store) HeldBy(codebase, identity, agent string) ([]*record.Changeset, error) {
	ids, err := s.get(spaceOf(codebase).heldBy(identity, agent))
	if err != nil {
		return nil, err
	}
	return s.changesetsWithHolds(codebase, strings.Fields(string(ids)))
}

func (s *Store) changesetsWithHolds(codebase string, ids []string) (found []*record.Changeset, err error) {
	for _, id := range ids {
		c, err := s.Changeset(codebase, id)
		if err != nil {
			return nil, err
		}
		if c.GetHold() != nil {
			found = append(found, c)
		}
	}
	return found, nil
}

func (s space) heldBy(identity, agent string) string {
	digest := sha256.Sum256([]byte(identity + "\x00" + agent))
	return s.tagged(heldByTag, string(digest[:16]))
}

func (a *applier) holdSubmission(c *record.HoldSubmission) error {
	changeset, err := a.openSubmission(c.GetChangesetId(), c.GetSubmission())
	hold := c.GetHold()
	switch {
	case err != nil:
		return err
	case hold.GetToken() == nil:
		return refuse(record.Refusal_REFUSAL_INVALID, "the hold has no token")
	case !bytes.Equal(changeset.Owner, c.GetOwner()):
		return fenced(changeset)
	}
	hold.State, hold.ChangedAt = HoldWaiting, a.command.Time
	hold.Escalations = withAll(changeset.Hold.GetEscalations(), hold.Escalations)
	changeset.Hold = hold
	a.set(a.space.tagged(heldTag, changeset.Id), []byte{1})
	// An attempt's agent has a name of its own, and never returns under it.
	if hold.Token.Attempt == 0 {
		if err := a.noteHeldBy(changeset); err != nil {
			return err
		}
	}
	return errors.Join(a.putChangeset(changeset, nil), a.reviseAuthority())
}

func withAll(list, more []string) []string {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func (a *applier) noteHeldBy(changeset *record.Changeset) error {
	key := a.space.heldBy(changeset.Identity, changeset.Agent)
	earlier, err := a.get(key)
	ids := withAll([]string{changeset.Id}, strings.Fields(string(earlier)))
	a.set(key, []byte(strings.Join(ids[:min(len(ids), keptHoldsPerAgent)], " ")))
	return err
}

// heldChangeset returns nil unless the changeset is held.
func (a *applier) heldChangeset(id string) (*record.Changeset, error) {
	if mark, err := a.get(a.space.tagged(heldTag, id)); mark == nil {
		return nil, err
	}
	return a.changeset(id)
}

func (a *applier) updateHold(c *record.UpdateHold) error {
	changeset, err := a.heldChangeset(c.GetChangesetId())
	switch {
	case changeset == nil || changeset.Submission != c.GetSubmission():
		return err
	case c.State == HoldWaiting:
		changeset.Hold.Detail, changeset.Hold.Escalations = c.Detail, withAll(changeset.Hold.Escalations, c.Escalations)
		return a.putChangeset(changeset, nil)
	case c.State == HoldWithdrawn:
		return a.withdrawHold(changeset, c.Detail)
	case c.State < HoldDenied || c.State > HoldStopped:
		return refuse(record.Refusal_REFUSAL_INVALID, "a hold does not end as %v", c.State)
	}
	return a.endHold(changeset, c.State, c.Detail)
}

// withdrawHold also withdraws the requests that nothing waits for any more. A deviation is the agent's own, and stays.
func (a *applier) withdrawHold(changeset *record.Changeset, why string) error {
	if err := a.endHold(changeset, HoldWithdrawn, why); err != nil {
		return err
	}
	return a.retire(changeset.Id, nil, func(e *record.Escalation) bool {
		return e.State == Asked && e.Deviation == "" && slices.Contains(changeset.Hold.Escalations, e.Id)
	})
}

// endHoldOn ends the hold that waits for an escalation, if there is one.
func (a *applier) endHoldOn(e *record.Escalation, outcome record.HoldState, detail string) error {
	changeset, err := a.heldChangeset(e.ChangesetId)
	if !slices.Contains(changeset.GetHold().GetEscalations(), e.Id) {
		return err
	}
	return a.endHold(changeset, outcome, detail)
}

// endHold stores a changeset whose hold ends without a landing. The submission stays, also one whose session has
// been closed, so that its work can be taken up again until it expires.
func (a *applier) endHold(changeset *record.Changeset, outcome record.HoldState, detail string) error {
	// Only this much is kept for ever: the further lines may quote a file that is purged later.
	summary, _, _ := strings.Cut(detail, "\n")
	summary = strings.TrimSuffix(summary, ":")
	if err := a.tellWork(changeset.Id, summary); err != nil {
		return err
	}
	if err := a.releaseHold(changeset, outcome, detail); err != nil {
		return err
	}
	// A landing that was judged under the hold is void.
	if err := errors.Join(a.putChangeset(changeset, nil), a.reviseAuthority()); err != nil {
		return err
	}
	if outcome == HoldWithdrawn {
		return nil
	}
	summary = HoldStateName(outcome) + ": " + summary
	if err := a.announce(&record.Changeset{Id: changeset.Id, Agent: changeset.Agent}, EventHeldNotLanded, summary); err != nil || outcome == HoldDenied {
		return err
	}
	return a.audit(&record.AuditEntry{
		Action: "not_landed", Identity: changeset.Identity, Agent: changeset.Agent, ChangesetId: changeset.Id, Detail: summary, Escalations: changeset.Hold.Escalations,
	})
}

// releaseHold is what every end of a hold does. The caller stores the changeset.
func (a *applier) releaseHold(changeset *record.Changeset, outcome record.HoldState, detail string) error {
	hold := changeset.Hold
	hold.State, hold.Detail, hold.ChangedAt, hold.Token, hold.Request = outcome, detail, a.command.Time, nil, nil
	a.remove(a.space.tagged(heldTag, changeset.Id))
	if hold.Left {
		return a.endMandate(changeset.Id)
	}
	return nil
}

// landHold ends the hold of a changeset that has landed. The caller stores both records.
func (a *applier) landHold(codebase *record.Codebase, changeset *record.Changeset) error {
	// The agent itself may have landed it, after the hold had ended.
	if changeset.Hold == nil {
		return nil
	}
	if err := a.releaseHold(changeset, HoldLanded, ""); err != nil {
		return err
	}
	event := &record.Event{Type: EventHeldLanded, Details: "the held change has landed as " + VersionName(changeset.LandedVersion)}
	return a.appendEvent(codebase, &record.Changeset{Id: changeset.Id, Agent: changeset.Agent}, event)
}

// tellWork gives a new reason to the item that waits for a held change, since no worker is there to hear of its end.
func (a *applier) tellWork(changeset, why string) error {
	mandate, err := a.mandate(changeset)
	if err != nil || mandate.Attempt == 0 {
		return err
	}
	work, err := a.work(mandate.WorkId)
	if err != nil || work.Leased || work.Attempts != mandate.Attempt || work.Waiting == "" || Finished(work) {
		return err
	}
	work.Waiting = fmt.Sprintf("its change has not landed: %s. `agentmesh items retry %s` gives it to an agent again", strings.TrimSuffix(why, "."), work.Id)
	return a.publishWork(work, "waiting", &record.AuditEntry{Identity: NodeIdentity, ChangesetId: changeset})
}

// awaitHold keeps an item from being done twice, if the attempt that ends has left a held change.
func (a *applier) awaitHold(work *record.Work, attempt *record.Attempt) error {
	changeset, err := a.heldChangeset(attempt.ChangesetId)
	if changeset != nil && work.Waiting == "" {
		work.Waiting = "its change needs a person's decision, and lands once that is granted: see `agentmesh escalations`"
	}
	return err
}
