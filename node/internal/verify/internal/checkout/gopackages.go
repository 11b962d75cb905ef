package checkout

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

type goPackage struct {
	// dir is a path of the tree, and argument names it from its module's folder.
	dir, argument, importPath string
	isMain, hasTests          bool
}

func argumentsOf(packages []goPackage) []string {
	args := make([]string, len(packages))
	for i, pkg := range packages {
		args[i] = pkg.argument
	}
	return args
}

// runGo runs a Go command on the selected packages that it concerns.
func (w *Workspace) runGo(ctx context.Context, p *toolchain.Project, c toolchain.Command, selected toolchain.Selection, known Known) Outcome {
	if err := w.seedGoCache(ctx); err != nil {
		return Outcome{Err: err}
	}
	listed, err := w.goPackages(ctx, p, selected)
	if err != nil {
		return Outcome{Err: err}
	}
	if listed == nil {
		return w.run(ctx, p, c, nil, Timeout)
	}
	packages := slices.DeleteFunc(slices.Clone(listed), func(pkg goPackage) bool {
		concerned := c.Narrow == toolchain.GoPackages || c.Narrow == toolchain.GoPrograms && pkg.isMain || c.Narrow == toolchain.GoTests && pkg.hasTests
		return !concerned || slices.Contains(selected.Except, pkg.importPath)
	})
	if c.Narrow == toolchain.GoTests {
		return w.testGo(ctx, p, c, packages, known)
	}
	fresh := slices.DeleteFunc(slices.Clone(packages), func(pkg goPackage) bool { return known.passed(unitOf(c, pkg.dir)) })
	skipped := passedBefore(len(packages)-len(fresh), "Packages")
	if len(fresh) == 0 {
		return skipped
	}
	args := argumentsOf(fresh)
	if selected.All && len(fresh) == len(listed) {
		args = nil
	}
	outcome := w.run(ctx, p, c, args, Timeout)
	if outcome.OK() {
		for _, pkg := range fresh {
			outcome.Units = append(outcome.Units, UnitResult{Unit: unitOf(c, pkg.dir), Passed: true, Alone: w.golang.tests.started == 0})
		}
	}
	return outcome.and(skipped)
}

const goListFormat = "{{.Dir}}\t{{.ImportPath}}\t{{if .GoFiles}}{{.Name}}{{end}}\t{{if or .TestGoFiles .XTestGoFiles}}tests{{end}}"

// goPackages asks Go which of the selected folders are packages. It returns nil if Go cannot say, and the whole run will then say why.
func (w *Workspace) goPackages(ctx context.Context, p *toolchain.Project, selected toolchain.Selection) ([]goPackage, error) {
	if packages, ok := w.golang.listed[p.Dir]; ok {
		return packages, nil
	}
	packages, patterns := []goPackage{}, p.GoPatterns(w.Tree, selected)
	if len(patterns) == 0 {
		return packages, nil
	}
	list := toolchain.Command{Dir: p.Dir, Script: p.GoPrefix + "go list -e -find -f", CompilesGo: true}
	result, err := w.execute(ctx, p, list, append([]string{goListFormat}, patterns...), Timeout)
	if err != nil || !result.OK() {
		return nil, err
	}
	dirs := map[string]bool{}
	for _, file := range selected.Files {
		dirs[path.Dir(file)] = true
	}
	for line := range strings.Lines(result.Output) {
		if strings.HasPrefix(line, "go: warning") {
			continue
		}
		row := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		below, inModule := strings.CutPrefix(row[0], w.inside(p.Dir))
		if len(row) != 4 || !inModule {
			return nil, nil
		}
		pkg := goPackage{dir: path.Join(p.Dir, below), argument: "." + below, importPath: row[1], isMain: row[2] == "main", hasTests: row[3] != ""}
		if selected.All || dirs[pkg.dir] {
			packages = append(packages, pkg)
		}
	}
	w.golang.listed[p.Dir] = packages
	return packages, nil
}
