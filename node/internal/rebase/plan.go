package rebase

import (
	"errors"
	"slices"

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
	// Clashes are the conflicts between files. While a file has a conflict of its own, they are only
	// those among the other files that could not be found after a move to the head.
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
	plan.Clashes, err = plan.FindClashes(indexes, codebase, base, ours, head)
	return plan, err
}

// FindClashes looks for the conflicts between the files of the plan's tree. Call it again once that has changed.
func (p Plan) FindClashes(indexes *index.Indexes, codebase string, base, ours, head gitobj.Tree) ([]graph.Clash, error) {
	if len(p.Changes)+len(p.Both) == 0 || base.Hash() == head.Hash() || len(p.Conflicted) > 0 && len(p.Changes) == 0 && len(p.Both) <= len(p.Conflicted) {
		return nil, nil
	}
	ourChanges, oursErr := base.Diff(ours)
	theirChanges, theirsErr := base.Diff(head)
	baseGraph, baseErr := indexes.Graph(codebase, base)
	ourGraph, ourGraphErr := indexes.GraphFrom(codebase, base, ours)
	headGraph, headErr := indexes.Graph(codebase, head)
	mergedGraph, mergedErr := indexes.GraphFrom(codebase, head, p.Tree)
	if err := errors.Join(oursErr, theirsErr, baseErr, ourGraphErr, headErr, mergedErr); err != nil {
		return nil, err
	}
	ourPaths, theirPaths := gitobj.Paths(ourChanges), gitobj.Paths(theirChanges)
	// A removal that the head's move has undone changes nothing, and is a conflict all the same.
	clashes := graph.Revivals(baseGraph, ourGraph, headGraph, mergedGraph, ourPaths, theirPaths)
	if len(p.Conflicted) > 0 {
		clashes = append(clashes, graph.Resignings(baseGraph, ourGraph, headGraph, mergedGraph, ourPaths, theirPaths)...)
		return slices.DeleteFunc(clashes, func(c graph.Clash) bool {
			_, here := p.Conflicted[c.Path]
			_, there := p.Conflicted[c.OtherPath]
			return here || there
		}), nil
	}
	if len(p.Changes) > 0 {
		clashes = append(clashes, graph.Clashes(baseGraph, ourGraph, headGraph, mergedGraph, ourPaths, theirPaths)...)
	}
	misplaced, err := LayoutClashes(base, head, p.Tree, p.Changes)
	return append(misplaced, clashes...), err
}
