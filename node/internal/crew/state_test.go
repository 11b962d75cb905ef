package crew

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/landing/schedule"
	"github.com/agentmesh/agentmesh/node/internal/session/presence"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

var (
	now       = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)
	submitted = now.Add(-time.Minute)
)

// A step is something that has happened to a session.
type step func(*Facts)

func edits(f *Facts) {
	f.Changed, f.Files, f.Edited = 1, map[string][]string{"price.go": {"Tax"}}, submitted.Add(-time.Second)
}
func editsAgain(f *Facts) { f.Edited = submitted.Add(time.Second) }
func discards(f *Facts)   { f.Changed, f.Files, f.Edited = 0, nil, submitted.Add(time.Second) }
func goesQuiet(f *Facts)  { f.Active = now.Add(-quietAfter) }
func lapses(f *Facts)     { f.Lapsed = true }
func isDeleted(f *Facts)  { f.Deleted = true }
func verifies(f *Facts)   { f.Verifying = true }
func isRefused(f *Facts)  { f.Refusal = "credential_found:\n a.txt holds a key" }

func conflicts(f *Facts) {
	f.Conflicts = []presence.Conflict{{Path: "price.go", Symbol: "Tax", Agent: "bo", Alias: "b", Intent: "Halve it"}}
}

func fails(f *Facts) {
	f.Submission = &record.Changeset{State: state.Rejected, SubmittedAt: submitted.UnixMilli(), Evidence: &record.Evidence{Steps: []*record.Step{
		{Name: "lint", Status: "failed", Log: "optional"},
		{Name: "tests", Status: "failed", Required: true, Output: "TestTax: got 19\nmore", Log: "whole"},
	}}}
}

func landsUnseen(f *Facts) {
	f.Submission = &record.Changeset{State: state.Merged, SubmittedAt: submitted.UnixMilli(), LandedVersion: 7}
}

func isIn(stage schedule.Stage) step {
	return func(f *Facts) {
		f.Submission, f.Place = &record.Changeset{State: state.Submitted}, schedule.Place{Stage: stage}
	}
}

func isHeld(in record.HoldState) step {
	return func(f *Facts) {
		f.Submission = &record.Changeset{State: state.Submitted, SubmittedAt: submitted.UnixMilli(), Hold: &record.Hold{State: in}}
	}
}

func asks(outcome record.EscalationState) step {
	return func(f *Facts) {
		f.Escalations = append(f.Escalations, &record.Escalation{Id: "e-1", State: outcome, Conflict: "db/ is protected", CreatedAt: submitted.UnixMilli(), DecidedBy: "rita"})
	}
}

func after(steps ...step) Member {
	f := Facts{Session: presence.Session{Alias: "a", Agent: "ada", Intent: "Round it", Active: now}}
	for _, happen := range steps {
		happen(&f)
	}
	return Assess(f, now)
}

func TestEachStoryHasItsState(t *testing.T) {
	for i, c := range []struct {
		got  Member
		want string
	}{
		{after(), "working: no changes yet"},
		{after(edits), "working: 1 changed file"},
		{after(edits, goesQuiet), "idle: its agent has gone quiet, with 1 changed file"},
		{after(edits, verifies), "verifying: the gates run"},
		{after(edits, isIn(schedule.InBatch), goesQuiet), "verifying: the queue runs"},
		{after(edits, isIn(schedule.Solo)), "verifying: the queue runs"},
		{after(edits, isIn(schedule.Waiting)), "queued"},
		{after(edits, isIn(schedule.SetAside), isDeleted), "queued"},
		{after(edits, isIn(schedule.InBatch), fails), "failed: the gate \"tests\" failed: TestTax: got 19 [whole]"},
		{after(edits, fails, editsAgain), "working: it has edited since the gate \"tests\" failed: TestTax: got 19 [whole]"},
		{after(edits, fails, editsAgain, goesQuiet), "failed"},
		{after(edits, fails, editsAgain, lapses), "failed"},
		{after(edits, fails, discards), "working: no changes yet []"},
		{after(edits, fails, isDeleted), "idle: its work folder was deleted"},
		{after(edits, isRefused), "failed: credential_found: a.txt holds a key"},
		{after(edits, conflicts, editsAgain, lapses), "conflict: a conflict in price.go::Tax, with bo"},
		{after(edits, conflicts, isDeleted), "idle"},
		{after(edits, asks(state.Asked), lapses), "waiting: it needs a decision: db/ is protected"},
		{after(edits, asks(state.Asked), isDeleted), "waiting"},
		{after(edits, asks(state.Denied), asks(state.Asked)), "waiting"},
		{after(edits, asks(state.Granted)), "working"},
		{after(edits, isHeld(state.HoldWaiting), asks(state.Asked)), "waiting"},
		{after(edits, isHeld(state.HoldWaiting), asks(state.Granted), isDeleted), "queued: its change is granted"},
		{after(edits, isHeld(state.HoldConflict), lapses), "conflict: its granted change did not land"},
		{after(edits, isHeld(state.HoldConflict), editsAgain), "working"},
		{after(edits, isHeld(state.HoldStopped)), "failed"},
		{after(edits, asks(state.Denied)), "failed: its request was denied by rita"},
		{after(edits, asks(state.Denied), editsAgain), "working"},
		{after(edits, isIn(schedule.InBatch), landsUnseen), "idle: landed v7"},
		{after(edits, landsUnseen, editsAgain), "working"},
	} {
		if got := fmt.Sprintf("%s: %s [%s]", c.got.State, c.got.Detail, c.got.Log); !strings.HasPrefix(got, c.want) {
			t.Errorf("story %d: got %q, want %q", i, got, c.want)
		}
	}
}

func TestOverlapsHaveEverySideAndNoWorkThatIsOver(t *testing.T) {
	as := func(agent string) step {
		return func(f *Facts) { f.Agent, f.Alias, f.Intent = agent, agent[:1], agent+"'s aim" }
	}
	for want, members := range map[string][]Member{
		"[]": {after(edits), after(as("cy"), edits, landsUnseen), after(as("di"), edits, isDeleted)},
		"[{price.go::Tax false [{a ada Round it false} {c cy cy's aim false}]}]":                     {after(as("cy"), edits), after(edits, fails)},
		"[{price.go::Tax true [{a ada Round it false} {b bo Halve it true}]}]":                       {after(conflicts, lapses)},
		"[{price.go::Tax true [{a ada Round it false} {c cy cy's aim false} {b bo Halve it true}]}]": {after(edits, conflicts), after(as("cy"), conflicts)},
	} {
		if got := fmt.Sprint(Overlaps(members)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
