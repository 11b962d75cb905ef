package upstream

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/forge"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// withToken lets a GitHub token in the node's environment serve git too.
func (s *Service) withToken(remote git.Remote) git.Remote {
	if repo, ok := forge.Locate(remote.URL); ok && strings.HasPrefix(remote.URL, repo.Site.String()+"/") {
		return remote.OrToken(repo.Token(s.getenv))
	}
	return remote
}

func pushURL(origin *record.Upstream) string { return cmp.Or(origin.PushUrl, origin.Url) }

// remotes asks git where this node pulls from and pushes to.
func (s *Service) remotes(ctx context.Context, repo git.Repo, origin *record.Upstream) (pull, push git.Remote, err error) {
	from, to := repo.Expand(ctx, origin.Url)
	if origin.PushUrl != "" {
		_, to = repo.Expand(ctx, origin.PushUrl)
	}
	pull, pullErr := git.ParseExpanded(from)
	push, pushErr := git.ParseExpanded(to)
	return s.withToken(pull), s.withToken(push), cmp.Or(pullErr, pushErr)
}

// fetchedRef keeps what a link has fetched last.
const fetchedRef = "refs/upstream"

// link is one push's or pull's connection to the upstream: a scratch repository
// over the mirror's objects, so that nothing fetched can be served before it lands.
type link struct {
	*Service
	codebase *record.Codebase
	repo     git.Repo
	objects  *linkObjects
	// remote is pulled from, and destination pushed to.
	remote, destination git.Remote
	branches            git.Branches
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
	l := &link{Service: s, codebase: codebase}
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
	if l.repo, err = s.likeSource(ctx, codebase.Name, l.repo); err != nil {
		return err
	}
	if l.remote, l.destination, err = s.remotes(ctx, l.repo, codebase.Upstream); err != nil {
		return err
	}
	if l.branches, err = l.repo.Branches(ctx, l.remote); err != nil {
		return err
	}
	reader, err := l.repo.NewReader(ctx, state.MaxFileSize)
	if err != nil {
		return err
	}
	defer reader.Close()
	l.objects = &linkObjects{
		stored: s.config.Store.EmptyTree(codebase.Name), fetched: reader, folders: gitobj.NewFolders(16 << 20), made: map[gitobj.Hash]gitobj.Object{},
	}
	return work(l)
}

// fetch brings an upstream branch, unless its tip is here already. It returns
// the zero hash for a branch that does not exist.
func (l *link) fetch(ctx context.Context, remote git.Remote, offered git.Branches, branch string) (gitobj.Hash, error) {
	tip, exists := offered.Tips[branch]
	if !exists {
		return gitobj.Hash{}, nil
	}
	if _, held, err := l.repo.Lookup(ctx, tip.String()); held || err != nil {
		return tip, err
	}
	return l.repo.Fetch(ctx, remote, branch, fetchedRef, "--update-shallow")
}

// revisions lists the history of tip, newest first, without that of some other commits. A zero hash stands for none.
func (l *link) revisions(ctx context.Context, tip gitobj.Hash, except ...gitobj.Hash) ([]gitobj.Hash, error) {
	args := []string{"rev-list", tip.String()}
	for _, commit := range except {
		if commit != (gitobj.Hash{}) {
			args = append(args, "^"+commit.String())
		}
	}
	return l.repo.Hashes(ctx, "", append(args, "--")...)
}

// divergence is how a version relates to an upstream commit.
type divergence struct {
	// bases are their best common ancestors.
	bases []gitobj.Hash
	// returned is the last version whose work the upstream is known to have.
	returned uint64
	// pending are the versions after that one, oldest first.
	pending []*record.Version
	// lacking holds the commits of the version's history that the upstream does not have.
	lacking map[gitobj.Hash]bool
}

// compare finds a version's divergence. tip is zero where the upstream has no branch.
func (l *link) compare(ctx context.Context, head *record.Version, tip gitobj.Hash) (div divergence, err error) {
	if tip != (gitobj.Hash{}) {
		if div.bases, err = l.mergeBases(ctx, gitobj.HashFrom(head.Commit), tip); err != nil {
			return div, err
		}
	}
	commits, err := l.revisions(ctx, gitobj.HashFrom(head.Commit), tip)
	if err != nil {
		return div, err
	}
	lacking := setOf(commits)
	div.lacking = lacking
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
	err = l.addSideReturns(ctx, &div)
	return div, err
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
