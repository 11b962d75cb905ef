package gitobj

import (
	"bytes"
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
	// folderToo also removes a folder of that name.
	folderToo bool
}

// PutFile is the Put for new content.
func PutFile(path string, mode Mode, content []byte) Put {
	if content == nil {
		content = []byte{}
	}
	return Put{Path: path, Entry: Entry{mode, BlobHash(content)}, Content: content}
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

// Without returns the tree without some files and folders.
func (t Tree) Without(paths []string) (Tree, error) {
	puts := make([]Put, len(paths))
	for i, path := range paths {
		puts[i] = Put{Path: path, folderToo: true}
	}
	return t.With(puts)
}

// rebuild applies puts, whose paths all start with dir, to that folder.
func (t Tree) rebuild(dir string, h Hash, puts []Put) (Hash, error) {
	old, err := t.folder(h)
	if err != nil {
		return Hash{}, err
	}
	files, folders := map[string]Put{}, map[string][]Put{}
	for _, put := range puts {
		if name, _, nested := strings.Cut(put.Path[len(dir):], "/"); nested {
			folders[name] = append(folders[name], put)
		} else {
			files[name] = put
		}
	}

	changed := map[string]DirEntry{}
	// In order, so that of several such names the same one is always reported.
	folderNames := slices.Sorted(maps.Keys(folders))
	for _, name := range folderNames {
		child := EmptyTreeHash
		if i, found := old.search(name + "/"); found {
			child = old.entry(i).Hash
		}
		child, err = t.rebuild(dir+name+"/", child, folders[name])
		if err != nil {
			return Hash{}, err
		}
		changed[name+"/"] = DirEntry{}
		if child != EmptyTreeHash {
			changed[name+"/"] = DirEntry{name, Entry{ModeDir, child}}
		}
	}
	for name, put := range files {
		file := DirEntry{name, put.Entry}
		changed[file.sortName()] = file
		if put.folderToo {
			changed[name+"/"] = DirEntry{}
		}
	}
	edited := old.with(changed)
	for _, name := range slices.Concat(folderNames, slices.Sorted(maps.Keys(files))) {
		_, isFile := edited.search(name)
		if _, isFolder := edited.search(name + "/"); isFile && isFolder {
			return Hash{}, &FileAndFolderError{dir + name}
		}
	}
	if bytes.Equal(edited.data, old.data) {
		return h, nil
	}
	return t.stageFolder(edited), nil
}

func (t Tree) stageFolder(f folder) Hash {
	o := Object{TreeObject, slices.Clip(f.data)}
	h := o.Hash()
	t.staged.objects[h] = o
	t.rememberFolder(h, f)
	return h
}

// with returns the folder with entries set by their sort names. One that does not exist removes.
func (f folder) with(changed map[string]DirEntry) folder {
	edited := folder{data: make([]byte, 0, len(f.data)), ends: make([]uint32, 0, f.len())}
	next := 0
	for _, sortName := range slices.Sorted(maps.Keys(changed)) {
		i, found := f.search(sortName)
		edited.addRun(f, next, max(i, next))
		if found {
			i++
		}
		next = max(i, next)
		if e := changed[sortName]; e.Exists() {
			edited.add(e)
		}
	}
	edited.addRun(f, next, f.len())
	return edited
}
