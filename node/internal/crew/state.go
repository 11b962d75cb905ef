package crew

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/landing/schedule"
	"github.com/agentmesh/agentmesh/node/internal/session/presence"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

// State is how a session stands. The names are part of the API.
type State string

// The states.
const (
	Waiting   State = "waiting"
	Conflict  State = "conflict"
	Failed    State = "failed"
	Verifying State = "verifying"
	Queued    State = "queued"
	Working   State = "working"
	Idle      State = "idle"
)

var byUrgency = []State{Waiting, Conflict, Failed, Verifying, Queued, Working, Idle}

// quietAfter is longer than an agent usually thinks or tests between two calls.
const quietAfter = 10 * time.Minute

// Facts is all that is known of a session: by its own node, by the replicated state, and by the leader.
type Facts struct {
	presence.Session
	// Submission is nil before the first.
	Submission *record.Changeset
	// Escalations are those of its mandate, oldest first.
	Escalations []*record.Escalation
	// Place has no stage unless the submission is in the queue.
	Place schedule.Place
}

// Member is a session with how it stands.
type Member struct {
	Facts
	State State
	// Detail is one line on why.
	Detail string
	// Log names the output of the gate that its submission failed.
	Log string
	// Escalation is the one that it waits for, or that was denied.
	Escalation string
}

// Assess tells how a session stands at some time.
func Assess(f Facts, now time.Time) Member {
	m := Member{Facts: f.current()}
	if step := m.failedStep(); step != nil {
		m.Log = step.Log
	}
	asked, denied := m.latest(state.Asked), m.latest(state.Denied)
	quiet := m.Lapsed || now.Sub(m.Active) >= quietAfter
	switch {
	case len(m.Conflicts) > 0:
		m.State, m.Detail = Conflict, m.describeConflicts()
	case m.Place.Stage == schedule.InBatch || m.Place.Stage == schedule.Solo:
		m.State, m.Detail = Verifying, join("the queue runs the gates on its change", m.Place.Reason)
	case m.Place.Stage != "":
		m.State, m.Detail = Queued, join("its change is in the queue", m.Place.Reason)
	case m.Verifying:
		m.State, m.Detail = Verifying, "the gates run on its change"
	case asked != nil:
		m.State, m.Detail, m.Escalation = Waiting, join("it needs a decision", asked.Conflict), asked.Id
	case state.IsHeld(m.Submission):
		m.State, m.Detail = Queued, join("its change is granted, and lands by itself", m.Submission.Hold.Detail)
	case m.Deleted:
		m.State, m.Detail = Idle, "its work folder was deleted"
	case m.holdEndedIn(state.HoldConflict):
		m.State, m.Detail = Conflict, join("its granted change did not land", m.Submission.Hold.Detail)
	case m.holdEndedIn(state.HoldStopped):
		m.State, m.Detail = Failed, join("its held change did not land", m.Submission.Hold.Detail)
	case m.Refusal != "":
		m.State, m.Detail = Failed, m.Refusal
	case denied != nil && !m.editedAfter(denied.CreatedAt):
		m.State, m.Detail, m.Escalation = Failed, join("its request was denied by "+denied.DecidedBy, cmp.Or(denied.Note, denied.Conflict)), denied.Id
	case m.isRejected() && (quiet || !m.editedAfter(m.Submission.SubmittedAt)):
		m.State, m.Detail = Failed, m.describeFailure()
	case m.isRejected():
		m.State, m.Detail = Working, "it has edited since "+m.describeFailure()
	case m.Changed == 0 && m.Landed > 0:
		m.State, m.Detail = Idle, "landed "+state.VersionName(m.Landed)
	case quiet:
		m.State, m.Detail = Idle, "its agent has gone quiet, with "+m.describeWork()
	default:
		m.State, m.Detail = Working, m.describeWork()
	}
	m.Detail = oneLine(m.Detail)
	return m
}

// current drops what the session's own node has yet to hear is over, and the work of a folder that is gone.
func (f Facts) current() Facts {
	if c := f.Submission; c.GetState() == state.Merged && c.LandedVersion > f.Landed && !f.editedAfter(c.SubmittedAt) {
		f.Landed, f.Changed, f.Files, f.Refusal = c.LandedVersion, 0, nil, ""
	}
	if f.Submission.GetState() == state.Merged || f.Submission.GetState() == state.Rejected {
		f.Place = schedule.Place{}
	}
	if f.Deleted {
		f.Files, f.Conflicts = nil, nil
	}
	return f
}

// editedAfter takes a record's time. The session's own node has proposed that record, so the clock is the same.
func (f Facts) editedAfter(unixMilli int64) bool { return f.Edited.UnixMilli() > unixMilli }

// holdEndedIn is false once the agent has gone on.
func (f Facts) holdEndedIn(end record.HoldState) bool {
	return f.Submission.GetHold().GetState() == end && f.Changed > 0 && !f.editedAfter(f.Submission.SubmittedAt)
}

func (f Facts) latest(in record.EscalationState) *record.Escalation {
	for _, e := range slices.Backward(f.Escalations) {
		if e.State == in {
			return e
		}
	}
	return nil
}

// isRejected is false once the agent has thrown the failed edits away.
func (f Facts) isRejected() bool { return f.Submission.GetState() == state.Rejected && f.Changed > 0 }

// failedStep prefers a step that has a log.
func (f Facts) failedStep() (failed *record.Step) {
	for _, step := range f.Submission.GetEvidence().GetSteps() {
		if f.isRejected() && step.Required && step.Status == "failed" && (failed == nil || failed.Log == "" && step.Log != "") {
			failed = step
		}
	}
	return failed
}

// FailedGate says which gate has failed, and quotes none of its output. It is empty if none has.
func (f Facts) FailedGate() string {
	switch step := f.failedStep(); {
	case step != nil:
		return fmt.Sprintf("the gate %q failed", step.Name)
	case f.isRejected():
		return "its gates failed"
	}
	return ""
}

func (f Facts) describeFailure() string {
	cause, _, _ := strings.Cut(strings.TrimSpace(f.failedStep().GetOutput()), "\n")
	return join(f.FailedGate(), cause)
}

func (f Facts) describeConflicts() string {
	first := f.Conflicts[0]
	text := "in " + first.Path
	if first.Symbol != merge.EntireFile {
		text += "::" + first.Symbol
	}
	if first.Agent != "" {
		text += ", with " + first.Agent
	}
	if more := len(f.Conflicts) - 1; more > 0 {
		text += fmt.Sprintf(", and %d more", more)
	}
	return "a conflict " + text
}

func (f Facts) describeWork() string {
	switch {
	case f.Changed == 0:
		return "no changes yet"
	case f.Submission.GetEvidence().GetPassed() && f.Submission.State == state.Approved && !f.editedAfter(f.Submission.SubmittedAt):
		return "a change that has passed its gates and not landed"
	case f.Changed == 1:
		return "1 changed file"
	}
	return fmt.Sprintf("%d changed files", f.Changed)
}

func join(what, why string) string {
	if why == "" {
		return what
	}
	return what + ": " + why
}

func oneLine(text string) string {
	const most = 300
	words := []rune(strings.Join(strings.Fields(text), " "))
	if len(words) > most {
		return string(words[:most]) + "…"
	}
	return string(words)
}
