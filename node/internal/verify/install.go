package verify

import (
	"context"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/checkout"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/pipeline"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// dependencies is the step that reports an install.
const dependencies = "dependencies"

// installDependencies opens the job's tree, and reports the install if there was one. It leaves no workspace if that failed.
func (e *execution) installDependencies(ctx context.Context) error {
	outcome := e.open(ctx, e.plan.tree, nil)
	switch {
	case outcome.Err != nil || !outcome.Ran:
		return outcome.Err
	case e.workspace != nil && outcome.Failed:
		e.partlyInstalled, e.inconclusive = e.plan.scripts() != "", true
		const note = "The gates may not need that project, so they run without it.\n"
		outcome = checkout.Outcome{Output: outcome.Output + note, Findings: findings.AsWarnings(outcome.Findings)}
	case e.workspace != nil:
		outcome.Findings = e.workspace.Lacks()
	case !outcome.Unavailable:
		if err := e.blameInstall(ctx, &outcome); err != nil {
			return err
		}
	}
	e.inconclusive = e.inconclusive || outcome.Failed
	e.emit(e.stepFor(gate{Step: pipeline.Step{Name: dependencies, Required: true}}, outcome))
	return nil
}

// blameInstall decides whether a failed install is the change's fault, and gives it a next step.
func (e *execution) blameInstall(ctx context.Context, outcome *checkout.Outcome) error {
	isInput := func(c gitobj.Change) bool {
		return e.job.Policy.Setup != "" || DefinesGates(c.Path) ||
			slices.ContainsFunc(e.plan.projects, func(p toolchain.Project) bool { return slices.Contains(p.Manifests, c.Path) })
	}
	headFails := !slices.ContainsFunc(e.changes, isInput)
	if !headFails {
		if err := e.open(ctx, e.plan.head, nil).Err; err != nil {
			return err
		}
		headFails, e.workspace = e.workspace == nil, nil
	}
	advice := "Run the install in your own folder, and submit the manifest and the lock file that it leaves."
	for _, c := range e.changes {
		if slices.ContainsFunc(e.plan.projects, func(p toolchain.Project) bool { return p.Settings != nil && p.Settings(c.Path) }) {
			advice = "The install reads " + c.Path + " from the head, since it can choose a registry. Land that file first, by itself."
		}
	}
	if outcome.Unavailable, outcome.Missing = headFails, false; headFails {
		advice = "The head's own dependencies cannot be installed on this node. Check that its user can run that command in a clone, " +
			"or have an operator put the project's install in setup: of " + policy.Path + "."
	}
	if e.job.Policy.Setup != "" && headFails {
		advice = "The script in setup: of " + policy.Path + " fails on the head too. An operator must correct it, or give the node what it needs."
	}
	for i := range outcome.Findings {
		if f := &outcome.Findings[i]; f.Suggestion == "" && f.Severity == findings.Error {
			f.Suggestion = advice
		}
	}
	return nil
}

// open puts a clean checkout of tree in the slot, with its dependencies, and repeats the given gates on it.
// It returns the outcome of the install, and leaves no workspace if no gate can run.
func (e *execution) open(ctx context.Context, tree *toolchain.Tree, replay []gate) checkout.Outcome {
	spec := checkout.Spec{
		Trusted: e.plan.trusted, Head: e.plan.head, Tree: tree, Projects: e.plan.projects, Setup: e.job.Policy.Setup, Scripts: e.plan.scripts() != "",
		Env: []string{"DKOD_CHANGESET_ID=" + e.job.Changeset, "DKOD_REPO_ID=" + e.job.Codebase},
	}
	if tree != e.plan.tree {
		spec.Trusted, spec.Projects = tree, toolchain.MarkBystanders(toolchain.Detect(tree, tree), pathsOf(e.changes))
	}
	var outcome checkout.Outcome
	if e.workspace, outcome = e.slot.Open(ctx, spec); e.workspace == nil {
		return outcome
	}
	outcome.Err = e.workspace.Warm(ctx, e.plan.scripts())
	for _, g := range replay {
		if outcome.Err == nil {
			outcome.Err = e.attempt(ctx, g, g.Timeout).Err
		}
	}
	return outcome
}

// restore brings the job's tree back into the slot, if something else has used it.
func (e *execution) restore(ctx context.Context) checkout.Outcome {
	if e.workspace != nil || e.slot == nil {
		return checkout.Outcome{}
	}
	outcome := e.open(ctx, e.plan.tree, e.scripts)
	if e.workspace != nil {
		return checkout.Outcome{Err: outcome.Err}
	}
	outcome.Unavailable = true // the same install has just worked
	return outcome
}
