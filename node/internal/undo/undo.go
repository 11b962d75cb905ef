// Package undo works out what taking landings back does to a tree, and which later work is in the way. It writes nothing.
package undo

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// MaxLandings is how many one revert takes back.
const MaxLandings = 1000

// Request says which landings to take back. All of its parts must hold for each.
type Request struct {
	// Versions is one version or commit, or FIRST..LAST for both and all between. LAST may be left out.
	Versions string
	state.Landings
}

// Single reports that the request names one version and no more.
func (r Request) Single() bool {
	return r.Versions != "" && !strings.Contains(r.Versions, "..") && r.Landings == state.Landings{}
}

// Plan is the outcome of a request.
type Plan struct {
	// Result is the tree without the landings. Where that conflicts, it keeps the later text.
	rebase.Result
	// Landings are all that were asked for, newest first.
	Landings   []Landing
	Dependents []Dependent
}

// Landing is a version that was asked for.
type Landing struct {
	*record.Version
	// Skipped says why it is left as it is. It is empty for one that is taken back.
	Skipped string
}

// Reverted lists the numbers of the versions that the plan takes back.
func (p Plan) Reverted() (numbers []uint64) {
	for _, l := range p.Landings {
		if l.Skipped == "" {
			numbers = append(numbers, l.Number)
		}
	}
	return numbers
}

// Planner plans on one codebase, as of its version Head.
type Planner struct {
	Store    *state.Store
	Indexes  *index.Indexes
	Codebase string
	Head     uint64
	Rules    rebase.Rules
}

// planning is one call of Plan.
type planning struct {
	Planner
	plan  Plan
	asked map[uint64]bool
}

// Plan takes the landings out of a tree, the newest first. It refuses a request that would change nothing.
func (p Planner) Plan(req Request, from gitobj.Tree) (Plan, error) {
	versions, err := p.find(req)
	if err != nil {
		return Plan{}, err
	}
	w := planning{Planner: p, asked: map[uint64]bool{}, plan: Plan{Result: rebase.Result{Tree: from, Conflicted: map[string]rebase.Merged{}}}}
	for _, v := range versions {
		w.asked[v.Number] = v.Pull == nil || req.Single()
	}
	revertedBy, err := w.findReverted(versions[len(versions)-1].Number)
	if err != nil {
		return Plan{}, err
	}
	for _, v := range versions {
		skipped, err := w.takeBack(v, revertedBy[v.Number], req.Single())
		if err != nil {
			return Plan{}, err
		}
		w.plan.Landings = append(w.plan.Landings, Landing{v, skipped})
	}
	if len(w.plan.Conflicted) == 0 && w.plan.Tree.Hash() == from.Hash() {
		return Plan{}, errNothingLeft(w.plan.Landings)
	}
	err = w.findUsers(from)
	slices.SortStableFunc(w.plan.Dependents, func(a, b Dependent) int { return cmp.Compare(b.By.GetNumber(), a.By.GetNumber()) })
	return w.plan, err
}

// find gives at least one version, the newest first.
func (p Planner) find(req Request) ([]*record.Version, error) {
	first, last, err := p.bounds(req.Versions)
	switch {
	case err != nil:
		return nil, err
	case req == Request{}:
		return nil, fault.New(fault.Invalid, "name what to revert: a version, a range such as v5..v9, or an agent")
	case first == 1:
		return nil, fault.New(fault.Invalid, "v1 is the import, and has nothing before it to go back to")
	}
	versions, err := p.Store.FindLandings(p.Codebase, first, last, req.Landings, MaxLandings+1)
	switch {
	case err != nil:
		return nil, err
	case len(versions) == 0:
		return nil, fault.New(fault.Precondition, "there is nothing to revert: no landing fits. `agentmesh log` shows who has landed what, and when")
	case len(versions) > MaxLandings:
		return nil, fault.New(fault.Limit, "that is over %d landings: revert them in parts, beginning with %s..%s",
			MaxLandings, state.VersionName(versions[MaxLandings-1].Number), state.VersionName(versions[0].Number))
	}
	return versions, nil
}

func (p Planner) bounds(versions string) (first, last uint64, err error) {
	if versions == "" {
		return 2, p.Head, nil
	}
	from, to, isRange := strings.Cut(versions, "..")
	if !isRange {
		to = from
	}
	oldest, err := p.Store.FindVersion(p.Codebase, from)
	if err != nil {
		return 0, 0, err
	}
	newest, err := p.Store.FindVersion(p.Codebase, cmp.Or(to, state.VersionName(p.Head)))
	if err == nil && newest.Number < oldest.Number {
		err = fault.New(fault.Invalid, "a range starts with its older version: give %s..%s", state.VersionName(newest.Number), state.VersionName(oldest.Number))
	}
	return oldest.Number, min(newest.GetNumber(), p.Head), err
}

// findReverted maps each version from the oldest on to the one that has reverted it, unless that was or is now reverted in turn.
func (w *planning) findReverted(oldest uint64) (map[uint64]uint64, error) {
	revertedBy := map[uint64]uint64{}
	for number := w.Head; number > oldest; number-- {
		v, err := w.Store.Version(w.Codebase, number)
		if err != nil {
			return nil, err
		}
		if revertedBy[number] == 0 && !w.asked[number] {
			for _, reverted := range v.Reverts {
				revertedBy[reverted] = number
			}
		}
	}
	return revertedBy, nil
}

// takeBack applies a version's inverse, or says why not. One that is named alone goes by its content where it can,
// since that may have come back after a revert.
func (w *planning) takeBack(v *record.Version, revertedBy uint64, single bool) (skipped string, err error) {
	if revertedBy != 0 {
		skipped = "it was reverted by " + state.VersionName(revertedBy)
	}
	switch {
	case !w.asked[v.Number]:
		return "it is a pull of people's commits, which is reverted only by itself", nil
	case skipped != "" && !single:
		return skipped, nil
	}
	landed, before, err := w.sidesOf(v)
	if err != nil {
		return "", err
	}
	result, err := rebase.Trees(landed, before, w.plan.Tree, w.Rules)
	switch clean := len(result.Conflicted) == 0; {
	case err != nil:
		return "", err
	case clean && result.Tree.Hash() == w.plan.Tree.Hash():
		return cmp.Or(skipped, "its change is gone already"), nil
	case !clean && skipped != "":
		return skipped, nil
	}
	w.plan.Tree, w.plan.Combined = result.Tree, rebase.JoinPlaces(w.plan.Combined, result.Combined)
	return "", w.noteConflicts(v, result.Conflicted)
}

func (p Planner) sidesOf(v *record.Version) (landed, before gitobj.Tree, err error) {
	landed, landedErr := p.Store.VersionTree(p.Codebase, v.Number)
	before, beforeErr := p.Store.VersionTree(p.Codebase, v.Number-1)
	return landed, before, errors.Join(landedErr, beforeErr)
}

func errNothingLeft(landings []Landing) error {
	const shown = 20
	if len(landings) == 1 {
		return fault.New(fault.Precondition, "nothing of %s is left to revert: %s", state.VersionName(landings[0].Number), landings[0].Skipped)
	}
	var lines strings.Builder
	for _, l := range landings[:min(len(landings), shown)] {
		fmt.Fprintf(&lines, "\n  %s: %s", state.VersionName(l.Number), cmp.Or(l.Skipped, "it cancels out with the others"))
	}
	if len(landings) > shown {
		fmt.Fprintf(&lines, "\n  and %d more", len(landings)-shown)
	}
	return fault.New(fault.Precondition, "nothing of these %d landings is left to revert%s", len(landings), &lines)
}
