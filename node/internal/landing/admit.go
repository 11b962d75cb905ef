package landing

import (
	"context"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/landing/schedule"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// route adds a candidate to the chain if it needs no run of the gates, and otherwise returns it as an arrival
// for the schedule. If it does neither, the ticket is answered, or must be tried again on a later chain.
func (l *lane) route(ctx context.Context, c *chain, cand *candidate) (arrival *schedule.Arrival, again bool) {
	t, untested := cand.ticket, !cand.changeset.Evidence.GetPassed()
	covered, err := l.evidenceCovers(cand)
	// A change that fails the built-in checks by itself must not cost a batch its run.
	needsCheck := covered && !verifiedAsIs(cand) || untested
	var checked gates.Verdict
	if err == nil && needsCheck {
		checked, err = l.checkBuiltIn(cand)
	}
	failed := needsCheck && !checked.Report.Passed
	switch {
	case err != nil:
	case failed && len(c.commits) > 0:
		return nil, true
	case failed:
		l.reject(ctx, cand, checked)
	case !covered:
		return &schedule.Arrival{Ticket: t.key(), Reason: whyRun(cand), Untested: untested}, false
	case untested:
		t.steps = checked.Report.Steps
		err = c.add(cand, checked.Evidence())
	default:
		// Its own run of the gates says more than the built-in checks alone.
		err = c.add(cand, nil)
	}
	if err != nil {
		l.answer(t, Outcome{}, err)
	}
	return nil, false
}

func (l *lane) checkBuiltIn(cand *candidate) (gates.Verdict, error) {
	subject := gates.Subject{Codebase: l.codebase, Changeset: cand.changeset.Id, BaseVersion: cand.onto.number, Base: cand.onto.tree, Tree: cand.plan.Tree}
	parsed := cand.filesAsVerified(l.Store, l.codebase) || cand.filesKnownToParse(l.Store, l.codebase)
	return l.Gates.BuiltIn(subject, cand.policy, parsed)
}

// verifiedAsIs reports that the gates passed on the very tree that would land,
// under the profile that holds now.
func verifiedAsIs(cand *candidate) bool {
	evidence := cand.changeset.Evidence
	return evidence.GetPassed() &&
		gitobj.HashFrom(evidence.Tree) == cand.plan.Tree.Hash() &&
		evidence.Profile == string(cand.policy.EvidenceProfile)
}

// filesAsVerified reports that each file would change from and to the very text
// that Verify saw, so that parsing it again could find nothing new.
func (cand *candidate) filesAsVerified(store *state.Store, codebase string) bool {
	evidence := cand.changeset.Evidence
	if !evidence.GetPassed() || len(cand.plan.Both) > 0 {
		return false
	}
	verifiedOn, err := store.VersionTree(codebase, evidence.BaseVersion)
	return err == nil && !slices.ContainsFunc(cand.plan.Changes, func(c gitobj.Change) bool {
		then, err := verifiedOn.File(c.Path)
		return err != nil || then != c.Before
	})
}

// filesKnownToParse reports that each file would land as the very text in which the asking node found no error.
func (cand *candidate) filesKnownToParse(store *state.Store, codebase string) bool {
	submitted := store.Tree(codebase, gitobj.HashFrom(cand.changeset.Tree))
	return cand.ticket.Parses && len(cand.plan.Both) == 0 && !slices.ContainsFunc(cand.plan.Changes, func(c gitobj.Change) bool {
		file, err := submitted.File(c.Path)
		return err != nil || file != c.After
	})
}

// evidenceCovers decides whether a candidate may land without a run of the gates.
func (l *lane) evidenceCovers(cand *candidate) (bool, error) {
	profile, evidence := cand.policy.EvidenceProfile, cand.changeset.Evidence
	// The result of the running batch must still hold once this has landed.
	var others []string
	batch, batchRuns := l.schedule.Batch()
	if batchRuns {
		others = slices.Concat(l.runs[batch].paths()...)
	}
	switch {
	case profile == policy.Structural && !l.schedule.Exclusive():
		return true, nil
	case verifiedAsIs(cand) && !batchRuns:
		return true, nil
	case profile == policy.Strict || cand.needsOwnTests() || !evidence.GetPassed() || policy.Profile(evidence.Profile).Below(profile) || l.schedule.Exclusive():
		return false, nil
	}
	verifiedOn, err := l.Store.VersionTree(l.codebase, evidence.BaseVersion)
	if err != nil {
		return false, err
	}
	since, err := verifiedOn.Diff(cand.onto.tree)
	if err != nil {
		return false, err
	}
	others = slices.Concat(others, gitobj.Paths(since))
	ours := gitobj.Paths(cand.plan.Changes)
	if slices.ContainsFunc(others, verify.DefinesGates) || slices.ContainsFunc(ours, verify.DefinesGates) {
		return false, nil
	}
	reach, err := l.Gates.Reach(l.codebase, cand.onto.tree, cand.plan.Tree)
	return err == nil && reach.Independent(ours, others), err
}

// whyRun tells people why evidenceCovers said no.
func whyRun(cand *candidate) string {
	evidence := cand.changeset.Evidence
	switch {
	case !evidence.GetPassed():
		return "its gates have not run yet"
	case cand.needsOwnTests():
		return "it was merged with another edit to " + cand.plan.Combined[0].String() + ", and that tree has not been tested"
	case cand.policy.EvidenceProfile == policy.Strict:
		return "the evidence profile is strict, and the tree that would land has not been verified"
	case evidence.BaseVersion == cand.onto.number:
		return "it may interact with the batch that was being verified"
	}
	return "it passed on " + state.VersionName(evidence.BaseVersion) + ", and may interact with what has landed since"
}
