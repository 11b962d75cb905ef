package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/e2e/gittest"
)

// BenchmarkTestedLandings lands changes at default settings, with real Go tests, beside what
// a team could do with git and go alone. docs/performance.md has the method.
//
//	go test ./e2e -run '^$' -bench TestedLandings -benchtime 1x -timeout 1h -load 30s
func BenchmarkTestedLandings(b *testing.B) {
	needSandbox(b)
	r := &rig{statement: liveStatement}
	defer r.table.print(os.Stdout)
	b.Run("packages", r.measureSmallPackages)
	b.Run("module", r.measureRealModule)
	b.Run("tree", r.measureAddedFile)
}

// liveStatement changes the compiled program, so that Go's own test cache cannot answer for a baseline.
const liveStatement = "\n\tif cap(make(chan int)) == %[1]d {\n\t\tpanic(%[1]d)\n\t}\n"

// goProject has so many packages of so many files each. The first few have a test.
func goProject(b *testing.B, packages, filesEach, tested int) gittest.Repo {
	files := map[string]string{"go.mod": "module example.test/many\n\ngo 1.22\n"}
	for i := range packages {
		for j := range filesEach {
			files[fmt.Sprintf("p%d/f%d.go", i, j)] = fmt.Sprintf("package p%d\n\nfunc F%d(n int) int {\n\treturn n + %d\n}\n", i, j, i)
		}
		if i < tested {
			files[fmt.Sprintf("p%d/f_test.go", i)] = fmt.Sprintf(
				"package p%d\n\nimport \"testing\"\n\nfunc TestF(t *testing.T) {\n\tif F0(0) != %d {\n\t\tt.Fail()\n\t}\n}\n", i, i)
		}
	}
	project := gittest.New(b)
	project.Commit("Import", files)
	return project
}

// startsAShell is a test that may depend on any file, as far as a node can tell.
const startsAShell = `package p0

import (
	"os/exec"
	"testing"
)

func TestShell(t *testing.T) {
	if err := exec.Command("sh", "-c", "true").Run(); err != nil {
		t.Fatal(err)
	}
}
`

// realModule is golang.org/x/mod, from this module's dependencies, less the tests that clone from the network.
func realModule(b *testing.B) gittest.Repo {
	project := gittest.New(b)
	check(b, os.CopyFS(project.Dir, os.DirFS(goOutput(b, "list", "-m", "-f", "{{.Dir}}", "golang.org/x/mod"))))
	check(b, os.Remove(filepath.Join(project.Dir, "zip", "zip_test.go")))
	check(b, os.Remove(filepath.Join(project.Dir, "zip", "vendor_test.go")))
	project.Commit("Import", nil)
	return project
}

func (r *rig) measureSmallPackages(b *testing.B) {
	project := goProject(b, 32, 1, 32)
	project.Commit("Start a program", map[string]string{"p0/shell_test.go": startsAShell})
	files := slices.DeleteFunc(editableFiles(b, project.Dir), func(f sourceFile) bool { return strings.HasSuffix(f.path, "_test.go") })
	rate := r.testedRate(b, "32 small packages", project, files, 3)
	r.table.rate("  against go test of the changed package on every core", rate, r.packageTestRate(b, project, files), 0.6)
}

func (r *rig) measureRealModule(b *testing.B) {
	project := realModule(b)
	r.testedRate(b, "golang.org/x/mod", project, editableFiles(b, project.Dir), 2)
}

