// Package verify decides whether a tree is fit to land: it runs the built-in
// checks, and then the codebase's gates in a sandbox.
package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/semantic/graph"
)

// Job is a tree to verify.
type Job struct {
	Codebase, Changeset string
	// Gates are read from Base, which is a head, and run on Tree. When the two are equal, every test runs.
	Base, Tree gitobj.Tree
	// Trusted, if set, stands in for Base as the tree that chooses where dependencies come from.
	Trusted          *gitobj.Tree
	Policy           policy.Policy
	BaseGraph, Graph *graph.Graph
	// Parsed means that each changed file has passed the syntax check as it is, on top of the same earlier text.
	Parsed bool
	// Shared, if set, has the verdicts of other nodes, and takes those of this run.
	Shared SharedVerdicts
	// Overdue, if set, is called from another goroutine once a gate has taken far longer than it usually does. The run goes on.
	Overdue func()
}

// Status is how a step ended.
type Status string

// The statuses that the Agent Protocol's clients understand.
const (
	Passed  Status = "passed"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Finding is one thing that a step has to say. Its Severity is "error", "warning" or "info".
type Finding = findings.Finding

// Step is the result of one check or gate. Its texts are valid UTF-8, and bounded.
type Step struct {
	Name     string    `json:"name,omitempty"`
	Status   Status    `json:"status,omitempty"`
	Required bool      `json:"required,omitempty"`
	Output   string    `json:"output,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
	// Log names the whole output, which the node that ran the step keeps for a while.
	Log string `json:"log,omitempty"`
}

// Blocks reports whether the step keeps its tree from landing.
func (s Step) Blocks() bool { return s.Required && s.Status != Passed }

func describeFinding(f Finding) string {
	text := f.Message + "\n"
	if f.Symbol != "" {
		text = f.Symbol + ": " + text
	}
	if f.Path != "" {
		text = fmt.Sprintf("%s:%d: %s", f.Path, f.Line, text)
	}
	return text
}

// Report is the evidence for one tree.
type Report struct {
	Steps       []Step   `json:"steps,omitempty"`
	Passed      bool     `json:"passed,omitempty"`
	Environment string   `json:"environment,omitempty"` // the system, sandbox and toolchains
	Flaky       []string `json:"flaky,omitempty"`       // the gates that failed, and passed when run again
	HeadRed     bool     `json:"head_red,omitempty"`    // a gate that failed fails on Base too
	TimedOut    bool     `json:"timed_out,omitempty"`   // a required gate was stopped by its time limit
	// Verified says that the tree passed, and that a gate which runs a command was among those that it passed.
	Verified bool `json:"verified,omitempty"`
	Reused   bool `json:"reused,omitempty"` // no command ran: some node had run the same gates on the same tree
	// Unavailable says that the failure is this node's, such as a missing tool: another node may pass the tree.
	Unavailable bool `json:"unavailable,omitempty"`
	// Stands says that the tree failed under strict, and that no later run on any node may overrule that.
	Stands bool `json:"stands,omitempty"`
}

// Brief returns the steps with no more than the start and end of what those that passed have printed.
func (r Report) Brief() []Step {
	steps := slices.Clone(r.Steps)
	for i, step := range steps {
		if step.Status == Passed {
			steps[i].Output = shorten(step.Output, maxMessage)
		}
	}
	return steps
}

// Steps become replicated evidence, which must fit one log entry.
const (
	maxOutput   = 16 << 10
	maxFindings = 30
	maxMessage  = 1 << 10
)

func newStep(name string, status Status, required bool, output string, found []Finding) Step {
	step := Step{Name: name, Status: status, Required: required && status != Skipped, Output: shorten(output, maxOutput)}
	found = slices.Clone(found)
	slices.SortStableFunc(found, func(a, b Finding) int { return severityRank[a.Severity] - severityRank[b.Severity] })
	if extra := len(found) - maxFindings; extra > 0 {
		found = append(found[:maxFindings], Finding{Severity: findings.Info, Message: fmt.Sprintf("and %d more findings", extra)})
	}
	for _, f := range found {
		if f.Check == "" {
			f.Check = name
		}
		for _, text := range []*string{&f.Message, &f.Path, &f.Symbol, &f.Suggestion} {
			*text = shorten(*text, maxMessage)
		}
		step.Findings = append(step.Findings, f)
	}
	return step
}

var severityRank = map[string]int{findings.Error: 0, findings.Warning: 1, findings.Info: 2}

// stepOf returns a step that fails if one of its findings is an error.
func stepOf(name string, required bool, found []Finding) Step {
	status := Passed
	var output strings.Builder
	for _, f := range found {
		if f.Severity == findings.Error {
			status = Failed
		}
		output.WriteString(describeFinding(f))
	}
	return newStep(name, status, required, output.String(), found)
}

// shorten cuts the middle out of a long text: a run's start names the command, and its end the verdict.
func shorten(text string, limit int) string {
	if cut := len(text) - limit; cut > 0 {
		text = fmt.Sprintf("%s\n[%d bytes left out]\n%s", text[:limit/2], cut, text[len(text)-limit/2:])
	}
	return strings.ToValidUTF8(text, "?")
}
