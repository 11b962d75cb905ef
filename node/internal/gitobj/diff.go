package gitobj

import (
	"strings"
)

// Change is how one file, symlink or submodule differs between two trees.
type Change struct {
	Path          string
	Before, After Entry
}

// Diff lists what differs from t to another tree, in byte order of the paths.
// It opens only the folders that differ.
func (t Tree) Diff(to Tree) ([]Change, error) {
	return t.DiffFolders(to, nil)
}

// DiffFolders is Diff, and also tells newFolder of each folder of to that differs, with the one that it replaces.
func (t Tree) DiffFolders(to Tree, newFolder func(before, after Hash) error) ([]Change, error) {
	d := differ{from: t, to: to, newFolder: newFolder}
	err := d.folders("", t.hash, to.hash)
	return d.changes, err
}

// Paths lists the paths of changes.
func Paths(changes []Change) []string {
	paths := make([]string, len(changes))
	for i, c := range changes {
		paths[i] = c.Path
	}
	return paths
}

type differ struct {
	from, to  Tree
	changes   []Change
	newFolder func(before, after Hash) error
}

func (d *differ) folders(dir string, from, to Hash) error {
	if from == to {
		return nil
	}
	if d.newFolder != nil && to != EmptyTreeHash {
		if err := d.newFolder(from, to); err != nil {
			return err
		}
	}
	before, err := d.from.folder(from)
	if err != nil {
		return err
	}
	after, err := d.to.folder(to)
	if err != nil {
		return err
	}
	for len(before) > 0 || len(after) > 0 {
		if len(before) > 0 && len(after) > 0 && before[0] == after[0] {
			before, after = before[1:], after[1:]
			continue
		}
		var old, current DirEntry
		order := firstOf(before, after)
		if order <= 0 {
			old, before = before[0], before[1:]
		}
		if order >= 0 {
			current, after = after[0], after[1:]
		}
		if err := d.entries(dir, old, current); err != nil {
			return err
		}
	}
	return nil
}

// firstOf compares the heads of two folders, one of which may have run out.
func firstOf(a, b []DirEntry) int {
	switch {
	case len(a) == 0:
		return 1
	case len(b) == 0:
		return -1
	case a[0].Name == b[0].Name && a[0].Mode == b[0].Mode:
		return 0
	}
	return strings.Compare(a[0].sortName(), b[0].sortName())
}

// entries takes two differing entries of one sort name. Either may be missing, and a
// folder is never paired with a file.
func (d *differ) entries(dir string, old, current DirEntry) error {
	path := dir + max(old.Name, current.Name)
	if old.Mode != ModeDir && current.Mode != ModeDir {
		d.changes = append(d.changes, Change{path, old.Entry, current.Entry})
		return nil
	}
	return d.folders(path+"/", folderHash(old.Entry), folderHash(current.Entry))
}

func folderHash(e Entry) Hash {
	if e.Mode == ModeDir {
		return e.Hash
	}
	return EmptyTreeHash
}
