package landing

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/landing/schedule"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// checkInterval is how often a lane looks for runs that are overdue or no longer wanted.
const checkInterval = 200 * time.Millisecond

// run is one run of the gates on a chain's tip.
type run struct {
	*chain
	id   schedule.RunID
	stop context.CancelFunc

	// The run's goroutine sets these. The lane reads the last two once it has the run back.
	overdue atomic.Bool
	verdict gates.Verdict
	err     error
}

// slotWait is the wait for a free slot on any node. The zero value never ends.
type slotWait struct {
	ended <-chan struct{}
	stop  context.CancelFunc
}

// step gives the schedule an event, and carries out its actions until none has an answer.
func (l *lane) step(ctx context.Context, event schedule.Event) {
	for event != nil {
		actions := l.schedule.Step(schedule.Now{Time: time.Now(), FreeSlot: l.Gates.FreeHere()}, event)
		event = nil
		for _, action := range actions {
			event = l.perform(ctx, action)
		}
	}
	l.status.Store(&Status{Entries: l.schedule.Places(), Counts: l.counts})
}

// perform carries out an action, and returns its answer if it has one.
func (l *lane) perform(ctx context.Context, action schedule.Action) schedule.Event {
	switch a := action.(type) {
	case schedule.Start:
		return l.start(ctx, a)
	case schedule.Land:
		return l.land(ctx, l.runs[a.Run])
	case schedule.Return:
		l.recordPass(ctx, l.runs[a.Run])
	case schedule.Stop:
		l.runs[a.Run].stop()
		delete(l.runs, a.Run)
	case schedule.Reject:
		r := l.runs[a.Run]
		l.reject(ctx, r.commits[0].candidate, r.verdict)
	case schedule.GiveUp:
		r := l.runs[a.Run]
		err := r.err
		if err == nil {
			err = gates.NoNodeCan(r.verdict.Evidence())
		}
		l.failAll(r.tickets(), err)
	case schedule.AwaitSlot:
		waiting, stop := context.WithTimeout(ctx, a.Timeout)
		l.slotWait = slotWait{ended: waiting.Done(), stop: stop}
		l.background.Go(func() {
			defer stop()
			l.Gates.AwaitFreeSlot(waiting)
		})
	case schedule.StopWaiting:
		l.slotWait.stop()
		l.slotWait = slotWait{}
	}
	return nil
}

// start merges the offered tickets onto the head, and starts the gates on those that fit.
func (l *lane) start(ctx context.Context, offer schedule.Start) schedule.Started {
	tickets := l.lookUp(offer.Tickets)
	c, err := l.newChain()
	if err != nil {
		l.failAll(tickets, err)
		return schedule.Started{}
	}
	var started schedule.Started
	for _, t := range tickets {
		// What follows a change to the gates must pass the new ones.
		later := len(c.commits) >= offer.Limit || c.full() || c.changesGates()
		if !later {
			later = l.addToChain(ctx, c, t, nil)
		}
		if later {
			started.Later = append(started.Later, t.key())
		}
	}
	if len(c.commits) == 0 {
		return started
	}
	if known, ok := l.knownFailure(c); ok {
		l.reject(ctx, c.commits[0].candidate, known)
		return started
	}
	l.runGates(ctx, offer.Run, c)
	started.Running = keys(c.tickets())
	started.ChangesGates = c.changesGates()
	return started
}

// addToChain adds a ticket to the chain, answers it, sets it aside, or reports that it must wait for a later chain.
func (l *lane) addToChain(ctx context.Context, c *chain, t *ticket, evidence *record.Evidence) (later bool) {
	cand, later := l.prepare(ctx, c, t)
	if cand == nil {
		return later
	}
	err := c.add(cand, evidence)
	if err != nil {
		l.answer(t, Outcome{}, err)
	}
	return false
}

// runGates starts a run, which comes back on the channel finished.
func (l *lane) runGates(ctx context.Context, id schedule.RunID, c *chain) {
	running, stop := context.WithCancel(ctx)
	r := &run{chain: c, id: id, stop: stop}
	l.runs[id] = r
	l.counts.Runs++
	subject := gates.Subject{
		Codebase: l.codebase, Changeset: c.commits[len(c.commits)-1].changeset.Id,
		BaseVersion: c.head.number, Base: c.head.tree, Tree: c.tip.tree, Least: c.leastProfile(),
		Overdue: func() { r.overdue.Store(true) },
	}
	// An operator backs one change, and not those that share its batch.
	if len(c.commits) == 1 {
		subject.Backing = c.commits[0].backing
	}
	l.background.Go(func() {
		defer stop()
		r.verdict, r.err = l.Gates.RunAnywhere(running, subject)
		select {
		case l.finished <- r:
		case <-ctx.Done():
		}
	})
}

