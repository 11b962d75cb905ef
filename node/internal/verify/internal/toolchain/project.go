package toolchain

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strings"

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

func (t *Tree) has(name string) bool { return t.Files[name].Mode != 0 }

// text returns a file's content, or "" if there is no such file.
func (t *Tree) text(name string) string {
	if !t.has(name) || t.Files[name].Mode.IsDir() {
		return ""
	}
	content, err := t.Blob(t.Files[name].Blob)
	if err != nil && t.Err == nil {
		t.Err = fmt.Errorf("read %s: %w", name, err)
	}
	return strings.TrimPrefix(string(content), "\ufeff")
}

// under returns the paths below dir that keep accepts.
func (t *Tree) under(dir string, keep func(string) bool) []string {
	return filterUnder(t.Paths, dir, keep)
}

func filterUnder(paths []string, dir string, keep func(string) bool) []string {
	var kept []string
	for _, name := range paths {
		if isUnder(name, dir) && keep(name) {
			kept = append(kept, name)
		}
	}
	return kept
}

func (t *Tree) digest(paths []string) string {
	parts := make([]string, len(paths))
	for i, name := range paths {
		parts[i] = fmt.Sprintf("%s %x", name, t.Files[name].Blob)
	}
	return digest(parts...)
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}

func isUnder(name, dir string) bool { return dir == "." || strings.HasPrefix(name, dir+"/") }

// argument spells a path from dir so that no tool takes it for an option.
func argument(name, dir string) string { return "./" + strings.TrimPrefix(name, dir+"/") }

func arguments(names []string, dir string) []string {
	args := make([]string, len(names))
	for i, name := range names {
		args[i] = argument(name, dir)
	}
	return args
}

func named(names ...string) func(string) bool {
	return func(file string) bool { return slices.Contains(names, path.Base(file)) }
}

func withExtension(extensions ...string) func(string) bool {
	return func(file string) bool { return slices.Contains(extensions, path.Ext(file)) }
}

// IsFixture reports whether a path is data or somebody else's code, whatever its extension says.
func IsFixture(name string) bool {
	for part := range strings.SplitSeq(path.Dir(name), "/") {
		switch part {
		case "testdata", "fixtures", "__fixtures__", "__mocks__", "node_modules", "vendor", "third_party", ".venv":
			return true
		}
	}
	return false
}

// Gate is one of the detected gates.
type Gate string

// The detected gates, in the order in which they run.
const (
	Typecheck Gate = "typecheck"
	Lint      Gate = "lint"
	Tests     Gate = "affected_tests"
)

// Selection is the part of a tree that a change can affect.
type Selection struct {
	All   bool
	Files []string // sorted; unused with All
	// Except leaves out the projects and Go packages that an earlier Outcome names as Passed.
	Except []string
}

type language interface {
	name() string
	// roots returns the folders of the tree's projects.
	roots(t *Tree) []string
	isSource(path string) bool
	// fetch makes the project's dependencies available to the workspace's commands.
	fetch(ctx context.Context, w *Workspace, p Project) Outcome
	check(ctx context.Context, w *Workspace, p Project, gate Gate, selected Selection) Outcome
}

// Go comes first: what it compiles is kept only until some project's own code has run.
var languages = []language{golang{}, python{}, node{}, rust{}, maven{}}

// Project is a folder that one language's tools can build.
type Project struct {
	Dir      string
	language language
	// settings is the tree that says how to check it: the head, unless the project is new.
	settings *Tree
}

func (p Project) String() string {
	if p.Dir == "." {
		return p.language.name()
	}
	return fmt.Sprintf("%s(%s)", p.language.name(), p.Dir)
}

// Detect returns the head's projects that still have source files in tree, and those that tree adds.
// A change can therefore add gates, but cannot shed one by deleting a manifest.
func Detect(head, tree *Tree) []Project {
	var projects []Project
	for _, l := range languages {
		old, current := l.roots(head), l.roots(tree)
		moved := func(file string) bool {
			return slices.ContainsFunc(current, func(dir string) bool { return isUnder(file, dir) })
		}
		for _, dir := range old {
			stranded := tree.under(dir, func(file string) bool { return l.isSource(file) && !moved(file) })
			if slices.Contains(current, dir) || len(stranded) > 0 {
				projects = append(projects, Project{Dir: dir, language: l, settings: head})
			}
		}
		for _, dir := range current {
			if !slices.Contains(old, dir) {
				projects = append(projects, Project{Dir: dir, language: l, settings: tree})
			}
		}
	}
	if len(projects) == 0 && len(tree.under(".", isPythonTest)) > 0 {
		projects = append(projects, Project{Dir: ".", language: python{}, settings: head})
	}
	return projects
}

// Covers reports whether a file is source code of one of the projects.
func Covers(projects []Project, file string) bool {
	return !IsFixture(file) && slices.ContainsFunc(projects, func(p Project) bool {
		return isUnder(file, p.Dir) && p.language.isSource(file)
	})
}

// Reached returns the projects that the selection touches. A project can
// depend on a sibling by path, so a touched language brings all its projects.
func Reached(projects []Project, selected Selection) []Project {
	return slices.DeleteFunc(slices.Clone(projects), func(p Project) bool {
		return !selected.All && !slices.ContainsFunc(selected.Files, p.language.isSource)
	})
}

// dirsWith returns the folders that hold one of the markers, less those inside a folder that gathers its members.
func dirsWith(t *Tree, gathers func(marker string) bool, markers ...string) []string {
	found := slices.DeleteFunc(t.under(".", named(markers...)), IsFixture)
	var dirs, gathering []string
	for _, marker := range found {
		if gathers != nil && gathers(marker) {
			gathering = append(gathering, path.Dir(marker))
		}
	}
	for _, marker := range found {
		dir := path.Dir(marker)
		member := slices.ContainsFunc(gathering, func(top string) bool { return top != dir && isUnder(dir, top) })
		if !member && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (s Selection) has(file string) bool {
	_, found := slices.BinarySearch(s.Files, file)
	return found
}

// IsSettings reports whether a file can change which commands a detected gate runs.
var IsSettings = named(slices.Concat(pythonSettings, mypySettings, ruffSettings, flake8Settings,
	[]string{"package.json", "tsconfig.json", "Cargo.toml", "clippy.toml"})...)

// settingsText returns the named files of the project's folder, joined.
func (p Project) settingsText(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		text.WriteString(p.settings.text(path.Join(p.Dir, name)))
	}
	return text.String()
}

func shellWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
