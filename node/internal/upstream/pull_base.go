package upstream

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// A squash or a rebase gives our work back without its ancestry. Merged from
// git's own base, it would conflict with every later edit of ours and undo every
// later revert. So the base is moved up to the last version that came back.

// finest is for merges that only compare or reconstruct, and land nothing.
var finest = rebase.Rules{WithinSymbols: func() bool { return true }}

// baseTree joins common ancestors into one tree, as git's recursive merge does.
// Where they conflict it keeps their own ancestor's file, so that the two sides
// must agree.
func (l *link) baseTree(ctx context.Context, bases []gitobj.Hash) (gitobj.Tree, error) {
	if len(bases) == 0 {
		return l.config.Store.EmptyTree(l.codebase.Name), nil
	}
	joined, err := l.treeOf(bases[0])
	if err != nil {
		return joined, err
	}
	for _, base := range bases[1:] {
		ancestor, err := l.sharedTree(ctx, bases[0], base)
		if err != nil {
			return joined, err
		}
		other, err := l.treeOf(base)
		if err != nil {
			return joined, err
		}
		result, err := rebase.Trees(ancestor, other, joined, finest)
		if err != nil {
			return joined, err
		}
		var puts []gitobj.Put
		for path, file := range result.Conflicted {
			puts = append(puts, gitobj.Put{Path: path, Entry: file.Base.Entry, Content: file.Base.Content})
		}
		if joined, err = result.Tree.With(puts); err != nil {
			return joined, err
		}
	}
	return joined, nil
}

func (l *link) sharedTree(ctx context.Context, a, b gitobj.Hash) (gitobj.Tree, error) {
	bases, err := l.mergeBases(ctx, a, b)
	if err != nil {
		return gitobj.Tree{}, err
	}
	return l.baseTree(ctx, bases)
}

// milestone is the tree that the upstream would share with the mesh if it had
// taken our work up to a version.
type milestone struct {
	version *record.Version
	tree    gitobj.Tree
	// known is false where a conflict, which a later pull settled, hides the tree.
	known bool
}

// milestones has one entry for each pending version. From the last pull on, it
// is the version's own tree. An earlier version lacks upstream commits that the
// base has, so its change is replayed onto the base.
func (l *link) milestones(ctx context.Context, base gitobj.Tree, div divergence, tip gitobj.Hash) ([]milestone, error) {
	lastPull := -1
	for i, version := range div.pending {
		if version.Pull != nil {
			lastPull = i
		}
	}
	milestones := make([]milestone, len(div.pending))
	at := milestone{tree: base, known: true}
	for i, version := range div.pending {
		at.version = version
		switch {
		case i >= lastPull:
			at.tree, at.known = l.tree(version.Tree), true
		case at.known && version.Pull == nil:
			before, err := l.treeBefore(ctx, version, tip)
			if err != nil {
				return nil, err
			}
			result, err := rebase.Trees(before, l.tree(version.Tree), at.tree, finest)
			if err != nil {
				return nil, err
			}
			at.tree, at.known = result.Tree, len(result.Conflicted) == 0
		}
		milestones[i] = at
	}
	return milestones, nil
}

// treeBefore is what a version changed. An import may hold unpushed commits.
func (l *link) treeBefore(ctx context.Context, version *record.Version, tip gitobj.Hash) (gitobj.Tree, error) {
	if version.Number == 1 {
		return l.sharedTree(ctx, gitobj.HashFrom(version.Commit), tip)
	}
	return l.config.Store.VersionTree(l.codebase.Name, version.Number-1)
}

// homecoming follows the upstream's commits, and notes how much of our work
// they have taken.
type homecoming struct {
	base     gitobj.Tree
	returned uint64
	// at is the commit that last took some, or zero.
	at    gitobj.Hash
	ahead []milestone
	// named holds the Changeset trailers met so far.
	named map[string]bool
	// witness is the path that last ruled a milestone out. It rules out most of
	// the next ones too, for one lookup each.
	witness string
}

var changesetTrailer = regexp.MustCompile(`(?m)^[ \t]*Changeset: (\S+)`)

func (h *homecoming) readTrailers(commit gitobj.Object) {
	for _, match := range changesetTrailer.FindAllSubmatch(commit.Data, -1) {
		h.named[string(match[1])] = true
	}
}

// meet looks at the upstream's next commit. Trailers find work that a reviewer
// amended on its way in; content finds work whose message was rewritten.
func (h *homecoming) meet(commit gitobj.Object, tree gitobj.Tree) error {
	before := h.returned
	for _, m := range h.ahead {
		if h.named[fmt.Sprintf("%s.%d", m.version.ChangesetId, m.version.Submission)] {
			h.reach(m)
		} else if m.version.Pull == nil {
			break
		}
	}
	// A copy has just what it names.
	if _, isCopy := copyOf(commit); isCopy && h.returned > before {
		return nil
	}
	for _, m := range h.ahead {
		if !m.known {
			continue
		}
		if taken, err := h.holds(tree, m.tree); err != nil {
			return err
		} else if taken {
			h.reach(m)
		}
	}
	return nil
}

