package state

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// The states of an escalation, by shorter names.
const (
	Asked     = record.EscalationState_ESCALATION_STATE_OPEN
	Granted   = record.EscalationState_ESCALATION_STATE_GRANTED
	Denied    = record.EscalationState_ESCALATION_STATE_DENIED
	Used      = record.EscalationState_ESCALATION_STATE_USED
	Withdrawn = record.EscalationState_ESCALATION_STATE_WITHDRAWN
)

// The types of events about escalations.
const (
	EventEscalated = "escalation.opened"
	EventGranted   = "escalation.granted"
	EventDenied    = "escalation.denied"
)

// maxEscalations bounds a mandate, which every decision on its changeset reads.
const maxEscalations = 24

// EscalationStateName is a state as users read it.
func EscalationStateName(s record.EscalationState) string {
	return strings.ToLower(strings.TrimPrefix(s.String(), "ESCALATION_STATE_"))
}

// Mandate returns a changeset's mandate, or nil if it has none.
func (s *Store) Mandate(codebase, changeset string) (*record.Mandate, error) {
	return load[record.Mandate](s, spaceOf(codebase).tagged(mandateTag, changeset))
}

// Escalation returns one escalation. The error is a fault if there is none.
func (s *Store) Escalation(codebase, id string) (*record.Escalation, error) {
	return loadEscalation(s, spaceOf(codebase), id)
}

// Escalations visits a codebase's escalations, in no useful order.
func (s *Store) Escalations(codebase string, visit func(*record.Escalation)) error {
	keys := spaceOf(codebase)
	return s.scan(keys.tagged(escalationTag, ""), "", func(key string, value []byte) (bool, error) {
		escalation, err := decode[record.Escalation](key, value)
		if err == nil {
			err = readEnd(s, keys, escalation)
		}
		if err == nil {
			visit(escalation)
		}
		return true, err
	})
}

func loadEscalation(from getter, keys space, id string) (*record.Escalation, error) {
	escalation, err := load[record.Escalation](from, keys.tagged(escalationTag, shortID(id)))
	if err != nil {
		return nil, err
	}
	if escalation == nil {
		return nil, refuse(record.Refusal_REFUSAL_NOT_FOUND, "there is no escalation %.60q: `agentmesh escalations list` shows them", id)
	}
	return escalation, readEnd(from, keys, escalation)
}

// readEnd gives an escalation the state that it ended in, if it has. That is
// stored apart, since one landing can end many large records.
func readEnd(from getter, keys space, e *record.Escalation) error {
	ended, err := number(from, keys.tagged(endedTag, e.Id))
	if ended != 0 {
		e.State = record.EscalationState(ended)
	}
	return err
}

// shortID keeps a caller's text inside the length that a key may have.
func shortID(id string) string { return id[:min(len(id), 100)] }

func (a *applier) mandate(changeset string) (*record.Mandate, error) {
	mandate, err := load[record.Mandate](a, a.space.tagged(mandateTag, changeset))
	if mandate == nil {
		mandate = &record.Mandate{}
	}
	return mandate, err
}

func (a *applier) putMandate(changeset string, mandate *record.Mandate) error {
	key := a.space.tagged(mandateTag, changeset)
	if mandate.WorkId == "" && len(mandate.Escalations) == 0 {
		a.remove(key)
		return nil
	}
	return a.put(key, mandate)
}

func (a *applier) putEscalation(e *record.Escalation) error {
	return a.put(a.space.tagged(escalationTag, e.Id), e)
}

func (a *applier) escalate(c *record.Escalate) error {
	e := c.GetEscalation()
	held, err := load[record.Escalation](a, a.space.tagged(escalationTag, e.GetId()))
	switch {
	case err != nil:
		return err
	case e.GetId() == "":
		return refuse(record.Refusal_REFUSAL_INVALID, "the escalation has no id")
	case held != nil && held.State == Asked && held.Deviation == "":
		held.Deviation = e.Deviation
		return a.putEscalation(held)
	case held != nil:
		return nil
	}
	var replaces []string
	if a.clusterVersion >= HoldVersion {
		if err := a.checkStillWanted(c); err != nil {
			return err
		}
		replaces = c.Replaces
		a.store.discarded.Add(c.Uploaded)
	}
	// A request that was never decided gives way to the agent's newer one.
	var replaced []*record.Escalation
	err = a.retire(e.ChangesetId, nil, func(old *record.Escalation) bool {
		same := old.Code == e.Code && old.Deviation == "" && (old.Subject == e.Subject || old.Submission != 0)
		if old.State == Asked && (same || slices.Contains(replaces, old.Id)) {
			replaced = append(replaced, old)
			return true
		}
		return old.Submission != 0 && old.Submission < e.Submission
	})
	for _, old := range replaced {
		// A request about the very submission that is held only shows it anew.
		if err == nil && c.ForSubmission == 0 {
			err = a.endHoldOn(old, HoldWithdrawn, "its agent has changed it")
		}
	}
	if err != nil {
		return err
	}
	mandate, err := a.mandate(e.ChangesetId)
	if err != nil {
		return err
	}
	if len(mandate.Escalations) >= maxEscalations {
		return refuse(record.Refusal_REFUSAL_INVALID, "the changeset has %d escalations, its limit: merge what is allowed, then ask again", maxEscalations)
	}
	mandate.Escalations = append(mandate.Escalations, e.Id)
	if err := a.putMandate(e.ChangesetId, mandate); err != nil {
		return err
	}
	e.State, e.CreatedAt = Asked, a.command.Time
	return a.publish(e, EventEscalated, "escalated", e.Identity, e.Conflict)
}

