// Package gates runs a tree's gates on some node of the cluster, and turns the verdict into evidence.
//
// Package verify runs them on one machine. This one picks the machine, moves on to
// another when that one is at fault, replicates what a run has shown, and lets a repair past gates that are broken.
package gates

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// Config holds a pool's parts.
type Config struct {
	NodeID  string
	Runner  *verify.Runner
	Indexes *index.Indexes
	Cluster *consensus.Node
	Store   *state.Store
}

// Pool is the cluster's verify runners, as one node uses them.
type Pool struct {
	nodeID  string
	runner  *verify.Runner
	indexes *index.Indexes
	cluster *consensus.Node
	store   *state.Store

	cpu  cpuMeter
	idle idleSearch
	// red has, by codebase, the version that this node's latest verdict found to fail without the change too.
	red sync.Map
}

// New returns this node's pool, and lets the other members use its runner.
func New(cfg Config) *Pool {
	p := &Pool{nodeID: cfg.NodeID, runner: cfg.Runner, indexes: cfg.Indexes, cluster: cfg.Cluster, store: cfg.Store}
	cfg.Cluster.Handle(loadMethod, p.handleLoad)
	cfg.Cluster.Handle(verifyMethod, p.handleVerify)
	return p
}

// Subject is a tree to verify, and the version whose gates apply to it.
type Subject struct {
	Codebase, Changeset string
	BaseVersion         uint64
	Base, Tree          gitobj.Tree
	// Least, if set, raises the policy's evidence profile.
	Least policy.Profile
	// Backing is what an operator has to do with the change. It counts only if that touches the gates' definition.
	Backing oversight.Backing
	// Overdue, if set, is called when the run has taken far longer than usual, perhaps more than once.
	Overdue func()

	// proposed asks for the gates that Tree brings, in place of Base's.
	proposed bool
}

// Verdict is a report, with what it is about. It crosses the wire as JSON.
type Verdict struct {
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
func (p *Pool) Run(ctx context.Context, s Subject, each func(verify.Step)) (*record.Evidence, error) {
	out := progress{each: each}
	v, err := p.judge(ctx, s, []string{p.nodeID}, &out)
	if err != nil {
		return nil, err
	}
	if !v.Report.Unavailable || s.Base.Hash() == s.Tree.Hash() {
		out.finish(v.Report)
	}
	return v.Evidence(), nil
}

// FoundRed reports that a run which this node asked for has shown a version to fail its own gates.
func (p *Pool) FoundRed(codebase string, version uint64) bool {
	found, _ := p.red.Load(codebase)
	return found == version
}

// NoNodeCan is the answer to a call whose evidence is Unavailable.
func NoNodeCan(evidence *record.Evidence) error {
	return &fault.Error{Kind: fault.Unavailable, Code: CannotRun, Message: fmt.Sprintf("no node can run the gates, and your change is not the cause. %s"+
		"An operator must mend that on a node, or change `setup` or `verify` in %s. Nothing is lost: try again then",
		DescribeFailure(evidence), policy.Path)}
}

// CannotRun is the code of NoNodeCan's error.
const CannotRun = "gates_cannot_run"

// progress passes a run's steps on while they pass. A failure may yet turn out to be the node's,
// or be overruled, and a step cannot be taken back, so from there on only the verdict's are told.
type progress struct {
	each func(verify.Step)
	told []verify.Step
	held bool
}

func (s *progress) step(step verify.Step) {
	if step.Status == verify.Failed {
		s.held = true
	}
	if !s.held {
		s.tell(step)
	}
}

func (s *progress) finish(report verify.Report) {
	for _, step := range report.Steps {
		s.tell(step)
	}
}

func (s *progress) tell(step verify.Step) {
	same := func(old verify.Step) bool {
		return old.Name == step.Name && old.Status == step.Status && old.Required == step.Required
	}
	if s.each != nil && !slices.ContainsFunc(s.told, same) {
		s.told = append(s.told, step)
		s.each(step)
	}
}

// runHere gives a failed step, not an error, for a policy that cannot be read and for a node that has no sandbox.
func (p *Pool) runHere(ctx context.Context, s Subject, each func(verify.Step)) (Verdict, error) {
	failed := func(name string, cause error) []verify.Step {
		return []verify.Step{{Name: name, Status: verify.Failed, Required: true, Output: cause.Error()}}
	}
	rules, err := s.policy()
	if err != nil {
		return p.verdict(s, rules, verify.Report{Steps: failed("policy", err)}), nil
	}
	job, err := p.job(s, rules)
	if err != nil {
		return Verdict{}, err
	}
	report, err := p.runner.Run(ctx, job, each)
	if errors.Is(err, verify.ErrNoSandbox) {
		return p.verdict(s, rules, verify.Report{Steps: failed("sandbox", err), Unavailable: true}), nil
	}
	return p.verdict(s, rules, report), err
}

// BuiltIn runs here the checks that every landing must pass, which need no sandbox.
// parsed says that the changed files have been parsed before, just as they are.
func (p *Pool) BuiltIn(s Subject, rules policy.Policy, parsed bool) (Verdict, error) {
	job, err := p.job(s, rules)
	if err != nil {
		return Verdict{}, err
	}
	job.Parsed = parsed
	steps, err := verify.BuiltIn(job)
	return p.verdict(s, rules, verify.Report{Steps: steps, Passed: !slices.ContainsFunc(steps, verify.Step.Blocks)}), err
}

func (p *Pool) job(s Subject, rules policy.Policy) (verify.Job, error) {
	job := verify.Job{Codebase: s.Codebase, Changeset: s.Changeset, Base: s.Base, Tree: s.Tree, Policy: rules, Overdue: s.Overdue}
	job.Shared = sharedVerdicts{p.store, p.cluster.Propose, s.Codebase}
	var err error
	if job.BaseGraph, err = p.indexes.Graph(s.Codebase, s.Base); err != nil {
		return job, err
	}
	job.Graph, err = p.indexes.GraphFrom(s.Codebase, s.Base, s.Tree)
	return s.withAuthority(job), err
}

// Reach tells what a change to tree can affect. base is a version near it.
func (p *Pool) Reach(codebase string, base, tree gitobj.Tree) (verify.Reach, error) {
	symbols, err := p.indexes.GraphFrom(codebase, base, tree)
	if err != nil {
		return verify.Reach{}, err
	}
	return p.runner.Reach(codebase, tree, symbols)
}

// RequiresTests reports whether a change to a head must pass tests. It is false if the gates cannot be read.
func (p *Pool) RequiresTests(codebase string, head gitobj.Tree, rules policy.Policy) bool {
	required, err := p.runner.RequiresTests(verify.Job{Codebase: codebase, Base: head, Tree: head, Policy: rules})
	return err == nil && required
}

func (p *Pool) verdict(s Subject, rules policy.Policy, report verify.Report) Verdict {
	tree := s.Tree.Hash()
	return Verdict{s.BaseVersion, tree[:], rules.EvidenceProfile, p.nodeID, time.Now().UnixMilli(), report}
}
