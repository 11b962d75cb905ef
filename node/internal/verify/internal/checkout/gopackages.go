package checkout

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

type goPackage struct {
	dir, importPath  string
	isMain, hasTests bool
}

var goPassed = regexp.MustCompile(`(?m)^ok  \t(\S+)\t`)

// runGo runs a Go command on the selected packages that it concerns.
func (w *Workspace) runGo(ctx context.Context, p *toolchain.Project, c toolchain.Command, selected toolchain.Selection) Outcome {
	if err := w.seedGoCache(ctx); err != nil {
		return Outcome{Err: err}
	}
	packages, err := w.goPackages(ctx, p)
	if err != nil {
		return Outcome{Err: err}
	}
	dirs := map[string]bool{}
	for _, file := range selected.Files {
		dirs[w.inside(path.Dir(file))] = true
	}
	var args []string
	for _, pkg := range packages {
		concerned := c.Narrow == toolchain.GoPackages || c.Narrow == toolchain.GoPrograms && pkg.isMain || c.Narrow == toolchain.GoTests && pkg.hasTests
		if concerned && (selected.All || dirs[pkg.dir]) && !slices.Contains(selected.Except, pkg.importPath) {
			args = append(args, "."+strings.TrimPrefix(pkg.dir, w.inside(p.Dir)))
		}
	}
	if packages != nil && len(args) == 0 {
		return Outcome{}
	}
	if len(args) == len(packages) {
		args = nil
	}
	outcome := w.run(ctx, p, c, args, Timeout)
	for _, line := range goPassed.FindAllStringSubmatch(outcome.Output, -1) {
		// Tests of test runners print such lines too, so a package with both verdicts has failed.
		if !strings.Contains(outcome.Output, "FAIL\t"+line[1]+"\t") && !strings.Contains(outcome.Output, "FAIL\t"+line[1]+" ") {
			outcome.Passed = append(outcome.Passed, line[1])
		}
	}
	return outcome
}

const goListFormat = "{{.Dir}}\t{{.ImportPath}}\t{{if .GoFiles}}{{.Name}}{{end}}\t{{if or .TestGoFiles .XTestGoFiles}}tests{{end}}"

// goPackages asks Go which folders are packages. It returns nil if Go cannot say, and the whole run will then say why.
func (w *Workspace) goPackages(ctx context.Context, p *toolchain.Project) ([]goPackage, error) {
	if packages, ok := w.golang.listed[p.Dir]; ok {
		return packages, nil
	}
	list := toolchain.Command{Dir: p.Dir, Script: p.GoPrefix + "go list -e -f", CompilesGo: true}
	result, err := w.execute(ctx, p, list, []string{goListFormat, "./..."}, Timeout)
	if err != nil || !result.OK() {
		return nil, err
	}
	packages := []goPackage{}
	for line := range strings.Lines(result.Output) {
		if strings.HasPrefix(line, "go: warning") {
			continue
		}
		row := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		if len(row) != 4 || !strings.HasPrefix(row[0], w.inside(p.Dir)) {
			return nil, nil
		}
		packages = append(packages, goPackage{dir: row[0], importPath: row[1], isMain: row[2] == "main", hasTests: row[3] != ""})
	}
	w.golang.listed[p.Dir] = packages
	return packages, nil
}
