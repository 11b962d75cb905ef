package toolchain

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/folder"
)

// Tree is a version of a codebase.
type Tree struct {
	Files map[string]folder.File
	Paths []string // of Files, sorted
	Blob  func([20]byte) ([]byte, error)
	// Err is the first failure of Blob. Nothing decided from the tree counts once it is set.
	Err error
}

// Has reports whether the tree holds a file, a link or a submodule of that name.
func (t *Tree) Has(name string) bool { return t.Files[name].Mode != 0 }

// HasFolder reports whether the tree holds anything below dir.
func (t *Tree) HasFolder(dir string) bool {
	i, _ := slices.BinarySearch(t.Paths, dir+"/")
	return i < len(t.Paths) && isUnder(t.Paths[i], dir)
}

// first returns the path of the first of the names that dir holds, or "".
func (t *Tree) first(dir string, names ...string) string {
	for _, name := range names {
		if name = path.Join(dir, name); t.Has(name) {
			return name
		}
	}
	return ""
}

// nearest is first for dir and then for each folder above it.
func (t *Tree) nearest(dir string, names ...string) string {
	if found := t.first(dir, names...); found != "" || dir == "." {
		return found
	}
	return t.nearest(path.Dir(dir), names...)
}

// Text returns a file's content, or "" if there is no such file.
func (t *Tree) Text(name string) string {
	if !t.Has(name) || t.Files[name].Mode.IsDir() {
		return ""
	}
	content, err := t.Blob(t.Files[name].Blob)
	if err != nil && t.Err == nil {
		t.Err = fmt.Errorf("read %s: %w", name, err)
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // bad bytes become U+FFFD
	return string(text)
}

// Under returns the paths below dir that keep accepts.
func (t *Tree) Under(dir string, keep func(string) bool) []string {
	var kept []string
	for _, name := range t.Paths {
		if isUnder(name, dir) && keep(name) {
			kept = append(kept, name)
		}
	}
	return kept
}

// own is Under without fixtures and examples.
func (t *Tree) own(dir string, keep func(string) bool) []string {
	return t.Under(dir, func(file string) bool { return keep(file) && !IsFixture(file) && !inExample(file) })
}

// dirsWith returns the folders that hold a marker, those nearer the root first.
func (t *Tree) dirsWith(isMarker func(string) bool) []string {
	var dirs []string
	for _, marker := range t.own(".", isMarker) {
		dirs = append(dirs, path.Dir(marker))
	}
	slices.SortFunc(dirs, func(a, b string) int {
		return strings.Compare(strings.TrimPrefix(a+"/", "./"), strings.TrimPrefix(b+"/", "./"))
	})
	return slices.Compact(dirs)
}

// Digest hashes the names and the content of some files.
func (t *Tree) Digest(paths []string) string {
	parts := make([]string, len(paths))
	for i, name := range paths {
		parts[i] = fmt.Sprintf("%s %x", name, t.Files[name].Blob)
	}
	return Digest(parts...)
}

// Digest returns a hash that is fit for a file's name.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}

// The folders in which a build file does not mark a project.
var (
	// IsFixture reports whether a path is data or somebody else's code, whatever its extension says.
	IsFixture = inFolder(`testdata|fixtures|__fixtures__|__mocks__|node_modules|vendor|third_party|\.venv`)
	inExample = regexp.MustCompile(`(?i)^((?:[^/]+/){0,2})_?(examples?|demos?|samples?|playgrounds?|templates?)/`).MatchString
	// isAside matches what serves the project above it.
	isAside = inFolder(`docs?|website|tests?|e2e|bench|benchmarks?|fuzz|scripts|\.[^/]+`)
)

func inFolder(names string) func(string) bool {
	return regexp.MustCompile(`(^|/)(` + names + `)/`).MatchString
}

func isUnder(name, dir string) bool { return dir == "." || strings.HasPrefix(name, dir+"/") }

func isWithin(inner, dir string) bool { return inner == dir || isUnder(inner, dir) }

// relative spells a path from a folder that holds it.
func relative(name, dir string) string {
	if name == dir {
		return "."
	}
	return strings.TrimPrefix(name, dir+"/")
}

func named(names ...string) func(string) bool {
	return func(file string) bool { return slices.Contains(names, path.Base(file)) }
}

func withExtension(extensions ...string) func(string) bool {
	return func(file string) bool { return slices.Contains(extensions, path.Ext(file)) }
}

var plainWord = regexp.MustCompile(`^[\w./:=@+,-]+$`)

// Quote spells words for sh.
func Quote(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// argument spells a path from dir so that no tool takes it for an option.
func argument(name, dir string) string {
	if name == dir {
		return "."
	}
	return "./" + relative(name, dir)
}
