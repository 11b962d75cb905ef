package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/checkout"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// flakyCheck marks the findings of a first try that a second one did not repeat.
const flakyCheck = "flaky"

// judge turns a gate's first outcome into its step. A failure may be a flake, or the head's and not the change's.
func (e *execution) judge(ctx context.Context, g gate, outcome checkout.Outcome) (Step, error) {
	if outcome.OK() || outcome.Err != nil || !g.Required || outcome.Unavailable {
		return e.stepFor(g, outcome), outcome.Err
	}
	failedOn := e.workspace
	outcome, err := e.reconsider(ctx, g, outcome)
	if outcome.Failed && failedOn != nil {
		outcome.Findings = append(outcome.Findings, failedOn.Lacks()...)
		failedOn.Distrust()
	}
	return e.stepFor(g, outcome), err
}

func (e *execution) reconsider(ctx context.Context, g gate, outcome checkout.Outcome) (checkout.Outcome, error) {
	// Running it again would cost others another timeout. Only a repair of the gates needs to know whether the head hangs.
	if outcome.Stopped && slices.ContainsFunc(e.changes, func(c gitobj.Change) bool { return !DefinesGates(c.Path) }) || g.detected == "" && e.timeLeft(g) <= 0 {
		return outcome, nil
	}
	runsTests := g.detected == "" || g.detected == toolchain.Tests
	if g.detected != toolchain.Install && g.detected != toolchain.Build {
		g.passed = outcome.Passed // only what failed can be a flake, or the head's fault
	}
	if runsTests && !outcome.Stopped && !outcome.Missing && e.job.Policy.EvidenceProfile == policy.Standard {
		// From a clean checkout, or the first try's leftovers could make the second pass.
		e.workspace = nil
		second := e.restore(ctx)
		if second.OK() {
			second = e.attempt(ctx, g, g.Timeout)
		}
		if second.Err != nil || second.Ran && !second.Failed {
			return e.flake(g, outcome, second), second.Err
		}
	}
	onHead := outcome
	if len(e.changes) > 0 {
		onHead = e.runOnHead(ctx, g, runsTests)
	}
	newlyFails := slices.ContainsFunc(outcome.Failures, func(command string) bool { return slices.Contains(onHead.Passed, command) })
	if onHead.Err != nil || !onHead.Failed || onHead.Unavailable || newlyFails {
		outcome.Missing = outcome.Missing && onHead.Failed
		return outcome, onHead.Err
	}
	if excused, ok := excuse(outcome, onHead); ok {
		return excused, nil
	}
	if outcome.Unavailable = outcome.Missing || e.partlyInstalled; outcome.Unavailable {
		return outcome, nil
	}
	e.report.HeadRed = true
	note := "the head is already red: it fails " + g.Name + " without this change" + testsIn(onHead.Findings)
	if len(e.changes) > 0 {
		outcome.Output += "Note: " + note + ".\n"
		outcome.Findings = slices.Insert(outcome.Findings, 0, Finding{Severity: findings.Error, Check: "head", Message: note,
			Suggestion: "Land a fix for the head first, or include it in this change. A change that makes the gate pass lands as usual."})
	}
	return outcome, nil
}

// excuse takes out of a failure what the head is to blame for, where the commands allow that.
func excuse(outcome, onHead checkout.Outcome) (checkout.Outcome, bool) {
	if outcome.Blame == toolchain.Always {
		return outcome, false
	}
	found, added, comparable := excuseOld(outcome.Findings, onHead.Findings)
	switch {
	case comparable && added:
		outcome.Findings = found
	case outcome.Blame == toolchain.IfHeadPasses:
		const note = "The head fails this too, so it is not held against the change.\n"
		return checkout.Outcome{Ran: len(outcome.Passed) > 0, Output: outcome.Output + note, Findings: findings.AsWarnings(outcome.Findings)}, true
	case comparable:
		outcome.Findings, outcome.Failed = found, false
		outcome.Output += "The head has all of these findings already.\n"
	}
	return outcome, comparable
}

