package landing

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/landing/schedule"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// ticket is one submission's place in a lane, shared by all who ask for it.
type ticket struct {
	Request
	done chan struct{}
	// These two are set before done closes. An interrupted ticket has no reply: its callers ask whoever leads again.
	reply       reply
	interrupted bool

	// callers counts those who wait for it.
	callers atomic.Int32
	// memo belongs to the last of asides until that has ended, and otherwise to the lane.
	memo   rebase.Memo
	asides []*merging

	// steps are those of the queue's last check of it that passed.
	steps []verify.Step
	// failedIn is set if the ticket's last run was a batch that failed.
	failedIn *failedBatch
}

func (r Request) key() schedule.Ticket {
	return schedule.Ticket{Changeset: r.Changeset, Submission: r.Submission}
}

func keys(tickets []*ticket) []schedule.Ticket {
	keys := make([]schedule.Ticket, len(tickets))
	for i, t := range tickets {
		keys[i] = t.key()
	}
	return keys
}

// lane lands one codebase's changesets during one term. One goroutine runs it,
// and nothing else moves that codebase's head.
type lane struct {
	Config
	codebase   string
	term       *consensus.Term
	log        state.Log
	mergeRules func(codebase string, head gitobj.Tree) rebase.Rules
	wake       chan struct{}
	stop       context.CancelFunc
	ended      chan struct{}
	finished   chan *run
	status     atomic.Pointer[Status]

	// Only the lane's goroutine uses these.
	schedule   schedule.Schedule
	runs       map[schedule.RunID]*run
	slotWait   slotWait
	counts     Counts
	background sync.WaitGroup

	mu      sync.Mutex
	tickets map[schedule.Ticket]*ticket
	waiting []*ticket
}

func newLane(cfg Config, codebase string, term *consensus.Term) *lane {
	return &lane{
		Config:     cfg,
		codebase:   codebase,
		term:       term,
		log:        term.Append,
		mergeRules: cfg.MergeRules,
		wake:       make(chan struct{}, 1),
		ended:      make(chan struct{}),
		finished:   make(chan *run),
		runs:       map[schedule.RunID]*run{},
		tickets:    map[schedule.Ticket]*ticket{},
	}
}

func (l *lane) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer l.background.Wait()
	defer close(l.ended)
	defer cancel()
	checks := time.NewTicker(checkInterval)
	defer checks.Stop()
	for {
		var check <-chan time.Time
		if len(l.runs) > 0 {
			check = checks.C
		}
		select {
		case <-ctx.Done():
			return
		case <-l.term.Done():
			return
		case <-l.wake:
			needRun := l.landWaiting(ctx)
			l.step(ctx, schedule.Joined{Arrivals: needRun})
		case r := <-l.finished:
			l.finish(ctx, r)
		case <-check:
			l.step(ctx, l.checkRuns())
		case <-l.slotWait.ended:
			l.slotWait = slotWait{}
			l.step(ctx, schedule.WaitEnded{})
		}
	}
}

func (l *lane) enqueue(req Request) *ticket {
	key := req.key()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tickets[key] == nil {
		l.tickets[key] = &ticket{Request: req, done: make(chan struct{}), memo: rebase.Memo{}}
		l.waiting = append(l.waiting, l.tickets[key])
		l.signal()
	}
	return l.tickets[key]
}

func (l *lane) lookUp(keys []schedule.Ticket) []*ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	tickets := make([]*ticket, len(keys))
	for i, key := range keys {
		tickets[i] = l.tickets[key]
	}
	return tickets
}

// retry puts tickets back at the front of the line.
func (l *lane) retry(tickets []*ticket) {
	if len(tickets) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = slices.Concat(tickets, l.waiting)
	l.signal()
}

func (l *lane) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// answer ends a ticket, whatever the error: nothing else would while the term lasts.
func (l *lane) answer(t *ticket, outcome Outcome, err error) {
	t.reply.Outcome = outcome
	if errors.Is(err, consensus.ErrNotLeader) || errors.Is(err, context.Canceled) || errors.Is(err, state.ErrClosed) {
		t.interrupted = true
	} else if stopped, ok := errors.AsType[*oversight.Stopped](err); ok {
		t.reply.Stops = stopped.Stops
	} else if refusal, ok := errors.AsType[*fault.Error](err); ok {
		t.reply.Fault = refusal
	} else if errors.Is(err, consensus.ErrDiskFull) {
		t.reply.Fault = &fault.Error{Kind: fault.Limit, Message: err.Error()}
	} else if err != nil {
		l.Logger.Error("cannot land a changeset", "codebase", l.codebase, "changeset", t.Changeset, "error", err)
		t.reply.Fault = &fault.Error{Kind: fault.Internal, Message: "the leader could not land the changeset: " + err.Error()}
	}
	l.mu.Lock()
	delete(l.tickets, t.key())
	l.mu.Unlock()
	close(t.done)
}

