package workspace

import (
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// checkNames refuses an edit that makes one name both a file and a folder.
// Building the tree would tell too, but at a cost for every modified file.
// added is what the edit adds to the workspace's editedUnder.
func (e *Edit) checkNames(added map[string]int) error {
	for _, path := range slices.Sorted(maps.Keys(e.drafts)) {
		entry, err := e.entry(path)
		if err != nil {
			return err
		}
		if !entry.Exists() {
			continue
		}
		for folder := range foldersOf(path) {
			file, err := e.entry(folder)
			if err != nil {
				return err
			}
			if file.Exists() {
				return errFileAndFolder(folder)
			}
		}
		isFolder, err := e.isFolder(path, added)
		if err != nil {
			return err
		}
		if isFolder {
			return errFileAndFolder(path)
		}
	}
	return nil
}

func errFileAndFolder(name string) error {
	return fault.New(fault.Invalid, "%v", &gitobj.FileAndFolderError{Path: name})
}

// isFolder reports whether any file lies below a name. added is as for checkNames.
func (e *Edit) isFolder(name string, added map[string]int) (bool, error) {
	if e.w.editedUnder[name]+added[name] > 0 {
		return true, nil
	}
	if inBase, err := e.base.Entry(name); err != nil || inBase.Mode != gitobj.ModeDir {
		return false, err
	}
	// No edited file exists below, so any file of the base that has an edit is deleted.
	found := errors.New("found a file")
	err := e.base.Walk(name+"/", func(path string, _ gitobj.Entry) error {
		if e.draft(path).Edited == nil {
			return found
		}
		return nil
	})
	if errors.Is(err, found) {
		return true, nil
	}
	return false, err
}

// foldersOf gives "a" and "a/b" for "a/b/c".
func foldersOf(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(path) {
			if path[i] == '/' && !yield(path[:i]) {
				return
			}
		}
	}
}
