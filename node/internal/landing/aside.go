package landing

import (
	"context"
	"errors"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
)

// A merge of texts can take seconds. The lane waits only briefly for one, and then goes on without its ticket.
// The merge goes on aside, and the ticket rejoins the line with the merged texts in its memo.

// mergePatience is how long the lane first waits. It doubles each time that a ticket has gone aside, so that
// changes which keep landing in the same file cannot keep that ticket out for ever.
const mergePatience = 100 * time.Millisecond

// errAside says that a ticket has left the lane, to which it comes back by itself.
var errAside = errors.New("the merge goes on aside")

// merging is a merge that has a goroutine of its own.
type merging struct {
	stop context.CancelFunc
	done chan struct{}
	// These two are set before done closes.
	plan rebase.Plan
	err  error
}

// plan merges what a ticket changed since base onto a tip.
func (l *lane) plan(ctx context.Context, t *ticket, base, ours, tip gitobj.Tree) (rebase.Plan, error) {
	rules := l.mergeRules(l.codebase, tip)
	plan, err := rebase.NewPlan(l.Indexes, l.codebase, base, ours, tip, rules.OnlyFrom(t.memo))
	if !errors.Is(err, rebase.ErrNotInMemo) {
		return plan, err
	}
	wanted, stop := context.WithCancel(ctx)
	m := &merging{stop: stop, done: make(chan struct{})}
	l.background.Go(func() {
		defer close(m.done)
		defer stop()
		m.plan, m.err = rebase.NewPlan(l.Indexes, l.codebase, base, ours, tip, rules.Remembering(t.memo).Until(wanted))
	})
	select {
	case <-m.done:
		return m.plan, m.err
	case <-time.After(mergePatience << len(t.asides)):
		t.asides = append(t.asides, m)
		l.background.Go(func() { l.awaitAside(t, m) })
		return rebase.Plan{}, errAside
	}
}

// awaitAside brings a ticket back to the lane, or stops its merge once nobody waits for it.
func (l *lane) awaitAside(t *ticket, m *merging) {
	checks := time.NewTicker(checkInterval)
	defer checks.Stop()
	for {
		select {
		case <-m.done:
			l.retry([]*ticket{t}) // any error comes again there
			return
		case <-checks.C:
			if t.callers.Load() == 0 || l.withdrawn(t) {
				m.stop()
				// A caller that is left, or has just come, asks again.
				l.answer(t, Outcome{}, context.Canceled)
				return
			}
		}
	}
}
