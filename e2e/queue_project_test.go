package e2e

import (
	"context"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/semantic/graph"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

var (
	projectDir  = flag.String("project", "", "a folder with a real project, for TestVerifyProject")
	timedEdits  = flag.Int("edits", 0, "how many one-function edits TestVerifyProject times in the project's Go files")
	plantedBugs = flag.Int("bugs", 0, "how many bugs TestVerifyProject plants in the project's Go files")
)

// TestVerifyProject verifies a project of your choice, and compares the selected tests with the full suite.
func TestVerifyProject(t *testing.T) {
	if *projectDir == "" {
		t.Skip("skipped: needs -project DIR")
	}
	p := &realProject{t: t, node: newProcess(t, nil, *projectDir), patience: time.Hour}
	p.node.launch()
	p.node.awaitServing()
	// The node's own try of the head is the cold run, and may take longer than the harness waits.
	began := time.Now()
	for p.node.isTrying() {
		time.Sleep(100 * time.Millisecond)
	}
	cold := time.Since(began)
	t.Logf("full suite, cold: %.1f s", cold.Seconds())
	if head := p.verifyAll("the head, once more", nil); head.failed != nil {
		t.Fatal(head.failed)
	}
	p.patience = 2 * cold
	sources := p.goSources()
	if *timedEdits > 0 {
		p.timeEdits(sources, *timedEdits)
	}
	if *plantedBugs > 0 {
		p.plantBugs(sources, *plantedBugs)
	}
}

type realProject struct {
	t        *testing.T
	node     *process
	patience time.Duration // a bug can make a test hang
	runs     int
}

// verification is how one call of Verify went.
type verification struct {
	whole, tests time.Duration
	failed       []*dkodv1.VerifyStepResult
	// caught says that tests failed or hung, as opposed to the compiler or vet.
	caught bool
}

func (p *realProject) verify(label string, edits map[string]string) (v verification) {
	a := p.node.agent("editor")
	defer func() { check(p.t, a.Close(p.t.Context())) }()
	for name, text := range edits {
		_, _ = a.Read(p.t.Context(), name) // a new file cannot be read
		a.write(name, text)
	}
	a.submit(dkodv1.SubmitStatus_ACCEPTED)
	ctx, cancel := context.WithTimeout(p.t.Context(), p.patience)
	defer cancel()
	start := time.Now()
	last := start
	steps, err := a.Verify(ctx, func(step *dkodv1.VerifyStepResult) {
		if step.StepName == "affected_tests" {
			v.tests, v.caught = time.Since(last), step.Status == "failed"
		}
		last = time.Now()
	})
	v.whole, v.failed = time.Since(start), steps.Failed()
	if err != nil && v.whole >= p.patience && p.runs > 0 {
		label, v.caught = label+" (hung)", true
	} else {
		check(p.t, err)
	}
	p.runs++
	p.t.Logf("%s: %.1f s, of which tests %.1f s; tests failed: %v", label, v.whole.Seconds(), v.tests.Seconds(), v.caught)
	return v
}

// verifyAll makes every test run, by adding a manifest. Unlike other files that the graph cannot follow, it leaves the build cache in use.
func (p *realProject) verifyAll(label string, edits map[string]string) verification {
	all := map[string]string{fmt.Sprintf("run-%d/go.work.sum", p.runs): ""}
	maps.Copy(all, edits)
	return p.verify(label, all)
}

// timeEdits compares the whole of Verify with the suite alone, without its type check and lint.
func (p *realProject) timeEdits(sources map[string]string, count int) {
	suite := p.verifyAll("full suite, warm", nil).tests
	var times []time.Duration
	for i, place := range chooseBugs(sources, count) {
		// The compiler keeps this statement, so everything above the function is built again. No two are alike, so no result is reused.
		text, statement := sources[place.path], fmt.Sprintf(" defer func(int) {}(%d);", i)
		one := p.verify("harmless edit in "+place.path, map[string]string{place.path: text[:place.body] + statement + text[place.body:]})
		if times = append(times, one.whole); one.failed != nil {
			p.t.Errorf("the harmless edit failed: %v", one.failed)
		}
	}
	slices.Sort(times)
	median := times[len(times)/2]
	p.t.Logf("the suite takes %.1f s; one function: median %.1f s (%.1f times faster), slowest %.1f s",
		suite.Seconds(), median.Seconds(), suite.Seconds()/median.Seconds(), slices.Max(times).Seconds())
}

// plantBugs needs the full suite only for a bug that the selected tests let through.
func (p *realProject) plantBugs(sources map[string]string, count int) {
	caught := 0
	for _, bug := range chooseBugs(sources, count) {
		text := sources[bug.path]
		edit := map[string]string{bug.path: text[:bug.offset] + flipped[bug.operator].String() + text[bug.offset+len(bug.operator.String()):]}
		if p.verify("bug in "+bug.path, edit).caught {
			caught++
		} else if all := p.verifyAll("  not caught; full suite", edit); all.caught {
			p.t.Errorf("only the full suite catches the bug in %s at byte %d:\n%v", bug.path, bug.offset, all.failed)
		}
	}
	p.t.Logf("the selected tests caught %d of %d bugs", caught, count)
}

// goSources returns the head's Go files that every build includes, less tests.
func (p *realProject) goSources() map[string]string {
	a, sources := p.node.agent("reader"), map[string]string{}
	entries, err := a.List(p.t.Context(), "")
	check(p.t, err)
	for _, entry := range entries {
		if path.Ext(entry.Path) != ".go" || graph.IsTest(entry.Path) || graph.IsFixture(entry.Path) {
			continue
		}
		if text := a.read(entry.Path); !strings.Contains(text, "//go:build") {
			sources[entry.Path] = text
		}
	}
	return sources
}

var flipped = map[token.Token]token.Token{token.EQL: token.NEQ, token.NEQ: token.EQL, token.LSS: token.GEQ, token.GTR: token.LEQ}

// bug is an if statement whose comparison is to be inverted.
type bug struct {
	path         string
	body, offset int // the start of the function's body, and the operator
	operator     token.Token
}

// chooseBugs draws from all of the project's if statements, with a fixed seed.
func chooseBugs(sources map[string]string, count int) []bug {
	var bugs []bug
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		file, err := parser.ParseFile(token.NewFileSet(), name, sources[name], parser.SkipObjectResolution)
		if err != nil {
			continue
		}
		for _, declaration := range file.Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if !ok || function.Body == nil {
				continue
			}
			for node := range ast.Preorder(function.Body) {
				if statement, ok := node.(*ast.IfStmt); ok {
					if test, ok := statement.Cond.(*ast.BinaryExpr); ok && flipped[test.Op] != 0 {
						bugs = append(bugs, bug{name, int(function.Body.Lbrace-file.FileStart) + 1, int(test.OpPos - file.FileStart), test.Op})
					}
				}
			}
		}
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(bugs), func(i, j int) { bugs[i], bugs[j] = bugs[j], bugs[i] })
	return bugs[:min(count, len(bugs))]
}
