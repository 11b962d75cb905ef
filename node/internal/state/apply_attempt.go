package state

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// maxLapses ends a loop in which an item brings down every worker that takes it. A lapse is seldom the
// item's fault, so it has a count of its own.
const maxLapses = 5

// The codes of the fence's refusals.
const (
	CodeAttemptOver = "attempt_over"
	CodePaused      = "paused"
)

// OutcomeName is an outcome as users read it, and "" for none.
func OutcomeName(outcome record.Outcome) string {
	if outcome == record.Outcome_OUTCOME_UNSPECIFIED {
		return ""
	}
	return strings.ToLower(strings.TrimPrefix(outcome.String(), "OUTCOME_"))
}

// CheckFence refuses the landing of a changeset whose attempt may not land now, as Apply would. It returns the
// attempt's work item, or "" for a changeset that belongs to no attempt.
func (s *Store) CheckFence(codebase, changeset string) (work string, err error) {
	mandate, err := s.Mandate(codebase, changeset)
	if mandate.GetAttempt() == 0 {
		return "", err
	}
	return mandate.WorkId, checkFence(s, spaceOf(codebase), s.Items(codebase), changeset, mandate)
}

// checkFence lets a held change outlive its attempt, until another attempt begins.
func checkFence(from getter, keys space, find Items, changeset string, mandate *record.Mandate) error {
	work, err := find(mandate.WorkId)
	if err != nil {
		return err
	}
	lineage, err := find.Lineage(work)
	if err != nil {
		return err
	}
	held, err := from.get(keys.tagged(heldTag, changeset))
	if err != nil {
		return err
	}
	pause, err := load[record.Pause](from, pauseKey)
	switch {
	case err != nil:
		return err
	case len(work.Landings) > 0:
		return fault.Coded(fault.Precondition, CodeAttemptOver, "the work item %s has landed as %s, and an item lands once", work.Id, VersionName(work.Landings[0]))
	case cancelledIn(lineage) != nil:
		return fault.Coded(fault.Precondition, CodeAttemptOver, "the work item %s was cancelled", work.Id)
	case !work.Leased && held == nil || work.Attempts != mandate.Attempt:
		return fault.Coded(fault.Precondition, CodeAttemptOver,
			"attempt %d at the work item %s has ended. The edits are kept: a person can take them on with `agentmesh items select %[2]s`", mandate.Attempt, work.Id)
	case pause != nil:
		return fault.Coded(fault.Precondition, CodePaused, "%s has paused all agents. The edits are kept: land them after `agentmesh resume`", pause.Identity)
	}
	return nil
}

// creditAttempt lets a landing through the fence. The attempt goes on until it is released, so that its
// worker still hears the outcome and reports the cost.
func (a *applier) creditAttempt(work *record.Work, mandate *record.Mandate, version *record.Version) error {
	if err := checkFence(a, a.space, a.items(), version.ChangesetId, mandate); fault.CodeOf(err) != "" {
		return refuse(record.Refusal_REFUSAL_STALE, "%v", err)
	} else if err != nil {
		return err
	}
	attempt, err := a.attempt(work.Id, mandate.Attempt)
	if err != nil {
		return err
	}
	attempt.Version, attempt.ChangesetId = version.Number, version.ChangesetId
	if !work.Leased {
		attempt.Outcome, attempt.Reason, work.Waiting = record.Outcome_OUTCOME_LANDED, "", ""
		// Its patch and its folder are from before this landing.
		if attempt.Progress != nil {
			attempt.Progress.Detail = cmp.Or(attempt.Progress.Detail, "only what the agent did after its change was held, if anything")
		}
	}
	return a.putAttempt(work.Id, attempt)
}

func (a *applier) attempt(work string, number uint32) (*record.Attempt, error) {
	return loadAttempt(a, a.space, work, number)
}

func (a *applier) putAttempt(work string, attempt *record.Attempt) error {
	_, err := a.journal(work)
	return errors.Join(err, a.put(a.space.attempt(work, attempt.Number), attempt))
}

