package landing

import (
	"slices"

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
	verdict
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
	var rest []*ticket
	for _, ticket := range tickets {
		ticket.reason = "its batch failed " + failedGates(report)
		if !report.Unavailable {
			ticket.failure = &failure{failed.verdict, failed.tip.tree}
		}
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
	t.rest = slices.Concat(rest, t.rest)
}

// knownFailure returns the verdict on a chain of one change, if the batch that it failed in has given it already.
func (l *lane) knownFailure(c *chain) (verdict, bool) {
	if len(c.links) != 1 || c.links[0].ticket.failure == nil {
		return verdict{}, false
	}
	earlier := c.links[0].ticket.failure
	if earlier.Profile != c.links[0].policy.EvidenceProfile {
		return verdict{}, false
	}
	differences, err := earlier.tree.Diff(c.tip.tree)
	if err != nil {
		return verdict{}, false
	}
	reach, err := l.Gates.reach(l.codebase, c.head.tree, c.tip.tree)
	if err != nil {
		return verdict{}, false
	}
	known, stands := earlier.verdict, false
	known.BaseVersion = c.head.number
	known.Report, stands = reach.StillFails(earlier.Report, c.paths()[0], state.Paths(differences))
	return known, stands
}