func (l *lane) failAll(tickets []*ticket, err error) {
	for _, t := range tickets {
		l.answer(t, Outcome{}, err)
	}
}

// landWaiting lands, in one entry, the waiting tickets that need no run of the gates, and returns those that do.
func (l *lane) landWaiting(ctx context.Context) (needRun []schedule.Arrival) {
	l.mu.Lock()
	tickets := l.waiting
	l.waiting = nil
	l.mu.Unlock()

	c, err := l.newChain()
	if err != nil {
		l.failAll(tickets, err)
		return nil
	}
	var later []*ticket
	for _, t := range tickets {
		if c.full() {
			later = append(later, t)
			continue
		}
		cand, again := l.prepare(ctx, c, t)
		if cand != nil {
			var arrival *schedule.Arrival
			arrival, again = l.route(ctx, c, cand)
			if arrival != nil {
				needRun = append(needRun, *arrival)
			}
		}
		if again {
			later = append(later, t)
		}
	}
	stale := l.commit(ctx, c)
	l.retry(slices.Concat(stale, later))
	return needRun
}

// prepare merges a ticket's submission onto the chain. If it returns no
// candidate, the ticket is answered or has gone aside, or must be tried again on a later chain.
func (l *lane) prepare(ctx context.Context, c *chain, t *ticket) (cand *candidate, again bool) {
	changeset, err := l.Store.Changeset(l.codebase, t.Changeset)
	switch {
	case err != nil:
	case t.outdatedBy(changeset):
		err = fault.New(fault.Precondition, "the submission was closed or replaced while it waited: Verify and Merge the latest one")
	case changeset.State == state.Merged:
		l.answer(t, Outcome{Version: changeset.LandedVersion}, nil)
		return nil, false
	default:
		if err = Ready(changeset); err == nil {
			cand, err = l.merge(ctx, c, t, changeset)
		}
	}
	if errors.Is(err, errAside) {
		return nil, false
	}
	if err == nil && cand.plan.Clean() {
		return cand, false
	}
	// Only what has landed may be the reason for turning a change away.
	if len(c.commits) > 0 {
		return nil, true
	}
	l.answer(t, Outcome{Conflict: err == nil}, err)
	return nil, false
}

func (t *ticket) outdatedBy(changeset *record.Changeset) bool {
	return changeset.GetSubmission() != t.Submission || changeset.State == state.Closed
}

// withdrawn reports that a ticket's submission has been closed or replaced.
func (l *lane) withdrawn(t *ticket) bool {
	changeset, err := l.Store.Changeset(l.codebase, t.Changeset)
	return err == nil && t.outdatedBy(changeset)
}

// Ready refuses a submission that may not be merged yet.
func Ready(changeset *record.Changeset) error {
	switch {
	case changeset.State == state.Rejected:
		return fault.Coded(fault.Precondition, policy.ValidationFailed, "%sFix it, then Submit and Verify again", gates.DescribeFailure(changeset.Evidence))
	case changeset.State == state.Submitted && !changeset.GatesAtMerge:
		return fault.Coded(fault.Precondition, policy.NotReady, "the submission has not been verified: call Verify, then Merge")
	}
	return nil
}

// commit proposes a chain and answers its tickets. If what the chain assumed no
// longer holds, it returns them instead, to be merged afresh.
func (l *lane) commit(ctx context.Context, c *chain) (stale []*ticket) {
	if len(c.commits) == 0 {
		return nil
	}
	err := c.propose(ctx, l.log)
	if state.Refused(err, record.Refusal_REFUSAL_STALE) {
		return c.tickets()
	}
	if err != nil {
		l.failAll(c.tickets(), err)
		return nil
	}
	for _, p := range c.commits {
		l.answer(p.ticket, Outcome{Version: p.version.Number, Steps: p.ticket.steps}, nil)
	}
	return nil
}
