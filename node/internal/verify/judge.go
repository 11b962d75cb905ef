package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// flakyCheck marks the findings of a first try that a second one did not repeat.
const flakyCheck = "flaky"

// judge turns a gate's first outcome into its step. A failure may be a flake, or the head's and not the change's.
func (e *execution) judge(ctx context.Context, g gate, outcome toolchain.Outcome) (Step, error) {
	outOfTime := g.detected == "" && e.timeLeft(g) <= 0
	if outcome.OK() || outcome.Err != nil || !g.Required || outcome.Unavailable || outOfTime {
		return e.stepFor(g, outcome), outcome.Err
	}
	g.passed = outcome.Passed // only what failed can be a flake, or the head's fault
	runsTests := g.detected == "" || g.detected == toolchain.Tests
	if runsTests && !outcome.Stopped && e.job.Policy.EvidenceProfile == policy.Standard {
		// From a clean checkout, or the first try's leftovers could make the second pass.
		e.workspace = nil
		if err := e.restore(ctx); err != nil {
			return Step{}, err
		}
		if second := e.attempt(ctx, g, g.Timeout); second.Err != nil {
			return Step{}, second.Err
		} else if second.Ran && !second.Failed {
			return e.flake(g, outcome, second), nil
		}
	}
	onHead := outcome
	if len(e.changes) > 0 {
		if onHead = e.runOnHead(ctx, g); onHead.Err != nil {
			return Step{}, onHead.Err
		}
	}
	if !onHead.Failed || onHead.Unavailable {
		return e.stepFor(g, outcome), nil
	}
	if g.detected == toolchain.Lint && !outcome.Stopped {
		if found, added, ok := excuseOld(outcome.Findings, onHead.Findings); ok {
			if outcome.Findings, outcome.Failed = found, added; !added {
				outcome.Output += "The head has all of these findings already.\n"
			}
			return e.stepFor(g, outcome), nil
		}
	}
	e.report.HeadRed = true
	note := "the head is already red: it fails " + g.Name + " without this change" + testsIn(onHead.Findings)
	outcome.Output += "Note: " + note + ".\n"
	outcome.Findings = slices.Insert(outcome.Findings, 0, Finding{Severity: findings.Error, Check: "head", Message: note,
		Suggestion: "Land a fix for the head first, or include it in this change. A change that makes the gate pass lands as usual."})
	return e.stepFor(g, outcome), nil
}

func (e *execution) flake(g gate, first, second toolchain.Outcome) Step {
	e.report.Flaky = append(e.report.Flaky, g.Name)
	e.runner.config.Logger.Warn("flaky gate", "codebase", e.job.Codebase, "gate", g.Name+testsIn(first.Findings))
	second.Output = first.Output + "Flaky: the gate failed, and passed when run again.\n" + second.Output
	second.Findings = slices.Clone(first.Findings)
	for i := range second.Findings {
		f := &second.Findings[i]
		f.Severity, f.Check = findings.Warning, flakyCheck
		f.Suggestion = "This failed once and passed once on the same files. Find what makes it vary."
	}
	return e.stepFor(g, second)
}

// runOnHead runs a gate without the change. The changes that a red head fails share one run.
func (e *execution) runOnHead(ctx context.Context, g gate) toolchain.Outcome {
	key := keyOf(e.job.Base, fmt.Sprintf("%s %q %q", e.plan.identity(e.job), g.Name, g.passed))
	if outcome, ok := e.runner.onHead.Get(key); ok {
		return outcome
	}
	if g.Run != "" {
		if report, ok := e.runner.results.Get(keyOf(e.job.Base, e.plan.identity(e.job))); ok && report.Passed {
			return toolchain.Outcome{}
		}
	}
	defer func() { e.workspace = nil }()
	projects := toolchain.Detect(e.plan.head, e.plan.head)
	if g.detected != "" {
		projects = toolchain.Reached(projects, e.plan.selected)
	}
	if fetched := e.open(ctx, e.plan.head, projects, e.scripts); fetched.Err != nil || fetched.Failed && g.detected != "" {
		return toolchain.Outcome{Err: fetched.Err}
	}
	outcome := e.attempt(ctx, g, g.Timeout)
	if outcome.Output = ""; outcome.Err == nil {
		e.runner.onHead.Add(key, outcome)
	}
	return outcome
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
