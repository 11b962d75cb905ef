package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/semantic/graph"
)

// runGates reuses an earlier result, or waits for a slot and runs the plan.
func (r *Runner) runGates(ctx context.Context, run *execution) (Report, error) {
	if earlier, ok := run.recallWhole(); ok {
		return r.count(run.reuse(earlier), 0), nil
	}
	ctx, done, err := r.begin(ctx, run.job.Codebase)
	if err != nil {
		return Report{}, err
	}
	defer done()
	if run.host != nil {
		turn, leave, err := r.line.enter(ctx, run.job)
		if err != nil {
			return Report{}, err
		}
		defer leave()
		if earlier, ok := run.recallWhole(); ok { // its twin was ahead in the line
			return r.count(run.reuse(earlier), 0), nil
		}
		r.noteUse(run.job.Codebase)
		run.slot = r.slot(run.host, slotKey{codebase: run.job.Codebase, number: turn.slot})
		defer r.watch(run, turn).stop()
	}
	builtInSteps, start := len(run.report.Steps), time.Now()
	err = run.runStages(ctx)
	if run.slot != nil && (err != nil || run.inconclusive) {
		// A command that had to be stopped may have filled the disk.
		err = errors.Join(err, run.slot.Clear())
	}
	if err != nil {
		return Report{}, err
	}
	report := r.count(run.finishWith(), time.Since(start))
	// Under strict, asking again must not turn a failure into a pass.
	final := run.job.Policy.EvidenceProfile == policy.Strict && !run.inconclusive
	// A change to the gates can be judged anew on the same tree, once an operator backs it.
	report.Stands = final && !report.Passed && !slices.ContainsFunc(pathsOf(run.changes), DefinesGates)
	gatesOnly := report
	gatesOnly.Steps = report.Steps[builtInSteps:]
	run.keepVerdicts(ctx, gatesOnly, final)
	return report, nil
}

// watch has a run step aside in the line once it is overdue.
func (r *Runner) watch(run *execution, turn *Run) *stopwatch {
	var gates []timedGate
	for _, g := range run.plan.gates() {
		gates = append(gates, timedGate{g.Name, cmp.Or(g.Timeout, policy.DefaultGateTimeout)})
	}
	mayInstall := slices.ContainsFunc(pathsOf(run.changes), func(path string) bool { return DefinesGates(path) || graph.IsManifest(path) })
	watch := r.paces.start(run.job.Codebase, gates, mayInstall, func() {
		r.line.markOverdue(turn)
		if run.job.Overdue != nil {
			run.job.Overdue()
		}
	})
	each := run.each
	run.each = func(step Step) {
		watch.lap(step)
		if each != nil {
			each(step)
		}
	}
	return watch
}

// begin registers a job with Close and Forget, and returns a context that they end.
func (r *Runner) begin(ctx context.Context, codebase string) (context.Context, func(), error) {
	site := r.site(codebase)
	site.RLock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.closed.Err(); err != nil {
		site.RUnlock()
		return nil, nil, fmt.Errorf("the node is stopping: %w", err)
	}
	r.active.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(site.life, cancel)
	return ctx, func() {
		stop()
		cancel()
		site.RUnlock()
		r.active.Done()
	}, nil
}
