package landing

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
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
	// Backing is what an operator has to do with the change. It counts only if that touches the gates' definition.
	Backing oversight.Backing

	// proposed asks for the gates that Tree brings, in place of Base's.
	proposed bool
	// overdue, if set, is called when the run has taken far longer than usual.
	overdue func()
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

// Run verifies a subject, on another node if this one cannot. each, unless nil, hears of
// every step: as it passes here, or else once the verdict is known.
//
// Evidence that is Unavailable says that no node could run the gates. It must not be
// recorded against a change, and each does not hear of it as that change's failure.
func (g *Gates) Run(ctx context.Context, s Subject, each func(verify.Step)) (*record.Evidence, error) {
	out := stream{each: each}
	v, err := g.judge(ctx, s, []string{g.NodeID}, &out)
	if err != nil {
		return nil, err
	}
	if !v.Report.Unavailable || s.Base.Hash() == s.Tree.Hash() {
		out.finish(v.Report)
	}
	return v.evidence(), nil
}

// NoNodeCan is the answer to a call whose evidence is Unavailable.
func NoNodeCan(evidence *record.Evidence, call string) error {
	return fault.New(fault.Unavailable, "no node can run the gates, and your change is not the cause. %s"+
		"An operator must mend that on a node, or change `setup` or `verify` in %s. Nothing is lost: %s again then",
		DescribeFailure(evidence), policy.Path, call)
}

// stream passes a run's steps on while they pass. A failure may yet turn out to be the node's,
// or be overruled, and a step cannot be taken back, so from there on only the verdict's are told.
type stream struct {
	each func(verify.Step)
	told []verify.Step
	held bool
}

func (s *stream) step(step verify.Step) {
	if s.held = s.held || step.Status == verify.Failed; !s.held {
		s.tell(step)
	}
}

func (s *stream) finish(report verify.Report) {
	for _, step := range report.Steps {
		s.tell(step)
	}
}

func (s *stream) tell(step verify.Step) {
	same := func(old verify.Step) bool {
		return old.Name == step.Name && old.Status == step.Status && old.Required == step.Required
	}
	if s.each != nil && !slices.ContainsFunc(s.told, same) {
		s.told = append(s.told, step)
		s.each(step)
	}
}

// runHere gives a failed step, not an error, for a policy that cannot be read and for a node that has no sandbox.
func (g *Gates) runHere(ctx context.Context, s Subject, each func(verify.Step)) (verdict, error) {
	failed := func(name string, cause error) []verify.Step {
		return []verify.Step{{Name: name, Status: verify.Failed, Required: true, Output: cause.Error()}}
	}
	rules, err := s.policy()
	if err != nil {
		return g.verdict(s, rules, verify.Report{Steps: failed("policy", err)}), nil
	}
	job, err := g.job(s, rules)
	if err != nil {
		return verdict{}, err
	}
	report, err := g.Runner.Run(ctx, job, each)
	if errors.Is(err, verify.ErrNoSandbox) {
		return g.verdict(s, rules, verify.Report{Steps: failed("sandbox", err), Unavailable: true}), nil
	}
	return g.verdict(s, rules, report), err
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
	job := verify.Job{Codebase: s.Codebase, Changeset: s.Changeset, Base: s.Base, Tree: s.Tree, Policy: rules, Overdue: s.overdue}
	var err error
	if job.BaseGraph, err = g.Indexes.Graph(s.Codebase, s.Base); err != nil {
		return job, err
	}
	job.Graph, err = g.Indexes.GraphFrom(s.Codebase, s.Base, s.Tree)
	return s.withAuthority(job), err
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