// testedRate has 16 agents land on three nodes, and then runs the project's whole tests on every version.
func (r *rig) testedRate(b *testing.B, name string, project gittest.Repo, files []sourceFile, least float64) float64 {
	origin := gittest.Clone(b, project.Dir, "--bare")
	nodes := startCluster(b, origin.Dir)
	var writers []*writer
	for i := range loadAgents {
		nodes[i%len(nodes)].awaitTries()
		writers = append(writers, r.newWriter(b, nodes[i%len(nodes)], share(files, i, loadAgents)))
	}
	rate := r.landFor(b, path.Base(b.Name()), nodes, writers, *loadFor, (*writer).landAtOnce).perSecond()
	byFourCalls := r.landFor(b, path.Base(b.Name())+"-four-calls", nodes, writers, *loadFor/2, (*writer).landByFourCalls).perSecond()
	baseline := r.serialQueueRate(b, project, files)
	r.table.rate("Tested landings a second, "+name+", against a serial git queue", rate, baseline, least)
	r.table.note("  by dkod's four calls", "%.1f", byFourCalls)

	nodes[0].run("push", "--branch", "landed").ok(b)
	clone := gittest.Clone(b, origin.Dir)
	versions := strings.Fields(clone.Git("rev-list", "--reverse", "HEAD..origin/landed"))
	if len(versions) != nodes.headVersion()-1 {
		b.Fatalf("%d commits were pushed for v%d", len(versions), nodes.headVersion())
	}
	for _, commit := range versions {
		clone.Git("checkout", "--quiet", commit)
		if err := goIn(clone, "test", "./..."); err != nil {
			b.Errorf("commit %s is red: %v", commit, err)
		}
	}
	r.table.note("  versions then checked with go test ./...", "%d", len(versions))
	return rate
}

func goIn(repo gittest.Repo, args ...string) error {
	cmd := exec.Command("go", args...)
	cmd.Dir = repo.Dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go %v: %w\n%s", args, err, output)
	}
	return nil
}

// serialQueueRate commits, vets, tests and pushes one change after the other, with warm caches.
func (r *rig) serialQueueRate(b *testing.B, project gittest.Repo, files []sourceFile) float64 {
	clone, w := gittest.Clone(b, gittest.Clone(b, project.Dir, "--bare").Dir), &writer{rig: r, files: files}
	land := func() {
		name, content := w.nextEdit()
		clone.Commit("Change a function", map[string]string{name: content})
		check(b, goIn(clone, "vet", "./..."))
		check(b, goIn(clone, "test", "./..."))
		clone.Git("push", "--quiet")
	}
	land()
	count, start := 0, time.Now()
	// Whole rounds, since files differ in how much they reach.
	for ; time.Since(start) < *loadFor/2 || count%len(files) != 0; count++ {
		land()
	}
	return float64(count) / time.Since(start).Seconds()
}

// packageTestRate is what the cores could test: each edits a file and tests only its package, with no git.
func (r *rig) packageTestRate(b *testing.B, project gittest.Repo, files []sourceFile) float64 {
	clone := gittest.Clone(b, project.Dir)
	check(b, goIn(clone, "test", "./..."))
	var count atomic.Int64
	var running sync.WaitGroup
	start := time.Now()
	for core := range runtime.NumCPU() {
		w := &writer{rig: r, files: share(files, core, runtime.NumCPU())}
		running.Go(func() {
			for time.Since(start) < *loadFor/2 && !b.Failed() {
				name, content := w.nextEdit()
				clone.Write(map[string]string{name: content})
				if err := goIn(clone, "test", "./"+path.Dir(name)); err != nil {
					b.Error(err)
				}
				count.Add(1)
			}
		})
	}
	running.Wait()
	return float64(count.Load()) / time.Since(start).Seconds()
}

// measureAddedFile adds the same files to a tree of 1,000 files and to one of 10,000, in turns.
func (r *rig) measureAddedFile(b *testing.B) {
	const filesEach, tested, rounds = 10, 10, 30
	sizes, agents, took := []int{100, 1000}, map[int]agent{}, timings{}
	for _, packages := range sizes {
		agents[packages] = startNode(b, goProject(b, packages, filesEach, tested).Dir).agentOn(b, "", "adder")
	}
	for round := range rounds {
		pkg := round % tested
		for _, packages := range sizes {
			a := agents[packages]
			took.measure(fmt.Sprint(packages), func() {
				a.write(fmt.Sprintf("p%d/new%d.go", pkg, round), fmt.Sprintf("package p%d\n\nfunc New%d() int { return F0(%d) }\n", pkg, round, round))
				_, err := a.Land(b.Context(), "Add a file")
				check(b, err)
			})
		}
	}
	r.table.slowerAtMost("One tested landing that adds a file, in 10,000 files against 1,000", took.percentile("1000", 50), took.percentile("100", 50), 1.5)
}
