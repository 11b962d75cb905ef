package oversight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// SelectWork ties an attempt's changeset to a work item: the one named, or else
// the only free one that fits its token.
func (o Overseer) SelectWork(ctx context.Context, a Attempt, id string) error {
	m, err := o.mandate(a.Codebase, a.Changeset)
	if err != nil {
		return err
	}
	token, err := o.Token(a.By)
	if err != nil {
		return err
	}
	current := m.work != nil && !state.Finished(m.work)
	switch same := current && (id == "" || id == m.work.Id); {
	case same && m.attempt == token.Attempt:
		return nil
	case token.Attempt != 0:
		return errBound(token)
	case same:
		// A person takes on the edits that an attempt has left.
		id, current = m.work.Id, false
	}
	if current && len(a.Changes) > 0 {
		return ErrBusy(m.work.Id)
	}
	for _, e := range m.escalations {
		if e.State == state.Asked && len(e.Choices) > 0 {
			stop := policy.Stop{Code: policy.PriorityDecision, Conflict: e.Conflict, Needed: e.Needed, Decider: policy.Reviewer}
			return o.Escalate(ctx, a, "SelectWork", []policy.Stop{stop})
		}
	}
	selection := &record.SelectWork{WorkId: id, ChangesetId: a.Changeset, Identity: a.By.Identity, Agent: a.Agent, OnlyIfFree: id == ""}
	if id == "" {
		selection.WorkId, err = o.onlyFit(ctx, a)
	} else {
		_, err = o.Store.Work(a.Codebase, id)
	}
	if err != nil {
		return err
	}
	return o.do(ctx, a.Codebase, &record.Command{Action: &record.Command_SelectWork{SelectWork: selection}})
}

func errBound(token *record.Token) error {
	return fault.New(fault.Denied, "the token is for the work item %s alone, and only in sessions that it has opened with Connect", token.WorkId)
}

// JoinAttempt ties a changeset to the attempt that its token belongs to, if there is one.
func (o Overseer) JoinAttempt(ctx context.Context, codebase, changeset string, by Actor) error {
	token, err := o.Token(by)
	if token.GetAttempt() == 0 {
		return err
	}
	join := &record.JoinAttempt{WorkId: token.WorkId, Attempt: token.Attempt, ChangesetId: changeset}
	return o.do(ctx, codebase, &record.Command{Action: &record.Command_JoinAttempt{JoinAttempt: join}})
}

// ErrBusy keeps edits from slipping out of the scope that they were made under.
func ErrBusy(work string) error {
	return fault.New(fault.Precondition, "the session has unmerged edits for the work item %s: merge or undo them before it takes other work", work)
}

func (o Overseer) onlyFit(ctx context.Context, a Attempt) (string, error) {
	const maxChoices = 1000
	token, err := o.Token(a.By)
	if err != nil {
		return "", err
	}
	items, err := o.Store.WorkItems(a.Codebase)
	if err != nil {
		return "", err
	}
	var ids, titles []string
	for _, work := range items {
		free := !state.Finished(work) && len(work.Changesets) == 0 && !work.Leased && !work.Split && (work.Attempts == 0 || len(work.Landings) == 0)
		if !free || !policy.MayOverlap(work.Paths, token.Paths) || len(ids) == maxChoices {
			continue
		}
		if waitsFor, err := o.Store.Items(a.Codebase).WaitsFor(work); err != nil {
			return "", err
		} else if waitsFor == "" {
			ids, titles = append(ids, work.Id), append(titles, fmt.Sprintf("%s (%.80s)", work.Id, work.Title))
		}
	}
	switch len(ids) {
	case 0:
		return "", fault.New(fault.NotFound, "no free work item fits this token: go on without one, or add one with `agentmesh items create`")
	case 1:
		return ids[0], nil
	}
	return "", o.Escalate(ctx, a, "SelectWork", []policy.Stop{{
		Code:      policy.PriorityDecision,
		Conflict:  fmt.Sprintf("%d work items fit: %s", len(ids), policy.List(titles)),
		Needed:    "a reviewer's choice of one",
		Decider:   policy.Reviewer,
		Grantable: true,
		Choices:   ids,
	}})
}

// WorkReceipt covers a work item, what has landed for it, and the policy. A
// version never changes, so its number stands for its content and its evidence.
func WorkReceipt(rules Rules, work *record.Work) (string, error) {
	return receipt(rules, work.Id, work.Link, work.AuthorizedBy, work.Landings, work.AcceptedBy, work.ClosedBy)
}

// Advance is one explicit step in a work item's life.
type Advance struct {
	Work string
	Step record.WorkStep
	// Link goes with the readiness authorization, and Receipt with the other steps.
	Link, Receipt string
}

// AdvanceWork authorizes, accepts or closes a work item.
func (o Overseer) AdvanceWork(ctx context.Context, codebase string, by Actor, step Advance) (*record.Work, error) {
	work, err := o.Store.Work(codebase, step.Work)
	if err != nil {
		return nil, err
	}
	targets := work.Paths
	if len(work.Symbols) > 0 {
		targets = nil
	}
	if err := errors.Join(o.mayDecide(by, record.Role_ROLE_REVIEWER, targets), CheckText("link", step.Link)); err != nil {
		return nil, err
	}
	if step.Link = strings.TrimSpace(step.Link); step.Step != record.WorkStep_WORK_STEP_AUTHORIZE {
		err = o.mayConclude(codebase, by, work, step)
	} else if work.NeedsLink && work.Link == "" && step.Link == "" {
		err = Stop(policy.NotReady, "the work item "+work.Id+" needs a link to its ticket or parent", "give it with --link")
	}
	if err != nil {
		return nil, err
	}
	advance := &record.AdvanceWork{WorkId: work.Id, Step: step.Step, Identity: by.Identity, Link: step.Link, Landings: uint64(len(work.Landings))}
	if err := o.do(ctx, codebase, &record.Command{Action: &record.Command_AdvanceWork{AdvanceWork: advance}}); err != nil {
		return nil, err
	}
	return o.Store.Work(codebase, work.Id)
}

func (o Overseer) mayConclude(codebase string, by Actor, work *record.Work, step Advance) error {
	rules, _, err := o.HeadRules(codebase)
	if err != nil {
		return err
	}
	current, err := WorkReceipt(rules, work)
	if err != nil {
		return err
	}
	switch accepting := step.Step == record.WorkStep_WORK_STEP_ACCEPT; {
	case accepting && len(work.Landings) == 0:
		return Stop(policy.NotReady, "nothing has landed for the work item "+work.Id, "a landing; or close the item without one")
	case accepting && slices.Contains(work.Authors, by.Identity):
		return errOwn(by)
	case !accepting && len(work.Landings) > 0 && work.AcceptedBy == "":
		return Stop(policy.NotReady, "what landed for the work item "+work.Id+" is not accepted", "`agentmesh items accept` first")
	}
	return checkReceipt(step.Receipt, current, "agentmesh items list")
}
