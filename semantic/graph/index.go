package graph

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"sort"

	iradix "github.com/hashicorp/go-immutable-radix/v2"

	"github.com/agentmesh/agentmesh/semantic/internal/radix"
)

// index maps keys to files. Its base is built once and shared by every later
// graph. Keys that files gained since are in a persistent tree, and those that
// they lost stay in the base as false candidates.
type index struct {
	*indexBase
	gained *iradix.Tree[struct{}]
	// pages holds the present version of each file of the base, by its id, or nil.
	// A change copies one page.
	pages []*[pageSize]*file
}

const pageSize = 128

// indexBase holds paths and never files, so that it keeps no old version alive.
type indexBase struct {
	entries []uint64 // sorted; a key, then a file's id
	// starts says where the entries of each value of key>>shift begin.
	starts []uint32
	shift  int
	ids    []string // sorted paths
	idOf   map[string]uint32
}

func newIndex(inOrder iter.Seq[*file], appendKeys func(*file, []key) []key) index {
	files, room := slices.Collect(inOrder), 0
	for _, f := range files {
		room += f.keyCount()
	}
	base := &indexBase{ids: make([]string, len(files)), idOf: make(map[string]uint32, len(files))}
	ix := index{indexBase: base, gained: iradix.New[struct{}]()}
	entries := make([]uint64, 0, room)
	var keys []key
	for id, f := range files {
		if id%pageSize == 0 {
			ix.pages = append(ix.pages, new([pageSize]*file))
		}
		base.ids[id], base.idOf[f.Path], ix.pages[id/pageSize][id%pageSize] = f.Path, uint32(id), f
		keys = appendKeys(f, keys[:0])
		for _, k := range keys {
			entries = append(entries, uint64(k)<<32|uint64(id))
		}
	}
	radix.SortByHighHalf(entries, nil)
	base.setEntries(slices.Clone(slices.Compact(entries)))
	return ix
}

func (b *indexBase) setEntries(entries []uint64) {
	const entriesPerStart = 32
	width := bits.Len(uint(len(entries) / entriesPerStart))
	b.entries, b.shift, b.starts = entries, 32-width, make([]uint32, 1<<width+1)
	for _, entry := range entries {
		b.starts[entry>>32>>b.shift+1]++
	}
	for i := 1; i < len(b.starts); i++ {
		b.starts[i] += b.starts[i-1]
	}
}

func (b *indexBase) entriesOf(k key) []uint64 {
	near := b.entries[b.starts[k>>b.shift]:b.starts[k>>b.shift+1]]
	start, _ := slices.BinarySearch(near, uint64(k)<<32)
	count, _ := slices.BinarySearch(near[start:], uint64(k)<<32|(1<<32-1))
	return near[start : start+count]
}

// gainLimit is how many gained keys it takes to pay for a new base.
func (b *indexBase) gainLimit() int { return len(b.entries)/32 + 2048 }

func (ix index) crowded() bool { return ix.gained.Len() > ix.gainLimit() }

// with applies edits. It gives up if they are so many that a new base is cheaper.
func (ix index) with(edits []edit) (index, bool) {
	room := ix.gainLimit()
	gained := ix.gained.Txn()
	ix.pages = slices.Clone(ix.pages)
	for _, e := range edits {
		before, after := e.before.keys(), e.after.keys()
		for _, k := range before {
			if _, kept := slices.BinarySearch(after, k); !kept {
				gained.Delete(gainedEntry(k, e.before.Path))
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
		if id, ok := ix.idOf[e.path()]; ok {
			page := *ix.pages[id/pageSize]
			page[id%pageSize], ix.pages[id/pageSize] = e.after, &page
		}
	}
	ix.gained = gained.Commit()
	return ix, true
}

func gainedEntry(k key, path string) []byte {
	return append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(path)), uint32(k)), path...)
}

func (ix index) fileAt(id uint32) *file { return ix.pages[id/pageSize][id%pageSize] }

// gainedBy returns the paths that have gained a key, sorted.
func (ix index) gainedBy(k key) (paths []string) {
	if ix.gained.Len() > 0 {
		ix.gained.Root().WalkPrefix(gainedEntry(k, ""), func(entry []byte, _ struct{}) bool {
			paths = append(paths, string(entry[4:]))
			return false
		})
	}
	return paths
}

// paths returns the candidates for a key, sorted.
func (ix index) paths(k key) []string { return ix.pathsOf(ix.entriesOf(k), ix.gainedBy(k)) }

// pathsUnder is paths for the files at any depth below a folder.
func (ix index) pathsUnder(k key, dir string) []string {
	if dir == "." {
		return ix.paths(k)
	}
	entries := ix.entriesOf(k)
	// No byte lies between '/' and '0'.
	entries = entries[ix.firstFrom(entries, dir+"/"):ix.firstFrom(entries, dir+"0")]
	return ix.pathsOf(entries, slices.DeleteFunc(ix.gainedBy(k), func(p string) bool { return !within(p, dir) }))
}

// firstFrom finds the first of one key's entries whose path is not before this one.
func (b *indexBase) firstFrom(entries []uint64, path string) int {
	return sort.Search(len(entries), func(i int) bool { return b.ids[uint32(entries[i])] >= path })
}

// pathsOf merges one key's entries with sorted paths.
func (b *indexBase) pathsOf(entries []uint64, more []string) []string {
	paths := make([]string, 0, len(entries)+len(more))
	take := func(count int) {
		for _, entry := range entries[:count] {
			paths = append(paths, b.ids[uint32(entry)])
		}
		entries = entries[count:]
	}
	for _, p := range more {
		if take(b.firstFrom(entries, p)); len(entries) == 0 || b.ids[uint32(entries[0])] != p {
			paths = append(paths, p)
		}
	}
	take(len(entries))
	return paths
}
