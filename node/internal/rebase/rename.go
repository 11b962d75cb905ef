package rebase

import (
	"fmt"
	"path"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

const (
	// A new file this similar to a deleted one is that file, renamed. It is
	// above git's half, because a wrong guess would move an edit silently.
	renameSimilarity = 0.6
	// Past this many candidates only identical or same-named files are tried.
	maxRenameCandidates = 200
)

// followRenames merges the files that one side deleted and the other touched,
// where the deletion turns out to be a rename.
func (r *rebaser) followRenames() error {
	var theirChanges []gitobj.Change
	for _, c := range r.changes {
		if !c.Before.Mode.IsRegular() {
			continue
		}
		theirs, err := r.head.File(c.Path)
		if err != nil {
			return err
		}
		if theirs == c.Before || theirs.Exists() && c.After.Exists() {
			continue
		}
		ourFile, theirFile := moved{c.Path, c.After}, moved{c.Path, theirs}
		if !c.After.Exists() {
			if ourFile, err = r.findRenamed(c, r.ours, r.changes); err != nil {
				return err
			}
		}
		if !theirs.Exists() {
			if theirChanges == nil {
				if theirChanges, err = r.base.Diff(r.head); err != nil {
					return err
				}
			}
			if theirFile, err = r.findRenamed(c, r.head, theirChanges); err != nil {
				return err
			}
		}
		if err := r.mergeRenamed(c, ourFile, theirFile); err != nil {
			return err
		}
	}
	return nil
}

// moved is where a side keeps a file now. With no entry, the side deleted it.
type moved struct {
	path  string
	entry gitobj.Entry
}

func (r *rebaser) mergeRenamed(c gitobj.Change, ours, theirs moved) error {
	weRenamed, theyRenamed := ours.path != c.Path, theirs.path != c.Path
	if !weRenamed && !theyRenamed {
		return nil
	}
	target, other := ours.path, r.head
	if !weRenamed {
		target, other = theirs.path, r.ours
	}
	occupant, err := other.File(target)
	if err != nil || occupant.Exists() && ours.path != theirs.path {
		// The other side has a file of its own there: an add/add merge, and a
		// delete/edit conflict at the old path.
		return err
	}
	r.merged[c.Path] = Merge(c.Path, Sides{}, merge.Options{})
	switch {
	case weRenamed && theyRenamed && ours.path != theirs.path:
		return r.merge(target, c.Before, ours.entry, gitobj.Entry{}, fmt.Sprintf("you renamed %q to this file, and they renamed it to %q", c.Path, theirs.path))
	case !theirs.entry.Exists():
		return r.merge(target, c.Before, ours.entry, gitobj.Entry{}, fmt.Sprintf("you renamed %q to this file, and they deleted it", c.Path))
	case !ours.entry.Exists():
		return r.merge(target, c.Before, gitobj.Entry{}, theirs.entry, fmt.Sprintf("they renamed %q to this file, and you deleted it", c.Path))
	}
	return r.merge(target, c.Before, ours.entry, theirs.entry, "")
}

// findRenamed looks among a side's added files for the one that a deleted file
// became. Where several fit, as when a file was split or copied, none is taken.
func (r *rebaser) findRenamed(deleted gitobj.Change, side gitobj.Tree, changes []gitobj.Change) (moved, error) {
	gone := moved{path: deleted.Path}
	var identical, sameName, sameType []moved
	for _, c := range changes {
		if _, taken := r.merged[c.Path]; taken || c.Before.Exists() || !c.After.Mode.IsRegular() {
			continue
		}
		added := moved{c.Path, c.After}
		if c.After.Hash == deleted.Before.Hash {
			identical = append(identical, added)
		}
		if path.Base(c.Path) == path.Base(deleted.Path) {
			sameName = append(sameName, added)
		}
		if path.Ext(c.Path) == path.Ext(deleted.Path) {
			sameType = append(sameType, added)
		}
	}
	old, err := r.base.Blob(deleted.Before.Hash)
	if err != nil || len(old) == 0 {
		return gone, err
	}
	fitting := identical
	if len(fitting) == 0 {
		candidates := sameType
		if len(candidates) > maxRenameCandidates {
			candidates = sameName[:min(len(sameName), maxRenameCandidates)]
		}
		for _, candidate := range candidates {
			content, err := side.Blob(candidate.entry.Hash)
			if err != nil {
				return gone, err
			}
			if merge.Similarity(old, content) >= renameSimilarity {
				fitting = append(fitting, candidate)
			}
		}
	}
	if len(fitting) != 1 {
		return gone, nil
	}
	return fitting[0], nil
}
