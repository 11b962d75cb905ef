// Package index keeps what each node derives from the replicated state: the
// symbol graph and the search index of any tree. Both are immutable and built
// once per codebase; every other tree's is reached from the head's by swapping
// the files that differ.
package index

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/search"
)

const (
	// followInterval lets one update of the indexes cover many landings.
	followInterval = time.Second
	// searchedLately is how long after a search its index is kept up with a head that never rests.
	searchedLately = 10 * time.Second
)

// Indexes is safe for concurrent use.
type Indexes struct {
	store *state.Store

	mu        sync.Mutex
	codebases map[string]*codebaseIndexes
}

type codebaseIndexes struct {
	graph  *derived[*graph.Graph]
	search *derived[*search.Index]

	purges     int
	extractor  extractor
	lastSearch atomic.Int64 // in Unix milliseconds
	followed   uint64       // the version that Follow saw last
}

// New returns indexes that are built on first use.
func New(store *state.Store) *Indexes {
	return &Indexes{store: store, codebases: map[string]*codebaseIndexes{}}
}

// Graph returns the symbol graph of a tree of the codebase.
func (x *Indexes) Graph(codebase string, tree gitobj.Tree) (*graph.Graph, error) {
	return x.of(codebase).graph.at(tree)
}

// GraphFrom is Graph for a tree that is closer to base than to the head.
func (x *Indexes) GraphFrom(codebase string, base, tree gitobj.Tree) (*graph.Graph, error) {
	return x.of(codebase).graph.from(base, tree)
}

// SearchFrom returns the search index of a tree that is close to base, with the graph that it fits.
// One from another call may be from the other side of a reindex.
func (x *Indexes) SearchFrom(codebase string, base, tree gitobj.Tree) (*graph.Graph, *search.Index, error) {
	indexes := x.of(codebase)
	indexes.lastSearch.Store(time.Now().UnixMilli())
	g, err := indexes.graph.from(base, tree)
	if err != nil {
		return nil, nil, err
	}
	index, err := indexes.search.from(base, tree)
	return g, index, err
}

// Follow keeps every head's indexes built until ctx ends, so that no call has
// to wait for them.
func (x *Indexes) Follow(ctx context.Context, logger *slog.Logger) {
	for {
		changed := x.store.Changed()
		behind, err := x.buildHeads()
		if err != nil && !errors.Is(err, state.ErrClosed) {
			logger.Error("cannot index a codebase", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(followInterval):
		}
		if behind {
			continue
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
	}
}

// buildHeads leaves a search index behind while landings keep coming and nobody
// searches. Every node would pay for each landing, and a search catches up by itself.
func (x *Indexes) buildHeads() (behind bool, err error) {
	codebases, err := x.store.Codebases()
	for _, codebase := range codebases {
		indexes := x.of(codebase.Name)
		_, _, graphErr := indexes.graph.head()
		err = errors.Join(err, graphErr)
		moving := indexes.followed != 0 && indexes.followed != codebase.Version
		indexes.followed = codebase.Version
		if moving && time.Since(time.UnixMilli(indexes.lastSearch.Load())) > searchedLately {
			behind = true
			continue
		}
		_, _, searchErr := indexes.search.head()
		err = errors.Join(err, searchErr)
	}
	return behind, err
}

func (x *Indexes) of(codebase string) *codebaseIndexes {
	x.mu.Lock()
	defer x.mu.Unlock()
	record, _ := x.store.Codebase(codebase) // reading the head fails likewise
	facts := extractor(record.GetExtractor())
	// A purge deletes the trees that they were made from, and a reindex replaces the facts.
	if held, purges := x.codebases[codebase], x.store.Purges(codebase); held == nil || held.purges != purges || held.extractor != facts {
		x.codebases[codebase] = x.newCodebase(codebase, facts)
		x.codebases[codebase].purges = purges
	}
	return x.codebases[codebase]
}

func (x *Indexes) newCodebase(codebase string, facts extractor) *codebaseIndexes {
	head := func() (gitobj.Tree, error) {
		record, err := x.store.Codebase(codebase)
		if err != nil {
			return gitobj.Tree{}, err
		}
		return x.store.Head(record), nil
	}
	graphs := newDerived(head, facts.buildGraph, facts.updateGraph)
	buildSearch := func(tree gitobj.Tree) (*search.Index, error) {
		g, err := graphs.at(tree)
		if err != nil {
			return nil, err
		}
		return search.New(filesOf(g), contentOf(tree))
	}
	return &codebaseIndexes{graph: graphs, search: newDerived(head, buildSearch, facts.updateSearch), extractor: facts}
}
