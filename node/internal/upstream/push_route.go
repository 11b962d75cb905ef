package upstream

import (
	"context"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// route is the way from a commit that is upstream to the version that is pushed.
type route struct {
	start gitobj.Hash
	// versions are those that start lacks, oldest first.
	versions []*record.Version
	// tree is where it ends: the version's own, or its merge with the upstream commits under start that the mesh has not pulled.
	tree   gitobj.Tree
	merged bool
	// asIs means that the versions' own commits can go, since they would repeat no work.
	asIs bool
	// straight means that a pull becomes no merge commit.
	straight bool
}

// restart finds the route of a branch that holds only what the upstream lacks.
func (p *pusher) restart(ctx context.Context, b branch) (r route, err error) {
	found := p.found
	if p.request.Squash && len(found.bases) == 0 && p.tip != (gitobj.Hash{}) {
		return r, errPullFirst("the upstream's %s shares no history with %s, so there is no tip to squash on: `agentmesh pull` says what to do",
			p.codebase.Upstream.Branch, p.codebase.Name)
	}
	if len(found.bases) == 0 || found.returned == 0 && !p.request.Squash {
		return p.fromImport(found.pending), nil
	}
	r = route{start: found.footing, versions: found.pending, straight: true}
	if p.request.Squash {
		r.start = p.tip
	} else if b.tip != (gitobj.Hash{}) && b.commits == 0 {
		// The branch is merged, and must not move back.
		if passed, err := p.repo.IsAncestor(ctx, b.tip, r.start); err != nil {
			return r, err
		} else if !passed {
			r.start = p.tip
		}
	}
	if err := p.findEnd(ctx, &r, r.start); err != nil || r.merged {
		return r, err
	}
	r.asIs, err = p.repeatsNothing(ctx, found.divergence)
	return r, err
}

// fromImport is for an upstream that lacks even the first version. The import's commits are people's, and go as they are.
func (p *pusher) fromImport(versions []*record.Version) route {
	return route{start: gitobj.HashFrom(versions[0].Commit), versions: versions[1:], tree: p.tree(p.head.Tree), asIs: true}
}

// extend finds the route that adds to the branch as it is.
func (p *pusher) extend(ctx context.Context, b branch) (r route, err error) {
	div, err := p.compare(ctx, p.head, b.tip)
	if err != nil {
		return r, err
	}
	div.markReturned(b.last)
	if div.returned == 0 {
		if before, err := p.repo.IsAncestor(ctx, b.tip, gitobj.HashFrom(div.pending[0].Commit)); err != nil || before {
			return p.fromImport(div.pending), err
		}
	}
	r = route{start: b.tip, versions: div.pending}
	var under []gitobj.Hash
	if p.tip != (gitobj.Hash{}) {
		if under, err = p.mergeBases(ctx, b.tip, p.tip); err != nil {
			return r, err
		}
	}
	if err := p.findEnd(ctx, &r, under...); err != nil || !slices.Contains(div.bases, b.tip) {
		return r, err
	}
	r.asIs, err = p.repeatsNothing(ctx, div)
	return r, err
}

// repeatsNothing reports that the version's history would bring no work a second time.
func (p *pusher) repeatsNothing(ctx context.Context, div divergence) (bool, error) {
	commitOf := func(number uint64) (gitobj.Hash, error) {
		version, err := p.config.Store.Version(p.codebase.Name, number)
		return gitobj.HashFrom(version.GetCommit()), err
	}
	if div.returned > 0 {
		if commit, err := commitOf(div.returned); err != nil || div.lacking[commit] {
			return false, err
		}
	}
	// A branch that was pulled may have had copies.
	for _, version := range div.pending {
		if version.Pull.GetReturned() <= div.returned {
			continue
		}
		commit, err := commitOf(version.Pull.Returned)
		if err != nil {
			return false, err
		}
		if itself, err := p.repo.IsAncestor(ctx, commit, gitobj.HashFrom(version.Pull.Commit)); err != nil || !itself {
			return false, err
		}
	}
	return true, nil
}

// findEnd sets a route's tree. under are the upstream's latest commits in the history of its start.
func (p *pusher) findEnd(ctx context.Context, r *route, under ...gitobj.Hash) error {
	r.tree = p.tree(p.head.Tree)
	for _, commit := range under {
		pulled, err := p.repo.IsAncestor(ctx, commit, gitobj.HashFrom(p.head.Commit))
		if err == nil && !pulled {
			r.merged = true
			r.tree, err = p.mergeWith(ctx, commit)
		}
		if err != nil || r.merged {
			return err
		}
	}
	return nil
}

// mergeWith merges as a pull would. No gate runs here, so two edits to one symbol are a conflict under any policy.
func (p *pusher) mergeWith(ctx context.Context, commit gitobj.Hash) (gitobj.Tree, error) {
	found, ours := p.found, p.tree(p.head.Tree)
	if commit != p.tip && commit != found.footing {
		var err error
		if found, err = p.survey(ctx, p.head, commit); err != nil {
			return ours, err
		}
	}
	theirs, err := p.asEdit(found.shared, commit)
	if err != nil {
		return ours, err
	}
	rules := p.config.Queue.MergeRules(p.codebase.Name, ours).Until(ctx)
	rules.WithinSymbols = func() bool { return false }
	plan, err := rebase.NewPlan(p.config.Indexes, p.codebase.Name, found.shared, ours, theirs, rules)
	if err != nil || plan.Clean() {
		return plan.Tree, err
	}
	var paths []string
	for path := range plan.Conflicted {
		paths = append(paths, path)
	}
	for _, clash := range plan.Clashes {
		paths = append(paths, clash.Path)
	}
	return ours, errPullFirst("the branch must stand on upstream commits that the mesh has not pulled, and those conflict with %s in %.200q: run `agentmesh pull`, and push again",
		state.VersionName(p.head.Number), slices.Min(paths))
}

// asEdit reads a fetched commit as an edit of a stored tree. The graph's cache may keep it once the link has gone.
func (p *pusher) asEdit(base gitobj.Tree, commit gitobj.Hash) (gitobj.Tree, error) {
	fetched, err := p.objects.treeOf(commit)
	if err != nil {
		return base, err
	}
	changes, err := base.Diff(fetched)
	if err != nil {
		return base, err
	}
	puts, size := make([]gitobj.Put, len(changes)), 0
	for i, change := range changes {
		puts[i] = gitobj.Put{Path: change.Path, Entry: change.After}
		if !change.After.HasBlob() {
			continue
		}
		if puts[i].Content, err = fetched.Blob(change.After.Hash); err != nil {
			return base, err
		}
		if size += len(puts[i].Content); size > maxPushedBytes {
			return base, fault.New(fault.Limit, "the upstream has changed too much to be merged in a push: run `agentmesh pull`, and push again")
		}
	}
	return base.With(puts)
}

// step is a commit to make.
type step struct {
	// versions has several for a squash, and where one cannot be applied without the pull that settled its conflict.
	versions []*record.Version
	tree     gitobj.Hash
	// pulled are the further parents.
	pulled []gitobj.Hash
}

// steps replays a route's versions on its start. The last step has the route's tree, whatever the earlier ones came to.
func (p *pusher) steps(ctx context.Context, r route) (steps []step, err error) {
	at, err := p.objects.treeOf(r.start)
	if err != nil {
		return nil, err
	}
	commits, err := p.revisions(ctx, gitobj.HashFrom(p.head.Commit), r.start)
	if err != nil {
		return nil, err
	}
	lacking := setOf(commits)
	var lastPull uint64
	for _, version := range r.versions {
		if version.Pull != nil {
			lastPull = version.Number
		}
	}
	var next step
	stuck := p.request.Squash
	for _, version := range r.versions {
		next.versions = append(next.versions, version)
		pulled := gitobj.HashFrom(version.Pull.GetCommit())
		if lacking[pulled] && !r.straight {
			next.pulled = append(next.pulled, pulled)
		}
		own, tree := p.tree(version.Tree), at
		switch {
		case version.Number == p.head.Number:
			tree, stuck = r.tree, false
		case version.Number == lastPull && !r.merged && !p.request.Squash:
			tree, stuck = own, false
		case !stuck && (version.Pull == nil || lacking[pulled]):
			if tree, stuck, err = p.replay(ctx, version, r.start, at); err != nil {
				return nil, err
			}
		}
		if stuck {
			continue
		}
		if tree.Hash() != at.Hash() || len(next.pulled) > 0 || slices.ContainsFunc(next.versions, isLanding) {
			if at, err = p.objects.keep(at, tree, own); err != nil {
				return nil, err
			}
			next.tree = at.Hash()
			steps = append(steps, next)
		}
		next = step{}
	}
	return steps, nil
}

func isLanding(version *record.Version) bool { return version.Pull == nil }

// replay applies one version's change to a tree that has grown from start.
func (p *pusher) replay(ctx context.Context, version *record.Version, start gitobj.Hash, onto gitobj.Tree) (tree gitobj.Tree, conflict bool, err error) {
	before, err := p.treeBefore(ctx, version, start)
	if err != nil {
		return onto, false, err
	}
	result, err := rebase.Trees(before, p.tree(version.Tree), onto, finest.Until(ctx))
	return result.Tree, len(result.Conflicted) > 0, err
}
