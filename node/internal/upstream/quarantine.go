package upstream

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// rebaseAdvice is the way out for commits that do not start from the codebase's history.
const rebaseAdvice = "fetch main from this node, put your commits on it with `git rebase --onto` or `git cherry-pick`, and push again"

// Landmarks lists commits that a pushing client need not send. The client must have one to use it, and the head
// is often too new for that. So the latest versions are all listed, and older ones ever more thinly.
func (s *Service) Landmarks(codebase *record.Codebase) ([]gitobj.Hash, error) {
	const thinning = 64
	var commits []gitobj.Hash
	for number := codebase.Version; ; {
		version, err := s.config.Store.Version(codebase.Name, number)
		if err != nil {
			return nil, err
		}
		commits = append(commits, gitobj.HashFrom(version.Commit))
		if version.Pull != nil {
			commits = append(commits, gitobj.HashFrom(version.Pull.Commit))
		}
		if number == 1 {
			return commits, nil
		}
		number -= min(1+(codebase.Version-number)/thinning, number-1)
	}
}

// Quarantine is a scratch repository that can read a codebase's mirror. Nothing
// passes the other way, so what it is given reaches no clone.
type Quarantine struct {
	service  *Service
	repo     git.Repo
	codebase *record.Codebase
}

// Quarantine makes one that holds the codebase up to its head. The caller closes it.
func (s *Service) Quarantine(ctx context.Context, codebase string) (*Quarantine, error) {
	repo, err := s.scratch(ctx)
	if err != nil {
		return nil, err
	}
	q := &Quarantine{service: s, repo: repo, codebase: &record.Codebase{Name: codebase}}
	if err := q.Refresh(ctx); err != nil {
		q.Close()
		return nil, err
	}
	return q, nil
}

// Codebase is the codebase's exact name.
func (q *Quarantine) Codebase() string { return q.codebase.Name }

// Close removes all that the quarantine was given.
func (q *Quarantine) Close() { q.service.remove(q.repo.Dir) }

// Refresh brings the quarantine up to the codebase's head.
func (q *Quarantine) Refresh(ctx context.Context) error {
	codebase, err := q.service.Current(ctx, q.codebase.Name)
	if err != nil {
		return err
	}
	mirror, err := q.service.mirror(ctx, codebase)
	if err != nil {
		return err
	}
	q.codebase = codebase
	cuts, err := readCuts(mirror.Dir)
	if err != nil {
		return err
	}
	alternates := filepath.Join(q.repo.Dir, "objects", "info", "alternates")
	return errors.Join(addCuts(q.repo.Dir, cuts), os.WriteFile(alternates, []byte(filepath.Join(mirror.Dir, "objects")+"\n"), 0o600))
}

// Receive has git check and store a client's pack. shallow is where the client's own history is cut.
func (q *Quarantine) Receive(ctx context.Context, pack io.Reader, shallow []gitobj.Hash) error {
	// Past the threshold git streams a file. It cannot stream a delta, and a few bytes of one can stand for gigabytes.
	repo := q.repo.With("-c", "core.bigFileThreshold=50m").WithEnv("GIT_ALLOC_LIMIT=128m")
	_, err := repo.Stream(ctx, pack, io.Discard, "index-pack", "--stdin", "--strict", "--fix-thin", "--threads=1")
	failure, failed := errors.AsType[*git.Error](err)
	switch {
	case !failed:
		return err
	case git.Said(err, "over limit"):
		return fault.New(fault.Limit, "these commits hold a file that is far too large, since one may have at most 50 MiB: rewrite them without it, and push again")
	case !git.Said(err, "did not receive expected object") && !git.Said(err, "unresolved delta"):
		return fault.New(fault.Invalid, "git refuses these commits:\n%s\nFind the cause with `git fsck --strict`, rewrite the commit that has it, and push again",
			strings.ReplaceAll(failure.Stderr, q.repo.Dir, ""))
	case slices.ContainsFunc(shallow, q.isNotCut):
		return fault.New(fault.Precondition, "this clone is shallow, and its history ends before it meets the codebase's: run `git fetch --unshallow`, and push again")
	}
	return fault.New(fault.Precondition, "these commits build on history from before the codebase was imported: %s", rebaseAdvice)
}

func (q *Quarantine) isNotCut(commit gitobj.Hash) bool {
	return !slices.ContainsFunc(q.codebase.Shallow, func(cut []byte) bool { return gitobj.HashFrom(cut) == commit })
}

// maxListing bounds what git may print about a push, since a small pack can describe a vast tree.
const maxListing = 32 << 20

var errPushTooLarge = fault.New(fault.Limit, "these commits hold too much for one landing: push an earlier commit first, as in `git push REMOTE HEAD~5:refs/for/main`, or split the commit")

type listing struct{ text strings.Builder }

func (l *listing) Write(p []byte) (int, error) {
	if l.text.Len()+len(p) > maxListing {
		return 0, errPushTooLarge
	}
	return l.text.Write(p)
}

// list runs a git whose output the client's commits decide.
func (q *Quarantine) list(ctx context.Context, input string, args ...string) (string, error) {
	var output listing
	_, err := q.repo.Stream(ctx, strings.NewReader(input), &output, args...)
	return output.text.String(), err
}
