package verify

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// selectAffected returns what the changes can affect, and why that is everything when it is.
func (r *Runner) selectAffected(job Job, changes []gitobj.Change, p *plan) (selected toolchain.Selection, whyAll string, err error) {
	everything := toolchain.Selection{All: true}
	switch {
	case job.Policy.EvidenceProfile == policy.Strict:
		return everything, "the evidence profile is strict", nil
	case len(changes) == 0:
		return everything, "there is no change to narrow them by", nil
	case job.Policy.Setup != "":
		return everything, "the policy's setup may make anything of the change", nil
	case !slices.ContainsFunc(p.gates(), func(g gate) bool { return g.detected == toolchain.Tests || g.ChangesetAware }):
		return everything, "the gates are scripts", nil
	}
	within, err := r.Reach(job.Codebase, job.Tree, job.Graph)
	if err != nil {
		return everything, "", err
	}
	var before, after []string
	for _, change := range changes {
		if change.Before.Mode == gitobj.ModeSymlink || change.Before.Mode == gitobj.ModeSubmodule {
			return everything, "any test may depend on " + change.Path, nil
		}
		if change.Before.Mode != 0 {
			before = append(before, change.Path)
		}
		if change.After.Mode != 0 {
			after = append(after, change.Path)
		}
	}
	// The old graph knows who used what the change removes.
	old, whyOld := within.of(job.BaseGraph, before)
	current, whyCurrent := within.of(job.Graph, after)
	if why := cmp.Or(whyOld, whyCurrent); why != "" {
		return everything, why, nil
	}
	return toolchain.Selection{Files: slices.Compact(slices.Sorted(slices.Values(append(old, current...))))}, "", nil
}

var barePytest = regexp.MustCompile(`^(python3? -m )?pytest( +-[qvxs]+)*$`)

// narrow leaves the unaffected tests out of a plain pytest command. Any other script stays whole.
func (p *plan) narrow(script string) string {
	if !barePytest.MatchString(script) {
		return script
	}
	args, _ := toolchain.Command{Dir: ".", Narrow: toolchain.PytestFiles}.PythonArguments(p.head, p.tree, p.selected)
	if len(args) == 0 {
		return script
	}
	return script + " " + toolchain.Quote(args...) + " || test $? = 5" // pytest's code for no test at all
}
