package upstream

import (
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// objectWalk lists the stored objects that some commits add to their parents.
// Its cost follows those commits' changes.
type objectWalk struct {
	store    *state.Store
	codebase string
	cuts     map[gitobj.Hash]bool
	seen     map[gitobj.Hash]bool

	found   []git.PackEntry
	cutsMet []gitobj.Hash
}

func newObjectWalk(store *state.Store, codebase *record.Codebase) *objectWalk {
	w := &objectWalk{store: store, codebase: codebase.Name, cuts: map[gitobj.Hash]bool{}, seen: map[gitobj.Hash]bool{}}
	for _, cut := range codebase.Shallow {
		w.cuts[gitobj.HashFrom(cut)] = true
	}
	return w
}

// commits visits head and its ancestors, down to those that are held already. Parents come first.
func (w *objectWalk) commits(head gitobj.Hash, held func(commit gitobj.Hash, mainLine bool) (bool, error)) error {
	type step struct {
		commit   gitobj.Hash
		mainLine bool
		// opened means that the commit's parents have been put above it.
		opened bool
	}
	visited := map[gitobj.Hash]bool{}
	for stack := []step{{commit: head, mainLine: true}}; len(stack) > 0; {
		at := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if at.opened {
			if err := w.commit(at.commit); err != nil {
				return err
			}
			continue
		}
		if stop, err := held(at.commit, at.mainLine); err != nil {
			return err
		} else if stop || visited[at.commit] {
			continue
		}
		visited[at.commit] = true
		_, parents, err := w.links(at.commit)
		if err != nil {
			return err
		}
		stack = append(stack, step{commit: at.commit, opened: true})
		for i := len(parents) - 1; i >= 0; i-- {
			stack = append(stack, step{commit: parents[i], mainLine: at.mainLine && i == 0})
		}
	}
	return nil
}

// links gives a commit's tree, and its parents unless history is cut there.
func (w *objectWalk) links(commit gitobj.Hash) (gitobj.Hash, []gitobj.Hash, error) {
	o, err := w.store.EmptyTree(w.codebase).Object(commit)
	if err != nil {
		return gitobj.Hash{}, nil, err
	}
	tree, parents, err := gitobj.Links(o.Data)
	if w.cuts[commit] {
		parents = nil
	}
	return tree, parents, err
}

func (w *objectWalk) commit(commit gitobj.Hash) error {
	w.add(git.PackEntry{Hash: commit})
	if w.cuts[commit] {
		w.cutsMet = append(w.cutsMet, commit)
	}
	tree, parents, err := w.links(commit)
	if err != nil {
		return err
	}
	var before gitobj.Entry
	if len(parents) > 0 {
		before.Mode = gitobj.ModeDir
		if before.Hash, _, err = w.links(parents[0]); err != nil {
			return err
		}
	}
	return w.entry(before, gitobj.Entry{Mode: gitobj.ModeDir, Hash: tree})
}

// entry adds what is new in after.
func (w *objectWalk) entry(before, after gitobj.Entry) error {
	if before == after || after.Mode == gitobj.ModeSubmodule || w.seen[after.Hash] {
		return nil
	}
	w.add(git.PackEntry{Hash: after.Hash, Replaces: before.Hash})
	if after.Mode != gitobj.ModeDir {
		return nil
	}
	entries, err := w.store.Tree(w.codebase, after.Hash).List("")
	if err != nil {
		return err
	}
	var old []gitobj.DirEntry
	if before.Mode == gitobj.ModeDir {
		if old, err = w.store.Tree(w.codebase, before.Hash).List(""); err != nil {
			return err
		}
	}
	// Most of a folder stays as it was, at both its ends.
	for len(old) > 0 && len(entries) > 0 && old[0] == entries[0] {
		old, entries = old[1:], entries[1:]
	}
	for len(old) > 0 && len(entries) > 0 && old[len(old)-1] == entries[len(entries)-1] {
		old, entries = old[:len(old)-1], entries[:len(entries)-1]
	}
	byName := map[string]gitobj.Entry{}
	for _, e := range old {
		byName[e.Name] = e.Entry
	}
	for _, e := range entries {
		if err := w.entry(byName[e.Name], e.Entry); err != nil {
			return err
		}
	}
	return nil
}

func (w *objectWalk) add(e git.PackEntry) {
	w.seen[e.Hash] = true
	w.found = append(w.found, e)
}
