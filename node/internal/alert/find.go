package alert

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/crew"
	"github.com/agentmesh/agentmesh/node/internal/plan"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Work finds the needs of agents and work items, which every node can see.
type Work struct {
	Store *state.Store
	Crew  crew.Roll
	Plan  *plan.Service
	// StuckAfter is how long an agent has to mend its own failure or conflict.
	StuckAfter time.Duration
}

// Needs returns those that it could find, also with an error.
func (w Work) Needs(ctx context.Context) (needs []Need, err error) {
	codebases, err := w.Store.Codebases()
	for _, c := range codebases {
		asked, askedErr := w.escalations(c.Name)
		members, crewErr := w.Crew.List(ctx, c.Name)
		waiting, planErr := w.items(c.Name)
		needs = append(append(append(needs, asked...), stuck(members, time.Now().Add(-w.StuckAfter))...), waiting...)
		err = errors.Join(err, askedErr, crewErr, planErr)
	}
	return needs, err
}

func (w Work) escalations(codebase string) (needs []Need, err error) {
	about := func(e *record.Escalation, n Need, text string) {
		n.Text, n.Next = text, "agentmesh escalations show "+e.Id
		n.Agent, n.Intent, n.Escalation, n.Item = e.Agent, e.Intent, e.Id, e.WorkId
		needs = append(needs, n)
	}
	var granted []*record.Escalation
	err = w.Store.Escalations(codebase, func(e *record.Escalation) {
		if e.State == state.Asked {
			about(e, newNeed(Escalation, codebase, e.Id), fmt.Sprintf("%s waits for a decision: %s", e.Agent, e.Conflict))
		} else if e.DecidedBy != "" && e.State != state.Denied && e.State != state.Used && time.Since(time.UnixMilli(e.DecidedAt)) < longestMemory {
			granted = append(granted, e)
		}
	})
	for _, e := range granted {
		c, readErr := w.Store.Changeset(codebase, e.ChangesetId)
		err = errors.Join(err, readErr)
		if why := holdFailures[c.GetHold().GetState()]; why != "" && slices.Contains(c.Hold.Escalations, e.Id) {
			about(e, newNeed(NotLanded, codebase, c.Id, c.Submission), fmt.Sprintf("The granted change of %s did not land: %s", e.Agent, why))
		}
	}
	return needs, err
}

// holdFailures are the ends of a held change that nobody has chosen. Its agent may be long gone.
var holdFailures = map[record.HoldState]string{
	state.HoldGatesFailed: "it failed its gates",
	state.HoldConflict:    "it has a conflict",
	state.HoldStopped:     "the policy stops it for another reason",
}

// stuck leaves out an agent that is still at it, a denial, which a person has just made, and a held change, which is told by itself.
func stuck(members []crew.Member, quietSince time.Time) (needs []Need) {
	kinds := map[crew.State]Kind{crew.Failed: Failed, crew.Conflict: Conflict}
	for _, m := range members {
		kind, inTrouble := kinds[m.State]
		if !inTrouble || m.Active.After(quietSince) || m.Escalation != "" || holdFailures[m.Submission.GetHold().GetState()] != "" {
			continue
		}
		why, next := m.Detail, "agentmesh diff --session "+m.Alias
		if gate := m.FailedGate(); gate != "" && kind == Failed && m.Refusal == "" {
			if why = gate; m.Log != "" {
				next = "agentmesh gates --log " + m.Log
			}
		}
		n := newNeed(kind, m.Codebase, m.Alias, m.Submission.GetSubmission(), why)
		n.Text, n.Next = fmt.Sprintf("%s is stuck: %s", m.Agent, why), next
		n.Agent, n.Intent, n.Alias = m.Agent, m.Intent, m.Alias
		needs = append(needs, n)
	}
	return needs
}

func (w Work) items(codebase string) (needs []Need, err error) {
	waiting, err := w.Plan.Waiting(codebase)
	for _, item := range waiting {
		standing, err := w.Store.Items(codebase).Standing(item)
		if err != nil {
			return needs, err
		}
		if standing.Stage != state.StageWaiting {
			continue
		}
		// An attempt's reason may go on to quote a gate's output.
		why, _, _ := strings.Cut(standing.Why(), "\n")
		n := newNeed(ItemWaiting, codebase, item.Id, item.Attempts, why)
		n.Text, n.Next, n.Item = fmt.Sprintf("The item %q waits for a person: %s", item.Title, why), "agentmesh items show "+item.Id, item.Id
		needs = append(needs, n)
	}
	return needs, err
}
