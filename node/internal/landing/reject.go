package landing

import (
	"context"
	"fmt"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

const (
	maxVersionsSearched = 200
	maxVersionsNamed    = 5
)

// reject records that a candidate failed on the head, and tells its author which landed change it clashes with.
func (l *lane) reject(ctx context.Context, cand *candidate, failure gates.Verdict) {
	evidence := failure.Evidence()
	err := l.recordEvidence(ctx, cand, evidence)
	if err != nil {
		l.answer(cand.ticket, Outcome{}, err)
		return
	}
	l.counts.Rejected++
	outcome := Outcome{Steps: failure.Report.Steps, Rivals: l.describeCause(cand, failure.Report)}
	l.answer(cand.ticket, outcome, fault.Coded(fault.Precondition, policy.ValidationFailed,
		"%s%sYour session is now on the head: fix it, then Submit and Verify again", gates.DescribeFailure(evidence), outcome.Rivals))
}

// describeCause names the landed changes that a failure may come from.
func (l *lane) describeCause(cand *candidate, report verify.Report) string {
	if report.HeadRed {
		return "The head is already red: it fails without your change too. A change that makes the gate pass lands as usual.\n"
	}
	return l.DescribeCombined(l.codebase, cand.onto.number, cand.combined()) + l.describeLanded(cand, report)
}

// describeLanded names, of the changes that landed since the candidate last passed, those nearest to what failed.
func (l *lane) describeLanded(cand *candidate, report verify.Report) string {
	since := max(cand.changeset.BaseVersion, cand.changeset.Evidence.GetBaseVersion())
	var landed []*record.Version
	var paths [][]string
	for number := cand.onto.number; number > since && len(landed) < maxVersionsSearched; number-- {
		version, err := l.Store.Version(l.codebase, number)
		if err != nil {
			break
		}
		var edited []string
		for _, edit := range version.Edits {
			edited = append(edited, string(edit.Path))
		}
		landed, paths = append(landed, version), append(paths, edited)
	}
	var nearest []int
	if g, err := l.Indexes.GraphFrom(l.codebase, cand.onto.tree, cand.plan.Tree); err == nil {
		nearest = verify.Rivals(g, paths, report)
	}
	label := "It may clash with"
	switch {
	case len(nearest) == 0:
		label = "Landed meanwhile:"
		for i := range landed {
			nearest = append(nearest, i)
		}
	case len(nearest) == 1 && cand.changeset.Evidence.GetPassed():
		label = "It passed alone, and most likely clashes with"
	}
	var lines strings.Builder
	for _, i := range nearest[:min(len(nearest), maxVersionsNamed)] {
		fmt.Fprintf(&lines, "%s %s by %s (%.100s)\n", label, state.VersionName(landed[i].Number), landed[i].Agent, oneLine(landed[i].Intent))
	}
	return lines.String()
}
