package landing

import (
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/landing/schedule"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// failedBatch is the verdict on a batch, with the tree that it is about.
type failedBatch struct {
	gates.Verdict
	tree gitobj.Tree
}

// traceFailure finds which changes of a failed batch are nearest to what failed.
func (l *lane) traceFailure(r *run) schedule.Failure {
	report := r.verdict.Report
	failure := schedule.Failure{Gates: failedGates(report), HeadRed: report.HeadRed, TimedOut: report.TimedOut}
	if g, err := l.Indexes.GraphFrom(l.codebase, r.head.tree, r.tip.tree); err == nil {
		failure.Nearest = verify.Suspects(g, r.paths(), report)
	}
	return failure
}

func failedGates(report verify.Report) string {
	var names []string
	for _, step := range report.Steps {
		if step.Blocks() {
			names = append(names, step.Name)
		}
	}
	return strings.Join(names, ", ")
}

// knownFailure returns the verdict on a chain of one change, if the batch that it failed in has given it already.
func (l *lane) knownFailure(c *chain) (gates.Verdict, bool) {
	// A change to the gates may repair them, and only a run of it alone can show that.
	if len(c.commits) != 1 || c.commits[0].ticket.failedIn == nil || c.changesGates() {
		return gates.Verdict{}, false
	}
	earlier := c.commits[0].ticket.failedIn
	if earlier.Profile != c.commits[0].policy.EvidenceProfile {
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
	known.Report, stands = reach.StillFails(earlier.Report, c.paths()[0], gitobj.Paths(differences))
	return known, stands
}
