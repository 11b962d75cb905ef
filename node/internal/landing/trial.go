package landing

import (
	"context"
	"slices"
	"sync"
	"time"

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
// One batch runs at a time, and lands whole if it passes. When it fails, the
// changes nearest to the failing tests are set aside as suspects, and the rest
// run again; with no such hint, the batch is bisected. A suspect is then probed
// alone, beside the next batch. Only a change that fails alone on a head is rejected.
type trials struct {
	waiting  []*ticket
	suspects []*ticket
	// failing counts the first waiting tickets that are known to fail together.
	failing int
	// closed keeps changes from passing the batch, after one that did has cost it its result.
	closed bool

	batch    *trial
	probes   []*trial
	finished chan *trial
	runs     *sync.WaitGroup
	counts   Counts
}

// trial is one run of the gates.
type trial struct {
	*chain
	verdict verdict
	err     error
}

// standing is what the trials know of a ticket.
type standing struct {
	since     time.Time
	reason    string // why it waits
	suspected bool   // it has been set aside once, and will not be again
	due       bool   // a batch has ended since then, so the change that it clashes with has had its turn
}

func newTrials() trials {
	return trials{finished: make(chan *trial, 1+maxProbes), runs: &sync.WaitGroup{}}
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
	if t.batch == nil {
		size := maxTrialSize
		if t.failing > 0 {
			size = max(1, t.failing/2)
		}
		t.batch, t.waiting = l.launch(ctx, t.waiting, size)
	}
	for len(t.suspects) > 0 && len(t.probes) < maxProbes && (t.batch == nil || t.suspects[0].due) {
		probe, _ := l.launch(ctx, t.suspects[:1], 1)
		if t.suspects = t.suspects[1:]; probe != nil {
			t.probes = append(t.probes, probe)
		}
	}
	l.publish()
}

// launch starts the gates on up to size of the tickets, and returns those still to be tried.
func (l *lane) launch(ctx context.Context, tickets []*ticket, size int) (started *trial, rest []*ticket) {
	if len(tickets) == 0 {
		return nil, nil
	}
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
	started = &trial{chain: c}
	l.trials.counts.Runs++
	subject := Subject{l.codebase, c.links[len(c.links)-1].changeset.Id, c.head.number, c.head.tree, c.tip.tree, c.leastProfile()}
	l.trials.runs.Go(func() {
		started.verdict, started.err = l.Gates.runAnywhere(ctx, subject)
		l.trials.finished <- started
	})
	return started, rest
}

// endsBatch reports that the last link changes the gates: what follows it must
// pass the new ones.
func endsBatch(c *chain) bool {
	return len(c.links) > 0 && slices.ContainsFunc(state.Paths(c.links[len(c.links)-1].plan.Changes), definesGates)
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

func (l *lane) finishTrial(ctx context.Context, done *trial) {
	t := &l.trials
	wasBatch := done == t.batch
	if t.probes = slices.DeleteFunc(t.probes, func(probe *trial) bool { return probe == done }); wasBatch {
		t.batch, t.closed = nil, false
		t.failing = max(0, t.failing-len(done.links))
		for _, suspect := range t.suspects {
			suspect.due = true
		}
	}
	t.counts.Flakes += len(done.verdict.Report.Flaky)
	var again []*ticket
	switch {
	case done.err != nil:
		l.failAll(done.tickets(), done.err)
	case done.verdict.Report.Passed && t.batch == nil:
		again = l.landBatch(ctx, done)
	case done.verdict.Report.Passed: // a probe, which must not land under the running batch
		again = done.tickets()
		again[0].reason = "it passes alone, and will be tried with the next batch"
	case len(done.links) == 1:
		l.reject(ctx, done.links[0].candidate, done.verdict)
		if wasBatch {
			t.failing = 0
		}
	default:
		again = l.narrow(done)
	}
	t.waiting = slices.Concat(again, t.waiting)
}

// narrow decides how to go on after a batch failed, and returns the tickets for the next one.
func (l *lane) narrow(failed *trial) []*ticket {
	t, tickets, report := &l.trials, failed.tickets(), failed.verdict.Report
	guilty := map[*ticket]bool{}
	if g, err := l.Indexes.GraphFrom(l.codebase, failed.head.tree, failed.tip.tree); err == nil {
		for _, group := range verify.Suspects(g, failed.paths(), report) {
			guilty[tickets[slices.Max(group)]] = true // of two that clash, the earlier one lands
		}
	}
	var rest []*ticket
	for _, ticket := range tickets {
		ticket.reason = "its batch failed " + failedGates(report)
		// On a red head any group fails, so halving would only add runs.
		if (guilty[ticket] || report.HeadRed) && !ticket.suspected {
			ticket.suspected = true
			t.suspects = append(t.suspects, ticket)
		} else {
			rest = append(rest, ticket)
		}
	}
	if t.failing = 0; len(rest) == len(tickets) {
		t.failing = len(tickets)
	}
	return rest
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
	evidence := passed.verdict.evidence()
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
	g, err := l.Indexes.GraphFrom(l.codebase, c.head.tree, c.tip.tree)
	return err == nil && verify.Independent(g, slices.Concat(c.paths()...), state.Paths(moved))
}
