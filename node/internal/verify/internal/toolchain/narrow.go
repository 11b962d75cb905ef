package toolchain

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Narrowing says how a command can be run on less than its whole project.
type Narrowing int

// The ways to narrow a command.
const (
	Never         Narrowing = iota
	GoPackages              // the selected packages
	GoPrograms              // those of them that are programs
	GoTests                 // those of them that have tests
	ChangedPython           // the changed files, which compile each by itself
	// PytestFiles deselects the other test files. pytest still collects them all, by the project's own settings.
	PytestFiles
)

// Selection is the part of a tree that a change can affect.
type Selection struct {
	All   bool
	Files []string // sorted; unused with All
	// Except leaves out the commands and the Go packages that an earlier run names as passed.
	Except []string
}

// Narrows returns a test for the files whose effect on every gate the graph can follow.
// One project that cannot be narrowed rules them all out, since its tests may use any file.
func Narrows(projects []Project) func(file string) bool {
	projects = slices.DeleteFunc(slices.Clone(projects), func(p Project) bool { return len(p.Gates) == 0 })
	return func(file string) bool {
		return !IsFixture(file) && !inExample(file) && !loadedByName(file) &&
			!slices.ContainsFunc(projects, func(p Project) bool { return p.Narrows == nil || !p.Narrows(file) }) &&
			slices.ContainsFunc(projects, func(p Project) bool { return isUnder(file, p.Dir) })
	}
}

// loadedByName matches code that a tool loads although no import leads to it.
var loadedByName = named("conftest.py", "setup.py", "sitecustomize.py")

// ClashesWith returns a test for the files that can fail a build with this one by their names alone, as the Go packages N and n do.
func ClashesWith(file string) func(other string) bool {
	if isPython(file) {
		name, isTest := path.Base(file), isPythonTest(file)
		return func(other string) bool { return isTest && other != file && path.Base(other) == name }
	}
	dir, _ := path.Split(file)
	return func(other string) bool {
		otherDir, _ := path.Split(other)
		return dir != otherDir && strings.EqualFold(dir, otherDir)
	}
}

// Has reports whether a file is selected.
func (s Selection) Has(file string) bool {
	_, found := slices.BinarySearch(s.Files, file)
	return found || s.All
}

// PythonTests returns the test files that a pytest command may run.
func (c Command) PythonTests(tree *Tree) []string { return tree.Under(c.Dir, isPythonTest) }

// PythonArguments returns the arguments that narrow a Python command. ok is false if there is nothing to run.
func (c Command) PythonArguments(head, tree *Tree, selected Selection) (args []string, ok bool) {
	if c.Narrow == ChangedPython && head != tree {
		for _, file := range tree.own(c.Dir, func(file string) bool { return path.Ext(file) == ".py" && head.Files[file] != tree.Files[file] }) {
			args = append(args, argument(file, c.Dir))
		}
		return args, len(args) > 0
	}
	if c.Narrow == PytestFiles && !selected.All {
		for _, file := range c.PythonTests(tree) {
			if !selected.Has(file) {
				args = append(args, "--deselect="+relative(file, c.Dir)+"::")
			}
		}
	}
	return args, true
}

// Each matches code that may run or read other code which it does not import.
var (
	goReadsCode    = regexp.MustCompile(`/testscript"|x/tools/go/|"go/(parser|build|importer)"|\.go"|"plugin"`)
	startsBuild    = regexp.MustCompile(`"(go|make|sh|bash)"|\bgo (build|run|test|install|generate)\b|(?i:gotool|gobin)|\.sh"`)
	pythonLaunches = regexp.MustCompile(`\b(subprocess|importlib|pkgutil|runpy|__import__|doctest|exec|eval|open|__file__|Path|glob|system|popen|patch|monkeypatch|importorskip|pytest_\w+|sys\.(modules|path))\b`)
	// isTestSupport matches paths such as internal/testutil/build.go and e2e/node.go.
	isTestSupport = regexp.MustCompile(`(?i)(^|[/_.-])(test|e2e|integration|harness)|tests?[/_.-]`).MatchString
)

// MayLaunch reports whether Launches needs to be asked of a file.
func MayLaunch(file string) bool {
	return !IsFixture(file) && (isPython(file) || isGo(file) && isTestSupport(file))
}

// Launches reports whether a file may depend on code that it does not import.
func Launches(file string, content []byte) bool {
	if isPython(file) {
		return pythonLaunches.Match(content)
	}
	return goReadsCode.Match(content) || bytes.Contains(content, []byte(`"os/exec"`)) && startsBuild.Match(content)
}

// LoadedByAll reports whether every test may load a file.
func LoadedByAll(file string) bool { return loadedByName(file) && path.Base(file) != "setup.py" }