// recordPass makes a run the evidence of its one change, which then asks to land like any that was verified.
func (l *lane) recordPass(ctx context.Context, passed *run) {
	cand := passed.commits[0].candidate
	err := l.recordEvidence(ctx, cand, passed.verdict.Evidence())
	// If the submission has been closed or replaced, the next try says so.
	if err != nil && !state.Refused(err, record.Refusal_REFUSAL_STALE) {
		l.answer(cand.ticket, Outcome{}, err)
		return
	}
	l.retry(passed.tickets())
}

func (l *lane) recordEvidence(ctx context.Context, cand *candidate, evidence *record.Evidence) error {
	return l.log.Do(ctx, &record.Command{Codebase: l.codebase, Action: &record.Command_RecordEvidence{
		RecordEvidence: &record.RecordEvidence{ChangesetId: cand.changeset.Id, Submission: cand.changeset.Submission, Evidence: evidence},
	}})
}

func (l *lane) checkRuns() schedule.Checked {
	var checked schedule.Checked
	if l.schedule.WantsIdleNode(time.Now()) {
		checked.IdleNode = l.Gates.HasIdleNode()
	}
	for id, r := range l.runs {
		if r.overdue.Load() {
			checked.Overdue = append(checked.Overdue, id)
		}
		for _, t := range r.tickets() {
			if l.withdrawn(t) {
				checked.Withdrawn = append(checked.Withdrawn, t.key())
			}
		}
	}
	return checked
}

// finish tells the schedule how a run ended.
func (l *lane) finish(ctx context.Context, r *run) {
	if l.runs[r.id] == nil {
		return // it was stopped, and its tickets have gone on
	}
	defer delete(l.runs, r.id)
	report := r.verdict.Report
	l.counts.Flakes += len(report.Flaky)
	event := schedule.Finished{Run: r.id, Overdue: r.overdue.Load()}
	var failed *failedBatch
	switch {
	case r.err != nil:
		event.Result = schedule.Errored
	case report.Passed:
		event.Result = schedule.Passed
	case report.Unavailable:
		event.Result = schedule.Unavailable
	case len(r.commits) == 1:
		event.Result = schedule.Failed
	default:
		event.Result = schedule.Failed
		event.Failure = l.traceFailure(r)
		failed = &failedBatch{r.verdict, r.tip.tree}
	}
	for _, t := range r.tickets() {
		t.failedIn = failed
		if report.Passed {
			t.steps = report.Brief()
		}
	}
	l.step(ctx, event)
}

// land lands all the changes of a run that passed, or none: a part of them was never
// verified. They are merged anew, since independent changes may have landed meanwhile.
func (l *lane) land(ctx context.Context, passed *run) schedule.Landed {
	tickets := passed.tickets()
	c, err := l.newChain()
	if err != nil {
		l.failAll(tickets, err)
		return schedule.Landed{}
	}
	evidence := passed.verdict.Evidence()
	var left []*ticket
	for _, t := range tickets {
		later := l.addToChain(ctx, c, t, evidence)
		if later {
			left = append(left, t)
		}
	}
	if len(c.commits) < len(tickets) {
		return schedule.Landed{Again: keys(slices.Concat(c.tickets(), left))}
	}
	if !l.stillHolds(passed, c) {
		return schedule.Landed{Again: keys(tickets), Overtaken: true}
	}
	stale := l.commit(ctx, c)
	return schedule.Landed{Again: keys(stale)}
}

// stillHolds reports whether a run's pass covers the chain that is about to land. A change that landed
// during the run was found independent on a tree without the chain, which may have begun to use it.
func (l *lane) stillHolds(passed *run, c *chain) bool {
	if c.tip.tree.Hash() == passed.tip.tree.Hash() {
		return true
	}
	moved, err := passed.head.tree.Diff(c.head.tree)
	if err != nil || c.leastProfile() == policy.Strict || slices.ContainsFunc(c.commits, pending.needsOwnTests) {
		return false
	}
	reach, err := l.Gates.Reach(l.codebase, c.head.tree, c.tip.tree)
	return err == nil && reach.Independent(slices.Concat(c.paths()...), gitobj.Paths(moved))
}
