package rebase

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

// Result is our changes on top of the head.
type Result struct {
	// Tree shows their side of each conflict.
	Tree gitobj.Tree
	// Both lists the files that both sides changed.
	Both []string
	// Conflicted holds the files with conflicts, by their path in Tree.
	Conflicted map[string]Merged
	// Combined lists the first symbols in which both sides' edits were merged.
	Combined []Place
}

// Trees merges what ours changed since base into head. Unless a file was both
// deleted and edited, its cost follows our change alone.
func Trees(base, ours, head gitobj.Tree, rules Rules) (Result, error) {
	if base.Hash() == head.Hash() {
		return Result{Tree: ours}, nil
	}
	changes, err := base.Diff(ours)
	if err != nil {
		return Result{}, err
	}
	r := rebaser{base: base, ours: ours, head: head, rules: rules, changes: changes, merged: map[string]Merged{}, both: map[string]bool{}}
	if err := r.followRenames(); err != nil {
		return Result{}, err
	}
	for _, c := range changes {
		if _, renamed := r.merged[c.Path]; renamed {
			continue
		}
		theirs, err := head.File(c.Path)
		if err != nil {
			return Result{}, err
		}
		if err := r.merge(c.Path, c.Before, c.After, theirs, ""); err != nil {
			return Result{}, err
		}
	}
	return r.result()
}

type rebaser struct {
	base, ours, head gitobj.Tree
	rules            Rules
	changes          []gitobj.Change
	merged           map[string]Merged
	both             map[string]bool
}

// merge merges three entries into the file at path.
func (r *rebaser) merge(path string, base, ours, theirs gitobj.Entry, obstacle string) error {
	s := Sides{Base: File{Entry: base}, Theirs: File{Entry: theirs}, Obstacle: obstacle}
	var baseErr, oursErr, theirsErr error
	s.Ours, oursErr = Load(r.ours, ours)
	if base != theirs || obstacle != "" {
		r.both[path] = true
		s.Base, baseErr = Load(r.base, base)
		s.Theirs, theirsErr = Load(r.head, theirs)
	}
	if err := errors.Join(baseErr, oursErr, theirsErr); err != nil {
		return err
	}
	merged, err := r.rules.Merge(r.head, path, s)
	r.merged[path] = merged
	return err
}

func (r *rebaser) result() (Result, error) {
	files := map[string]File{}
	var combined []Place
	for path, m := range r.merged {
		combined = append(combined, m.Combined...)
		files[path] = m.Result(nil)
		if len(files[path].Content) > state.MaxFileSize {
			m.Obstacle = "with both changes the file would be over 50 MiB"
			r.merged[path], files[path] = Merge(path, m.Sides, merge.Options{}), m.Theirs
		}
	}
	for {
		var puts []gitobj.Put
		for path, file := range files {
			puts = append(puts, gitobj.Put{Path: path, Entry: file.Entry, Content: file.Content})
		}
		tree, err := r.head.With(puts)
		if both, ok := errors.AsType[*gitobj.FileAndFolderError](err); ok && r.holdBack(both.Path, files) {
			continue
		}
		conflicted := maps.Clone(r.merged)
		maps.DeleteFunc(conflicted, func(_ string, m Merged) bool { return m.Clean() })
		return Result{Tree: tree, Both: slices.Sorted(maps.Keys(r.both)), Conflicted: conflicted, Combined: JoinPlaces(combined)}, err
	}
}

// holdBack turns our files at or under a name into conflicts, because they
// made that name a folder where we have a file, or the reverse.
func (r *rebaser) holdBack(name string, files map[string]File) (found bool) {
	for path, file := range files {
		if !file.Exists() || path != name && !strings.HasPrefix(path, name+"/") {
			continue
		}
		if theirs, err := r.head.File(path); err != nil || theirs.Exists() {
			continue
		}
		obstacle := fmt.Sprintf("%q is a file on one side and a folder on the other", name)
		r.merged[path] = Merge(path, Sides{Ours: file, Obstacle: obstacle}, merge.Options{})
		delete(files, path)
		found = true
	}
	return found
}
