package graph

import (
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// Lingering finds the clashes of a change that is already on top of head, but
// was written from memory of an earlier tree: a conflict that was reported and
// not mended, or one that moving to the head has hidden. Each is a fault in
// merged that the earlier tree would not have had, so mending it ends the clash.
//
// merged is head with oursPaths changed. earlier gives the earlier tree and the
// paths in which head differs from it; it is called only if merged may have a fault.
func Lingering(head, merged *Graph, oursPaths []string, earlier func() (*Graph, []string, error)) ([]Clash, error) {
	us := side{merged, oursPaths, thisChange}
	uses, calls := faultyUses(head, us), outdatedCalls(head, us)
	rivalries := newRivalries(head, merged, us)
	hasCycle := slices.ContainsFunc(newHops(head, merged, oursPaths), func(h hop) bool {
		return h.file.family == golang && merged.route(h.to, h.file.dir, golang) != nil
	})
	unmet := us.adds(head, isHeritage) || us.adds(head, isAbstract)
	if len(uses)+len(calls)+len(rivalries) == 0 && !hasCycle && !unmet {
		return nil, nil
	}
	origin, theirsPaths, err := earlier()
	if err != nil {
		return nil, err
	}
	them := side{head, theirsPaths, otherChange}

	var clashes []Clash
	lost, remembered := losses(origin, head, theirsPaths), origin.resolver()
	for _, now := range uses {
		if len(clashes) == maxStaleUses {
			break
		}
		was := remembered.call(now.file, now.use)
		if _, why := was.fitting(); len(lost) > 0 && (was.sure() && why == "" || now.lostInOwnFile(lost)) {
			reason := removedIt
			if _, why := now.fitting(); why != "" {
				reason = resignedIt + why
			}
			clashes = append(clashes, staleUse(lost, was, now, us, them, reason))
		}
	}
	for _, c := range calls {
		landed := head.file(c.was.file.Path)
		if slices.ContainsFunc(usesOnlyIn(landed, origin.file(landed.Path)), func(i int) bool { return landed.Uses[i] == c.was.use }) {
			clashes = append(clashes, staleUse(losses(head, merged, oursPaths), c.was, c.now, them, us, resignedIt+c.why).swapped())
		}
	}
	for _, r := range rivalries {
		if them.declares(r.theirs) && !(side{Graph: origin}).declares(r.theirs) {
			clashes = append(clashes, r.clash())
		}
	}
	if unmet {
		// Each side is taken as what it adds to the earlier tree, or to the head.
		clashes = append(clashes, unmetContracts(head, origin, merged, us, them)...)
		for _, c := range unmetContracts(origin, head, merged, them, us) {
			clashes = append(clashes, c.swapped())
		}
	}
	if hasCycle {
		clashes = append(clashes, jointCycles(origin, merged, us, them)...)
	}
	return distinct(clashes), nil
}

// faultyUses returns the uses that a side added and that lead nowhere, or do not fit.
func faultyUses(head *Graph, us side) []call {
	var faulty []call
	r := us.resolver()
	for _, p := range us.paths {
		f := us.file(p)
		if f == nil || !f.family.resolved() || IsFixture(p) {
			continue
		}
		for _, i := range usesOnlyIn(f, head.file(p)) {
			c := r.call(f, f.Uses[i])
			if _, why := c.fitting(); why != "" && c.sure() || c.dangling() && c.mayBeOurs() {
				faulty = append(faulty, c)
			}
		}
	}
	return faulty
}

// mayBeOurs excludes the members of what is itself missing, which are mostly
// those of globals, but not what is imported from a missing module.
func (c call) mayBeOurs() bool {
	e := c.file.Exprs[c.use.Expr]
	return e.Op != refs.OpMember || c.file.Exprs[e.Of].Op == refs.OpModule || c.eval(c.file, e.Of, wantValue).state != missing
}

// lostInOwnFile reports whether the use's own file used to declare its name.
func (c call) lostInOwnFile(lost []loss) bool {
	return slices.ContainsFunc(lost, func(l loss) bool {
		return l.path == c.file.Path && slices.ContainsFunc(l.decls, func(d decl) bool { return d.name() == c.name() })
	})
}

type outdatedCall struct {
	was, now call
	why      string
}

// outdatedCalls returns the calls of the head that a side's signatures no longer accept.
func outdatedCalls(head *Graph, us side) []outdatedCall {
	var calls []outdatedCall
	affectedUses(head, us.Graph, us.paths, func(was, now call) (Dangling, bool) {
		if why := unfit(was, now); why != "" {
			calls = append(calls, outdatedCall{was, now, why})
		}
		return Dangling{}, false
	})
	return calls
}
