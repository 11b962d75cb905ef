package graph

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// IsTest reports whether a path is test code, by the conventions of its language.
func IsTest(p string) bool {
	base := path.Base(p)
	stem := strings.TrimSuffix(base, path.Ext(base))
	switch path.Ext(base) {
	case ".go":
		return strings.HasSuffix(stem, "_test")
	case ".java", ".kt", ".scala", ".cs", ".swift", ".php":
		if strings.Contains("/"+p, "/src/main/") {
			return false
		}
		for _, suffix := range []string{"Test", "Tests", "TestCase", "Spec"} {
			if strings.HasSuffix(stem, suffix) {
				return true
			}
		}
	}
	for _, suffix := range []string{"_test", ".test", "-test", "_spec", ".spec"} {
		if strings.HasSuffix(stem, suffix) {
			return true
		}
	}
	return strings.HasPrefix(stem, "test_") || stem == "conftest" || stem == "test" || stem == "tests" || inFolder(p, testFolders)
}

var (
	testFolders    = setOf("test tests __tests__ spec Tests")
	fixtureFolders = setOf("testdata fixtures __fixtures__ __snapshots__ vendor node_modules third_party")
)

// IsFixture reports whether a path is test data or somebody else's code, which
// need not build or be consistent.
func IsFixture(path string) bool { return inFolder(path, fixtureFolders) }

func inFolder(p string, names map[string]bool) bool {
	for folder := range strings.SplitSeq(path.Dir(p), "/") {
		if names[folder] {
			return true
		}
	}
	return false
}

// isTestCase reports whether a test runner runs the symbol.
func (p place) isTestCase() bool {
	s := p.outline()
	switch family := p.file.family; {
	case s.Kind == syntax.Test:
		return true
	case family == rust || family == java:
		return s.Kind == syntax.Function && slices.ContainsFunc(p.decls(), func(d decl) bool { return d.has(refs.TestMarked) })
	case !IsTest(p.file.Path):
		return false
	case family == golang:
		return s.Kind == syntax.Function && s.Name == s.QualifiedName && slices.ContainsFunc(
			[]string{"Test", "Benchmark", "Fuzz", "Example"}, func(prefix string) bool { return strings.HasPrefix(s.Name, prefix) })
	case family == python:
		return s.Kind == syntax.Function && strings.HasPrefix(s.Name, "test")
	case family == javascript:
		return false
	}
	return s.Kind == syntax.Function
}

// inTestCode reports whether the symbol is in a test file, or in a Rust module of tests.
func (p place) inTestCode() bool {
	for at := p; at.index >= 0 && p.file.family == rust; at.index = at.outline().Parent {
		if s := at.outline(); s.Kind == syntax.Module && (s.Name == "tests" || s.Name == "test") || at.isTestCase() {
			return true
		}
	}
	return IsTest(p.file.Path)
}

// InTestCode reports whether a symbol is a test or only serves tests. Unlike
// IsTest, it knows Rust's tests, which share a file with the code.
func (g *Graph) InTestCode(s Symbol) bool {
	p, ok := g.placeOf(s)
	return ok && p.inTestCode()
}

// Bounds on the files that a search for tests reads.
const (
	testsBudget     = 150
	moreTestsBudget = 25  // once it has found one
	untestedBudget  = 600 // for all the symbols of one question
)

// Tests returns up to limit tests that reach a symbol, directly or through its
// callers and the interfaces that it implements, the most direct first. With a
// limit the search is bounded, and may miss distant tests; a limit of zero or
// less finds all.
func (g *Graph) Tests(s Symbol, limit int) []Symbol { return g.resolver().tests(s, limit, limit > 0) }

// NearestTests is Tests with no bound on the search but ctx: fewer than limit means all.
func (g *Graph) NearestTests(ctx context.Context, s Symbol, limit int) ([]Symbol, error) {
	return until(ctx, g, func(r *resolver) []Symbol { return r.tests(s, limit, false) })
}

func (r *resolver) tests(s Symbol, limit int, bounded bool) []Symbol {
	start, ok := r.placeOf(s)
	if !ok {
		return nil
	}
	defer r.release()
	if bounded {
		r.budget = testsBudget
	}
	var tests []Symbol
	r.reaching(start, func(p place) bool {
		// A script of assertions has no test symbols, and is itself the test.
		isScript := p.index < 0 && p.file.family != golang && IsTest(p.file.Path) && !p.file.hasTestCases()
		if isScript || p.isTestCase() {
			tests = append(tests, p.symbol())
			r.budget = min(r.budget, r.scanned+moreTestsBudget)
		}
		return limit <= 0 || len(tests) < limit
	})
	return tests
}

func (f *file) hasTestCases() bool {
	for i := range f.Facts.Symbols {
		if (place{f, i}).isTestCase() {
			return true
		}
	}
	return false
}

// Untested returns those of the symbols that no test code reaches. The search is
// bounded, and a symbol for which it was cut short is not among them.
func (g *Graph) Untested(symbols []Symbol) []Symbol {
	var untested []Symbol
	r := g.resolver()
	defer r.release()
	reached := map[place]bool{}
	for _, s := range symbols {
		if r.scanned++; r.scanned >= untestedBudget {
			break
		}
		start, ok := g.placeOf(s)
		if !ok || start.inTestCode() {
			continue
		}
		r.budget = r.scanned + testsBudget
		if r.reaching(start, func(p place) bool { return !reached[p] && !p.inTestCode() }) {
			untested = append(untested, s)
		} else {
			reached[start] = true
		}
	}
	return untested
}

// reaching visits the symbols from which start can be reached, the nearest
// first, and reports whether it got through them all.
func (r *resolver) reaching(start place, visit func(place) bool) bool {
	queue, seen := []place{start}, map[place]bool{start: true}
	reach := func(p place) bool {
		if seen[p] {
			return true
		}
		seen[p] = true
		queue = append(queue, p)
		return visit(p)
	}
	for i := 0; i < len(queue); i++ {
		at := queue[i]
		if at.index < 0 || at.isTestCase() {
			continue
		}
		if !r.users(at, func(l link) bool { return l.kind == Import || reach(l.from) }) {
			return false
		}
		for _, d := range at.decls() {
			if d.kind() != refs.Func {
				continue
			}
			implemented := r.implemented(d)
			for _, l := range implemented {
				if !seen[l.to] { // calls of the interface's method may run this one
					seen[l.to] = true
					queue = append(queue, l.to)
				}
			}
			if owner, ok := r.ownerOf(d); ok && len(implemented) == 0 && calledImplicitly(d) && owner.place().index >= 0 && !reach(owner.place()) {
				return false
			}
		}
	}
	return true
}

// goProtocolMethods are called by the standard library, through its interfaces.
var goProtocolMethods = setOf("String Error Unwrap Is ServeHTTP Read Write Close Len Less Swap Format " +
	"MarshalJSON UnmarshalJSON MarshalText UnmarshalText MarshalYAML UnmarshalYAML")

// calledImplicitly reports whether using a type may run this method of it without naming it.
func calledImplicitly(d decl) bool {
	switch d.file.family {
	case golang:
		return goProtocolMethods[d.name()]
	case python:
		return strings.HasPrefix(d.name(), "__")
	}
	return d.has(refs.Overrides)
}
