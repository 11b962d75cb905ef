package toolchain

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

var (
	isGo         = withExtension(".go")
	isGoManifest = named("go.mod", "go.sum", "go.work", "go.work.sum")
)

// GoEnv keeps the go command from reading a user's settings, stamping builds or starting its telemetry process.
var GoEnv = []string{"GOENV=off", "GOFLAGS=-buildvcs=false -modcacherw", "GO_TELEMETRY_CHILD=2"}

// GoCompile compiles packages and their tests, and neither links nor runs them.
const GoCompile = `go list -export -test -f '{{""}}'`

func goModules(_, t *Tree) []Project {
	var projects []Project
	for _, dir := range t.dirsWith(named("go.mod")) {
		p := Project{
			Dir: dir, From: path.Join(dir, "go.mod"), isSource: isGo, Narrows: isGo,
			Needs:     []Tool{{"go", "Go from https://go.dev/dl"}},
			Manifests: t.Under(".", isGoManifest), Logins: []string{".netrc"},
			Env: GoEnv, Installed: []string{"GOPROXY=off", "GOMODCACHE=$CACHE/go"},
		}
		if len(t.Under(dir, isGo)) == 0 {
			continue
		}
		root, prefix := dir, ""
		if work := t.nearest(dir, "go.work"); work != "" && usesModule(t, work, dir) {
			root = path.Dir(work)
		} else if work != "" {
			prefix = "GOWORK=off " // the go command refuses a module that its workspace leaves out
		}
		p.GoPrefix = prefix
		if t.first(root, "vendor/modules.txt") != "" || !strings.Contains(t.Text(p.From), "require") {
			p.Fetch = []Fetch{{Script: prefix + "go version", Gist: prefix + "go version # fetches a newer Go, if go.mod asks for one", Optional: true}}
		} else {
			p.Fetch = []Fetch{{Script: prefix + "go mod download"}}
			p.ByHand = []string{prefix + "go mod download"}
		}
		p.add(Typecheck, Command{Script: prefix + GoCompile, Whole: "./...", Narrow: GoPackages, CompilesGo: true})
		p.add(Typecheck, Command{Script: prefix + "go build -o /dev/null", Whole: "./...", Narrow: GoPrograms, CompilesGo: true})
		p.add(Lint, Command{Script: prefix + "go vet", Whole: "./...", Narrow: GoPackages, CompilesGo: true, Blame: ForNewFindings})
		// Lint has run vet. Go's own timeout comes before the node's, since it names the test that hangs.
		p.add(Tests, Command{Script: prefix + "go test -vet=off -fullpath -timeout=9m", Whole: "./...", Narrow: GoTests})
		projects = append(projects, p)
	}
	return projects
}

func usesModule(t *Tree, workFile, dir string) bool {
	work, err := modfile.ParseWork(workFile, []byte(t.Text(workFile)), nil)
	return err != nil || slices.ContainsFunc(work.Use, func(use *modfile.Use) bool { return path.Join(path.Dir(workFile), use.Path) == dir })
}

// OnlyGoDiffers reports whether two trees are the same but for Go code and its manifests.
func OnlyGoDiffers(a, b *Tree) bool {
	return !slices.ContainsFunc(slices.Concat(a.Paths, b.Paths), func(name string) bool {
		return a.Files[name] != b.Files[name] && !isGo(name) && !isGoManifest(name)
	})
}

// GoPatterns returns patterns that match the module's selected packages, and those below them.
func (p Project) GoPatterns(t *Tree, selected Selection) (patterns []string) {
	const most = 1000 // these go on one command line
	dirs := map[string]bool{}
	for _, file := range selected.Files {
		dirs[path.Dir(file)] = true
	}
	if selected.All || dirs[p.Dir] || len(dirs) > most {
		return []string{"./..."}
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		if t.HasFolder(dir) && t.nearest(dir, "go.mod") == p.From && !goSkips(relative(dir, p.Dir)) {
			patterns = append(patterns, argument(dir, p.Dir)+"/...")
		}
	}
	return patterns
}

// goSkips matches the folders that ./... leaves out, and that a pattern which names them would not.
var goSkips = regexp.MustCompile(`(^|/)([._]|testdata(/|$))`).MatchString
