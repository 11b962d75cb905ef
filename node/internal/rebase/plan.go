package rebase

import (
	"errors"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/semantic/graph"
)

// Plan is what landing a change on a head would give. Submit, Verify and the
// leader's queue all judge a change by one.
type Plan struct {
	Result
	// Changes lead from the head to Tree.
	Changes []gitobj.Change
	// Clashes are the conflicts between files. They are looked for only once no
	// file has a conflict of its own.
	Clashes []graph.Clash
}

// Clean reports that the change can land.
func (p Plan) Clean() bool { return len(p.Conflicted) == 0 && len(p.Clashes) == 0 }

// NewPlan merges what ours changed since base into head, file by file and then
// across files.
func NewPlan(indexes *index.Indexes, codebase string, base, ours, head gitobj.Tree, rules Rules) (Plan, error) {
	result, err := Trees(base, ours, head, rules)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{Result: result}
	if plan.Changes, err = head.Diff(plan.Tree); err != nil {
		return Plan{}, err
	}
	if len(plan.Conflicted) > 0 || len(plan.Changes)+len(plan.Both) == 0 || base.Hash() == head.Hash() {
		return plan, nil
	}
	ourChanges, oursErr := base.Diff(ours)
	theirChanges, theirsErr := base.Diff(head)
	baseGraph, baseErr := indexes.Graph(codebase, base)
	ourGraph, ourGraphErr := indexes.GraphFrom(codebase, base, ours)
	headGraph, headErr := indexes.Graph(codebase, head)
	mergedGraph, mergedErr := indexes.GraphFrom(codebase, head, plan.Tree)
	if err := errors.Join(oursErr, theirsErr, baseErr, ourGraphErr, headErr, mergedErr); err != nil {
		return Plan{}, err
	}
	ourPaths, theirPaths := gitobj.Paths(ourChanges), gitobj.Paths(theirChanges)
	// A removal that the head's move has undone changes nothing, and is a conflict all the same.
	plan.Clashes = graph.Revivals(baseGraph, ourGraph, headGraph, mergedGraph, ourPaths, theirPaths)
	if len(plan.Changes) > 0 {
		plan.Clashes = append(plan.Clashes, graph.Clashes(baseGraph, ourGraph, headGraph, mergedGraph, ourPaths, theirPaths)...)
	}
	misplaced, err := LayoutClashes(base, head, plan.Tree, plan.Changes)
	plan.Clashes = append(misplaced, plan.Clashes...)
	return plan, err
}
