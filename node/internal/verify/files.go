package verify

import (
	"io/fs"
	"maps"
	"slices"

	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/folder"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// listings makes the list of a tree's files from that of the codebase's last tree, so that only what differs is read.
type listings struct {
	recent *cache.Cache[gitobj.Hash, toolchain.Tree]
	last   *cache.Cache[string, gitobj.Tree]
}

func (l listings) of(codebase string, tree gitobj.Tree) (*toolchain.Tree, error) {
	listed, ok := l.recent.Get(tree.Hash())
	if !ok {
		from, _ := l.last.Get(codebase)
		earlier, ok := l.recent.Get(from.Hash())
		var changes []gitobj.Change
		var err error
		if ok {
			changes, err = from.Diff(tree)
		}
		// The last tree may have been a submission that is freed by now.
		if !ok || err != nil {
			earlier = toolchain.Tree{}
			changes, err = gitobj.NewTree(tree.Reader(), gitobj.EmptyTreeHash).Diff(tree)
		}
		if err != nil {
			return nil, err
		}
		listed = withChanges(earlier, changes)
		l.recent.Add(tree.Hash(), listed)
		l.last.Add(codebase, tree)
	}
	listed.Blob = func(blob [20]byte) ([]byte, error) { return tree.Blob(blob) }
	return &listed, nil
}

// withChanges takes changes in the order of their paths.
func withChanges(earlier toolchain.Tree, changes []gitobj.Change) toolchain.Tree {
	next := toolchain.Tree{Files: maps.Clone(earlier.Files)}
	if next.Files == nil {
		next.Files = make(map[string]folder.File, len(changes))
	}
	rest := earlier.Paths
	for _, change := range changes {
		i, found := slices.BinarySearch(rest, change.Path)
		next.Paths = append(next.Paths, rest[:i]...)
		rest = rest[i:]
		if found {
			rest = rest[1:]
		}
		if change.After.Exists() {
			next.Files[change.Path] = folder.File{Mode: fileModes[change.After.Mode], Blob: change.After.Hash}
			next.Paths = append(next.Paths, change.Path)
		} else {
			delete(next.Files, change.Path)
		}
	}
	next.Paths = append(next.Paths, rest...)
	return next
}

var fileModes = map[gitobj.Mode]fs.FileMode{
	gitobj.ModeFile: 0o644, gitobj.ModeExecutable: 0o755, gitobj.ModeSymlink: fs.ModeSymlink, gitobj.ModeSubmodule: fs.ModeDir,
}
