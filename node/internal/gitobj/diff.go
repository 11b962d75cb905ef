package gitobj

import (
	"bytes"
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
	for i, j := 0, 0; i < before.len() || j < after.len(); {
		if i < before.len() && j < after.len() && bytes.Equal(before.encoded(i), after.encoded(j)) {
			i, j = i+1, j+1
			continue
		}
		old, current := firstOf(before, i, after, j)
		if old.Exists() {
			i++
		}
		if current.Exists() {
			j++
		}
		if err := d.entries(dir, old, current); err != nil {
			return err
		}
	}
	return nil
}

// firstOf returns whichever of two folders' entries sorts first, or both if they sort alike. One folder may have run out.
func firstOf(before folder, i int, after folder, j int) (old, current DirEntry) {
	switch {
	case i == before.len():
		return DirEntry{}, after.entry(j)
	case j == after.len():
		return before.entry(i), DirEntry{}
	}
	old, current = before.entry(i), after.entry(j)
	switch strings.Compare(old.sortName(), current.sortName()) {
	case -1:
		return old, DirEntry{}
	case +1:
		return DirEntry{}, current
	}
	return old, current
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
