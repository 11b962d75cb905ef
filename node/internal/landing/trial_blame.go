package landing

import (
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// inquiry is the search for what made a batch fail.
//
// The changes nearest to the failing tests are set aside as suspects, and the
// rest run again; with no such hint, the batch is bisected. Once the rest are
// decided, each suspect is judged alone on the head: by the failure already
// seen if that must repeat, and otherwise by a probe beside the next batch.
type inquiry struct {
	// rest runs with no newcomers, who could make it fail again and again.
	rest []*ticket
	// failing counts the first of rest that are known to fail together.
	failing  int
	suspects []*ticket
	// due are the suspects whose rivals have had their turn.
	due []*ticket
}

// failure is a verdict with the tree that it is about.
type failure struct {
	gates.Verdict
	tree state.Tree
}

// narrow decides how to go on after a batch failed.
func (l *lane) narrow(failed *trial) {
	t, tickets, report := &l.trials, failed.tickets(), failed.verdict.Report
	guilty := map[*ticket]bool{}
	if g, err := l.Indexes.GraphFrom(l.codebase, failed.head.tree, failed.tip.tree); err == nil {
		for _, group := range verify.Suspects(g, failed.paths(), report) {
			guilty[tickets[slices.Max(group)]] = true // of two that clash, the earlier one lands
		}
	}
	for _, ticket := range tickets {
		ticket.reason = "its batch failed " + failedGates(report)
		ticket.failure = &failure{failed.verdict, failed.tip.tree}
	}
	// On a red head any group fails, so halving would only add runs. After a timeout, each half could cost another.
	t.divide(tickets, func(ticket *ticket) bool { return guilty[ticket] || report.HeadRed || report.TimedOut })
}

// divide sets aside the suspects among tickets that fail together, each at most once. With none, it has them bisected.
func (q *inquiry) divide(tickets []*ticket, suspect func(*ticket) bool) {
	var rest []*ticket
	for _, ticket := range tickets {
		if suspect(ticket) && !ticket.suspected {
			ticket.suspected = true
			q.suspects = append(q.suspects, ticket)
		} else {
			rest = append(rest, ticket)
		}
	}
	if q.failing = 0; len(rest) == len(tickets) {
		q.failing = len(tickets)
	}
	q.rest = slices.Concat(rest, q.rest)
}

// spareRepair returns the tickets to turn away when no node could run their trial. A batch that ends with
// a change to the gates gets another try with that change first, and so alone: it may be the cause or the cure.
func (q *inquiry) spareRepair(unable *trial) (refused []*ticket) {
	tickets := unable.tickets()
	last := len(tickets) - 1
	if last == 0 || !endsBatch(unable.chain) {
		return tickets
	}
	q.rest, q.failing = slices.Concat(tickets[last:], tickets[:last], q.rest), 0
	return nil
}

// knownFailure returns the verdict on a chain of one change, if the batch that it failed in has given it already.
func (l *lane) knownFailure(c *chain) (gates.Verdict, bool) {
	// A change to the gates may be a repair, which it is judged as only when it is alone.
	if len(c.links) != 1 || c.links[0].ticket.failure == nil || endsBatch(c) {
		return gates.Verdict{}, false
	}
	earlier := c.links[0].ticket.failure
	if earlier.Profile != c.links[0].policy.EvidenceProfile {
		return gates.Verdict{}, false
	}
	differences, err := earlier.tree.Diff(c.tip.tree)
	if err != nil {
		return gates.Verdict{}, false
	}
	reach, err := l.Gates.Reach(l.codebase, c.head.tree, c.tip.tree)
	if err != nil {
		return gates.Verdict{}, false
	}
	known, stands := earlier.Verdict, false
	known.BaseVersion = c.head.number
	known.Report, stands = reach.StillFails(earlier.Report, c.paths()[0], state.Paths(differences))
	return known, stands
}
