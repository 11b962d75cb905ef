package gitobj

import (
	"bytes"
	"slices"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

func FuzzTreesAreReadAndWrittenAsByGoGit(f *testing.F) {
	const hash = "0123456789\x00 abcdefgh"
	for _, seed := range []string{
		"", "100644 a b\x00" + hash + "40000 c\x00" + hash + "120000 d\x00" + hash + "160000 e\x00" + hash + "100755 f\x00" + hash,
		"100664 old\x00" + hash, "040000 padded\x00" + hash, "100644 \x00" + hash, "100644 short\x00abc", "10x644 a\x00" + hash, "100644",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var encoded plumbing.MemoryObject
		encoded.SetType(plumbing.TreeObject)
		_, _ = encoded.Write(data)
		var theirs object.Tree
		theirErr := theirs.Decode(&encoded)
		read, err := readFolder(Object{TreeObject, data})
		if (err == nil) != (theirErr == nil) {
			t.Fatalf("we say %v, and go-git %v", err, theirErr)
		}
		if err != nil {
			return
		}
		ours := read.entries()
		if !slices.EqualFunc(ours, theirs.Entries, func(a DirEntry, b object.TreeEntry) bool {
			return a == DirEntry{b.Name, Entry{Mode(b.Mode), Hash(b.Hash)}}
		}) {
			t.Fatalf("we read %v, and go-git %v", ours, theirs.Entries)
		}
		// go-git writes only trees that are in order.
		if want, err := encodeWith(theirs.Encode); err == nil && !bytes.Equal(read.data, want.Data) {
			t.Fatalf("we write %q, and go-git %q", read.data, want.Data)
		}
	})
}