func (a *applier) startAttempt(c *record.StartAttempt) error {
	token := c.GetToken()
	held, err := load[record.Attempt](a, a.space.attempt(token.GetWorkId(), token.GetAttempt()))
	if err != nil || held != nil && bytes.Equal(held.TokenHash, token.Hash) {
		return err
	}
	work, standing, err := a.openWork(token.GetWorkId())
	if err != nil {
		return err
	}
	pause, err := a.get(pauseKey)
	if err != nil {
		return err
	}
	if pause != nil || standing.Stage != StageReady || token.Attempt != work.Attempts+1 {
		return refuse(record.Refusal_REFUSAL_STALE, "the work item %s is no longer ready", work.Id)
	}
	work.WorkerMaxAttempts, work.WorkerMaxCost = c.MaxAttempts, c.MaxCost
	work.Attempts, work.Leased = token.Attempt, true
	attempt := &record.Attempt{Number: token.Attempt, Agent: c.Agent, Identity: token.Identity, NodeId: c.NodeId, TokenHash: token.Hash, StartedAt: a.command.Time}
	if err := errors.Join(a.put(tokenPrefix+string(token.Hash), token), a.putAttempt(work.Id, attempt)); err != nil {
		return err
	}
	return a.publishWork(work, "claimed", &record.AuditEntry{Identity: token.Identity, Agent: c.Agent})
}

// liveAttempt finds an attempt that has not ended.
func (a *applier) liveAttempt(id string, number uint32) (*record.Attempt, error) {
	attempt, err := a.attempt(id, number)
	if err == nil && attempt.Outcome != record.Outcome_OUTCOME_UNSPECIFIED {
		return nil, refuse(record.Refusal_REFUSAL_FENCED, "attempt %d at the work item %s has ended as %s", number, id,
			strings.TrimSuffix(OutcomeName(attempt.Outcome)+": "+attempt.Reason, ": "))
	}
	return attempt, err
}

func (a *applier) joinAttempt(c *record.JoinAttempt) error {
	attempt, err := a.liveAttempt(c.GetWorkId(), c.GetAttempt())
	if err != nil {
		return err
	}
	mandate, err := a.mandate(c.ChangesetId)
	if err != nil || mandate.WorkId == c.WorkId && mandate.Attempt == c.Attempt {
		return err
	}
	// What was granted to an earlier attempt at the same item still holds for the same changeset.
	otherWork := func(e *record.Escalation) bool { return e.WorkId != "" && e.WorkId != c.WorkId || len(e.Choices) > 0 }
	if err := errors.Join(a.retire(c.ChangesetId, nil, otherWork), a.assign(c.ChangesetId, nil)); err != nil {
		return err
	}
	if mandate, err = a.mandate(c.ChangesetId); err != nil {
		return err
	}
	mandate.WorkId, mandate.Attempt = c.WorkId, c.Attempt
	if attempt.Version == 0 {
		attempt.ChangesetId = c.ChangesetId
	}
	if err := errors.Join(a.putMandate(c.ChangesetId, mandate), a.putAttempt(c.WorkId, attempt)); err != nil {
		return err
	}
	// Only a changeset with a submission can have been judged under another scope.
	if submitted, err := a.get(a.space.changeset(c.ChangesetId)); submitted == nil {
		return err
	}
	return a.reviseAuthority()
}

func (a *applier) renewAttempt(c *record.RenewAttempt) error {
	attempt, err := a.liveAttempt(c.GetWorkId(), c.GetAttempt())
	if err != nil {
		return err
	}
	// An item whose parent is cancelled has no more use for its worker.
	if attempt.Version == 0 {
		if _, _, err := a.openWork(c.WorkId); err != nil {
			return err
		}
	}
	attempt.Renewals++
	return a.recordProgress(c.WorkId, attempt, c.Progress)
}