// checkStillWanted refuses a request that is out of date, or that a session and the leader have both filed.
func (a *applier) checkStillWanted(c *record.Escalate) error {
	e := c.Escalation
	if c.ForSubmission != 0 {
		if _, err := a.openSubmission(e.ChangesetId, c.ForSubmission); err != nil {
			return err
		}
	}
	mandate, err := a.mandate(e.ChangesetId)
	if err != nil {
		return err
	}
	for _, id := range mandate.Escalations {
		old, err := loadEscalation(a, a.space, id)
		if err != nil {
			return err
		}
		same := old.Code == e.Code && old.Subject == e.Subject && old.Deviation == e.Deviation && slices.Equal(old.Paths, e.Paths) &&
			slices.EqualFunc(old.Shown, e.Shown, func(a, b *record.Edit) bool { return proto.Equal(a, b) })
		if same && len(e.Shown) > 0 && old.State == Asked {
			return refuse(record.Refusal_REFUSAL_EXISTS, "escalation %s asks for the same", id)
		}
	}
	return nil
}

func (a *applier) decide(c *record.Decide) error {
	e, err := loadEscalation(a, a.space, c.GetId())
	if err != nil {
		return err
	}
	outcome, event, action := Denied, EventDenied, "denied"
	if c.Grant {
		outcome, event, action = Granted, EventGranted, "granted"
	}
	switch {
	case e.DecidedBy == c.Identity && e.DecidedAt == a.command.Time:
		return nil
	case e.State != Asked:
		return refuse(record.Refusal_REFUSAL_STALE, "escalation %s is already %s, and that is final", e.Id, EscalationStateName(e.State))
	case c.Grant && e.Submission != 0:
		if _, err := a.openSubmission(e.ChangesetId, e.Submission); err != nil {
			return err
		}
		action = "approved"
	}
	e.State, e.DecidedBy, e.DecidedAt, e.Note = outcome, c.Identity, a.command.Time, c.Note
	if err := a.publish(e, event, action, c.Identity, strings.TrimSpace(fmt.Sprintf("%s by %s. %s", action, c.Identity, c.Note))); err != nil {
		return err
	}
	if !c.Grant {
		if err := a.endHoldOn(e, HoldDenied, DescribeDenial(e)); err != nil {
			return err
		}
	}
	if !c.Grant || c.WorkId == "" {
		return a.reviseAuthority()
	}
	if err := a.retire(e.ChangesetId, []string{e.Id}, noOthers); err != nil {
		return err
	}
	return a.selectWork(&record.SelectWork{WorkId: c.WorkId, ChangesetId: e.ChangesetId, Identity: c.Identity, Agent: e.Agent})
}

// DescribeDenial says who denied an escalation, and why.
func DescribeDenial(e *record.Escalation) string {
	return strings.TrimSpace(fmt.Sprintf("Escalation %s was denied by %s. %s", e.Id, e.DecidedBy, e.Note))
}

// publish stores an escalation, and tells watchers and the audit record.
func (a *applier) publish(e *record.Escalation, event, action, identity, detail string) error {
	if err := a.putEscalation(e); err != nil {
		return err
	}
	detail = e.Code + ": " + detail
	entry := &record.AuditEntry{Action: action, Identity: identity, Agent: e.Agent, ChangesetId: e.ChangesetId, Detail: detail, Escalations: []string{e.Id}}
	if err := a.audit(entry); err != nil {
		return err
	}
	return a.announce(&record.Changeset{Id: e.ChangesetId, Agent: e.Agent}, event, e.Id+" "+detail)
}

// announce logs an event that names no session. A session does not get its own
// events, and must get these.
func (a *applier) announce(about *record.Changeset, eventType, details string) error {
	codebase, err := a.codebase()
	if err != nil {
		return err
	}
	if err := a.appendEvent(codebase, about, &record.Event{Type: eventType, Details: details}); err != nil {
		return err
	}
	return a.putCodebase(codebase)
}

// retire takes escalations out of a changeset's mandate: the used ones, and
// those that a test picks. A denial keeps its state.
func (a *applier) retire(changeset string, used []string, pick func(*record.Escalation) bool) error {
	mandate, err := a.mandate(changeset)
	if err != nil || len(mandate.Escalations) == 0 {
		return err
	}
	var kept []string
	for _, id := range mandate.Escalations {
		e, err := loadEscalation(a, a.space, id)
		switch {
		case err != nil:
			return err
		case slices.Contains(used, id):
			e.State = Used
		case !pick(e):
			kept = append(kept, id)
			continue
		case e.State != Denied:
			e.State = Withdrawn
		}
		a.set(a.space.tagged(endedTag, id), []byte(ordered(uint64(e.State))))
	}
	mandate.Escalations = kept
	return a.putMandate(changeset, mandate)
}

func noOthers(*record.Escalation) bool  { return false }
func allOthers(*record.Escalation) bool { return true }

func (a *applier) endMandate(changeset string) error {
	if held, err := a.get(a.space.tagged(mandateTag, changeset)); held == nil {
		return err
	}
	if err := a.retire(changeset, nil, allOthers); err != nil {
		return err
	}
	if err := a.assign(changeset, nil); err != nil {
		return err
	}
	return a.reviseAuthority()
}
