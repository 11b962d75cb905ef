package upstream

import (
	"cmp"
	"context"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// mainBranch is the mirror's branch, and that of an upstream that has none yet.
const mainBranch = "main"

func (im *importer) fromURL(ctx context.Context) (*record.CreateCodebase, error) {
	remote, err := git.ParseRemote(im.request.Source)
	if err != nil {
		return nil, err
	}
	remote = im.withToken(remote)
	im.report.begin(StageFetch, 0, 0)
	branches, err := im.scratch.Branches(ctx, remote)
	if err != nil {
		return nil, err
	}
	branch, err := branches.Default()
	if err != nil {
		return nil, err
	}
	origin := &record.Upstream{Url: remote.URL, Branch: cmp.Or(branch, mainBranch)}
	if branch == "" {
		return im.fromEmptyRepository(ctx, origin)
	}

	const ref = "refs/heads/import"
	var tip gitobj.Hash
	whole := im.request.FullHistory
	if !whole {
		tip, err = im.scratch.Fetch(ctx, remote, branch, ref, "--depth=1")
		// A repository served as plain files cannot cut its history.
		whole = err != nil && strings.Contains(err.Error(), "does not support shallow")
	}
	if whole {
		tip, err = im.scratch.Fetch(ctx, remote, branch, ref, "--update-shallow")
	}
	if err != nil {
		return nil, err
	}
	im.report.begin(StageScan, 0, 0)
	return im.fromCommits(ctx, im.scratch, []gitobj.Hash{tip}, origin)
}

// fromLocalRepository reads a repository where it is, and changes nothing in it.
func (im *importer) fromLocalRepository(ctx context.Context, repo git.Repo, kind sourceKind) (*record.CreateCodebase, error) {
	if format, err := repo.Run(ctx, "rev-parse", "--show-object-format"); err != nil || format != "sha1" {
		return nil, cmp.Or(err, git.ErrSHA256)
	}
	if kind == workTree {
		im.warnOfUncommitted(ctx, repo)
	}
	branch, tip, found, err := im.checkedOut(ctx, repo)
	if err != nil {
		return nil, err
	}
	origin := &record.Upstream{Url: repo.Dir, Branch: cmp.Or(branch, mainBranch)}
	commits := []gitobj.Hash{tip}
	if kind == workTree {
		// A clone stands for the repository that its team shares.
		if tracked, ref := (clone{repo, im.scratch, im.report.warn}).upstream(ctx, branch); tracked != nil {
			origin = tracked
			if commits, err = withUnpushed(ctx, repo, tip, ref); err != nil {
				return nil, err
			}
		}
	}
	if !found {
		return im.fromEmptyRepository(ctx, origin)
	}
	return im.fromCommits(ctx, repo, commits, origin)
}

// checkedOut finds HEAD's commit, or else the default branch's. With HEAD
// detached, the branch is the default one.
func (im *importer) checkedOut(ctx context.Context, repo git.Repo) (branch string, tip gitobj.Hash, found bool, err error) {
	ref, err := repo.Run(ctx, "symbolic-ref", "--quiet", "HEAD")
	if err != nil && !git.Exited(err, 1) {
		return "", tip, false, err
	}
	branch = strings.TrimPrefix(ref, "refs/heads/")
	if tip, found, err = repo.Lookup(ctx, "HEAD"); err != nil || found && branch != "" {
		return branch, tip, found, err
	}
	branches, err := im.scratch.Branches(ctx, git.Remote{URL: repo.Dir})
	if err != nil {
		return "", tip, false, err
	}
	fallback, err := branches.Default()
	if found {
		return fallback, tip, true, nil
	}
	return cmp.Or(fallback, branch), branches.Tips[fallback], fallback != "", err
}

// withUnpushed lists a tip and the commits between it and what the remote has:
// the remote would refuse a push whose history is cut before that.
func withUnpushed(ctx context.Context, repo git.Repo, tip gitobj.Hash, ref string) ([]gitobj.Hash, error) {
	commits := []gitobj.Hash{tip}
	pushed, found, err := repo.Lookup(ctx, ref)
	if err != nil || !found || tip == (gitobj.Hash{}) {
		return commits, err
	}
	output, err := repo.Run(ctx, "rev-list", "--boundary", tip.String(), "^"+pushed.String())
	if err != nil {
		return nil, err
	}
	for _, line := range git.Split(output, '\n') {
		commit, err := git.ParseHash(strings.TrimPrefix(line, "-"))
		if err != nil {
			return nil, err
		}
		if commit != tip {
			commits = append(commits, commit)
		}
	}
	return commits, nil
}

func (im *importer) warnOfUncommitted(ctx context.Context, repo git.Repo) {
	args := []string{"status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty", "--", "."}
	if data := im.dataWithin(repo.Dir); data != "" && data != "." {
		args = append(args, ":(exclude,literal)"+data)
	}
	output, err := repo.Run(ctx, args...)
	if err != nil {
		im.report.warn("could not look for uncommitted changes, which are not imported: %v", err)
	} else if changed := git.Split(output, 0); len(changed) > 0 {
		im.report.warn("uncommitted changes are not imported (%d, such as %q): only the last commit is", len(changed), changed[0][len("XY "):])
	}
}

func (im *importer) fromEmptyRepository(ctx context.Context, origin *record.Upstream) (*record.CreateCodebase, error) {
	create, err := im.firstCommit(ctx, nil)
	if err == nil {
		create.Upstream = origin
	}
	return create, err
}

// fromCommits imports commits, of which the first is the tip.
func (im *importer) fromCommits(ctx context.Context, repo git.Repo, commits []gitobj.Hash, origin *record.Upstream) (*record.CreateCodebase, error) {
	tip := commits[0]
	files, err := repo.Files(ctx, tip)
	if err != nil {
		return nil, err
	}
	if err := checkFiles(files); err != nil {
		return nil, err
	}
	if im.request.FullHistory {
		if commits, err = repo.Hashes(ctx, "", "rev-list", tip.String()); err != nil {
			return nil, err
		}
	}
	if err := im.copyCommits(ctx, repo, commits, nil, files); err != nil {
		return nil, err
	}
	tree, err := repo.Hash(ctx, "rev-parse", tip.String()+"^{tree}")
	if err != nil {
		return nil, err
	}
	cut, err := cutCommits(ctx, repo, commits, nil)
	return &record.CreateCodebase{Commit: tip[:], Tree: tree[:], Upstream: origin, Shallow: cut}, err
}
