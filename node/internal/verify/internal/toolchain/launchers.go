package toolchain

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

// Each matches a test that may run code which it does not import.
var (
	goLaunches     = regexp.MustCompile(`"os/exec"|/testscript"|x/tools/go/packages`)
	pythonLaunches = regexp.MustCompile(`\b(subprocess|importlib|runpy|__import__|doctest)\b`)
	nodeLaunches   = regexp.MustCompile(`child_process|worker_threads|execa|import\.meta\.glob`)
)

// IsTest reports whether a file is a test of a language whose tests are selected by their imports.
func IsTest(file string) bool {
	return !IsFixture(file) && (strings.HasSuffix(file, "_test.go") || isPythonTest(file) || node{}.isSource(file) && isNodeTest(file))
}

// isTestSupport matches paths such as internal/testutil/build.go, e2e/node.go and conftest.py.
var isTestSupport = regexp.MustCompile(`(?i)(^|[/_.-])(test|e2e|integration|harness)|tests?[/_.-]`).MatchString

// ServesTests reports whether a file is a test, or by its path a helper of tests.
func ServesTests(file string) bool {
	return IsTest(file) || !IsFixture(file) && isTestSupport(file) && slices.ContainsFunc([]language{golang{}, python{}, node{}},
		func(l language) bool { return l.isSource(file) })
}

// Launches reports whether such a file starts programs or loads code by name.
func Launches(file string, content []byte) bool {
	switch {
	case strings.HasSuffix(file, "_test.go"):
		return goLaunches.Match(content)
	case golang{}.isSource(file):
		// Every test that imports a helper counts, so one that only runs git or a database does not.
		return goLaunches.Match(content) && (startsBuild.Match(content) || !bytes.Contains(content, []byte(`"os/exec"`)))
	case python{}.isSource(file):
		return pythonLaunches.Match(content)
	}
	return nodeLaunches.Match(content)
}

// SameLanguage reports whether two files are source code of one language.
func SameLanguage(a, b string) bool {
	return slices.ContainsFunc(languages, func(l language) bool { return l.isSource(a) && l.isSource(b) })
}
