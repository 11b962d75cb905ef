package gitobj

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/agentmesh/agentmesh/internal/cache"
)

// EmptyTreeHash is git's id of the tree with no entries. It needs no stored object.
var EmptyTreeHash = Object{Type: TreeObject}.Hash()

// Reader is where a tree's objects are stored.
type Reader interface {
	// Object returns an object, whose data nobody changes.
	Object(Hash) (Object, error)
	// Folders is where decoded trees are kept. It may be shared between readers.
	Folders() *Folders
}

// Folders caches tree objects that have been opened.
type Folders = cache.Cache[Hash, folder]

// NewFolders returns a cache of about so many bytes.
func NewFolders(budget int) *Folders { return cache.New[Hash, folder](budget) }

// Tree is a git tree, stored or with unsaved edits on top. It is an immutable
// value, and reads only what it is asked for.
type Tree struct {
	hash   Hash
	reader Reader
	staged *layer
	spare  func(Hash) ([]byte, error)
}

// layer holds the objects that one call of With made.
type layer struct {
	objects map[Hash]Object
	below   *layer
}

// NewTree returns a stored tree.
func NewTree(reader Reader, h Hash) Tree { return Tree{hash: h, reader: reader} }

// nothingStored is the reader of a tree that lives in memory alone.
type nothingStored struct{ folders *Folders }

func (n nothingStored) Folders() *Folders { return n.folders }

func (nothingStored) Object(h Hash) (Object, error) {
	return Object{}, fmt.Errorf("object %s is not stored", h)
}

// MemoryTree builds a tree of ordinary files with no store behind it. It is
// for tests, and panics on paths that cannot form a tree.
func MemoryTree(files map[string]string) Tree {
	var puts []Put
	for path, content := range files {
		puts = append(puts, PutFile(path, ModeFile, []byte(content)))
	}
	tree, err := NewTree(nothingStored{NewFolders(16 << 20)}, EmptyTreeHash).With(puts)
	if err != nil {
		panic(err)
	}
	return tree
}

// Over returns the tree with a further source of blobs, such as a session's
// own. The source gives nil for a blob that it lacks.
func (t Tree) Over(blobs func(Hash) ([]byte, error)) Tree {
	t.spare = blobs
	return t
}

// Hash is git's id of the tree.
func (t Tree) Hash() Hash { return t.hash }

// Reader is what the tree was opened on.
func (t Tree) Reader() Reader { return t.reader }

// Object returns any object that the tree can reach, staged or stored. The
// caller must not change its data.
func (t Tree) Object(h Hash) (Object, error) {
	if o, ok := t.stagedObject(h); ok {
		return o, nil
	}
	if h == EmptyTreeHash {
		return Object{Type: TreeObject}, nil
	}
	if t.spare != nil {
		if content, err := t.spare(h); content != nil || err != nil {
			return Object{BlobObject, content}, err
		}
	}
	return t.reader.Object(h)
}

func (t Tree) stagedObject(h Hash) (Object, bool) {
	for l := t.staged; l != nil; l = l.below {
		if o, ok := l.objects[h]; ok {
			return o, true
		}
	}
	return Object{}, false
}

// Blob returns a file's content by its hash. It is never nil without an error,
// and the caller must not change it.
func (t Tree) Blob(h Hash) ([]byte, error) {
	o, err := t.Object(h)
	if err == nil && o.Data == nil {
		return []byte{}, nil
	}
	return o.Data, err
}

// Entry returns what is at a path: a file, a folder, or the zero Entry.
func (t Tree) Entry(path string) (Entry, error) {
	at := Entry{ModeDir, t.hash}
	if path == "" {
		return at, nil
	}
	for name := range strings.SplitSeq(path, "/") {
		if at.Mode != ModeDir {
			return Entry{}, nil
		}
		f, err := t.folder(at.Hash)
		if err != nil {
			return Entry{}, err
		}
		at = f.find(name)
	}
	return at, nil
}

// File is Entry, with a folder counted as nothing.
func (t Tree) File(path string) (Entry, error) {
	entry, err := t.Entry(path)
	if entry.Mode == ModeDir {
		return Entry{}, err
	}
	return entry, err
}

// Read returns a file's content, or a symlink's target. Anything else is
// fs.ErrNotExist.
func (t Tree) Read(path string) ([]byte, error) {
	entry, err := t.Entry(path)
	if err != nil {
		return nil, err
	}
	if !entry.HasBlob() {
		return nil, &fs.PathError{Op: "read", Path: path, Err: fs.ErrNotExist}
	}
	return t.Blob(entry.Hash)
}

// List returns a folder's entries; "" is the root. A path that is no folder
// has none.
func (t Tree) List(dir string) ([]DirEntry, error) {
	entry, err := t.Entry(dir)
	if err != nil || entry.Mode != ModeDir {
		return nil, err
	}
	f, err := t.folder(entry.Hash)
	return f.entries(), err
}

// Walk visits, in byte order of their paths, the files, symlinks and
// submodules whose path starts with prefix.
func (t Tree) Walk(prefix string, visit func(path string, e Entry) error) error {
	return t.walk("", t.hash, prefix, visit)
}

func (t Tree) walk(dir string, h Hash, prefix string, visit func(string, Entry) error) error {
	f, err := t.folder(h)
	if err != nil {
		return err
	}
	for i := range f.len() {
		e := f.entry(i)
		path := dir + e.sortName()
		inside := strings.HasPrefix(path, prefix)
		switch {
		case e.Mode == ModeDir && (inside || strings.HasPrefix(prefix, path)):
			err = t.walk(path, e.Hash, prefix, visit)
		case inside:
			err = visit(path, e.Entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// folder opens a tree object. The result is shared with the cache.
func (t Tree) folder(h Hash) (folder, error) {
	if h == EmptyTreeHash {
		return folder{}, nil
	}
	if f, ok := t.reader.Folders().Get(h); ok {
		return f, nil
	}
	o, err := t.Object(h)
	if err != nil {
		return folder{}, err
	}
	f, err := readFolder(o)
	if err == nil {
		t.rememberFolder(h, f)
	}
	return f, err
}

func (t Tree) rememberFolder(h Hash, f folder) {
	t.reader.Folders().Set(h, f, cap(f.data)+4*cap(f.ends))
}
