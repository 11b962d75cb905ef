package workdir

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const maxFileSize = 50 << 20

// Git's modes.
const (
	modeFile       = 0o100644
	modeExecutable = 0o100755
	modeSymlink    = 0o120000
	modeSubmodule  = 0o160000
)

// name is a path from the folder's root.
type name string

func (n name) isBelow(dir name) bool {
	return len(n) > len(dir) && n[len(dir)] == '/' && n[:len(dir)] == dir
}

// folders yields those above the path, from the top.
func (n name) folders(yield func(name) bool) {
	for i := range len(n) {
		if n[i] == '/' && !yield(n[:i]) {
			return
		}
	}
}

// byName is a map whose keys are stored as quoted Go strings, since a path need
// not be the valid UTF-8 that JSON holds.
type byName[T any] map[name]T

func (m byName[T]) names() []name { return slices.Sorted(maps.Keys(m)) }

func (m byName[T]) MarshalJSON() ([]byte, error) {
	quoted := make(map[string]T, len(m))
	for n, value := range m {
		text := strconv.Quote(string(n))
		quoted[text[1:len(text)-1]] = value
	}
	return json.Marshal(quoted)
}

func (m *byName[T]) UnmarshalJSON(text []byte) error {
	var quoted map[string]T
	if err := json.Unmarshal(text, &quoted); err != nil {
		return err
	}
	*m = make(byName[T], len(quoted))
	for key, value := range quoted {
		plain, err := strconv.Unquote(`"` + key + `"`)
		if err != nil {
			return fmt.Errorf("the path %q: %w", key, err)
		}
		(*m)[name(plain)] = value
	}
	return nil
}

// entry is what a tree has at a path. The zero value is nothing.
type entry struct {
	Mode uint32 `json:"mode,omitempty"`
	Hash string `json:"hash,omitempty"`
}

func entryOf(e *agentmeshv1.TreeEntry) entry {
	return entry{e.GetMode(), hex.EncodeToString(e.GetHash())}
}

func (e entry) exists() bool { return e.Mode != 0 }

// isFile is true of a symlink too.
func (e entry) isFile() bool { return e.exists() && e.Mode != modeSubmodule }

func (e entry) isRegular() bool { return e.Mode == modeFile || e.Mode == modeExecutable }

func (e entry) message() *agentmeshv1.TreeEntry {
	raw, _ := hex.DecodeString(e.Hash) // a damaged hash is one that the node will not know
	return &agentmeshv1.TreeEntry{Mode: e.Mode, Hash: raw}
}

// change is how two trees differ at a path.
type change struct{ from, to entry }

type changes = byName[change]

func after(c changes) byName[entry] {
	entries := make(byName[entry], len(c))
	for n, change := range c {
		entries[n] = change.to
	}
	return entries
}

// stamp changes whenever a file does. The zero value is no file.
type stamp struct {
	size, modified, changed int64
	inode                   uint64
}

func stampOf(file string) stamp {
	var stat unix.Stat_t
	if unix.Lstat(file, &stat) != nil {
		return stamp{}
	}
	return stamp{stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), stat.Ino}
}
