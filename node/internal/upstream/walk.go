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

	found   []gitobj.Hash
	cutsMet []gitobj.Hash
}

func newObjectWalk(store *state.Store, codebase *record.Codebase) *objectWalk {
	w := &objectWalk{store: store, codebase: codebase.Name, cuts: map[gitobj.Hash]bool{}, seen: map[gitobj.Hash]bool{}}
	for _, cut := range codebase.Shallow {
		w.cuts[gitobj.HashFrom(cut)] = true
	}
	return w
}

// commits visits head and its ancestors, down to those that are held already.
func (w *objectWalk) commits(head gitobj.Hash, held func(commit gitobj.Hash, mainLine bool) (bool, error)) error {
	type step struct {
		commit   gitobj.Hash
		mainLine bool
	}
	var order []gitobj.Hash
	visited := map[gitobj.Hash]bool{}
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
func (w *objectWalk) links(commit gitobj.Hash) (gitobj.Hash, []gitobj.Hash, error) {
	o, err := w.store.EmptyTree(w.codebase).Object(commit)
	if err != nil {
		return gitobj.Hash{}, nil, err
	}
	tree, parents, err := git.Links(o.Data)
	if w.cuts[commit] {
		parents = nil
	}
	return tree, parents, err
}

func (w *objectWalk) commit(commit gitobj.Hash) error {
	w.add(commit)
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

// entry adds what is new in after. A folder that was met before is opened again:
// what it shared with its parent's then may be found only by this visit.
func (w *objectWalk) entry(before, after gitobj.Entry) error {
	if before == after || after.Mode == gitobj.ModeSubmodule {
		return nil
	}
	w.add(after.Hash)
	if after.Mode != gitobj.ModeDir {
		return nil
	}
	old := map[string]gitobj.Entry{}
	if before.Mode == gitobj.ModeDir {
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

func (w *objectWalk) add(h gitobj.Hash) {
	if !w.seen[h] {
		w.seen[h] = true
		w.found = append(w.found, h)
	}
}
