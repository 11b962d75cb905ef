package index

import (
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/search"
)

// extractor says whose facts the indexes are made of.
type extractor uint32

func (x extractor) buildGraph(tree gitobj.Tree) (*graph.Graph, error) {
	var all []gitobj.Change
	err := tree.Walk("", func(path string, e gitobj.Entry) error {
		all = append(all, gitobj.Change{Path: path, After: e})
		return nil
	})
	if err != nil {
		return nil, err
	}
	files := make([]graph.File, len(all))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, c := range all {
		group.Go(func() (err error) {
			files[i], err = state.GraphFile(uint32(x), tree, c.Path, c.After)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return graph.New(files), nil
}

func (x extractor) updateGraph(g *graph.Graph, tree gitobj.Tree, changes []gitobj.Change) (*graph.Graph, error) {
	put, remove, err := x.changedFiles(tree, changes)
	if err != nil {
		return nil, err
	}
	return g.With(put, remove), nil
}

func (x extractor) updateSearch(index *search.Index, tree gitobj.Tree, changes []gitobj.Change) (*search.Index, error) {
	put, remove, err := x.changedFiles(tree, changes)
	if err != nil {
		return nil, err
	}
	return index.With(put, remove, contentOf(tree))
}

func (x extractor) changedFiles(tree gitobj.Tree, changes []gitobj.Change) (put []graph.File, remove []string, err error) {
	for _, c := range changes {
		if !c.After.Exists() {
			remove = append(remove, c.Path)
			continue
		}
		file, err := state.GraphFile(uint32(x), tree, c.Path, c.After)
		if err != nil {
			return nil, nil, err
		}
		put = append(put, file)
	}
	return put, remove, nil
}

func filesOf(g *graph.Graph) []graph.File { return slices.Collect(g.Files()) }

func contentOf(tree gitobj.Tree) search.Content {
	return func(blob [20]byte) ([]byte, error) { return tree.Blob(blob) }
}