// recordProgress stores an attempt, and charges what it has cost since to its item and that one's parents.
func (a *applier) recordProgress(id string, attempt *record.Attempt, progress *record.Progress) error {
	before := attempt.Progress
	if progress != nil {
		progress.Turns, progress.Cost = max(progress.Turns, before.GetTurns()), max(progress.Cost, before.GetCost())
		progress.Folder = cmp.Or(progress.Folder, before.GetFolder())
		attempt.Progress = progress
	}
	if cost := attempt.Progress.GetCost() - before.GetCost(); cost > 0 {
		if err := a.charge(id, cost); err != nil {
			return err
		}
	}
	return a.putAttempt(id, attempt)
}

func (a *applier) charge(id string, cost int64) error {
	work, err := a.work(id)
	if err != nil {
		return err
	}
	work.Cost += cost
	if err := a.putWork(work); err != nil || work.Parent == "" {
		return err
	}
	return a.charge(work.Parent, cost)
}

func (a *applier) endAttempt(c *record.EndAttempt) error {
	attempt, err := a.attempt(c.GetWorkId(), c.GetAttempt())
	if err != nil {
		return err
	}
	if c.Outcome == record.Outcome_OUTCOME_LOST && c.Renewals != attempt.Renewals {
		return refuse(record.Refusal_REFUSAL_STALE, "the lease has been renewed")
	}
	attempt.PatchNodeId = cmp.Or(c.PatchNodeId, attempt.PatchNodeId)
	if err := a.recordProgress(c.WorkId, attempt, c.Progress); err != nil || attempt.Outcome != record.Outcome_OUTCOME_UNSPECIFIED {
		return err
	}
	work, err := a.work(c.WorkId)
	if err != nil {
		return err
	}
	outcome, reason := cmp.Or(c.Outcome, record.Outcome_OUTCOME_FAILED), c.Reason
	switch {
	case attempt.Version != 0:
		outcome, reason = record.Outcome_OUTCOME_LANDED, ""
	case outcome == record.Outcome_OUTCOME_SPLIT && work.OpenParts == 0:
		outcome, reason = record.Outcome_OUTCOME_FAILED, "the agent changed nothing, and left no parts"
	}
	countOutcome(work, outcome, reason)
	if err := errors.Join(a.awaitHold(work, attempt), a.closeAttempt(work, attempt, outcome, reason)); err != nil {
		return err
	}
	entry := &record.AuditEntry{Identity: attempt.Identity, Agent: attempt.Agent, ChangesetId: attempt.ChangesetId}
	if work.Waiting != "" {
		return a.publishWork(work, "waiting", entry)
	}
	return a.publishWork(work, "released", entry)
}

// countOutcome holds the end of an attempt against its item's limits.
func countOutcome(work *record.Work, outcome record.Outcome, reason string) {
	switch outcome {
	case record.Outcome_OUTCOME_SPLIT:
		work.Split = true
	case record.Outcome_OUTCOME_WAITING:
		work.Waiting = cmp.Or(reason, "its worker gave no reason")
	case record.Outcome_OUTCOME_FAILED:
		work.Failures++
		if limit := MaxAttempts(work); work.Failures >= limit {
			work.Waiting = fmt.Sprintf("it has reached its limit on attempts (%d). The last: %s", limit, cmp.Or(reason, "no reason was given"))
		}
	case record.Outcome_OUTCOME_LOST:
		work.Lapses++
		if work.Lapses >= maxLapses {
			work.Waiting = fmt.Sprintf("its worker went silent %d times: look at those machines, and at what the item has them do", work.Lapses)
		}
	default:
	}
}

// closeAttempt ends an attempt and its token. The caller stores the item. A landing that was judged
// before this needs no new revision of authority to void it: it fails at the fence.
func (a *applier) closeAttempt(work *record.Work, attempt *record.Attempt, outcome record.Outcome, reason string) error {
	attempt.Outcome, attempt.Reason, attempt.EndedAt = outcome, reason, a.command.Time
	work.Leased = false
	a.remove(tokenPrefix + string(attempt.TokenHash))
	return a.putAttempt(work.Id, attempt)
}
