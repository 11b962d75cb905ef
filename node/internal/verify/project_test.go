package verify

import (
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
	plantedBugs = flag.Int("bugs", 0, "how many bugs TestProject plants in the project's Go files")
)

// TestProject verifies a project of your choice, and compares the selected tests with the full suite.
func TestProject(t *testing.T) {
	if *projectDir == "" {
		t.Skip("skipped: needs -project DIR")
	}
	head := readProject(t, os.DirFS(*projectDir))
	r := newRunner(t, Config{})
	run := func(label string, edits files, profile policy.Profile) (Report, cost) {
		job := jobFor(t, head, edits)
		job.Policy.EvidenceProfile = profile
		before := costNow()

		report, err := r.Run(t.Context(), job, nil)
		tested := costNow().minus(before)
		if err != nil {
			t.Fatal(err)
		}
		t.Logf("%s: passed %v, %.1f s, %.1f CPU s", label, report.Passed, tested.wall.Seconds(), tested.cpu.Seconds())
		return report, tested
	}
	if report, _ := run("full suite, cold", nil, policy.Standard); !report.Passed {
		t.Fatal(describe(report))
	}
	if *plantedBugs == 0 {
		return
	}
	_, full := run("full suite, warm", nil, policy.Strict)

	var walls, cpus []time.Duration
	caught := 0
	for _, bug := range chooseBugs(head, *plantedBugs) {
		text := head[bug.path]
		if len(walls) < 10 { // a statement that changes the function, and not what it does
			_, one := run("harmless edit in "+bug.path, files{bug.path: text[:bug.body] + " _ = 0;" + text[bug.body:]}, policy.Standard)
			walls, cpus = append(walls, one.wall), append(cpus, one.cpu)
		}
		edit := files{bug.path: text[:bug.offset] + flipped[bug.operator].String() + text[bug.offset+len(bug.operator.String()):]}
		if selected, _ := run("bug in "+bug.path, edit, policy.Standard); !selected.Passed {
			caught++
		} else if all, _ := run("  not caught; full suite", edit, policy.Strict); !all.Passed {
			t.Errorf("only the full suite catches the bug in %s at byte %d:\n%s", bug.path, bug.offset, describe(all))
		}
	}
	slices.Sort(walls)
	slices.Sort(cpus)
	t.Logf("the selected tests caught %d of %d bugs", caught, *plantedBugs)
	t.Logf("full suite %s (%s of CPU); one function: median %s (%s), slowest %s (%s)",
		full.wall, full.cpu, walls[len(walls)/2], cpus[len(cpus)/2], slices.Max(walls), slices.Max(cpus))
}

func readProject(t *testing.T, dir fs.FS) files {
	project := files{}
	err := fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || strings.HasPrefix(name, ".git/") {
			return err
		}
		content, err := fs.ReadFile(dir, name)
		project[name] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return project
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
func chooseBugs(project files, count int) []bug {
	var bugs []bug
	for _, name := range slices.Sorted(maps.Keys(project)) {
		if path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") || toolchain.IsFixture(name) || strings.Contains(project[name], "//go:build") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, project[name], parser.SkipObjectResolution)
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
