package gitobj

import (
	"errors"
	"strconv"
	"strings"
)

// A tree object is, for each entry, its mode in octal, a space, its name, a zero
// byte and its hash. Every node decodes several for each landing, and go-git's
// codec hashes them again and allocates for each name. A test holds this one to go-git's.

// encodeTree takes entries in git's order.
func encodeTree(entries []DirEntry) Object {
	const fixedSize = len("100644 \x00") + len(Hash{})
	size := 0
	for i := range entries {
		size += fixedSize + len(entries[i].Name)
	}
	data := make([]byte, 0, size)
	for i := range entries {
		e := &entries[i]
		if e.Mode == ModeFile {
			data = append(data, "100644"...)
		} else {
			data = strconv.AppendUint(data, uint64(e.Mode), 8)
		}
		data = append(append(append(append(data, ' '), e.Name...), 0), e.Hash[:]...)
	}
	return Object{TreeObject, data}
}

var errMalformedTree = errors.New("decode a tree: it is not a well-formed git tree")

// decodeTree gives names that share one copy of the object's data.
func decodeTree(o Object) ([]DirEntry, error) {
	if o.Type != TreeObject {
		return nil, errMalformedTree
	}
	const usualSize = 36
	entries := make([]DirEntry, 0, len(o.Data)/usualSize+1)
	for rest := string(o.Data); rest != ""; rest = rest[len(Hash{}):] {
		var head string
		head, rest, _ = strings.Cut(rest, "\x00")
		digits, name, _ := strings.Cut(head, " ")
		mode, err := strconv.ParseUint(digits, 8, 32)
		if err != nil || name == "" || len(rest) < len(Hash{}) {
			return nil, errMalformedTree
		}
		entry := DirEntry{Name: name, Entry: Entry{Mode: Mode(mode).canonical()}}
		copy(entry.Hash[:], rest)
		entries = append(entries, entry)
	}
	return entries, nil
}

// canonical reads a mode as git does. Old repositories hold others, such as 100664.
func (m Mode) canonical() Mode {
	switch kind := m & 0o170000; {
	case kind == ModeDir || kind == ModeSymlink:
		return kind
	case !m.IsRegular():
		return ModeSubmodule
	case m&0o111 != 0:
		return ModeExecutable
	}
	return ModeFile
}
