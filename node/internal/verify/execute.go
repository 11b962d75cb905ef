package verify

import (
	"context"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/checkout"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/checks"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/pipeline"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// maxParallel bounds the steps of a parallel stage that run at once.
const maxParallel = 4

// execution is one job on its way through a plan.
type execution struct {
	runner  *Runner
	job     Job
	changes []gitobj.Change
	plan    *plan
	each    func(Step)
	report  Report

	host      *checkout.Host
	slot      *checkout.Slot
	workspace *checkout.Workspace // nil when the slot does not hold the job's tree
	scripts   []gate              // those run so far: a later one may need what they built
	spent     time.Duration       // of the plan's timeout
	// inconclusive is set by a failure that a later run need not repeat, such as a timeout.
	inconclusive    bool
	partlyInstalled bool // scripts run although a project could not be installed

	treeKeys, headKeys func() *unitKeys
	units              map[checkout.Unit]unitRuns // those that have run on the job's tree
}

func (e *execution) emit(steps ...Step) {
	for _, step := range steps {
		e.report.Steps = append(e.report.Steps, step)
		if e.each != nil {
			e.each(step)
		}
	}
}

func (e *execution) finishWith(steps ...Step) Report {
	e.emit(steps...)
	e.report.Passed = !slices.ContainsFunc(e.report.Steps, Step.Blocks)
	e.report.Verified = e.report.Verified && e.report.Passed
	return e.report
}

func (e *execution) reuse(earlier Report) Report {
	e.report.Reused, e.report.Flaky, e.report.HeadRed = true, earlier.Flaky, earlier.HeadRed
	e.report.Verified, e.report.Stands = earlier.Verified, earlier.Stands
	return e.finishWith(earlier.Steps...)
}

func (e *execution) runStages(ctx context.Context) error {
	skip := "" // why the remaining stages cannot run
	if e.slot != nil {
		if err := e.installDependencies(ctx); err != nil {
			return err
		}
		if e.workspace == nil {
			skip = dependencies
		}
	}
	for _, s := range e.plan.stages {
		var err error
		if s.parallel && skip == "" {
			err = e.runParallel(ctx, s.gates)
		} else {
			err = e.runInOrder(ctx, s.gates, skip)
		}
		if err != nil {
			return err
		}
		// Code that does not build would only fail the later gates for the same reason.
		kind := s.gates[0].detected
		if last := e.report.Steps[len(e.report.Steps)-1]; last.Blocks() && (kind != "" && kind != toolchain.Lint || e.report.Unavailable) {
			skip = last.Name
		}
	}
	e.rememberGreen()
	return e.plan.readErr()
}

func (e *execution) runInOrder(ctx context.Context, gates []gate, failed string) error {
	for _, g := range gates {
		if failed != "" {
			e.emit(newStep(g.Name, Skipped, false, "Not run, because "+failed+" failed.\n", nil))
			continue
		}
		step, err := e.runGate(ctx, g)
		if err != nil {
			return err
		}
		if e.emit(step); step.Blocks() {
			failed = g.Name
		}
	}
	return nil
}

func (e *execution) runGate(ctx context.Context, g gate) (Step, error) {
	if g.Type != pipeline.Command {
		return e.runWithoutCommand(g)
	}
	if restored := e.restore(ctx); !restored.OK() {
		return e.stepFor(g, restored), restored.Err
	}
	start := time.Now()
	outcome := e.attempt(ctx, g, e.timeLeft(g))
	e.spent += time.Since(start)
	step, err := e.judge(ctx, g, outcome)
	e.remember(g, step)
	return step, err
}

// runParallel reports passes as they come. Failures wait for the stage's end, since judging one needs the slot.
func (e *execution) runParallel(ctx context.Context, gates []gate) error {
	type result struct {
		gate    gate
		outcome checkout.Outcome
	}
	commands := slices.DeleteFunc(slices.Clone(gates), func(g gate) bool { return g.Type != pipeline.Command })
	for _, g := range gates {
		if g.Type != pipeline.Command {
			if err := e.runInOrder(ctx, []gate{g}, ""); err != nil {
				return err
			}
		}
	}
	if restored := e.restore(ctx); !restored.OK() {
		e.emit(e.stepFor(gate{Step: pipeline.Step{Name: dependencies, Required: true}}, restored))
		return restored.Err
	}
	start := time.Now()
	results, room := make(chan result), make(chan struct{}, maxParallel)
	for _, g := range commands {
		go func() {
			room <- struct{}{}
			outcome := e.attempt(ctx, g, e.timeLeft(g))
			<-room
			results <- result{gate: g, outcome: outcome}
		}()
	}
	var failures []result
	var passed []gate
	for range commands {
		if r := <-results; r.outcome.OK() {
			e.emit(e.stepFor(r.gate, r.outcome))
			passed = append(passed, r.gate)
		} else {
			failures = append(failures, r)
		}
	}
	e.spent += time.Since(start)
	for _, r := range failures {
		step, err := e.judge(ctx, r.gate, r.outcome)
		if err != nil {
			return err
		}
		if e.emit(step); step.Status == Passed {
			passed = append(passed, r.gate)
		}
	}
	if e.scripts = append(e.scripts, passed...); len(failures) > 0 {
		e.workspace = nil // judging cleared away what the stage had built
	}
	return nil
}

func (e *execution) remember(g gate, step Step) {
	if g.Run != "" && step.Status == Passed || g.detected == toolchain.Install || g.detected == toolchain.Build {
		e.scripts = append(e.scripts, g)
	}
}

func (e *execution) timeLeft(g gate) time.Duration {
	if e.plan.timeout == 0 {
		return g.Timeout
	}
	return min(g.Timeout, e.plan.timeout-e.spent)
}

// attempt runs a gate once, in the workspace as it stands.
func (e *execution) attempt(ctx context.Context, g gate, timeout time.Duration) checkout.Outcome {
	switch {
	case g.detected != "":
		selected := e.plan.selected
		selected.Except = g.passed
		outcome := e.workspace.Check(ctx, g.detected, selected, e.recallUnit)
		if e.workspace.Tree == e.plan.tree {
			e.noteUnits(outcome.Units)
		}
		return outcome
	case timeout <= 0:
		message := "the pipeline timed out after " + e.plan.timeout.String()
		return checkout.Outcome{Ran: true, Failed: true, Stopped: true, Output: message + "\n",
			Findings: []Finding{{Severity: findings.Error, Message: message}}}
	case g.ChangesetAware:
		return e.workspace.Shell(ctx, e.plan.narrow(g.Run), timeout)
	}
	return e.workspace.Shell(ctx, g.Run, timeout)
}

func (e *execution) stepFor(g gate, outcome checkout.Outcome) Step {
	status := Passed
	switch {
	case outcome.Failed:
		status = Failed
		outcome.Unavailable = outcome.Unavailable || outcome.Missing
		e.inconclusive = e.inconclusive || outcome.Unavailable || outcome.Stopped
		e.report.TimedOut = e.report.TimedOut || g.Required && outcome.Stopped
		e.report.Unavailable = e.report.Unavailable || g.Required && outcome.Unavailable
	case !outcome.Ran && len(outcome.Findings) > 0:
		status = Skipped
	case !outcome.Ran:
		status = Skipped
		outcome.Output += "There is nothing of this kind to run for the change.\n"
	}
	e.report.Verified = e.report.Verified || status == Passed && g.Type == pipeline.Command && g.detected != toolchain.Install
	if g.detected == toolchain.Tests && outcome.Ran && e.plan.selected.All {
		outcome.Output = "Running every test: " + e.plan.whyAll + ".\n" + outcome.Output
	}
	step := newStep(g.Name, status, g.Required, outcome.Output, outcome.Findings)
	if outcome.Ran || len(outcome.Findings) > 0 {
		step.Log = e.runner.keepLog(e.job.Codebase, outcome.Output)
	}
	return step
}

func (e *execution) runWithoutCommand(g gate) (Step, error) {
	if g.Type == pipeline.Semantic {
		found, err := checks.Run(g.Checks, checks.Change{
			Paths: pathsOf(e.changes), Before: e.job.BaseGraph, After: e.job.Graph,
			ReadBefore: e.job.Base.Read, ReadAfter: e.job.Tree.Read,
		})
		return stepOf(g.Name, g.Required, found), err
	}
	// Passing a required review that nobody gave would be worse than failing it.
	message := "a step of type " + string(g.Type) + " cannot be run by Verify"
	if !g.Required {
		return newStep(g.Name, Skipped, false, message+"\n", nil), nil
	}
	if len(e.changes) == 1 && pipeline.IsPath(e.changes[0].Path) {
		return newStep(g.Name, Skipped, false, message+"; it does not hold up a change to the pipeline itself\n", nil), nil
	}
	return stepOf(g.Name, true, []Finding{{Severity: findings.Error, Message: message,
		Suggestion: `Replace the step with approval_paths: ["**"] in .agentmesh/policy.yaml, which requires a reviewer for every change.`}}), nil
}
