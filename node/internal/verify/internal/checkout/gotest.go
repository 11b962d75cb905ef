package checkout

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentmesh/agentmesh/node/internal/sandbox"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/folder"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

// Under one `go test`, a package's tests could rewrite another's program or print its verdict, and that
// would then be reused for other changes. So `go test` builds the programs and hands each to a script that
// only sets it aside. The node runs each as `go test` would have, in a sandbox of its own.
const (
	// setAside gets the folder for programs, then the program and its flags. It runs in the package's folder.
	setAside = `sh -c 'to="$0$PWD/` + programFolder + `" && cp "$1" "$to" && name=${1##*/} && shift && printf "%s\n" "$PATH" "$name" "$@" >"$to/` + commandFile + `"'`
	// No package's folder starts with a dot.
	programFolder, commandFile = ".program", ".command"
	// programsAtOnce bounds the disk that programs take.
	programsAtOnce = 32
)

// goTests is what a workspace knows of the test programs that have run in it. All that they share is the checkout.
type goTests struct {
	started int
	mark    folder.Mark // from before the first
	touched bool        // one of them has written to the checkout
}

// testGo runs the tests of the packages whose result is not known.
func (w *Workspace) testGo(ctx context.Context, p *toolchain.Project, c toolchain.Command, packages []goPackage, known Known) Outcome {
	if len(packages) == 0 {
		return Outcome{}
	}
	outcome := Outcome{Ran: true, Output: prompt(c, argumentsOf(packages))}
	var fresh []goPackage
	for _, pkg := range packages {
		switch earlier, ok := known(unitOf(c, pkg.dir)); {
		case !ok:
			fresh = append(fresh, pkg)
		case earlier.Passed:
			outcome.Output += "ok  \t" + pkg.importPath + "\t(it has passed with the same inputs)\n"
			outcome.Passed = append(outcome.Passed, pkg.importPath)
		default:
			note := pkg.importPath + " has just failed twice with the same inputs, and did not run again:\n"
			outcome = outcome.and(Outcome{Failed: true, Blame: c.Blame, Output: note + earlier.Output, Findings: earlier.Findings})
		}
	}
	deadline := time.Now().Add(Timeout)
	for some := range slices.Chunk(fresh, programsAtOnce) {
		if outcome.Err != nil || outcome.Stopped || outcome.Unavailable {
			break
		}
		outcome = outcome.and(w.buildAndRun(ctx, p, c, some, deadline))
	}
	return outcome
}

var builtLine = regexp.MustCompile(`(?m)^ok  \t.*\n`)

func (w *Workspace) buildAndRun(ctx context.Context, p *toolchain.Project, c toolchain.Command, packages []goPackage, deadline time.Time) Outcome {
	programs := sandbox.Mount{Source: filepath.Join(w.goRun, "programs"), Target: "/go-programs", Writable: true}
	folderOf := func(pkg goPackage) string { return filepath.Join(programs.Source, w.inside(pkg.dir), programFolder) }
	defer folder.RemoveAll(programs.Source) //nolint:errcheck // the next run removes it, or says why it cannot
	for _, pkg := range packages {
		if err := os.MkdirAll(folderOf(pkg), 0o755); err != nil {
			return Outcome{Err: err}
		}
	}
	build := c
	build.CompilesGo = true
	flags := []string{"-count=1", "-exec", setAside + ` "` + w.host.box.Path(programs) + `"`}
	built, err := w.execute(ctx, p, build, append(flags, argumentsOf(packages)...), time.Until(deadline), programs)
	if err != nil {
		return Outcome{Err: err}
	}
	if !built.OK() {
		built.Output = builtLine.ReplaceAllString(built.Output, "")
		return w.judge(c, built)
	}

	tests := &w.golang.tests
	if tests.started == 0 {
		if tests.mark, err = w.tree.Mark(); err != nil {
			return Outcome{Err: err}
		}
	}
	tests.started += len(packages)
	results := make([]*sandbox.Result, len(packages))
	var stopped atomic.Bool
	var running errgroup.Group
	running.SetLimit(runtime.GOMAXPROCS(0))
	for i, pkg := range packages {
		running.Go(func() error {
			if stopped.Load() {
				return nil
			}
			result, err := w.runProgram(ctx, p, pkg, folderOf(pkg), deadline)
			if result.Stopped != "" || err != nil {
				stopped.Store(true)
			}
			results[i] = &result
			return err
		})
	}
	if err := running.Wait(); err != nil {
		return Outcome{Err: err}
	}
	if tests.started > 1 && !tests.touched {
		tests.touched = w.tree.ChangedSince(tests.mark) || w.deps.ChangedSince(tests.mark)
	}
	var outcome Outcome
	for i, pkg := range packages {
		if results[i] != nil {
			outcome = outcome.and(w.judgeProgram(c, pkg, *results[i]))
		}
	}
	return outcome
}

// runProgram runs one package's tests, and gives their output as `go test` does.
func (w *Workspace) runProgram(ctx context.Context, p *toolchain.Project, pkg goPackage, dir string, deadline time.Time) (sandbox.Result, error) {
	text, err := os.ReadFile(filepath.Join(dir, commandFile))
	args := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	if err != nil || len(args) < 2 {
		return sandbox.Result{}, fmt.Errorf("go test left no program for %s: %w", pkg.importPath, err)
	}
	own := sandbox.Mount{Source: dir, Target: "/go-program", Writable: true}
	args[1] = filepath.Join(w.host.box.Path(own), args[1])
	program := toolchain.Command{Dir: pkg.dir, Script: `export ` + p.GoPrefix + `PATH="$1" PWD && shift && exec`}
	command := w.withGoCache(w.command(p, program, args, time.Until(deadline)), oneTest)
	command.Mounts = append(command.Mounts, own)
	start := time.Now()
	result, err := w.host.box.Run(ctx, command)
	if result.TimedOut {
		result.Stopped = "timed out after " + Timeout.String()
	}
	line := fmt.Sprintf("\t%s\t%.3fs\n", pkg.importPath, time.Since(start).Seconds())
	if result.OK() {
		result.Output = "ok  " + line
	} else {
		result.Output = strings.TrimSuffix(result.Output, "\n") + "\nFAIL" + line
	}
	return result, err
}

func (w *Workspace) judgeProgram(c toolchain.Command, pkg goPackage, result sandbox.Result) Outcome {
	outcome := w.judge(c, result)
	unit := UnitResult{Unit: unitOf(c, pkg.dir), Passed: !outcome.Failed, Alone: !w.golang.tests.touched}
	if unit.Passed {
		outcome.Passed = []string{pkg.importPath}
	} else {
		unit.Output, unit.Findings = outcome.Output, slices.Clone(outcome.Findings)
	}
	if !outcome.Stopped && !outcome.Unavailable && !outcome.Missing {
		outcome.Units = []UnitResult{unit}
	}
	return outcome
}
