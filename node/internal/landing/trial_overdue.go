package landing

import (
	"slices"
	"time"
)

// reviewInterval is how often a lane looks at its running trials.
const reviewInterval = 200 * time.Millisecond

func (t *trials) running() []*trial {
	if t.batch == nil {
		return slices.Clone(t.probes)
	}
	return append(slices.Clone(t.probes), t.batch)
}

// timelyProbes leaves out those that are overdue, whose number each node's line bounds.
func (t *trials) timelyProbes() (count int) {
	for _, probe := range t.probes {
		if !probe.overdue.Load() {
			count++
		}
	}
	return count
}

// review stops the runs whose verdict nobody could use, and keeps an overdue batch from holding up the queue.
// It refuses no change: only a gate's own timeout does.
func (t *trials) review(withdrawn func(*ticket) bool) {
	for _, run := range t.running() {
		tickets := run.tickets()
		switch {
		case slices.ContainsFunc(tickets, withdrawn) && run == t.batch:
			t.abandon(run)
			t.rest, t.failing = slices.Concat(tickets, t.rest), 0
		case slices.ContainsFunc(tickets, withdrawn):
			t.abandon(run)
			t.due = slices.Concat(tickets, t.due) // where it is answered
		case run != t.batch || !run.overdue.Load():
		case len(tickets) > 1:
			t.abandon(run)
			for _, ticket := range tickets {
				ticket.reason = "its batch took far longer than the gates usually do"
			}
			t.divide(tickets, func(*ticket) bool { return true })
		case !tickets[0].slow: // or it could pass again and again, each time on a head that has moved
			t.remove(run)
			t.probes, t.failing = append(t.probes, run), 0
			tickets[0].reason = "it takes far longer than the gates usually do, so others go on meanwhile"
		}
	}
}

func (t *trials) abandon(run *trial) {
	run.stop()
	t.remove(run)
}
