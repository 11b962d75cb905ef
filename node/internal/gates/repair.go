package gates

import (
	"context"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// judge gives the verdict on a subject. A broken gate must not block its own repair,
// so a repair that the head's gates cannot pass is judged by the gates that it brings.
func (p *Pool) judge(ctx context.Context, s Subject, nodes []string, out *progress) (Verdict, error) {
	changes, err := s.Base.Diff(s.Tree)
	if err != nil {
		return Verdict{}, err
	}
	r := repairOf(gitobj.Paths(changes), s.Backing)
	v, err := p.runOnFirst(ctx, s, nodes, out)
	if err == nil && v.Report.HeadRed {
		p.red.Store(s.Codebase, s.BaseVersion)
	}
	if err != nil || !r.overrules(v.Report) {
		return v, err
	}
	s.proposed = true
	own, err := p.runOnFirst(ctx, s, nodes, &progress{})
	own.Profile, own.Report = v.Profile, r.conclude(v.Report, own.Report)
	return own, err
}

// repair is how far a change may go past gates that are broken.
type repair struct {
	// It is judged by the gates that it brings if the head fails its own, or if no node can run those.
	ofRed, ofUnavailable bool
	// unverified lets it pass if no node can run the gates that it brings either.
	unverified bool
}

func repairOf(paths []string, backing oversight.Backing) repair {
	only := func(is func(string) bool) bool {
		return len(paths) > 0 && !slices.ContainsFunc(paths, func(path string) bool { return !is(path) })
	}
	onlyGates := only(verify.DefinesGates)
	byOperator := backing >= oversight.Authored && slices.ContainsFunc(paths, declaresGates)
	return repair{
		// An operator can land the other files afterwards, but a pull cannot be split.
		ofRed:         onlyGates || byOperator && backing == oversight.Pulled,
		ofUnavailable: onlyGates || byOperator,
		unverified:    byOperator || backing == oversight.Granted && only(declaresGates),
	}
}

// declaresGates is true of the policy and the pipeline, which are always protected.
func declaresGates(path string) bool {
	return strings.HasPrefix(path, policy.Folder+"/policy.") || strings.HasPrefix(path, ".dkod/pipeline.")
}

// overrules reports whether the verdict of the head's gates gives way to that of the proposed ones.
func (r repair) overrules(head verify.Report) bool {
	switch {
	case head.Passed:
		return false
	case head.Unavailable:
		return r.ofUnavailable
	}
	return head.HeadRed && r.ofRed || installFailed(head) && r.unverified
}

// installFailed is true whoever is at fault: a pull may bring a repair along with dependencies that cannot be had.
func installFailed(report verify.Report) bool {
	return slices.ContainsFunc(report.Steps, func(step verify.Step) bool { return step.Name == "dependencies" && step.Status == verify.Failed })
}

// conclude joins the reports of the head's gates and of the proposed ones.
func (r repair) conclude(head, own verify.Report) verify.Report {
	note := func(text string) verify.Step { return verify.Step{Name: "gates", Status: verify.Skipped, Output: text} }
	switch {
	case own.Passed && !own.Verified && head.Unavailable && !r.unverified:
		return head // a node's fault is no occasion for an agent to do away with the gates
	case own.Passed:
		steps := slices.DeleteFunc(slices.Clone(own.Steps), func(step verify.Step) bool { return step.Name == "gates" })
		text := "The head's gates fail or cannot run, and this change redefines them. It was judged by the gates that it brings.\n"
		if !own.Verified {
			text = "Unverified: the head's gates fail or cannot run, and this change leaves none to run in their place.\n"
		}
		own.Steps = append(steps, note(text))
		return own
	case (own.Unavailable || installFailed(own)) && r.unverified:
		steps := slices.DeleteFunc(slices.Clone(own.Steps), func(step verify.Step) bool { return step.Status != verify.Passed })
		text := "Unverified: no node can run the gates that this change brings. It may land all the same, as an operator's repair of the gates.\n"
		if i := slices.IndexFunc(own.Steps, verify.Step.Blocks); i >= 0 {
			text += own.Steps[i].Name + ": " + Excerpt(own.Steps[i]) + "\n"
		}
		return verify.Report{Steps: append(steps, note(text)), Passed: true, Environment: own.Environment}
	}
	head.Steps = slices.Clone(head.Steps) // the runner remembers the report
	for _, step := range own.Steps {
		if step.Blocks() {
			step.Name = "proposed:" + step.Name
			head.Steps = append(head.Steps, step)
		}
	}
	head.Unavailable = head.Unavailable && own.Unavailable
	return head
}

// policy is the one to run the subject under. Its setup has the network, so that is the head's unless an operator backs the change.
func (s Subject) policy() (policy.Policy, error) {
	head, err := oversight.RulesOf(s.Base)
	if err != nil {
		return policy.Policy{}, err
	}
	rules, err := head.For(s.Tree, s.Least)
	if err == nil && s.proposed {
		least := rules.EvidenceProfile
		if s.Backing != oversight.Unbacked {
			least = "" // a lower profile is a repair too
		}
		rules, err = oversight.PolicyFor(s.Tree, s.Tree, least)
	}
	if s.Backing == oversight.Unbacked {
		rules.Setup = head.Policy.Setup
	}
	return rules, err
}

// withAuthority has a proposed job read its gates from its own tree. No grant covers the
// files that choose registries, so those are the head's unless the change is an operator's.
func (s Subject) withAuthority(job verify.Job) verify.Job {
	if s.proposed {
		job.Base, job.BaseGraph, job.Trusted = job.Tree, job.Graph, &s.Base
	}
	if s.Backing >= oversight.Authored {
		job.Trusted = &s.Tree
	}
	return job
}
