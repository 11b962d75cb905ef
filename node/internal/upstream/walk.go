package upstream

import (
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// objectWalk lists the stored objects that some commits add to their parents.
// Its cost follows those commits' changes.
type objectWalk struct {
	store    *state.Store
	codebase string
	cuts     map[state.Hash]bool
	seen     map[state.Hash]bool

	found   []state.Hash
	cutsMet []state.Hash
}

func newObjectWalk(store *state.Store, codebase *record.Codebase) *objectWalk {
	w := &objectWalk{store: store, codebase: codebase.Name, cuts: map[state.Hash]bool{}, seen: map[state.Hash]bool{}}
	for _, cut := range codebase.Shallow {
		w.cuts[state.HashFrom(cut)] = true
	}
	return w
}

// commits visits head and its ancestors, down to those that are held already.
func (w *objectWalk) commits(head state.Hash, held func(commit state.Hash, mainLine bool) (bool, error)) error {
	type step struct {
		commit   state.Hash
		mainLine bool
	}
	var order []state.Hash
	visited := map[state.Hash]bool{}
	for stack := []step{{head, true}}; len(stack) > 0; {
		at := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if stop, err := held(at.commit, at.mainLine); err != nil {
			return err
		} else if stop || visited[at.commit] {
			continue
		}
		visited[at.commit] = true
		order = append(order, at.commit)
		_, parents, err := w.links(at.commit)
		if err != nil {
			return err
		}
		for i := len(parents) - 1; i >= 0; i-- {
			stack = append(stack, step{parents[i], at.mainLine && i == 0})
		}
	}
	for _, commit := range order {
		if err := w.commit(commit); err != nil {
			return err
		}
	}
	return nil
}

// links gives a commit's tree, and its parents unless history is cut there.
func (w *objectWalk) links(commit state.Hash) (state.Hash, []state.Hash, error) {
	o, err := w.store.EmptyTree(w.codebase).Object(commit)
	if err != nil {
		return state.Hash{}, nil, err
	}
	tree, parents, err := git.Links(o.Data)
	if w.cuts[commit] {
		parents = nil
	}
	return tree, parents, err
}

func (w *objectWalk) commit(commit state.Hash) error {
	w.add(commit)
	if w.cuts[commit] {
		w.cutsMet = append(w.cutsMet, commit)
	}
	tree, parents, err := w.links(commit)
	if err != nil {
		return err
	}
	var before state.Entry
	if len(parents) > 0 {
		before.Mode = state.ModeDir
		if before.Hash, _, err = w.links(parents[0]); err != nil {
			return err
		}
	}
	return w.entry(before, state.Entry{Mode: state.ModeDir, Hash: tree})
}

// entry adds what is new in after. A folder that was met before is opened again:
// what it shared with its parent's then may be found only by this visit.
func (w *objectWalk) entry(before, after state.Entry) error {
	if before == after || after.Mode == state.ModeSubmodule {
		return nil
	}
	w.add(after.Hash)
	if after.Mode != state.ModeDir {
		return nil
	}
	old := map[string]state.Entry{}
	if before.Mode == state.ModeDir {
		entries, err := w.store.Tree(w.codebase, before.Hash).List("")
		if err != nil {
			return err
		}
		for _, e := range entries {
			old[e.Name] = e.Entry
		}
	}
	entries, err := w.store.Tree(w.codebase, after.Hash).List("")
	if err != nil {
		return err
	}
	for _, e := range entries {
		if err := w.entry(old[e.Name], e.Entry); err != nil {
			return err
		}
	}
	return nil
}

func (w *objectWalk) add(h state.Hash) {
	if !w.seen[h] {
		w.seen[h] = true
		w.found = append(w.found, h)
	}
}