func (h *homecoming) reach(m milestone) {
	if m.known {
		passed := slices.IndexFunc(h.ahead, func(other milestone) bool { return other.version == m.version }) + 1
		h.base, h.returned, h.ahead = m.tree, m.version.Number, h.ahead[passed:]
	}
}

// holds reports that theirs has all that ours changed since the base: merging
// ours into it would do nothing. No change at all proves nothing, since it may
// be the revert of one that is still on its way.
func (h *homecoming) holds(theirs, ours gitobj.Tree) (bool, error) {
	if h.witness != "" {
		if lacks, err := h.lacksChange(theirs, ours, h.witness); lacks || err != nil {
			return false, err
		}
	}
	changes, err := h.base.Diff(ours)
	if err != nil || len(changes) == 0 {
		return false, err
	}
	for _, change := range changes {
		if lacks, err := h.lacksChange(theirs, ours, change.Path); lacks || err != nil {
			h.witness = change.Path
			return false, err
		}
	}
	result, err := rebase.Trees(h.base, ours, theirs, finest)
	return err == nil && len(result.Conflicted) == 0 && result.Tree.Hash() == theirs.Hash(), err
}

// lacksChange reports that ours changed a file which theirs has not touched.
func (h *homecoming) lacksChange(theirs, ours gitobj.Tree, path string) (bool, error) {
	var entries [3]gitobj.Entry
	for i, tree := range []gitobj.Tree{h.base, ours, theirs} {
		var err error
		if entries[i], err = tree.File(path); err != nil {
			return false, err
		}
	}
	return entries[1] != entries[0] && entries[2] == entries[0], nil
}

// startingBase is what the two sides share by ancestry. Where that is both a
// pulled commit and a version that was merged upstream later, the commit may hold
// earlier work of ours as a squash. So only the work since is replayed onto it.
func (l *link) startingBase(ctx context.Context, div divergence, tip gitobj.Hash) (gitobj.Tree, error) {
	i := slices.IndexFunc(div.pending, func(v *record.Version) bool {
		return v.Pull != nil && slices.Contains(div.bases, gitobj.HashFrom(v.Pull.Commit))
	})
	if len(div.bases) != 2 || i < 0 {
		return l.baseTree(ctx, div.bases)
	}
	pull := div.pending[i]
	var since []*record.Version
	for number := pull.Pull.Returned + 1; number <= div.returned; number++ {
		version, err := l.config.Store.Version(l.codebase.Name, number)
		if err != nil {
			return gitobj.Tree{}, err
		}
		since = append(since, version)
	}
	if len(since) == 0 || !slices.Contains(div.bases, gitobj.HashFrom(since[len(since)-1].Commit)) {
		return l.baseTree(ctx, div.bases)
	}
	pulled, err := l.treeOf(gitobj.HashFrom(pull.Pull.Commit))
	if err != nil {
		return pulled, err
	}
	replayed, err := l.milestones(ctx, pulled, divergence{pending: append(since, pull)}, tip)
	if err != nil {
		return pulled, err
	}
	if merged := replayed[len(since)-1]; merged.known {
		return merged.tree, nil
	}
	return l.baseTree(ctx, div.bases)
}

// findBase gives the tree to merge a pull from, and the last version that the
// upstream has taken. line is the states that its branch has been in, oldest first.
func (l *link) findBase(ctx context.Context, div divergence, tip gitobj.Hash, arrived arrivals, line []gitobj.Hash) (h homecoming, err error) {
	h = homecoming{returned: div.returned, named: map[string]bool{}}
	if h.base, err = l.startingBase(ctx, div, tip); err != nil {
		return h, err
	}
	if h.ahead, err = l.milestones(ctx, h.base, div, tip); err != nil {
		return h, err
	}
	unread := arrived.recent()
	for _, hash := range line {
		if err := ctx.Err(); err != nil || len(h.ahead) == 0 {
			return h, err
		}
		// A merge takes the copies on its side, as it would the versions themselves.
		for _, brought := range arrived.claim(hash, unread) {
			commit, err := l.objects.Object(brought)
			if err != nil {
				return h, err
			}
			h.readTrailers(commit)
		}
		commit, commitErr := l.objects.Object(hash)
		tree, treeErr := l.objects.treeOf(hash)
		if err := cmp.Or(commitErr, treeErr); err != nil {
			return h, err
		}
		before := h.returned
		if err := h.meet(commit, tree); err != nil {
			return h, err
		}
		if h.returned > before {
			h.at = hash
		}
	}
	return h, nil
}
