package upstream

import (
	"context"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// survey is what a pull of an upstream commit would find, without storing or landing anything.
type survey struct {
	// Its returned and pending count work that came back in commits which the mesh has not pulled.
	divergence
	// shared is the tree from which the two sides would be merged.
	shared gitobj.Tree
	// footing is the earliest upstream commit that has all the returned work, or zero with no shared history.
	footing gitobj.Hash
	// behind means that there are commits to pull, other than copies of the mesh's own.
	behind bool
}

func (l *link) survey(ctx context.Context, head *record.Version, tip gitobj.Hash) (s survey, err error) {
	if s.divergence, err = l.compare(ctx, head, tip); err != nil {
		return s, err
	}
	if len(s.bases) == 0 {
		s.behind = tip != gitobj.Hash{}
		s.shared, err = l.config.Store.VersionTree(l.codebase.Name, 1)
		return s, err
	}
	if slices.Contains(s.bases, tip) {
		s.footing = tip
		s.shared, err = l.treeOf(tip)
		return s, err
	}
	arrived, err := l.listArrivals(ctx, gitobj.HashFrom(head.Commit), tip)
	if err != nil {
		return s, err
	}
	for _, commit := range slices.Backward(arrived.commits) {
		original, err := l.originalOf(commit)
		if err != nil {
			return s, err
		}
		if s.behind = original == nil; s.behind {
			break
		}
	}
	line := arrived.mainLine(arrived.commits, s.bases)
	found, err := l.findBase(ctx, s.divergence, tip, arrived, line)
	if err != nil {
		return s, err
	}
	s.shared = found.base
	s.markReturned(found.returned)
	switch {
	case found.at != gitobj.Hash{}:
		s.footing = found.at
	case len(s.bases) == 1:
		s.footing = s.bases[0]
	case len(line) > 0:
		s.footing = line[0]
	default:
		s.footing = tip
	}
	return s, nil
}

func (d *divergence) markReturned(number uint64) {
	d.returned = max(d.returned, number)
	d.pending = slices.DeleteFunc(d.pending, func(v *record.Version) bool { return v.Number <= d.returned })
}

// dropCancelled is for a squash that lost its trailers, and so was found by its content. That cannot show whether it also took the next
// changes, if those cancel out. They are left out of a push, since one may be the very commit that the squash was made to get past.
func (l *link) dropCancelled(ctx context.Context, s *survey) error {
	if s.returned == 0 || len(s.bases) == 0 {
		return nil
	}
	taken, err := l.config.Store.Version(l.codebase.Name, s.returned)
	if err != nil || !s.lacking[gitobj.HashFrom(taken.Commit)] {
		return err
	}
	named, err := l.repo.Run(ctx, "rev-list", "-1", "--fixed-strings", "--grep="+trailerOf(taken), s.footing.String(), "^"+gitobj.HashFrom(taken.Commit).String(), "--")
	if err != nil || named != "" {
		return err
	}
	// changed holds what each path was before, until a landing puts that back.
	changed, cancelled := map[string]gitobj.Entry{}, 0
	for i, before := 0, taken; i < len(s.pending); i, before = i+1, s.pending[i] {
		version := s.pending[i]
		if !isLanding(version) {
			continue
		}
		changes, err := l.tree(before.Tree).Diff(l.tree(version.Tree))
		if err != nil {
			return err
		}
		for _, change := range changes {
			if first, found := changed[change.Path]; !found {
				changed[change.Path] = change.Before
			} else if first == change.After {
				delete(changed, change.Path)
			}
		}
		// The last version stays if a pull has left something to send.
		if len(changed) == 0 && (i+1 < len(s.pending) || gitobj.HashFrom(version.Tree) == s.shared.Hash()) {
			cancelled = i + 1
		}
	}
	s.pending = s.pending[cancelled:]
	return nil
}

// addSideReturns covers a base that came in with a pull of another branch. That pull's record says what the other
// branch had taken, so what the base has is worked out again.
func (l *link) addSideReturns(ctx context.Context, div *divergence) error {
	if len(div.bases) != 1 {
		return nil
	}
	base := div.bases[0]
	for _, version := range div.pending {
		if version.Pull == nil || version.Pull.Returned <= div.returned {
			continue
		}
		if brought, err := l.repo.IsAncestor(ctx, base, gitobj.HashFrom(version.Pull.Commit)); err != nil {
			return err
		} else if !brought {
			continue
		}
		before, err := l.config.Store.Version(l.codebase.Name, version.Number-1)
		if err != nil {
			return err
		}
		earlier, err := l.survey(ctx, before, base)
		div.markReturned(earlier.returned)
		return err
	}
	return nil
}
