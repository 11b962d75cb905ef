package gitobj

import (
	"bytes"
	"errors"
	"sort"
	"strconv"
)

// folder is a tree object that is read in place. Every node opens several for each landing, and a
// list of decoded entries would cost more to build, compare and collect than the rest of Apply.
// A test holds it to go-git's codec.
type folder struct {
	// data has, for each entry, its mode in octal, a space, its name, a zero byte and its hash.
	// Modes are spelled as git writes them, so equal entries have equal bytes.
	data []byte
	// ends has the offset just past each entry.
	ends []uint32
}

const hashSize = len(Hash{})

var errMalformedTree = errors.New("decode a tree: it is not a well-formed git tree")

// readFolder shares the object's data.
func readFolder(o Object) (folder, error) {
	if o.Type != TreeObject {
		return folder{}, errMalformedTree
	}
	const usualSize = 32
	f := folder{data: o.Data, ends: make([]uint32, 0, len(o.Data)/usualSize+1)}
	oddModes := false
	for rest := o.Data; len(rest) > 0; {
		head, tail, _ := bytes.Cut(rest, []byte{0})
		digits, name, _ := bytes.Cut(head, []byte{' '})
		if len(name) == 0 || len(tail) < hashSize {
			return folder{}, errMalformedTree
		}
		switch string(digits) {
		case "100644", "40000", "100755", "120000", "160000":
		default:
			if _, err := parseMode(digits); err != nil {
				return folder{}, errMalformedTree
			}
			oddModes = true
		}
		rest = tail[hashSize:]
		f.ends = append(f.ends, uint32(len(o.Data)-len(rest)))
	}
	if oddModes {
		return f.respelled(), nil
	}
	return f, nil
}

func (f folder) respelled() folder {
	var plain folder
	for i := range f.len() {
		plain.add(f.entry(i))
	}
	return plain
}

// parseMode reads a mode as git does. Old repositories hold others than today's, such as 100664.
func parseMode(digits []byte) (Mode, error) {
	number, err := strconv.ParseUint(string(digits), 8, 32)
	m := Mode(number)
	switch kind := m & 0o170000; {
	case kind == ModeDir || kind == ModeSymlink:
		return kind, err
	case !m.IsRegular():
		return ModeSubmodule, err
	case m&0o111 != 0:
		return ModeExecutable, err
	}
	return ModeFile, err
}

func (f folder) len() int { return len(f.ends) }

// start is the offset of an entry, or of the end for len.
func (f folder) start(i int) uint32 {
	if i == 0 {
		return 0
	}
	return f.ends[i-1]
}

func (f folder) encoded(i int) []byte { return f.data[f.start(i):f.ends[i]] }

func (f folder) fields(i int) (mode, name, hash []byte) {
	encoded := f.encoded(i)
	space, zero := bytes.IndexByte(encoded, ' '), len(encoded)-hashSize-1
	return encoded[:space], encoded[space+1 : zero], encoded[zero+1:]
}

func (f folder) entry(i int) DirEntry {
	digits, name, hash := f.fields(i)
	mode, _ := parseMode(digits) // readFolder has checked it
	return DirEntry{string(name), Entry{mode, Hash(hash)}}
}

func (f folder) entries() []DirEntry {
	entries := make([]DirEntry, f.len())
	for i := range entries {
		entries[i] = f.entry(i)
	}
	return entries
}

// find returns the file or folder of that name, or the zero Entry.
func (f folder) find(name string) Entry {
	for i := range f.len() {
		if _, held, _ := f.fields(i); string(held) == name {
			return f.entry(i).Entry
		}
	}
	return Entry{}
}

// search returns where an entry of that sort name is, or would go.
func (f folder) search(sortName string) (i int, found bool) {
	i = sort.Search(f.len(), func(i int) bool { return f.entry(i).sortName() >= sortName })
	return i, i < f.len() && f.entry(i).sortName() == sortName
}

func (f *folder) add(e DirEntry) {
	f.data = strconv.AppendUint(f.data, uint64(e.Mode), 8)
	f.data = append(f.data, ' ')
	f.data = append(f.data, e.Name...)
	f.data = append(f.data, 0)
	f.data = append(f.data, e.Hash[:]...)
	f.ends = append(f.ends, uint32(len(f.data)))
}

// addRun adds another folder's entries from first up to end.
func (f *folder) addRun(from folder, first, end int) {
	shift := uint32(len(f.data)) - from.start(first)
	f.data = append(f.data, from.data[from.start(first):from.start(end)]...)
	for _, offset := range from.ends[first:end] {
		f.ends = append(f.ends, offset+shift)
	}
}
