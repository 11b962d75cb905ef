package graph

import (
	"encoding/binary"
	"iter"
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// key is a short hash of something that a file has. Keys collide, so whoever
// looks one up checks each file that comes back.
type key uint32

func makeKey(kind byte, scope, name string) key {
	return key(hashText(hashText(hashSeed+uint64(kind), scope), name) >> 32)
}

// mentionKey finds the files that refer to a name or import a module.
func mentionKey(name string) key { return makeKey('m', "", name) }

// declaredKey finds the files of a package that declare a name, or members of
// the type of that name. With no name it finds all the package's files, and
// with a leading dot those that declare a Go method.
func declaredKey(scope, name string) key { return makeKey('d', scope, name) }

// memberKey finds the files that declare a member of this name in any type.
func memberKey(f family, name string) key { return makeKey('f', string(f), name) }

// abstractKey finds the Go files in which an interface lists a method.
func abstractKey(name string) key { return makeKey('a', "", name) }

// stemKey finds the files that a module of this name could be.
func stemKey(f family, stem string) key { return makeKey('s', string(f), stem) }

const hashSeed = 14695981039346656037

// hashText extends an FNV-1a hash by a string and its end.
func hashText(h uint64, s string) uint64 {
	for i := range len(s) {
		h = (h ^ uint64(s[i])) * 1099511628211
	}
	return hashNumber(h, uint64(len(s)))
}

func hashNumber(h, n uint64) uint64 {
	h = (h ^ n) * 0x9e3779b97f4a7c15
	return h ^ h>>29
}

// keys lists the keys of a file, sorted. A nil file has none.
func (f *file) keys() []key {
	if f == nil || f.Facts == nil {
		return nil
	}
	keys := make([]key, 0, 3+len(f.Exprs)+len(f.Decls))
	keys = append(keys, pathKey(f.Path))
	if f.family == "" {
		return keys
	}
	scope := f.packageScope()
	keys = append(keys, declaredKey(scope, ""), stemKey(f.family, moduleStem(f.Path)))
	for _, e := range f.Exprs {
		if e.Name != 0 {
			keys = append(keys, mentionKey(f.text(e.Name)))
		}
	}
	for _, d := range f.Decls {
		name, owner := f.text(d.Name), f.text(d.Owner)
		if d.Flags&refs.Imported != 0 || owner == refs.Exports {
			continue
		}
		switch {
		case owner == "":
			keys = append(keys, declaredKey(scope, name))
		case f.family == golang || d.On != 0:
			keys = append(keys, declaredKey(scope, owner))
		}
		if name != "" && (owner != "" && (d.Kind == refs.Func || f.family.dynamic()) || !f.family.resolved()) {
			keys = append(keys, memberKey(f.family, name))
		}
		if f.family == golang && d.Flags&refs.Abstract != 0 {
			keys = append(keys, abstractKey(name))
		} else if f.family == golang && d.Kind == refs.Func && owner != "" {
			keys = append(keys, declaredKey(scope, "."+name))
		}
	}
	return sortedSet(keys)
}

// index maps keys to paths. The base is a flat sorted array, built once and
// shared by every later graph. Keys that files gained since are in a persistent
// tree, and those that they lost stay in the base as false candidates.
type index struct {
	base   []uint64 // key<<32 | position in ids
	ids    []string // sorted paths
	gained *iradix.Tree[struct{}]
}

// edit is a change to one file; before or after is nil where it does not exist.
type edit struct{ before, after *file }

func newIndex(files iter.Seq[*file]) index {
	ix := index{gained: iradix.New[struct{}]()}
	var entries []uint64
	for f := range files {
		for _, k := range f.keys() {
			entries = append(entries, uint64(k)<<32|uint64(len(ix.ids)))
		}
		ix.ids = append(ix.ids, f.Path)
	}
	slices.Sort(entries)
	ix.base = slices.Clone(entries)
	return ix
}

// with applies edits. It gives up once the tree would outweigh the base: the
// cost of a new base is then covered by the edits that led there.
func (ix index) with(edits []edit) (index, bool) {
	room := len(ix.base)/32 + 2048 - ix.gained.Len()
	gained := ix.gained.Txn()
	for _, e := range edits {
		before, after := e.before.keys(), e.after.keys()
		for _, k := range before {
			if _, kept := slices.BinarySearch(after, k); !kept {
				if _, ok := gained.Delete(gainedEntry(k, e.before.Path)); ok {
					room++
				}
			}
		}
		for _, k := range after {
			if _, had := slices.BinarySearch(before, k); !had {
				if room--; room < 0 {
					return index{}, false
				}
				gained.Insert(gainedEntry(k, e.after.Path), struct{}{})
			}
		}
	}
	ix.gained = gained.Commit()
	return ix, true
}

func gainedEntry(k key, path string) []byte {
	return append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(path)), uint32(k)), path...)
}

func (ix index) inBase(k key) []uint64 {
	start, _ := slices.BinarySearch(ix.base, uint64(k)<<32)
	count, _ := slices.BinarySearch(ix.base[start:], uint64(k)<<32|(1<<32-1))
	return ix.base[start : start+count]
}

// paths returns the candidates for a key, sorted.
func (ix index) paths(k key) []string {
	entries := ix.inBase(k)
	paths := make([]string, len(entries))
	for i, entry := range entries {
		paths[i] = ix.ids[uint32(entry)]
	}
	if ix.gained.Len() == 0 {
		return paths
	}
	ix.gained.Root().WalkPrefix(gainedEntry(k, ""), func(entry []byte, _ struct{}) bool {
		paths = append(paths, string(entry[4:]))
		return false
	})
	if len(paths) > len(entries) {
		return sortedSet(paths)
	}
	return paths
}
