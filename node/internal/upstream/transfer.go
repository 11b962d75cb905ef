package upstream

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// transfer carries content from git into the replicated state.
type transfer struct {
	upload *state.Upload
	empty  gitobj.Tree
	report *reporter
}

func (s *Service) newTransfer(codebase string, listen func(Progress)) transfer {
	return transfer{
		upload: s.config.Store.NewUpload(s.config.Log, codebase),
		empty:  s.config.Store.EmptyTree(codebase),
		report: &reporter{listen: listen, logger: s.config.Logger},
	}
}

// checkFiles refuses what a codebase cannot hold. It names all large files at
// once, so that the user need not find them one import at a time.
func checkFiles(files []git.File) error {
	var large []string
	for _, file := range files {
		clean, err := gitobj.CleanPath(file.Path)
		if err != nil || clean != file.Path || file.Mode == gitobj.ModeSymlink && strings.EqualFold(path.Base(clean), ".gitmodules") {
			return fault.New(fault.Invalid, "a codebase cannot hold the path %.200q, which git could not check out on every system: rename or remove it", file.Path)
		}
		if file.Size > state.MaxFileSize {
			large = append(large, fmt.Sprintf("%q (%d bytes)", file.Path, file.Size))
		}
	}
	if len(large) > maxNamed {
		large = append(large[:maxNamed], fmt.Sprintf("and %d more", len(large)-maxNamed))
	}
	if len(large) > 0 {
		return fault.New(fault.Limit, "a file may have at most 50 MiB: remove or ignore %s", strings.Join(large, ", "))
	}
	return nil
}

// copyCommits uploads commits and all that their trees hold, apart from what
// the trees of the stored commits hold. It also uploads the symbol facts of
// files, which lie in those trees.
func (t transfer) copyCommits(ctx context.Context, repo git.Repo, commits, stored []gitobj.Hash, files []git.File) error {
	trees := git.Lines("", commits, "^{tree}") + git.Lines("^", stored, "^{tree}")
	hashes, err := repo.Hashes(ctx, trees, "rev-list", "--objects", "--no-object-names", "--stdin")
	if err != nil {
		return err
	}
	hashes = slices.Concat(commits, hashes)
	objects, err := repo.Describe(ctx, hashes)
	if err != nil {
		return err
	}
	var size int64
	for _, o := range objects {
		if size += o.Size; o.Size > state.MaxFileSize {
			return fault.New(fault.Limit, "an earlier commit holds a file of %d bytes, and a file may have at most 50 MiB: `git log --find-object=%s` finds it",
				o.Size, o.Hash)
		}
	}
	places, count := map[gitobj.Hash][]git.File{}, 0
	for _, file := range files {
		if file.HasBlob() {
			places[file.Hash] = append(places[file.Hash], file)
			count++
		}
	}
	t.report.begin(StageStore, count, size)

	pool := newPool(ctx)
	return pool.wait(repo.Read(ctx, hashes, func(h gitobj.Hash, o gitobj.Object) error {
		return pool.run(int64(len(o.Data)), func(ctx context.Context) error {
			return t.add(ctx, h, o, places[h])
		})
	}))
}

func (t transfer) add(ctx context.Context, h gitobj.Hash, o gitobj.Object, places []git.File) error {
	// git does not check what it reads, and a stored object can never be replaced.
	if o.Hash() != h {
		return fault.New(fault.Precondition, "the object %s is damaged: check the repository with `git fsck`", h)
	}
	if err := t.upload.AddObject(ctx, h, o); err != nil {
		return err
	}
	for _, file := range places {
		if err := t.upload.AddFile(ctx, file.Path, file.Entry, o.Data); err != nil {
			return err
		}
	}
	t.report.advance(len(places), int64(len(o.Data)))
	return nil
}

// cutCommits lists the commits with a parent that is neither among them nor held.
func cutCommits(ctx context.Context, repo git.Repo, commits []gitobj.Hash, held map[gitobj.Hash]bool) ([][]byte, error) {
	among := setOf(commits)
	var cut [][]byte
	err := repo.Read(ctx, commits, func(h gitobj.Hash, commit gitobj.Object) error {
		_, parents, err := gitobj.Links(commit.Data)
		if slices.ContainsFunc(parents, func(parent gitobj.Hash) bool { return !among[parent] && !held[parent] }) {
			cut = append(cut, h[:])
		}
		return err
	})
	return cut, err
}

// The bounds of a pool. There are more workers than a small machine has cores
// because each also waits for the disks of a majority.
const (
	poolWorkers = 8
	poolBytes   = 16 << 20
)

// pool runs jobs on a few goroutines, with a bound on the bytes that they hold.
type pool struct {
	ctx    context.Context
	group  *errgroup.Group
	memory *semaphore.Weighted
}

func newPool(ctx context.Context) *pool {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(poolWorkers)
	return &pool{ctx, group, semaphore.NewWeighted(poolBytes)}
}

// run starts a job once there is room, and fails once any job has.
func (p *pool) run(size int64, job func(context.Context) error) error {
	size = min(size, poolBytes)
	if err := p.memory.Acquire(p.ctx, size); err != nil {
		return err
	}
	p.group.Go(func() error {
		defer p.memory.Release(size)
		return job(p.ctx)
	})
	return nil
}

// wait returns the first job's error, or else the caller's own.
func (p *pool) wait(err error) error { return cmp.Or(p.group.Wait(), err) }
