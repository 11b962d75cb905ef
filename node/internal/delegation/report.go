package delegation

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// maxNames bounds each list in a report.
const maxNames = 50

// report is one trace for the peer that asked.
type report struct {
	state envelope.State
	// from is the quietest agent mode that sends it; empty means all.
	from    policy.Mode
	message string
	result  progress
}

// progress is the result object of a trace. It may go to a guest, so it holds
// names and never source code or a gate's output.
type progress struct {
	// Step is take, write, submit, verify, merge, stop, lapse or close; or add, for the plan.
	Step      string   `json:"step"`
	Codebase  string   `json:"codebase"`
	Changeset string   `json:"changeset"`
	Item      string   `json:"item,omitempty"`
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

// isDue asks for the session's mode only if that matters, since it takes reading the policy.
func (r report) isDue(mode func() policy.Mode) bool {
	return r.from == "" || slices.Index(modes, mode()) >= slices.Index(modes, r.from)
}

func (r report) trace(codebase, changeset string) envelope.Trace {
	r.result.Codebase, r.result.Changeset = codebase, changeset
	result, _ := json.Marshal(r.result) // strings always encode
	return envelope.Trace{State: r.state, Message: r.message, Result: result}
}

// reportOn is false for activity that is never reported. modified is the session's
// changed paths, and verified whether a command has passed on its submission.
func reportOn(a session.Activity, modified []string, verified bool) (report, bool) {
	switch {
	case a.Err != nil:
		return refused(a.Err)
	case a.Rejected:
		return report{}, false // nothing happened, or it was a stop
	case len(a.Conflicts) > 0:
		return conflicted(a), true
	}
	switch a.Kind {
	case session.ActivityWrite:
		return wrote(a.Written), true
	case session.ActivitySubmit:
		return report{envelope.Working, policy.Guided, "submitted the change", progress{Step: "submit", Paths: first(modified)}}, true
	case session.ActivityVerify:
		return checked(a.FailedSteps, verified), true
	case session.ActivityStop:
		return stopped(string(a.Stop), a.NeedsPerson), true
	case session.ActivityLapse:
		return report{envelope.NeedsInput, "", "the agent has gone quiet; its work is kept until it resumes", progress{Step: "lapse"}}, true
	}
	return report{}, false
}

func first[T any](list []T) []T { return list[:min(len(list), maxNames)] }

func taken(agent string) report {
	return report{envelope.Working, "", agent + " has taken the work", progress{Step: "take"}}
}

func wrote(written []session.Written) report {
	p := progress{Step: "write"}
	for _, w := range first(written) {
		p.Paths = append(p.Paths, w.Path)
	}
	return report{envelope.Working, policy.Interactive, "wrote " + strings.Join(p.Paths, ", "), p}
}

func conflicted(a session.Activity) report {
	p := progress{Step: "submit"}
	if a.Kind == session.ActivityMerge {
		p.Step = "merge"
	}
	for _, c := range first(a.Conflicts) {
		p.Conflicts = append(p.Conflicts, c.ID())
	}
	return report{envelope.Working, policy.Guided, "the change conflicts with what has landed", p}
}

func checked(failed []string, verified bool) report {
	passed := len(failed) == 0
	message := "the change passed its checks, but is unverified: no gate that runs a command passed"
	switch {
	case !passed:
		message = "the change failed " + strings.Join(failed, ", ")
	case verified:
		message = "verified the change"
	}
	return report{envelope.Working, policy.Guided, message, progress{Step: "verify", Passed: &passed, Verified: new(passed && verified), Failed: failed}}
}

// refused reports a failed call only if it was a stop. The policy's own stops come as activity of their own.
func refused(err error) (report, bool) {
	_, byPolicy := errors.AsType[*oversight.Stopped](err)
	code := fault.CodeOf(err)
	if byPolicy || code == "" {
		return report{}, false
	}
	return stopped(code, false), true
}

// stopped passes on only a stop's code: its text may quote a gate or the source.
func stopped(code string, needsPerson bool) report {
	p := progress{Step: "stop", Stop: code}
	if needsPerson {
		return report{envelope.NeedsInput, "", "stopped by " + code + ", which a person of the mesh must decide", p}
	}
	return report{envelope.Working, policy.Guided, "stopped by " + code, p}
}

func landed(version uint64, commit string, verified bool) report {
	p := progress{Step: "merge", Version: state.VersionName(version), Commit: commit, Verified: &verified}
	return report{envelope.Completed, "", fmt.Sprintf("landed as %s, commit %s", p.Version, p.Commit), p}
}

func closed(message string) report {
	return report{envelope.Failed, "", message, progress{Step: "close"}}
}
