package upstream

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/forge"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// clone asks git where a person's clone pulls from and pushes to.
type clone struct {
	repo git.Repo
	// plain has the settings of the node's user, and none of the clone's.
	plain git.Repo
	warn  func(format string, args ...any)
}

// remoteBranch is a branch of one of the clone's remotes. As in git's settings, the remote may be a URL.
type remoteBranch struct{ remote, branch string }

func (b remoteBranch) ref() string { return "refs/remotes/" + b.remote + "/" + b.branch }

func (c clone) get(ctx context.Context, key string) string {
	return c.repo.Ask(ctx, "config", "--get", key)
}

// branch is the one that is checked out, or "".
func (c clone) branch(ctx context.Context) string {
	return c.repo.Ask(ctx, "symbolic-ref", "--quiet", "--short", "HEAD")
}

// upstream gives the upstream of a local branch, and the clone's ref for it. It returns nil for a repository that is no clone.
func (c clone) upstream(ctx context.Context, branch string) (*record.Upstream, string) {
	tracked := c.tracked(ctx, branch)
	if c.address(ctx, tracked.remote) == "" {
		return nil, ""
	}
	base := c.parent(ctx, tracked)
	pushRemote := cmp.Or(c.get(ctx, "branch."+branch+".pushRemote"), c.get(ctx, "remote.pushDefault"), tracked.remote)
	origin := &record.Upstream{Url: c.address(ctx, base.remote), Branch: base.branch}
	if address := c.pushAddress(ctx, pushRemote); address != origin.Url {
		origin.PushUrl = address
	}
	return origin, base.ref()
}

// tracked is the branch that a local one pulls from, or else origin's default.
func (c clone) tracked(ctx context.Context, branch string) remoteBranch {
	b := remoteBranch{c.get(ctx, "branch."+branch+".remote"), strings.TrimPrefix(c.get(ctx, "branch."+branch+".merge"), "refs/heads/")}
	if b.remote == "" || b.remote == "." || b.branch == "" {
		return remoteBranch{"origin", cmp.Or(c.defaultBranch(ctx, "origin"), branch, mainBranch)}
	}
	return b
}

func (c clone) defaultBranch(ctx context.Context, remote string) string {
	prefix := remoteBranch{remote: remote}.ref()
	return strings.TrimPrefix(c.repo.Ask(ctx, "symbolic-ref", "--quiet", prefix+"HEAD"), prefix)
}

func (c clone) has(ctx context.Context, b remoteBranch) bool {
	_, found, _ := c.repo.Lookup(ctx, b.ref())
	return found
}

// parent is where gh would open a pull request: on the remote that `gh repo set-default` chose, else on the one named upstream.
// A fork with commits of its own is a project in its own right, so the name alone does not send its work to another's.
func (c clone) parent(ctx context.Context, tracked remoteBranch) remoteBranch {
	key, _, chosen := strings.Cut(c.repo.Ask(ctx, "config", "--get-regexp", `^remote\..*\.gh-resolved$`, "^base$"), ".gh-resolved ")
	parent := remoteBranch{"upstream", tracked.branch}
	if chosen {
		parent.remote = strings.TrimPrefix(key, "remote.")
	}
	if parent == tracked || !c.onForge(ctx, parent.remote) || !c.onForge(ctx, tracked.remote) {
		return tracked
	}
	if !c.has(ctx, parent) {
		parent.branch = cmp.Or(c.defaultBranch(ctx, parent.remote), c.defaultBranch(ctx, tracked.remote), parent.branch)
	}
	if _, err := c.repo.Run(ctx, "merge-base", "--is-ancestor", tracked.ref(), parent.ref()); git.Exited(err, 1) && !chosen {
		c.warn("%s/%s has commits that %s/%s lacks, so pulls and pull requests stay with %[1]s. "+
			"To use %[3]s, run `gh repo set-default` in the clone, then `agentmesh upstream --from CLONE`", tracked.remote, tracked.branch, parent.remote, parent.branch)
		return tracked
	}
	return parent
}

func (c clone) onForge(ctx context.Context, remote string) bool {
	_, ok := forge.Locate(c.address(ctx, remote))
	return ok
}

// written is a remote's URL before any insteadOf, or "".
func (c clone) written(ctx context.Context, remote string) string {
	url, _, _ := strings.Cut(c.repo.Ask(ctx, "config", "--get-all", "remote."+remote+".url"), "\n")
	if url == "" && strings.ContainsAny(remote, ":/") {
		return remote
	}
	return url
}

// address is a remote's URL for every node. The rewrites of the user's settings are left for each machine to make,
// and those of the clone's own are made here.
func (c clone) address(ctx context.Context, remote string) string {
	written := c.written(ctx, remote)
	here, _ := c.repo.Expand(ctx, written)
	elsewhere, _ := c.plain.Expand(ctx, written)
	return c.portable(written, here, elsewhere)
}

// pushAddress is like address, for where git would push.
func (c clone) pushAddress(ctx context.Context, remote string) string {
	written := c.written(ctx, remote)
	if written == "" {
		// git takes a name that is no remote's for a path, and so pushes nowhere else.
		written = remote
	}
	_, here := c.repo.Expand(ctx, written)
	if urls := git.Split(c.repo.Ask(ctx, "remote", "get-url", "--push", "--all", "--", remote), '\n'); len(urls) > 0 {
		here = urls[0]
		if len(urls) > 1 {
			c.warn("the remote %s has %d push URLs, and a push goes to the first alone", remote, len(urls))
		}
	}
	_, elsewhere := c.plain.Expand(ctx, written)
	return c.portable(written, here, elsewhere)
}

func (c clone) portable(written, here, elsewhere string) string {
	if here != elsewhere {
		written = here
	}
	remote, err := git.ParseRemote(written)
	switch {
	case err != nil:
		return ""
	case remote.URL != "" && !git.IsURL(remote.URL) && !filepath.IsAbs(remote.URL) && written == here:
		return filepath.Join(c.repo.Dir, remote.URL)
	}
	return remote.URL
}
