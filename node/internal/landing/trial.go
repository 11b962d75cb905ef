package landing

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

const (
	maxTrialSize = 16
	maxProbes    = 4
)

// trials runs the gates for the changesets whose evidence does not cover the
// head. Only the lane's goroutine uses it.
//
// One batch runs at a time, and lands whole if it passes. What follows when it
// fails is in trial_blame.go, and when it is overdue in trial_overdue.go.
type trials struct {
	waiting []*ticket
	inquiry
	// closed keeps changes from passing the batch, after one that did has cost it its result.
	closed bool

	batch    *trial
	probes   []*trial
	finished chan *trial
	runs     *sync.WaitGroup
	counts   Counts

	// gathering is set while the next batch waits for a free slot.
	gathering *gathering
	lastTook  time.Duration // the last batch, from start to verdict
}

// trial is one run of the gates.
type trial struct {
	*chain
	started time.Time
	stop    context.CancelFunc
	// overdue is set by the run, once it has taken far longer than usual.
	overdue atomic.Bool
	verdict gates.Verdict
	err     error
}

// standing is what the trials know of a ticket.
type standing struct {
	since     time.Time
	reason    string   // why it waits
	suspected bool     // it has been set aside once, and will not be again
	slow      bool     // it has passed although it was overdue
	failure   *failure // of the last batch that it failed in
}

func newTrials() trials {
	return trials{finished: make(chan *trial), runs: &sync.WaitGroup{}}
}

// enter puts a candidate in line for the next batch.
func (t *trials) enter(cand *candidate) {
	cand.ticket.since, cand.ticket.reason = time.Now(), reasonForTrial(cand)
	t.waiting = append(t.waiting, cand.ticket)
}

func (t *trials) runningPaths() []string {
	if t.batch == nil {
		return nil
	}
	return slices.Concat(t.batch.paths()...)
}

// paths returns what each link changes.
func (c *chain) paths() [][]string {
	paths := make([][]string, len(c.links))
	for i, link := range c.links {
		paths[i] = state.Paths(link.plan.Changes)
	}
	return paths
}

// startTrial starts whatever can run now.
func (l *lane) startTrial(ctx context.Context) {
	t := &l.trials
	for t.batch == nil && len(t.rest) > 0 {
		size := len(t.rest)
		if t.failing > 0 {
			size = max(1, t.failing/2)
		}
		if t.batch, t.rest = l.launch(ctx, t.rest, size); t.batch == nil {
			t.failing = 0 // one of them has been turned away
		}
	}
	if t.batch == nil {
		t.due, t.suspects = append(t.due, t.suspects...), nil
	}
	for len(t.due) > 0 && t.timelyProbes() < maxProbes {
		probe, _ := l.launch(ctx, t.due[:1], 1)
		if t.due = t.due[1:]; probe != nil {
			t.probes = append(t.probes, probe)
		}
	}
	for t.batch == nil && len(t.waiting) > 0 && l.gathered(ctx) {
		t.batch, t.waiting = l.launch(ctx, t.waiting, maxTrialSize)
	}
	l.publish()
}

// launch starts the gates on up to size of the tickets, and returns those still to be tried.
// If it starts nothing, it has answered at least one ticket.
func (l *lane) launch(ctx context.Context, tickets []*ticket, size int) (started *trial, rest []*ticket) {
	c, err := l.newChain()
	if err != nil {
		l.failAll(tickets, err)
		return nil, nil
	}
	for _, t := range tickets {
		if len(c.links) >= size || c.full() || endsBatch(c) || l.addToBatch(c, t, nil) {
			rest = append(rest, t)
		}
	}
	if len(c.links) == 0 {
		return nil, rest
	}
	if known, ok := l.knownFailure(c); ok {
		l.reject(ctx, c.links[0].candidate, known)
		return nil, rest
	}
	return l.runTrial(ctx, c), rest
}

// runTrial starts the gates on a chain. The trial comes back on the channel finished.
func (l *lane) runTrial(ctx context.Context, c *chain) *trial {
	running, stop := context.WithCancel(ctx)
	started := &trial{chain: c, started: time.Now(), stop: stop}
	l.trials.counts.Runs++
	subject := gates.Subject{
		Codebase: l.codebase, Changeset: c.links[len(c.links)-1].changeset.Id,
		BaseVersion: c.head.number, Base: c.head.tree, Tree: c.tip.tree, Least: c.leastProfile(),
		Overdue: func() { started.overdue.Store(true) },
	}
	// An operator backs one change, and not those that share its batch.
	if len(c.links) == 1 {
		subject.Backing = c.links[0].backing
	}
	l.trials.runs.Go(func() {
		defer stop()
		started.verdict, started.err = l.Gates.RunAnywhere(running, subject)
		select {
		case l.trials.finished <- started:
		case <-ctx.Done():
		}
	})
	return started
}

