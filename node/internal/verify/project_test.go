package verify

import (
	"context"
	"errors"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

var (
	projectDir  = flag.String("project", "", "a folder with a real project, for TestProject")
	timedEdits  = flag.Int("edits", 0, "how many one-function edits TestProject times in the project's Go files")
	plantedBugs = flag.Int("bugs", 0, "how many bugs TestProject plants in the project's Go files")
)

// TestProject verifies a project of your choice, and compares the selected tests with the full suite.
func TestProject(t *testing.T) {
	if *projectDir == "" {
		t.Skip("skipped: needs -project DIR")
	}
	head := readProject(t, os.DirFS(*projectDir))
	p := &project{t: t, runner: newRunner(t, Config{}), head: head, patience: time.Hour}
	report, cold := p.verify("full suite, cold", nil, policy.Standard)
	if t.Log(describe(report)); !report.Passed {
		t.FailNow()
	}
	if *timedEdits > 0 {
		p.timeEdits(*timedEdits)
	}
	p.patience = 2 * cold.wall
	if *plantedBugs > 0 {
		p.plantBugs(*plantedBugs)
	}
}

type project struct {
	t        *testing.T
	runner   *Runner
	head     files
	patience time.Duration // a run that takes longer counts as failed: a bug can make a test hang
}

func (p *project) verify(label string, edits files, profile policy.Profile) (Report, cost) {
	job := jobFor(p.t, p.head, edits)
	job.Policy.EvidenceProfile = profile
	ctx, cancel := context.WithTimeout(p.t.Context(), p.patience)
	defer cancel()
	before := costNow()
	report, err := p.runner.Run(ctx, job, nil)
	spent := costNow().minus(before)
	if errors.Is(err, context.DeadlineExceeded) {
		label += " (hung)"
	} else if err != nil {
		p.t.Fatal(err)
	}
	p.t.Logf("%s: passed %v, %.1f s, %.1f CPU s", label, report.Passed, spent.wall.Seconds(), spent.cpu.Seconds())
	return report, spent
}

func (p *project) timeEdits(count int) {
	_, full := p.verify("full suite, warm", nil, policy.Strict)
	var walls, cpus []time.Duration
	for _, place := range chooseBugs(p.head, count) {
		text := p.head[place.path]
		// The compiler keeps this statement, so everything above the function is built again.
		edit := files{place.path: text[:place.body] + " defer func() {}();" + text[place.body:]}
		_, one := p.verify("harmless edit in "+place.path, edit, policy.Standard)
		walls, cpus = append(walls, one.wall), append(cpus, one.cpu)
	}
	slices.Sort(walls)
	slices.Sort(cpus)
	p.t.Logf("full suite %s (%s of CPU); one function: median %s (%s), slowest %s (%s)",
		full.wall, full.cpu, walls[len(walls)/2], cpus[len(cpus)/2], slices.Max(walls), slices.Max(cpus))
}

// plantBugs needs the full suite only for a bug that the selected tests let through.
func (p *project) plantBugs(count int) {
	caught := 0
	for _, bug := range chooseBugs(p.head, count) {
		text := p.head[bug.path]
		edit := files{bug.path: text[:bug.offset] + flipped[bug.operator].String() + text[bug.offset+len(bug.operator.String()):]}
		if selected, _ := p.verify("bug in "+bug.path, edit, policy.Standard); !selected.Passed {
			caught++
		} else if all, _ := p.verify("  not caught; full suite", edit, policy.Strict); !all.Passed {
			p.t.Errorf("only the full suite catches the bug in %s at byte %d:\n%s", bug.path, bug.offset, describe(all))
		}
	}
	p.t.Logf("the selected tests caught %d of %d bugs", caught, count)
}

func readProject(t *testing.T, dir fs.FS) files {
	all := files{}
	err := fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || strings.HasPrefix(name, ".git/") {
			return err
		}
		content, err := fs.ReadFile(dir, name)
		all[name] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// cost is time since some start: on the clock, and on the CPUs in child processes.
type cost struct{ wall, cpu time.Duration }

func costNow() cost {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage) // fails only for a bad argument
	return cost{wall: time.Duration(time.Now().UnixNano()), cpu: time.Duration(usage.Utime.Nano() + usage.Stime.Nano())}
}

func (c cost) minus(earlier cost) cost { return cost{c.wall - earlier.wall, c.cpu - earlier.cpu} }

var flipped = map[token.Token]token.Token{token.EQL: token.NEQ, token.NEQ: token.EQL, token.LSS: token.GEQ, token.GTR: token.LEQ}

// bug is an if statement whose comparison is to be inverted.
type bug struct {
	path         string
	body, offset int // the start of the function's body, and the operator
	operator     token.Token
}

// chooseBugs draws from all of the project's if statements, with a fixed seed.
func chooseBugs(head files, count int) []bug {
	var bugs []bug
	for _, name := range slices.Sorted(maps.Keys(head)) {
		if path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || toolchain.IsFixture(name) || strings.Contains(head[name], "//go:build") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, head[name], parser.SkipObjectResolution)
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
