package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/client"
)

// Limits bound an item and a run. Zero is no limit, but for Attempts, where it is the node's default, and for Decision.
type Limits struct {
	// For one attempt. Silence is how long an agent may send nothing.
	Turns         uint32
	Time, Silence time.Duration
	// Decision is how long an attempt keeps its worker while it waits for a grant or an approval.
	Decision time.Duration
	// For an item that has no limits of its own. Costs are in US dollars, as agents report them.
	Attempts uint32
	Cost     float64

	RunTurns, RunAttempts uint32
	RunTime               time.Duration
	RunCost               float64
}

func counted(n uint32, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// ending is why an attempt ends, and what that means for its item.
type ending struct {
	outcome client.Outcome
	reason  string
	// fatal marks what the next attempt would meet too, whatever its item. It ends the run.
	fatal bool
}

func (e *ending) Error() string { return e.reason }

func failed(format string, args ...any) *ending {
	return &ending{outcome: client.OutcomeFailed, reason: fmt.Sprintf(format, args...)}
}

func needsPerson(format string, args ...any) *ending {
	return &ending{outcome: client.OutcomeWaiting, reason: fmt.Sprintf(format, args...)}
}

func interrupted(format string, args ...any) *ending {
	return &ending{outcome: client.OutcomeInterrupted, reason: fmt.Sprintf(format, args...)}
}

func fatal(format string, args ...any) *ending {
	return &ending{outcome: client.OutcomeInterrupted, reason: fmt.Sprintf(format, args...), fatal: true}
}

var (
	// errLanded has no outcome of its own, since the node knows.
	errLanded = interrupted("")
	errSplit  = &ending{outcome: client.OutcomeSplit, reason: "the agent left the work to the item's parts"}
	errPaused = interrupted("agents were paused")
)

func endingOf(err error) *ending {
	if e, ok := errors.AsType[*ending](err); ok {
		return e
	}
	return failed("%s", messageOf(err))
}

// maxBarren attempts in a row with no change show a broken agent, which would else use up every item's attempts.
const maxBarren = 10

// budget is what a run has used.
type budget struct {
	limits Limits
	// spent ends, with an *ending, when the attempts under way must stop. closed ends when no more may start.
	spent, closed context.Context
	spend         context.CancelCauseFunc
	close         context.CancelFunc

	mu              sync.Mutex
	reserved, turns uint32
	barren          int
	total           Summary
	failure         error
}

func newBudget(limits Limits) *budget {
	b := &budget{limits: limits}
	b.spent, b.spend = context.WithCancelCause(context.Background())
	b.closed, b.close = context.WithCancel(b.spent)
	if limits.RunTime > 0 {
		timer := time.AfterFunc(limits.RunTime, func() { b.spend(needsPerson("the run passed its limit of %s (--run-time)", limits.RunTime)) })
		context.AfterFunc(b.spent, func() { timer.Stop() })
	}
	return b
}

// reserve reports whether a worker may claim another item.
func (b *budget) reserve() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.limits.RunAttempts > 0 && b.reserved >= b.limits.RunAttempts {
		return false
	}
	b.reserved++
	return b.closed.Err() == nil
}

// takeTurn returns why the run allows no further turn, if it does not.
func (b *budget) takeTurn() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	limit := b.limits.RunTurns
	if limit > 0 && b.turns >= limit {
		return needsPerson("the run passed its limit of %s (--run-turns)", counted(limit, "turn"))
	}
	if b.turns++; b.turns == limit {
		b.total.Stopped = fmt.Sprintf("it reached its limit of %s (--run-turns)", counted(limit, "turn"))
		b.close()
	}
	return nil
}

func (b *budget) charge(cost float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.total.Cost += cost; b.limits.RunCost > 0 && b.total.Cost >= b.limits.RunCost {
		b.spend(needsPerson("the run passed its limit of $%.2f (--run-cost)", b.limits.RunCost))
	}
}

// record counts an attempt that has ended.
func (b *budget) record(end *ending, landed, changed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.total.Attempts++; b.total.Attempts == int(b.limits.RunAttempts) {
		b.total.Stopped = fmt.Sprintf("it reached its limit of %s (--run-attempts)", counted(b.limits.RunAttempts, "attempt"))
	}
	if landed {
		b.total.Landed++
	}
	switch {
	case end.fatal:
		b.failLocked(end)
	case landed || changed || end.outcome == client.OutcomeSplit:
		b.barren = 0
	case end.outcome != client.OutcomeInterrupted && b.spent.Err() == nil:
		if b.barren++; b.barren >= maxBarren {
			b.failLocked(fmt.Errorf("%d attempts in a row have changed nothing, so check the agent and its key. In the last, %w", maxBarren, end))
		}
	}
}

// fail ends the run once the attempts under way have ended.
func (b *budget) fail(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failLocked(err)
}

func (b *budget) failLocked(err error) {
	if b.failure == nil {
		b.failure = err
	}
	b.close()
}

func (b *budget) summary() (Summary, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	total := b.total
	if cause := context.Cause(b.spent); cause != nil {
		total.Stopped = cause.Error()
	}
	return total, b.failure
}
