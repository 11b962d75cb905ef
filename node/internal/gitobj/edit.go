package gitobj

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Put sets a path to an entry. The zero entry removes the file.
type Put struct {
	Path  string
	Entry Entry
	// Content is the blob, or nil if the tree can already read it.
	Content []byte
}

// PutFile is the Put for new content.
func PutFile(path string, mode Mode, content []byte) Put {
	if content == nil {
		content = []byte{}
	}
	return Put{path, Entry{mode, BlobHash(content)}, content}
}

// FileAndFolderError says that one name would be both a file and a folder.
type FileAndFolderError struct{ Path string }

func (e *FileAndFolderError) Error() string {
	return fmt.Sprintf("%q cannot be both a file and a folder: delete the one that is there, or choose another name", e.Path)
}

// With returns the tree with paths set or removed, rebuilding only the folders
// above them. Folders left empty go. Each path may appear once.
func (t Tree) With(puts []Put) (Tree, error) {
	if len(puts) == 0 {
		return t, nil
	}
	edited := t
	edited.staged = &layer{objects: map[Hash]Object{}, below: t.staged}
	for _, put := range puts {
		if put.Content != nil {
			edited.staged.objects[put.Entry.Hash] = Object{BlobObject, put.Content}
		}
	}
	var err error
	edited.hash, err = edited.rebuild("", t.hash, puts)
	return edited, err
}

// rebuild applies puts, whose paths all start with dir, to that folder.
func (t Tree) rebuild(dir string, h Hash, puts []Put) (Hash, error) {
	old, err := t.folder(h)
	if err != nil {
		return Hash{}, err
	}
	files, folders := map[string]Entry{}, map[string][]Put{}
	for _, put := range puts {
		if name, _, nested := strings.Cut(put.Path[len(dir):], "/"); nested {
			folders[name] = append(folders[name], put)
		} else {
			files[name] = put.Entry
		}
	}

	entries := slices.Clone(old)
	// In order, so that of several such names the same one is always reported.
	for _, name := range slices.Sorted(maps.Keys(folders)) {
		child := DirEntry{name, Entry{ModeDir, EmptyTreeHash}}
		if i, found := search(entries, child.sortName()); found {
			child = entries[i]
		}
		if child.Hash, err = t.rebuild(dir+name+"/", child.Hash, folders[name]); err != nil {
			return Hash{}, err
		}
		entries = place(entries, child, child.Hash != EmptyTreeHash)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entries = place(entries, DirEntry{name, files[name]}, files[name].Exists())
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(folders)), slices.Sorted(maps.Keys(files))) {
		_, isFile := search(entries, name)
		if _, isFolder := search(entries, name+"/"); isFile && isFolder {
			return Hash{}, &FileAndFolderError{dir + name}
		}
	}
	if slices.Equal(entries, old) {
		return h, nil
	}
	return t.stageFolder(entries), nil
}

func (t Tree) stageFolder(entries []DirEntry) Hash {
	o := encodeTree(entries)
	h := o.Hash()
	t.staged.objects[h] = o
	t.rememberFolder(h, o, entries)
	return h
}

func search(entries []DirEntry, sortName string) (int, bool) {
	return slices.BinarySearchFunc(entries, sortName, func(e DirEntry, name string) int {
		return strings.Compare(e.sortName(), name)
	})
}

// place sets an entry in a sorted folder, or removes it unless keep.
func place(entries []DirEntry, e DirEntry, keep bool) []DirEntry {
	i, found := search(entries, e.sortName())
	switch {
	case keep && found:
		entries[i] = e
	case keep:
		entries = slices.Insert(entries, i, e)
	case found:
		entries = slices.Delete(entries, i, i+1)
	}
	return entries
}
