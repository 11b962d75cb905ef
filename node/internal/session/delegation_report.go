package session

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/verify"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

const (
	// reportPatience bounds how long a report may hold up its session.
	reportPatience = 5 * time.Second
	maxReported    = 50
)

// progress is the result object of a trace. It may go to a guest, so it holds
// names and never source code or a gate's output.
type progress struct {
	// Step is take, write, submit, verify, merge, stop, lapse or close.
	Step      string   `json:"step"`
	Codebase  string   `json:"codebase"`
	Changeset string   `json:"changeset"`
	Paths     []string `json:"paths,omitempty"`
	Conflicts []string `json:"conflicts,omitempty"`
	Passed    *bool    `json:"passed,omitempty"`
	Verified  *bool    `json:"verified,omitempty"`
	Failed    []string `json:"failed,omitempty"`
	Stop      string   `json:"stop,omitempty"`
	Version   string   `json:"version,omitempty"`
	Commit    string   `json:"commit,omitempty"`
}

// modes are in order of how much they report.
var modes = []policy.Mode{policy.Autonomous, policy.Guided, policy.Interactive}

// stopCode matches the code that the message of every stop starts with.
var stopCode = regexp.MustCompile(`^([a-z]+(?:_[a-z]+)+): `)

// afterCall runs a report for a call that has returned, if its session has
// delegated work. A call that failed is reported only if it was a stop.
func (m *Manager) afterCall(id string, callErr error, report func(*session)) {
	s, err := m.lock(id)
	if err != nil {
		return
	}
	defer s.mu.Unlock()
	if s.Delegation == nil || s.usableAs(hashOf(id)) != nil {
		return
	}
	if callErr == nil {
		report(s)
		return
	}
	// The policy's own stops were reported where they were made.
	_, reported := errors.AsType[*oversight.Stopped](callErr)
	if code := stopCode.FindStringSubmatch(callErr.Error()); code != nil && !reported {
		s.reportStop(code[1], false)
	}
}

func (m *Manager) afterWrite(id string, written []Written, err error) {
	m.afterCall(id, err, func(s *session) {
		p := progress{Step: "write"}
		for _, w := range written[:min(len(written), maxReported)] {
			p.Paths = append(p.Paths, w.Path)
		}
		s.reportIn(policy.Interactive, p, "wrote "+strings.Join(p.Paths, ", "))
	})
}

func (m *Manager) afterSubmit(id string, result Submitted, err error) {
	m.afterCall(id, err, func(s *session) {
		switch {
		case len(result.Rejections) > 0: // nothing happened, or it was a stop
		case len(result.Conflicts) > 0:
			s.reportConflicts("submit", result.Conflicts)
		default:
			paths := s.work.Modified()
			s.reportIn(policy.Guided, progress{Step: "submit", Paths: paths[:min(len(paths), maxReported)]}, "submitted the change")
		}
	})
}

// noteFailures returns each, made to also collect the names of the steps that block a landing.
func noteFailures(failed *[]string, each func(verify.Step)) func(verify.Step) {
	return func(step verify.Step) {
		if step.Blocks() {
			*failed = append(*failed, step.Name)
		}
		each(step)
	}
}

func (m *Manager) afterVerify(id string, failed []string, err error) {
	m.afterCall(id, err, func(s *session) {
		// With no submission, or none that can be read, nothing is verified.
		submitted, _ := m.Store.Changeset(s.Codebase, s.Changeset)
		p := progress{Step: "verify", Passed: new(len(failed) == 0), Verified: new(len(failed) == 0 && submitted.GetEvidence().Verified()), Failed: failed}
		message := "the change passed its checks, but is unverified: no gate that runs a command passed"
		switch {
		case len(failed) > 0:
			message = "the change failed " + strings.Join(failed, ", ")
		case *p.Verified:
			message = "verified the change"
		}
		s.reportIn(policy.Guided, p, message)
	})
}

func (m *Manager) afterMerge(id string, result Merged, err error) {
	m.afterCall(id, err, func(s *session) {
		if len(result.Conflicts) > 0 {
			s.reportConflicts("merge", result.Conflicts)
		} else {
			s.followDelegation()
		}
	})
}

func (s *session) reportConflicts(step string, conflicts []workspace.Conflict) {
	p := progress{Step: step}
	for _, c := range conflicts[:min(len(conflicts), maxReported)] {
		p.Conflicts = append(p.Conflicts, c.ID())
	}
	s.reportIn(policy.Guided, p, "the change conflicts with what has landed")
}

// reportStop passes on only a stop's code: its text may quote a gate or the code.
// A stop that waits for a person is reported in every mode.
func (s *session) reportStop(code string, needsPerson bool) {
	p := progress{Step: "stop", Stop: code}
	if needsPerson {
		s.report(envelope.NeedsInput, p, "stopped by "+code+", which a person of the mesh must decide")
	} else {
		s.reportIn(policy.Guided, p, "stopped by "+code)
	}
}

func (s *session) reportLapse() {
	// One with no peer goes on elsewhere.
	if s.peer != nil {
		s.report(envelope.NeedsInput, progress{Step: "lapse"}, "the agent has gone quiet; its work is kept until it resumes")
	}
}

func (s *session) reportLanding(number uint64) error {
	version, err := s.m.Store.Version(s.Codebase, number)
	if err != nil {
		return err
	}
	p := progress{Step: "merge", Version: state.VersionName(number), Commit: state.HashFrom(version.Commit).String(), Verified: new(version.Verified())}
	s.report(envelope.Completed, p, fmt.Sprintf("landed as %s, commit %s", p.Version, p.Commit))
	return nil
}

// reportIn reports work in progress, if the session's mode reports at least as much as the given one.
func (s *session) reportIn(least policy.Mode, p progress, message string) {
	if s.Delegation != nil && slices.Index(modes, s.agentMode()) >= slices.Index(modes, least) {
		s.report(envelope.Working, p, message)
	}
}

func (s *session) trace(state envelope.State, p progress, message string) envelope.Trace {
	p.Codebase, p.Changeset = s.Codebase, s.Changeset
	result, _ := json.Marshal(p) // strings always encode
	return envelope.Trace{State: state, Message: message, Result: result}
}

// report sends a trace, and ends the delegation once its interaction has ended.
// A trace of a landing that cannot be stored is tried again by FollowDelegations.
func (s *session) report(state envelope.State, p progress, message string) {
	d := s.Delegation
	if d == nil {
		return
	}
	if d.Own && s.peer == nil {
		s.joinChannel()
		defer s.suspendPeer()
	}
	asked, found := s.m.Network.Find(d.Channel, d.Peer)
	if !found {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), reportPatience)
	defer cancel()
	err := asked.Send(ctx, &envelope.Envelope{InteractionID: d.Interaction, Body: s.trace(state, p, message)})
	switch reason := envelope.ReasonOf(err); {
	case err == nil && state.Terminal(), reason == envelope.InteractionClosed, reason == envelope.NotFound:
		s.endDelegation()
	case err != nil:
		s.m.Logger.Warn("cannot report on delegated work", "changeset", s.Changeset, "step", p.Step, "error", err)
	}
}
