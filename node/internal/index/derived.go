package index

import (
	"sync"

	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

const (
	// recentTrees is how many trees' indexes are kept. They share nearly all their memory with the head's.
	recentTrees = 256
	// maxDrift is how many files the head may change before they are dropped, since they then share less and less.
	maxDrift = 1000
)

// derived is one kind of index over the trees of one codebase.
type derived[T any] struct {
	headTree func() (gitobj.Tree, error)
	build    func(gitobj.Tree) (T, error)
	update   func(old T, tree gitobj.Tree, changes []gitobj.Change) (T, error)
	recent   *cache.Cache[gitobj.Hash, T]

	mu     sync.Mutex // held while the head's index is built or moved
	built  bool
	tree   gitobj.Tree
	latest T
	drift  int // files changed at the head since recent was emptied
}

func newDerived[T any](
	headTree func() (gitobj.Tree, error),
	build func(gitobj.Tree) (T, error),
	update func(T, gitobj.Tree, []gitobj.Change) (T, error),
) *derived[T] {
	return &derived[T]{headTree: headTree, build: build, update: update, recent: cache.NewCounted[gitobj.Hash, T](recentTrees)}
}

// head brings the index up to the codebase's head.
func (d *derived[T]) head() (gitobj.Tree, T, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	tree, err := d.headTree()
	if err != nil {
		return tree, d.latest, err
	}
	var index T
	if d.built {
		index, err = d.advance(tree)
	} else {
		index, err = d.build(tree)
	}
	if err == nil {
		d.built, d.tree, d.latest = true, tree, index
		d.recent.Add(tree.Hash(), index)
	}
	return tree, index, err
}

// advance derives the index of a new head from the last one's.
func (d *derived[T]) advance(head gitobj.Tree) (T, error) {
	changes, err := d.tree.Diff(head)
	if err != nil || len(changes) == 0 {
		return d.latest, err
	}
	if d.drift += len(changes); d.drift > maxDrift {
		d.drift = 0
		d.recent.Purge()
	}
	if known, ok := d.recent.Get(head.Hash()); ok {
		return known, nil
	}
	return d.update(d.latest, head, changes)
}

func (d *derived[T]) at(tree gitobj.Tree) (T, error) {
	if index, ok := d.recent.Get(tree.Hash()); ok {
		return index, nil
	}
	head, index, err := d.head()
	if err != nil {
		return index, err
	}
	return d.step(head, index, tree)
}

func (d *derived[T]) from(base, tree gitobj.Tree) (T, error) {
	if index, ok := d.recent.Get(tree.Hash()); ok {
		return index, nil
	}
	index, err := d.at(base)
	if err != nil {
		return index, err
	}
	return d.step(base, index, tree)
}

// step derives a tree's index from that of another.
func (d *derived[T]) step(base gitobj.Tree, index T, tree gitobj.Tree) (T, error) {
	if known, ok := d.recent.Get(tree.Hash()); ok {
		return known, nil
	}
	changes, err := base.Diff(tree)
	if err != nil || len(changes) == 0 {
		return index, err
	}
	if index, err = d.update(index, tree, changes); err == nil {
		d.recent.Add(tree.Hash(), index)
	}
	return index, err
}