func (e *execution) flake(g gate, first, second checkout.Outcome) checkout.Outcome {
	if second.Err != nil {
		return second
	}
	e.report.Flaky = append(e.report.Flaky, g.Name)
	e.runner.config.Logger.Warn("flaky gate", "codebase", e.job.Codebase, "gate", g.Name+testsIn(first.Findings))
	second.Output = first.Output + "Flaky: the gate failed, and passed when run again.\n" + second.Output
	second.Findings = slices.Clone(first.Findings)
	for i := range second.Findings {
		f := &second.Findings[i]
		f.Severity, f.Check = findings.Warning, flakyCheck
		f.Suggestion = "This failed once and passed once on the same files. Find what makes it vary."
	}
	return second
}

// headOutcome is how a gate ended on a head.
type headOutcome struct {
	checkout.Outcome
	expires time.Time // zero if it holds for good
}

// rememberGreen notes the tests that the tree has passed whole. Once it is the head, a failing change need not run them there.
func (e *execution) rememberGreen() {
	for _, g := range e.plan.gates() {
		// Findings in a step that passed are failures that were excused.
		passed := slices.ContainsFunc(e.report.Steps, func(s Step) bool { return s.Name == g.Name && s.Status == Passed && len(s.Findings) == 0 })
		if passed && (g.detected == toolchain.Tests && e.plan.selected.All && e.workspace != nil && e.workspace.Complete() || g.Run != "" && !g.ChangesetAware) {
			e.runner.onHead.Add(e.greenKey(e.job.Tree, g), headOutcome{expires: time.Now().Add(passHolds)})
		}
	}
}

func (e *execution) greenKey(tree gitobj.Tree, g gate) resultKey {
	return keyOf(tree, fmt.Sprintf("green %q %q %q %q", e.job.Codebase, e.job.Policy.Setup, e.plan.scripts(), g.Name))
}

// runOnHead runs a gate without the change. Tests that fail there are asked twice.
func (e *execution) runOnHead(ctx context.Context, g gate, runsTests bool) checkout.Outcome {
	key := keyOf(e.job.Base, fmt.Sprintf("%s %q %q", e.plan.identity(e.job), g.Name, g.passed))
	if g.detected == toolchain.Install || g.detected == toolchain.Build { // never narrowed, so all changes share the run
		key = keyOf(e.job.Base, fmt.Sprintf("%q %q %s", e.job.Codebase, e.job.Policy.Setup, g.detected))
	}
	keys := []resultKey{key}
	if runsTests {
		keys = append(keys, e.greenKey(e.job.Base, g))
	}
	for _, key := range keys {
		if known, ok := e.runner.onHead.Get(key); ok && (known.expires.IsZero() || time.Now().Before(known.expires)) {
			return known.Outcome
		}
	}
	defer func() { e.workspace = nil }()
	var known headOutcome
	for range 2 {
		if opened := e.open(ctx, e.plan.head, e.scripts); opened.Err != nil || e.workspace == nil {
			return checkout.Outcome{Err: opened.Err}
		}
		known = headOutcome{Outcome: e.attempt(ctx, g, g.Timeout)}
		if known.Output = ""; known.Err != nil || known.Unavailable {
			return known.Outcome
		}
		if known.Failed && runsTests {
			known.expires = time.Now().Add(failureHolds)
		}
		if known.expires.IsZero() || known.Stopped || known.Missing {
			break
		}
	}
	e.runner.onHead.Add(key, known)
	return known.Outcome
}

// excuseOld makes a warning of each finding that the head has too, wherever in its file it has moved to.
// ok is false if the findings cannot be compared: one names no file, or the list was cut short.
func excuseOld(found, onHead []Finding) (excused []Finding, added, ok bool) {
	type identity struct{ path, message string }
	known := map[identity]int{}
	for _, f := range onHead {
		known[identity{f.Path, f.Message}]++
	}
	for _, f := range found {
		if f.Path == "" {
			return nil, false, false
		}
		id := identity{f.Path, f.Message}
		if known[id]--; known[id] < 0 {
			added = true
		} else {
			f.Severity = findings.Warning
		}
		excused = append(excused, f)
	}
	return excused, added, len(found) < findings.MaxPerFormat
}

func testsIn(found []Finding) string {
	const maxNamed = 5
	var tests []string
	for _, f := range found {
		if f.Symbol != "" && !slices.Contains(tests, f.Symbol) && len(tests) < maxNamed {
			tests = append(tests, f.Symbol)
		}
	}
	if len(tests) == 0 {
		return ""
	}
	return " (" + strings.Join(tests, ", ") + ")"
}
