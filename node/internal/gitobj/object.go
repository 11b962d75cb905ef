// Package gitobj holds git's objects as values: hashes, commits, and trees that can be read, compared
// and edited. It knows nothing of where they are stored.
package gitobj

import (
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"io"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
)

// Hash is git's id of an object.
type Hash [20]byte

// HashFrom reads a hash from its raw bytes. Any other length gives the zero hash.
func HashFrom(raw []byte) Hash {
	if len(raw) != len(Hash{}) {
		return Hash{}
	}
	return Hash(raw)
}

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText spells the hash as git does.
func (h Hash) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (h *Hash) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(h)) {
		return fmt.Errorf("%.80q is not a git hash", text)
	}
	_, err := hex.Decode(h[:], text)
	return err
}

// ObjectType is the type of a git object, by git's own numbers.
type ObjectType byte

// The object types that a codebase stores.
const (
	CommitObject = ObjectType(plumbing.CommitObject)
	TreeObject   = ObjectType(plumbing.TreeObject)
	BlobObject   = ObjectType(plumbing.BlobObject)
)

func (t ObjectType) String() string { return plumbing.ObjectType(t).String() }

// Object is a git object without its header.
type Object struct {
	Type ObjectType
	Data []byte
}

// Hash is the id that git gives the object.
func (o Object) Hash() Hash {
	return Hash(plumbing.ComputeHash(plumbing.ObjectType(o.Type), o.Data))
}

// Matches reports whether h is the object's hash. It is several times faster than Hash, which also looks for forged collisions.
func (o Object) Matches(h Hash) bool {
	sum := sha1.New()
	fmt.Fprintf(sum, "%s %d\x00", plumbing.ObjectType(o.Type), len(o.Data))
	sum.Write(o.Data)
	return Hash(sum.Sum(nil)) == h
}

// BlobHash is the id of a file's content.
func BlobHash(content []byte) Hash { return Object{BlobObject, content}.Hash() }

// Mode is a git file mode.
type Mode uint32

// The modes of tree entries.
const (
	ModeDir        = Mode(filemode.Dir)
	ModeFile       = Mode(filemode.Regular)
	ModeExecutable = Mode(filemode.Executable)
	ModeSymlink    = Mode(filemode.Symlink)
	ModeSubmodule  = Mode(filemode.Submodule)
)

// IsRegular reports an ordinary file, executable or not.
func (m Mode) IsRegular() bool { return m&0o170000 == 0o100000 }

// Entry is what a tree holds at a path. The zero value is nothing.
type Entry struct {
	Mode Mode
	Hash Hash
}

// Exists reports whether there is anything at the path.
func (e Entry) Exists() bool { return e.Mode != 0 }

// HasBlob reports whether the hash names content that the codebase stores.
func (e Entry) HasBlob() bool { return e.Mode.IsRegular() || e.Mode == ModeSymlink }

// DirEntry is one name in a folder.
type DirEntry struct {
	Name string
	Entry
}

// sortName is what git orders a folder by.
func (d DirEntry) sortName() string {
	if d.Mode == ModeDir {
		return d.Name + "/"
	}
	return d.Name
}

func encodeWith(encode func(plumbing.EncodedObject) error) (Object, error) {
	var encoded plumbing.MemoryObject
	if err := encode(&encoded); err != nil {
		return Object{}, err
	}
	reader, err := encoded.Reader()
	if err != nil {
		return Object{}, err
	}
	data := make([]byte, encoded.Size())
	_, err = io.ReadFull(reader, data)
	return Object{ObjectType(encoded.Type()), data}, err
}
