package landing

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// Evidence is replicated, so it keeps only this much of the failed steps' output.
const (
	keptOutputPerStep = 2 << 10
	keptOutput        = 8 << 10
)

// Gates runs a head's gates on a tree and records what happened as evidence.
type Gates struct {
	NodeID  string
	Runner  *verify.Runner
	Indexes *index.Indexes
}

// Subject is a tree to verify, and the version whose gates apply to it.
type Subject struct {
	Codebase, Changeset string
	BaseVersion         uint64
	Base, Tree          state.Tree
}

// Run verifies a subject. each, unless nil, hears of every step as it ends. A
// policy that cannot be read is a failed step, not an error.
func (g *Gates) Run(ctx context.Context, s Subject, each func(verify.Step)) (*record.Evidence, error) {
	rules, err := policy.Load(s.Base.Read)
	if err != nil {
		step := verify.Step{Name: "policy", Status: verify.Failed, Required: true, Output: err.Error()}
		if each != nil {
			each(step)
		}
		return g.evidence(s, rules, verify.Report{Steps: []verify.Step{step}}), nil
	}
	job, err := g.job(s, rules)
	if err != nil {
		return nil, err
	}
	report, err := g.Runner.Run(ctx, job, each)
	return g.evidence(s, rules, report), err
}

// builtIn runs the checks that every landing must pass, which need no sandbox.
func (g *Gates) builtIn(codebase string, cand *candidate) (*record.Evidence, error) {
	s := Subject{codebase, cand.changeset.Id, cand.onto.number, cand.onto.tree, cand.plan.Tree}
	job, err := g.job(s, cand.policy)
	if err != nil {
		return nil, err
	}
	steps, err := verify.BuiltIn(job)
	failed := slices.ContainsFunc(steps, func(step verify.Step) bool { return step.Required && step.Status == verify.Failed })
	return g.evidence(s, cand.policy, verify.Report{Steps: steps, Passed: !failed}), err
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

func (g *Gates) evidence(s Subject, rules policy.Policy, report verify.Report) *record.Evidence {
	tree := s.Tree.Hash()
	evidence := &record.Evidence{
		BaseVersion: s.BaseVersion,
		Tree:        tree[:],
		Passed:      report.Passed,
		Profile:     string(rules.EvidenceProfile),
		NodeId:      g.NodeID,
		Environment: report.Environment,
		Time:        time.Now().UnixMilli(),
	}
	room := keptOutput
	for _, step := range report.Steps {
		kept := &record.Step{Name: printable(step.Name), Status: string(step.Status), Required: step.Required}
		if step.Status == verify.Failed && room > 0 {
			kept.Output = printable(step.Output[max(0, len(step.Output)-keptOutputPerStep):])
			room -= len(kept.Output)
		}
		evidence.Steps = append(evidence.Steps, kept)
	}
	return evidence
}

// DescribeFailure names the required steps that failed, with the first's output.
func DescribeFailure(evidence *record.Evidence) string {
	var names []string
	output := ""
	for _, step := range evidence.GetSteps() {
		if step.Required && step.Status != string(verify.Passed) {
			if names = append(names, step.Name); len(names) == 1 {
				output = step.Output
			}
		}
	}
	return fmt.Sprintf("%s failed on top of %s:\n%s\n", strings.Join(names, ", "), state.VersionName(evidence.GetBaseVersion()), output)
}
