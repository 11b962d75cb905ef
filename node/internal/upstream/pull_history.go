package upstream

import (
	"context"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// maxBackfill is how many commits from before the import a pull brings along
// rather than cut history in a new place, which clones must be told to accept.
const maxBackfill = 1000

// arrivals are the upstream's commits that the mesh lacks, parents first.
type arrivals struct {
	commits []gitobj.Hash
	parents map[gitobj.Hash][]gitobj.Hash
}

func (l *link) listArrivals(ctx context.Context, head, tip gitobj.Hash) (arrivals, error) {
	a := arrivals{parents: map[gitobj.Hash][]gitobj.Hash{}}
	output, err := l.repo.Run(ctx, "rev-list", "--parents", "--topo-order", "--reverse", tip.String(), "^"+head.String())
	if err != nil {
		return a, err
	}
	for _, line := range git.Split(output, '\n') {
		family, err := git.ParseHashes(line)
		if err != nil {
			return a, err
		}
		a.commits, a.parents[family[0]] = append(a.commits, family[0]), family[1:]
	}
	return a, nil
}

// descendants finds the arrivals that descend from a commit that passes a test.
func (a arrivals) descendants(isAncestor func(gitobj.Hash) bool) map[gitobj.Hash]bool {
	found := map[gitobj.Hash]bool{}
	for _, commit := range a.commits {
		if slices.ContainsFunc(a.parents[commit], func(parent gitobj.Hash) bool { return found[parent] || isAncestor(parent) }) {
			found[commit] = true
		}
	}
	return found
}

func (a arrivals) isNew(commit gitobj.Hash) bool {
	_, listed := a.parents[commit]
	return listed
}

// recent finds the arrivals that build on the mesh's history.
func (a arrivals) recent() map[gitobj.Hash]bool {
	return a.descendants(func(commit gitobj.Hash) bool { return !a.isNew(commit) })
}

// claim lists a commit and those of its ancestors that are unread, and takes them out of that set.
func (a arrivals) claim(commit gitobj.Hash, unread map[gitobj.Hash]bool) []gitobj.Hash {
	claimed := []gitobj.Hash{commit}
	delete(unread, commit)
	for i := 0; i < len(claimed); i++ {
		for _, parent := range a.parents[claimed[i]] {
			if unread[parent] {
				delete(unread, parent)
				claimed = append(claimed, parent)
			}
		}
	}
	return claimed
}

// selections lists the sets of commits that a pull may store, the best first.
// The merge of a branch that forked before the import reaches, round the cut,
// all of the upstream's history.
func (a arrivals) selections() [][]gitobj.Hash {
	tip := a.commits[len(a.commits)-1]
	recent := a.recent()
	needed := map[gitobj.Hash]bool{tip: true}
	for commit := range recent {
		for _, parent := range a.parents[commit] {
			needed[parent] = true
		}
	}
	withoutPast := slices.DeleteFunc(slices.Clone(a.commits), func(commit gitobj.Hash) bool { return !needed[commit] })
	selections := [][]gitobj.Hash{a.commits, withoutPast, {tip}}
	if len(a.commits)-len(recent) > maxBackfill {
		return selections[1:]
	}
	return selections
}

// storeArrivals uploads the upstream's commits, and returns where it cut their
// history. A large file that the tip no longer has costs history, not the pull.
func (l *link) storeArrivals(ctx context.Context, t transfer, a arrivals, head gitobj.Hash) (stored []gitobj.Hash, cuts [][]byte, err error) {
	files, err := l.repo.Files(ctx, a.commits[len(a.commits)-1])
	if err != nil {
		return nil, nil, err
	}
	if err := checkFiles(files); err != nil {
		return nil, nil, err
	}
	for _, stored = range a.selections() {
		if err = t.copyCommits(ctx, l.repo, stored, []gitobj.Hash{head}, files); fault.KindOf(err) != fault.Limit {
			break
		}
	}
	if err != nil {
		return nil, nil, err
	}
	held, err := l.repo.Hashes(ctx, "", "rev-list", head.String())
	if err != nil {
		return nil, nil, err
	}
	if cuts, err = cutCommits(ctx, l.repo, stored, setOf(held)); err != nil {
		return nil, nil, err
	}
	return stored, cuts, t.upload.Flush(ctx)
}

// mainLine lists, oldest first, the stored commits on the tip's line of first
// parents that descend from every base: the states that the branch has been in.
func (a arrivals) mainLine(stored, bases []gitobj.Hash) []gitobj.Hash {
	eligible := setOf(stored)
	for _, base := range bases {
		descends := a.descendants(func(commit gitobj.Hash) bool { return commit == base })
		for commit := range eligible {
			eligible[commit] = eligible[commit] && descends[commit]
		}
	}
	var line []gitobj.Hash
	for commit := a.commits[len(a.commits)-1]; eligible[commit]; commit = a.parents[commit][0] {
		if line = append(line, commit); len(a.parents[commit]) == 0 {
			break
		}
	}
	slices.Reverse(line)
	return line
}