// endsBatch reports that the last link changes the gates: what follows it must
// pass the new ones.
func endsBatch(c *chain) bool {
	return len(c.links) > 0 && slices.ContainsFunc(state.Paths(c.links[len(c.links)-1].plan.Changes), verify.DefinesGates)
}

// addToBatch adds a ticket to the chain, answers it, or reports that it must
// wait for a later batch.
func (l *lane) addToBatch(c *chain, t *ticket, evidence *record.Evidence) (again bool) {
	cand, again := l.prepare(c, t)
	if cand == nil {
		return again
	}
	if err := c.add(cand, evidence); err != nil {
		l.answer(t, Outcome{}, err)
	}
	return false
}

// remove takes a trial off the running ones, and reports whether it was one.
func (t *trials) remove(done *trial) bool {
	if done == t.batch {
		t.batch, t.closed = nil, false
		return true
	}
	before := len(t.probes)
	t.probes = slices.DeleteFunc(t.probes, func(probe *trial) bool { return probe == done })
	return len(t.probes) < before
}

func (l *lane) finishTrial(ctx context.Context, done *trial) {
	t := &l.trials
	wasBatch := done == t.batch
	if !t.remove(done) {
		return // it was stopped, and its tickets have gone on
	}
	if wasBatch {
		t.lastTook = time.Since(done.started)
		t.failing = max(0, t.failing-len(done.links))
	}
	t.counts.Flakes += len(done.verdict.Report.Flaky)
	for _, ticket := range done.tickets() {
		ticket.failure = nil // this verdict is the later one
		ticket.slow = ticket.slow || done.verdict.Report.Passed && done.overdue.Load()
	}
	var again []*ticket
	switch {
	case done.err != nil:
		l.failAll(done.tickets(), done.err)
	case done.verdict.Report.Passed && t.batch == nil:
		again = l.landBatch(ctx, done)
	case done.verdict.Report.Passed: // a probe, which must not land under the running batch
		again = done.tickets()
		again[0].reason = "it passes alone, and will be tried with the next batch"
	case done.verdict.Report.Unavailable:
		// That says nothing of the changes, which keep their evidence and any approval.
		l.failAll(t.spareRepair(done), gates.NoNodeCan(done.verdict.Evidence(), "Merge"))
	case len(done.links) == 1:
		l.reject(ctx, done.links[0].candidate, done.verdict)
		if wasBatch {
			t.failing = 0
		}
	default:
		l.narrow(done)
	}
	t.waiting = slices.Concat(again, t.waiting)
}

// landBatch lands all of a batch that passed, or none: a part of it was never
// verified. It is merged anew, since independent changes may have passed it.
func (l *lane) landBatch(ctx context.Context, passed *trial) (again []*ticket) {
	tickets := passed.tickets()
	c, err := l.newChain()
	if err != nil {
		l.failAll(tickets, err)
		return nil
	}
	evidence := passed.verdict.Evidence()
	for _, t := range tickets {
		if l.addToBatch(c, t, evidence) {
			again = append(again, t)
		}
	}
	if len(c.links) < len(tickets) {
		return slices.Concat(c.tickets(), again)
	}
	if l.trials.closed = !l.stillHolds(passed, c); l.trials.closed {
		return tickets
	}
	return l.commit(ctx, c)
}

// stillHolds reports whether a trial's pass covers the chain that is about to land.
// The changes that passed the batch were judged without it, and it may have begun to use them.
func (l *lane) stillHolds(passed *trial, c *chain) bool {
	if c.tip.tree.Hash() == passed.tip.tree.Hash() {
		return true
	}
	moved, err := passed.head.tree.Diff(c.head.tree)
	if err != nil || c.leastProfile() == policy.Strict {
		return false
	}
	reach, err := l.Gates.Reach(l.codebase, c.head.tree, c.tip.tree)
	return err == nil && reach.Independent(slices.Concat(c.paths()...), state.Paths(moved))
}
