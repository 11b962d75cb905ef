package gitobj

import (
	"strings"
)

// Files is a tree, with or without edits on top, as the lookup of a path's rules needs it.
type Files interface {
	Above(path, name string) (map[string]Hash, error)
	Blob(Hash) ([]byte, error)
}

// Above finds, by their paths, the regular files of some name in all folders that hold a path.
func (t Tree) Above(path, name string) (map[string]Hash, error) {
	found := map[string]Hash{}
	at, start := Entry{ModeDir, t.hash}, 0
	for segment := range strings.SplitSeq(path, "/") {
		if at.Mode != ModeDir {
			break
		}
		f, err := t.folder(at.Hash)
		if err != nil {
			return nil, err
		}
		if file := f.find(name); file.Mode.IsRegular() {
			found[path[:start]+name] = file.Hash
		}
		at = f.find(segment)
		start += len(segment) + 1
	}
	return found, nil
}
