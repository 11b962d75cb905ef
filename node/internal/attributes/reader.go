// Package attributes reads a tree's .gitattributes files, and makes them hold for what is stored.
//
// git itself says which attributes a path has. It is asked only if an attribute file above the
// path names one that is wanted, so other trees pay a lookup for each folder. No filter is ever run.
package attributes

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// FileName is that of an attribute file.
const FileName = ".gitattributes"

// The values of an attribute that is written as "name" and as "-name".
const (
	Set   = "set"
	Unset = "unset"
)

// Values holds a path's attributes by name, with macros such as binary expanded.
// One that is not specified is missing. It is shared, and must not be changed.
type Values map[string]string

// text gives what follows "name=", or "".
func (v Values) text(name string) string {
	if value := v[name]; value != Set && value != Unset {
		return value
	}
	return ""
}

// Reader finds paths' attributes, and remembers recent answers. It is safe for concurrent use.
type Reader struct {
	texts   *cache.Cache[gitobj.Hash, []byte]
	answers *cache.Cache[question, Values]
}

// NewReader makes a Reader.
func NewReader() *Reader {
	return &Reader{cache.New[gitobj.Hash, []byte](4 << 20), cache.New[question, Values](8 << 20)}
}

// question is a path under the attribute files with that digest.
type question struct {
	sources [sha256.Size]byte
	path    string
}

// Lookup gives the attributes of each clean path, with at most one run of git, which takes
// milliseconds. Only the named ones can be relied on.
func (r *Reader) Lookup(files gitobj.Files, names []string, paths ...string) (map[string]Values, error) {
	found := map[string]Values{}
	needed := map[string]gitobj.Hash{}
	asked := map[string]question{}
	for _, path := range paths {
		sources, err := files.Above(path, FileName)
		if err != nil {
			return nil, err
		}
		mentioned, err := r.mention(files, sources, names)
		if err != nil {
			return nil, err
		}
		if !mentioned {
			continue
		}
		q := question{sha256.Sum256(fmt.Appendf(nil, "%q", sources)), path}
		if known, ok := r.answers.Get(q); ok {
			found[path] = known
			continue
		}
		asked[path] = q
		maps.Copy(needed, sources)
	}
	if len(asked) == 0 {
		return found, nil
	}
	answers, err := askGit(files, needed, maps.Keys(asked))
	if err != nil {
		return nil, err
	}
	for path, q := range asked {
		found[path] = answers[path]
		r.answers.Set(q, answers[path], sizeOf(path, answers[path]))
	}
	return found, nil
}

func sizeOf(path string, values Values) int {
	const perAnswer, perValue = 400, 50
	size := perAnswer + len(path)
	for name, value := range values {
		size += perValue + len(name) + len(value)
	}
	return size
}

// unsetByBinary is what git's one built-in macro stands for. Any other's definition names its attributes.
var unsetByBinary = []string{"diff", "merge", "text"}

// mention reports whether some attribute files may specify any of the attributes.
func (r *Reader) mention(files gitobj.Files, sources map[string]gitobj.Hash, names []string) (bool, error) {
	for _, hash := range sources {
		text, known := r.texts.Get(hash)
		if !known {
			var err error
			text, err = files.Blob(hash)
			if err != nil {
				return false, err
			}
			r.texts.Set(hash, text, len(text)+len(hash))
		}
		for _, name := range names {
			if bytes.Contains(text, []byte(name)) || slices.Contains(unsetByBinary, name) && bytes.Contains(text, []byte("binary")) {
				return true, nil
			}
		}
	}
	return false, nil
}

// Differ reports whether two trees have different attribute files above a path.
func Differ(a, b gitobj.Files, path string) (bool, error) {
	inA, err := a.Above(path, FileName)
	if err != nil {
		return false, err
	}
	inB, err := b.Above(path, FileName)
	return !maps.Equal(inA, inB), err
}
