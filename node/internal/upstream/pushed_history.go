package upstream

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/landing"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// pushedHistory sorts a client's commits into what the codebase has taken and what it has not.
type pushedHistory struct {
	// bases are the latest commits that it has taken, in the order in which it did.
	bases []pushedBase
	// unlanded are the rest, oldest first.
	unlanded []gitobj.Hash
}

// pushedBase is a commit of the codebase's history, or one that an earlier push landed.
type pushedBase struct {
	commit gitobj.Hash
	// version is the first that holds it.
	version uint64
}

func (h pushedHistory) version() uint64 { return h.bases[len(h.bases)-1].version }

func (q *Quarantine) head() gitobj.Hash { return gitobj.HashFrom(q.codebase.Commit) }

func (q *Quarantine) readHistory(ctx context.Context, tip gitobj.Hash) (h pushedHistory, err error) {
	own, shared, err := q.ownCommits(ctx, tip)
	if err != nil {
		return h, err
	}
	if err := q.refuseOldHistory(own); err != nil {
		return h, err
	}
	if len(shared) == 0 {
		return h, fault.New(fault.Precondition, "these commits share no history with %s: check the remote's address, or %s", q.codebase.Name, rebaseAdvice)
	}
	taken := map[gitobj.Hash]uint64{}
	for _, commit := range shared {
		taken[commit], err = q.firstVersionWith(ctx, commit)
		if err != nil {
			return h, err
		}
	}
	// A commit cannot have landed before the history that it starts from.
	landed, err := q.landedSince(ctx, slices.Min(slices.Collect(maps.Values(taken))))
	if err != nil {
		return h, err
	}
	for _, commit := range own {
		if version, ok := landed[commit]; ok {
			taken[commit] = version
		} else {
			h.unlanded = append(h.unlanded, commit)
		}
	}
	h.bases, err = q.latestOf(ctx, taken, setOf(shared))
	return h, err
}

// refuseOldHistory stops commits that stand on versions from before a purge. Those would all land again.
func (q *Quarantine) refuseOldHistory(own []gitobj.Hash) error {
	store := q.service.config.Store
	if store.Purges(q.codebase.Name) == 0 {
		return nil
	}
	for _, commit := range slices.Backward(own) {
		if version, err := store.FindVersion(q.codebase.Name, commit.String()); err == nil {
			return fault.New(fault.Precondition, "these commits stand on history that an operator has rewritten, to purge a file. "+
				"Fetch, and move them to the new one: `git rebase --onto %.12s %.12s`", gitobj.HashFrom(version.Commit), commit)
		}
	}
	return nil
}

// ownCommits lists, oldest first, what tip's history has and the head's lacks, and the commits that this starts from.
func (q *Quarantine) ownCommits(ctx context.Context, tip gitobj.Hash) (own, shared []gitobj.Hash, err error) {
	output, err := q.list(ctx, "", "rev-list", "--topo-order", "--reverse", "--boundary", tip.String(), "^"+q.head().String())
	if err != nil {
		return nil, nil, err
	}
	for line := range strings.FieldsSeq(output) {
		text, isShared := strings.CutPrefix(line, "-")
		commit, err := git.ParseHash(text)
		if err != nil {
			return nil, nil, err
		}
		if isShared {
			shared = append(shared, commit)
		} else {
			own = append(own, commit)
		}
	}
	if len(own) == 0 {
		shared = []gitobj.Hash{tip}
	}
	return own, shared, nil
}

// firstVersionWith searches only for a commit that is no version itself, such as one that a pull brought.
func (q *Quarantine) firstVersionWith(ctx context.Context, commit gitobj.Hash) (uint64, error) {
	store := q.service.config.Store
	if version, err := store.FindVersion(q.codebase.Name, commit.String()); fault.KindOf(err) != fault.NotFound {
		return version.GetNumber(), err
	}
	low, high := uint64(1), q.codebase.Version
	for low < high {
		middle, err := store.Version(q.codebase.Name, (low+high)/2)
		if err != nil {
			return 0, err
		}
		_, err = q.repo.Run(ctx, "merge-base", "--is-ancestor", commit.String(), gitobj.HashFrom(middle.Commit).String())
		switch {
		case err == nil:
			high = middle.Number
		case git.Exited(err, 1):
			low = middle.Number + 1
		default:
			return 0, err
		}
	}
	return low, nil
}

// landedSince gives the version as which each pushed commit landed, for the versions after one.
func (q *Quarantine) landedSince(ctx context.Context, after uint64) (map[gitobj.Hash]uint64, error) {
	store := q.service.config.Store
	start, err := store.Version(q.codebase.Name, after)
	if err != nil || after == q.codebase.Version {
		return nil, err
	}
	commits, err := q.repo.Hashes(ctx, "", "rev-list", "--first-parent", "--grep=^"+landing.PushedTrailer, q.head().String(), "^"+gitobj.HashFrom(start.Commit).String())
	if err != nil {
		return nil, err
	}
	landed := map[gitobj.Hash]uint64{}
	for _, hash := range commits {
		version, err := store.FindVersion(q.codebase.Name, hash.String())
		if err != nil {
			return nil, err
		}
		commit, err := store.Head(q.codebase).Object(hash)
		if err != nil {
			return nil, err
		}
		for _, pushed := range landing.PushedCommits(commit.Data) {
			landed[pushed] = version.Number
		}
	}
	return landed, nil
}

// latestOf drops each commit that is an ancestor of another. A version comes after the commits that it took.
func (q *Quarantine) latestOf(ctx context.Context, taken map[gitobj.Hash]uint64, shared map[gitobj.Hash]bool) ([]pushedBase, error) {
	commits := slices.Collect(maps.Keys(taken))
	if len(commits) > 1 {
		// With only their parents left out, what remains is the commits that no other one reaches.
		var err error
		commits, err = q.repo.Hashes(ctx, git.Lines("", commits, "")+git.Lines("^", commits, "^@"), "rev-list", "--stdin")
		if err != nil {
			return nil, err
		}
	}
	bases := make([]pushedBase, len(commits))
	for i, commit := range commits {
		bases[i] = pushedBase{commit, taken[commit]}
	}
	rank := map[bool]int{true: 1}
	slices.SortFunc(bases, func(a, b pushedBase) int {
		return cmp.Or(cmp.Compare(a.version, b.version), rank[shared[a.commit]]-rank[shared[b.commit]], slices.Compare(a.commit[:], b.commit[:]))
	})
	return bases, nil
}
