package landing

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// Gates runs a head's gates on a tree and records what happened as evidence.
type Gates struct {
	NodeID  string
	Runner  *verify.Runner
	Indexes *index.Indexes

	cluster *consensus.Node
	store   *state.Store
}

// Subject is a tree to verify, and the version whose gates apply to it.
type Subject struct {
	Codebase, Changeset string
	BaseVersion         uint64
	Base, Tree          state.Tree
	// Least, if set, raises the policy's evidence profile.
	Least policy.Profile
	// toolless says that no node has the tools for the head's gates.
	toolless bool
}

// changesOnlyGates reports whether the subject touches the gates' definition and nothing else.
func (s Subject) changesOnlyGates() (bool, error) {
	changes, err := s.Base.Diff(s.Tree)
	return len(changes) > 0 && !slices.ContainsFunc(changes, func(c state.Change) bool { return !verify.DefinesGates(c.Path) }), err
}

// verdict is a report, with what it is about. It crosses the wire as JSON.
type verdict struct {
	BaseVersion uint64         `json:"base_version"`
	Tree        []byte         `json:"tree"`
	Profile     policy.Profile `json:"profile"`
	NodeID      string         `json:"node_id"`
	Time        int64          `json:"time"`
	Report      verify.Report  `json:"report"`
}

// Run verifies a subject, on another node if this one has no sandbox. each,
// unless nil, hears of every step: as it ends here, or once the other node is done.
func (g *Gates) Run(ctx context.Context, s Subject, each func(verify.Step)) (*record.Evidence, error) {
	var v verdict
	// Whether the head's gates are broken is not for one node's missing tool to say.
	askAll, err := s.changesOnlyGates()
	if err == nil && !askAll {
		v, err = g.runHere(ctx, s, each)
	}
	if askAll || errors.Is(err, verify.ErrNoSandbox) {
		v, err = g.runOnFirst(ctx, s, []string{g.NodeID}, each)
	}
	return v.evidence(), err
}

// runHere gives a failed step, not an error, for a policy that cannot be read.
func (g *Gates) runHere(ctx context.Context, s Subject, each func(verify.Step)) (verdict, error) {
	rules, err := oversight.PolicyFor(s.Base, s.Tree, s.Least)
	if err != nil {
		step := verify.Step{Name: "policy", Status: verify.Failed, Required: true, Output: err.Error()}
		return g.verdict(s, rules, verify.Report{Steps: []verify.Step{step}}).tell(each), nil
	}
	job, err := g.job(s, rules)
	if err != nil {
		return verdict{}, err
	}
	if onlyGates, err := s.changesOnlyGates(); err != nil {
		return verdict{}, err
	} else if onlyGates {
		report, err := g.runGateChange(ctx, s, job)
		return g.verdict(s, rules, report).tell(each), err
	}
	report, err := g.Runner.Run(ctx, job, each)
	return g.verdict(s, rules, report), err
}

// runGateChange judges a change to the gates alone. If the head cannot pass its own,
// the change is judged by those that it brings: a broken gate would otherwise block its own repair.
func (g *Gates) runGateChange(ctx context.Context, s Subject, job verify.Job) (verify.Report, error) {
	report, err := g.Runner.Run(ctx, job, nil)
	if broken := report.HeadRed || report.Unavailable && s.toolless; err != nil || report.Passed || !broken {
		return report, err
	}
	mended := job
	mended.Base, mended.BaseGraph = job.Tree, job.Graph
	if mended.Policy, err = oversight.PolicyFor(s.Tree, s.Tree, job.Policy.EvidenceProfile); err != nil {
		return report, nil //nolint:nilerr // it mends nothing, so the first verdict stands
	}
	own, err := g.Runner.Run(ctx, mended, nil)
	if err != nil || !own.Passed {
		report.Steps = slices.Clone(report.Steps) // the runner remembers the report
		for _, step := range own.Steps {
			if step.Name = "proposed:" + step.Name; step.Blocks() {
				report.Steps = append(report.Steps, step)
			}
		}
		return report, err
	}
	own.Steps = append(own.Steps, verify.Step{Name: "gates", Status: verify.Skipped,
		Output: "The head fails its own gates, and this change touches only their definition. It was judged by the gates that it brings.\n"})
	return own, nil
}

// builtIn runs the checks that every landing must pass, which need no sandbox.
func (g *Gates) builtIn(codebase string, cand *candidate) (verdict, error) {
	s := Subject{Codebase: codebase, Changeset: cand.changeset.Id, BaseVersion: cand.onto.number, Base: cand.onto.tree, Tree: cand.plan.Tree}
	job, err := g.job(s, cand.policy)
	if err != nil {
		return verdict{}, err
	}
	job.Parsed = cand.filesAsVerified(g.store, codebase)
	steps, err := verify.BuiltIn(job)
	return g.verdict(s, cand.policy, verify.Report{Steps: steps, Passed: !slices.ContainsFunc(steps, verify.Step.Blocks)}), err
}

func (g *Gates) job(s Subject, rules policy.Policy) (verify.Job, error) {
	job := verify.Job{Codebase: s.Codebase, Changeset: s.Changeset, Base: s.Base, Tree: s.Tree, Policy: rules}
	var err error
	if job.BaseGraph, err = g.Indexes.Graph(s.Codebase, s.Base); err != nil {
		return job, err
	}
	job.Graph, err = g.Indexes.GraphFrom(s.Codebase, s.Base, s.Tree)
	return job, err
}

// reach tells what a change to tree can affect. base is a version near it.
func (g *Gates) reach(codebase string, base, tree state.Tree) (verify.Reach, error) {
	symbols, err := g.Indexes.GraphFrom(codebase, base, tree)
	if err != nil {
		return verify.Reach{}, err
	}
	return g.Runner.Reach(codebase, tree, symbols)
}

func (g *Gates) verdict(s Subject, rules policy.Policy, report verify.Report) verdict {
	tree := s.Tree.Hash()
	return verdict{s.BaseVersion, tree[:], rules.EvidenceProfile, g.NodeID, time.Now().UnixMilli(), report}
}
