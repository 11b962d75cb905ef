package upstream

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/forge"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// SetUpstream names the repository that a codebase pushes to and pulls from.
// The branch defaults to that repository's own default.
func (s *Service) SetUpstream(ctx context.Context, name, address, branch string) (*record.Upstream, error) {
	codebase, err := s.config.Store.FindCodebase(name)
	if err != nil {
		return nil, err
	}
	if address = cmp.Or(address, codebase.Upstream.GetUrl()); address == "" {
		return nil, errNoUpstream(codebase)
	}
	if !isURL(address) {
		if address, err = resolveFolder(address); err != nil {
			return nil, err
		}
	}
	remote, err := git.ParseRemote(address)
	if err != nil {
		return nil, err
	}
	scratch, err := s.scratch(ctx)
	if err != nil {
		return nil, err
	}
	defer s.remove(scratch.Dir)
	// The URL is tried as it will be stored, without any credential it came with.
	branches, err := scratch.Branches(ctx, s.withToken(git.Remote{URL: remote.URL}))
	if err == nil && branch == "" {
		branch, err = branches.Default()
	}
	if err != nil {
		return nil, err
	}
	origin := &record.Upstream{Url: remote.URL, Branch: cmp.Or(branch, mainBranch)}
	if err := checkBranchName(ctx, scratch, origin.Branch); err != nil {
		return nil, err
	}
	return origin, s.config.Log.Do(ctx, &record.Command{Codebase: codebase.Name, Action: &record.Command_SetUpstream{
		SetUpstream: &record.SetUpstream{Upstream: origin},
	}})
}

func errNoUpstream(codebase *record.Codebase) error {
	return fault.New(fault.Precondition, "%s has no upstream: an operator can name one with `agentmesh upstream URL`", codebase.Name)
}

// withToken lets a GitHub token in the node's environment serve git too.
func (s *Service) withToken(remote git.Remote) git.Remote {
	if repo, ok := forge.Locate(remote.URL); ok && strings.HasPrefix(remote.URL, repo.Site.String()+"/") {
		return remote.OrToken(repo.Token(s.getenv))
	}
	return remote
}

func checkBranchName(ctx context.Context, repo git.Repo, branch string) error {
	const maxLength = 200
	valid := utf8.ValidString(branch) && len(branch) <= maxLength && !strings.ContainsRune(branch, 0) &&
		branch != "HEAD" && !strings.HasPrefix(branch, "-") && !strings.HasPrefix(branch, "refs/")
	if valid {
		if _, err := repo.Run(ctx, "check-ref-format", "refs/heads/"+branch); !git.Exited(err, 1) {
			return err
		}
	}
	return fault.New(fault.Invalid, "%.200q cannot name a git branch: use a name such as %s", branch, DefaultBranch)
}

// link is one push's or pull's connection to the upstream: a scratch repository
// over the mirror's objects, so that nothing fetched can be served before it lands.
type link struct {
	*Service
	codebase *record.Codebase
	repo     git.Repo
	remote   git.Remote
	branches git.Branches
}

// withLink runs work on a link to a codebase's upstream.
func (s *Service) withLink(ctx context.Context, codebase *record.Codebase, work func(*link) error) error {
	if codebase.Upstream == nil {
		return errNoUpstream(codebase)
	}
	mirror, err := s.mirror(ctx, codebase)
	if err != nil {
		return err
	}
	l := &link{Service: s, codebase: codebase, remote: s.withToken(git.Remote{URL: codebase.Upstream.Url})}
	if l.repo, err = s.scratch(ctx); err != nil {
		return err
	}
	defer s.remove(l.repo.Dir)
	alternates := filepath.Join(l.repo.Dir, "objects", "info", "alternates")
	if err := os.WriteFile(alternates, []byte(filepath.Join(mirror.Dir, "objects")+"\n"), 0o600); err != nil {
		return err
	}
	cuts, err := readCuts(mirror.Dir)
	if err != nil {
		return err
	}
	if err := addCuts(l.repo.Dir, cuts); err != nil {
		return err
	}
	if _, err := l.repo.Run(ctx, "update-ref", mainRef, gitobj.HashFrom(codebase.Commit).String()); err != nil {
		return err
	}
	if l.branches, err = l.repo.Branches(ctx, l.remote); err != nil {
		return err
	}
	return work(l)
}

// fetch brings an upstream branch, unless its tip is here already. It returns
// the zero hash for a branch that does not exist.
func (l *link) fetch(ctx context.Context, branch string) (gitobj.Hash, error) {
	tip, exists := l.branches.Tips[branch]
	if !exists {
		return gitobj.Hash{}, nil
	}
	if _, held, err := l.repo.Lookup(ctx, tip.String()); held || err != nil {
		return tip, err
	}
	return l.repo.Fetch(ctx, l.remote, branch, "refs/upstream", "--update-shallow")
}

// divergence is how a version relates to an upstream commit.
type divergence struct {
	// bases are their best common ancestors.
	bases []gitobj.Hash
	// returned is the last version whose work the upstream is known to have.
	returned uint64
	// pending are the versions after that one, oldest first.
	pending []*record.Version
}

// compare finds a version's divergence. tip is zero where the upstream has no branch.
func (l *link) compare(ctx context.Context, head *record.Version, tip gitobj.Hash) (div divergence, err error) {
	args := []string{"rev-list", gitobj.HashFrom(head.Commit).String()}
	if tip != (gitobj.Hash{}) {
		args = append(args, "^"+tip.String())
		if div.bases, err = l.mergeBases(ctx, gitobj.HashFrom(head.Commit), tip); err != nil {
			return div, err
		}
	}
	commits, err := l.repo.Hashes(ctx, "", args...)
	if err != nil {
		return div, err
	}
	lacking := setOf(commits)
	for number := head.Number; number > div.returned; number-- {
		version, err := l.config.Store.Version(l.codebase.Name, number)
		if err != nil {
			return div, err
		}
		if !lacking[gitobj.HashFrom(version.Commit)] {
			div.returned = number
			break
		}
		// What a pull found squashed stays so for as long as the upstream has that commit.
		if version.Pull != nil && !lacking[gitobj.HashFrom(version.Pull.Commit)] {
			div.returned = max(div.returned, version.Pull.Returned)
		}
		div.pending = append(div.pending, version)
	}
	slices.Reverse(div.pending)
	return div, nil
}

func (l *link) mergeBases(ctx context.Context, a, b gitobj.Hash) ([]gitobj.Hash, error) {
	bases, err := l.repo.Hashes(ctx, "", "merge-base", "--all", a.String(), b.String())
	if git.Exited(err, 1) {
		return nil, nil
	}
	return bases, err
}

// treeOf returns a stored commit's tree.
func (l *link) treeOf(commit gitobj.Hash) (gitobj.Tree, error) {
	o, err := l.config.Store.EmptyTree(l.codebase.Name).Object(commit)
	if err != nil {
		return gitobj.Tree{}, err
	}
	tree, _, err := gitobj.Links(o.Data)
	return l.tree(tree[:]), err
}

func (l *link) tree(hash []byte) gitobj.Tree {
	return l.config.Store.Tree(l.codebase.Name, gitobj.HashFrom(hash))
}

// version finds a version by name, or the head for "".
func (l *link) version(name string) (*record.Version, error) {
	return l.config.Store.FindVersion(l.codebase.Name, cmp.Or(name, state.VersionName(l.codebase.Version)))
}
