package toolchain

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/sandbox"
)

type golang struct{}

func (golang) name() string              { return "go" }
func (golang) isSource(file string) bool { return path.Ext(file) == ".go" }
func (golang) roots(t *Tree) []string    { return dirsWith(t, nil, "go.mod") }

var isGoManifest = named("go.mod", "go.sum", "go.work", "go.work.sum")

// goEnv keeps the go command from fetching a toolchain, looking for git or starting its telemetry process.
var goEnv = []string{"GOTOOLCHAIN=local", "GOFLAGS=-buildvcs=false -modcacherw", "GO_TELEMETRY_CHILD=2"}

func (golang) fetch(ctx context.Context, w *Workspace, p Project) Outcome {
	if !w.host.has("go") {
		return missingTool("go", "Go from https://go.dev/dl")
	}
	modules, err := w.storeDir("go-modules")
	if err == nil {
		err = w.enableGo(modules)
	}
	if err != nil {
		return Outcome{Err: err}
	}
	vendored := w.files.has(path.Join(p.Dir, "vendor/modules.txt"))
	if vendored || !strings.Contains(w.files.text(path.Join(p.Dir, "go.mod")), "require") {
		return Outcome{}
	}
	_, outcome := w.fetched(ctx, download{
		files: w.files.texts(w.files.under(".", isGoManifest)), dir: p.Dir, args: []string{"go", "mod", "download"},
		env:    slices.Concat(goEnv, w.host.goFetch, w.goWorkEnv(p), []string{"GOMODCACHE=" + w.host.box.Path(modules)}),
		mounts: []sandbox.Mount{writable(modules)},
	})
	return outcome
}

// goWorkEnv takes a module out of a workspace that does not list it, where the go command would refuse it.
func (w *Workspace) goWorkEnv(p Project) []string {
	dir := p.Dir
	for dir != "." && !w.files.has(path.Join(dir, "go.work")) {
		dir = path.Dir(dir)
	}
	name := path.Join(dir, "go.work")
	work, err := modfile.ParseWork(name, []byte(w.files.text(name)), nil)
	if !w.files.has(name) || err != nil || slices.ContainsFunc(work.Use, func(use *modfile.Use) bool { return path.Join(dir, use.Path) == p.Dir }) {
		return nil
	}
	return []string{"GOWORK=off"}
}

type goPackage struct {
	argument, importPath string
	isMain, hasTests     bool
}

func (g golang) check(ctx context.Context, w *Workspace, p Project, gate Gate, selected Selection) Outcome {
	if err := w.seedGoCache(ctx); err != nil {
		return Outcome{Err: err}
	}
	packages, outcome := g.packages(ctx, w, p, selected)
	if len(packages) == 0 {
		return outcome
	}
	var all, mains, tested []string
	for _, pkg := range packages {
		all = append(all, pkg.argument)
		if pkg.isMain {
			mains = append(mains, pkg.argument)
		}
		if pkg.hasTests && !slices.Contains(selected.Except, passedPackage(p, pkg.importPath)) {
			tested = append(tested, pkg.argument)
		}
	}
	compile := func(args ...string) Outcome {
		return w.run(ctx, command{dir: p.Dir, args: args, env: w.goWorkEnv(p), compileOnly: true})
	}
	switch {
	case gate == Typecheck:
		outcome = compile(slices.Concat(goCompile, all)...)
		if outcome.OK() && len(mains) > 0 {
			outcome = outcome.and(compile(append([]string{"go", "build", "-o", "/dev/null"}, mains...)...))
		}
	case gate == Lint:
		outcome = compile(slices.Concat(goVet, all)...)
	case len(tested) > 0:
		// Go's own timeout comes first, since it names the test that hangs.
		args := []string{"go", "test", "-vet=off", "-fullpath", "-timeout=" + (toolTimeout * 9 / 10).String()}
		outcome = w.run(ctx, command{dir: p.Dir, args: append(args, tested...), env: w.goWorkEnv(p)})
		for _, line := range goPassed.FindAllStringSubmatch(outcome.Output, -1) {
			// Tests of test runners print such lines too, so a package with both verdicts has failed.
			if !strings.Contains(outcome.Output, "FAIL\t"+line[1]+"\t") && !strings.Contains(outcome.Output, "FAIL\t"+line[1]+" ") {
				outcome.Passed = append(outcome.Passed, passedPackage(p, line[1]))
			}
		}
	}
	return outcome
}

var goPassed = regexp.MustCompile(`(?m)^ok  \t(\S+)\t`)

func passedPackage(p Project, importPath string) string { return p.String() + " " + importPath }

// goCompile compiles packages and their tests, and neither links nor runs them.
var goCompile = []string{"go", "list", "-export", "-test", `-f={{""}}`}

const goListFormat = "{{.Dir}}\t{{.ImportPath}}\t{{if .GoFiles}}{{.Name}}{{end}}\t{{if or .TestGoFiles .XTestGoFiles}}tests{{end}}\t" +
	`{{join .TestImports " "}} {{join .XTestImports " "}}`

// packages returns the project's packages that hold a selected file, and those whose tests build
// programs, which may be any part of the codebase. Go itself says which folders are packages.
func (golang) packages(ctx context.Context, w *Workspace, p Project, selected Selection) ([]goPackage, Outcome) {
	if packages, ok := w.golang.listed[p.Dir]; ok {
		return packages, Outcome{}
	}
	list := command{dir: p.Dir, args: []string{"go", "list", "-e", "-f", goListFormat, "./..."}, env: w.goWorkEnv(p), compileOnly: true}
	result, err := w.execute(ctx, list)
	if err != nil {
		return nil, Outcome{Err: err}
	}
	list.args = []string{"go", "list", "./..."}
	if !result.OK() {
		return nil, w.outcomeOf(list, result)
	}
	dirs := map[string]bool{}
	for _, file := range selected.Files {
		dirs[w.inside(path.Dir(file))] = true
	}
	var packages []goPackage
	for line := range strings.Lines(result.Output) {
		if strings.HasPrefix(line, "go: warning") {
			continue
		}
		row := strings.Split(line, "\t")
		if len(row) != 5 || !strings.HasPrefix(row[0], w.inside(p.Dir)) { // not a list that can be trusted
			packages = []goPackage{{argument: "./...", hasTests: true}}
			break
		}
		dir, importPath, name, tests, testImports := row[0], row[1], row[2], row[3], row[4]
		if selected.All || dirs[dir] || w.testsBuildPrograms(dir, testImports) {
			packages = append(packages, goPackage{
				argument: "." + strings.TrimPrefix(dir, w.inside(p.Dir)), importPath: importPath, isMain: name == "main", hasTests: tests != "",
			})
		}
	}
	w.golang.listed[p.Dir] = packages
	return packages, Outcome{}
}

var startsBuild = regexp.MustCompile(`"(go|make)"|\bgo (build|run|test|install|generate)\b|(?i:gotool|gobin)|\.sh"`)

func (w *Workspace) testsBuildPrograms(dir, testImports string) bool {
	if strings.Contains(testImports, "/testscript") || strings.Contains(testImports, "x/tools/go/packages") {
		return true
	}
	return strings.Contains(testImports, "os/exec") && slices.ContainsFunc(w.files.Paths, func(file string) bool {
		return strings.HasSuffix(file, "_test.go") && w.inside(path.Dir(file)) == dir && startsBuild.MatchString(w.files.text(file))
	})
}
