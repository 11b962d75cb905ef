package toolchain

import (
	"fmt"
	"path"
	"regexp"
	"slices"
)

var (
	isMakefile = named("Makefile", "makefile", "GNUmakefile")
	testTarget = regexp.MustCompile(`(?m)^([\w.-]+ +)*test( +[\w.-]+)* *::?([^=]|$)`)
)

// makefiles returns the test targets that no other project's tests stand for.
// Beside those, one tends to wrap them in containers or downloads, which no gate has.
func makefiles(t *Tree, others []Project) []Project {
	var projects []Project
	for _, dir := range t.dirsWith(isMakefile) {
		p := Project{Dir: dir, From: t.first(dir, "GNUmakefile", "makefile", "Makefile"), UsesOthers: true, Needs: []Tool{{"make", "make (apt install make)"}}}
		tested := slices.ContainsFunc(others, func(other Project) bool { return len(other.Gates[Tests]) > 0 && isWithin(dir, other.Dir) })
		if !tested && enclosing(projects, dir) == nil && testTarget.MatchString(t.Text(p.From)) {
			p.isSource = func(string) bool { return true }
			p.add(Tests, Command{Script: "make test"})
			projects = append(projects, p)
		}
	}
	return projects
}

// submodules fetches each submodule's commit from the address that the head gives.
func submodules(_, t *Tree) []Project {
	p := Project{Dir: ".", From: ".gitmodules", Settings: named(".gitmodules"), Logins: []string{".netrc"},
		Manifests: t.Under(".", func(file string) bool { return t.Files[file].Mode.IsDir() })}
	if len(p.Manifests) == 0 || !t.Has(p.From) {
		return nil
	}
	// One at a time, since a documentation theme that cannot be fetched need not keep the rest away.
	for _, dir := range p.Manifests {
		update := "git submodule update --init --recursive -- " + Quote(dir)
		p.ByHand = append(p.ByHand, update)
		p.Fetch = append(p.Fetch, Fetch{Script: update, Env: []string{"GIT_TERMINAL_PROMPT=0"}, Optional: true})
	}
	return []Project{p}
}

// foreignBuild is a kind of project that we know and do not run.
type foreignBuild struct {
	marker, source *regexp.Regexp
	setup, test    string
	// embedded says that another project's build often drives this one.
	embedded bool
}

func foreign(marker, extensions, setup, test string, embedded bool) foreignBuild {
	return foreignBuild{regexp.MustCompile(`(^|/)(` + marker + `)$`), regexp.MustCompile(`\.(` + extensions + `)$`), setup, test, embedded}
}

const cFamily = `c|cc|cpp|cxx|h|hpp`

var foreignBuilds = []foreignBuild{
	foreign(`CMakeLists\.txt`, cFamily, "", "cmake -B build && cmake --build build && ctest --test-dir build --output-on-failure", true),
	foreign(`meson\.build`, cFamily, "", "meson setup build && meson test -C build", true),
	foreign(`configure\.ac`, cFamily, "", "autoreconf -i && ./configure && make check", true),
	foreign(`MODULE\.bazel|WORKSPACE(\.bazel)?`, cFamily+`|java|py|go`, "bazel fetch //...", "bazel test //...", true),
	foreign(`build\.xml`, `java`, "", "ant test", true),
	foreign(`deno\.jsonc?`, `ts|js`, "deno install", "deno test", true),
	foreign(`Pipfile`, `py`, "pipenv sync --dev", "pipenv run pytest", true),
	foreign(`settings\.gradle(\.kts)?`, `java|kt`, "./gradlew assemble", "./gradlew --offline test", false),
	foreign(`Gemfile`, `rb`, "bundle config set --local path vendor/bundle && bundle install", "bundle exec rake test", false),
	foreign(`composer\.json`, `php`, "composer install", "vendor/bin/phpunit", false),
	foreign(`[^/]+\.(sln|slnx|csproj|fsproj)`, `cs|fs`, "dotnet restore", "dotnet test --no-restore", false),
	foreign(`mix\.exs`, `exs?`, "mix deps.get", "mix test", false),
	foreign(`build\.sbt`, `scala`, "sbt update", "sbt test", false),
	foreign(`Package\.swift`, `swift`, "swift package resolve", "swift test", false),
	foreign(`pubspec\.yaml`, `dart`, "dart pub get", "dart test", false),
	foreign(`build\.zig`, `zig`, "zig build --fetch", "zig build test", false),
	foreign(`[^/]+\.cabal`, `hs`, "cabal update && cabal build --only-dependencies --enable-tests", "cabal test", false),
	foreign(`project\.clj`, `clj[cs]?`, "lein deps", "lein test", false),
}

// Unrunnable returns why a change cannot be checked, if it belongs to a build that no project runs.
// With no changed files, it asks that of the whole tree.
func Unrunnable(t *Tree, projects []Project, changed []string) *Refusal {
	for _, build := range foreignBuilds {
		for _, marker := range t.own(".", build.marker.MatchString) {
			dir := path.Dir(marker)
			isSource := func(file string) bool { return file == marker || isUnder(file, dir) && build.source.MatchString(file) }
			above := slices.DeleteFunc(slices.Clone(projects), func(p Project) bool { return len(p.Gates[Tests]) == 0 || !isWithin(dir, p.Dir) })
			driven := len(above) > 0 && build.embedded || slices.ContainsFunc(above, func(p Project) bool { return isMakefile(p.From) || isGradleBuild(marker) && isJVMBuild(p.From) })
			alone := !slices.ContainsFunc(projects, func(p Project) bool { return len(p.Gates[Tests]) > 0 })
			concerned := alone || slices.ContainsFunc(changed, isSource) || len(changed) == 0 && len(above) == 0
			if !driven && concerned && !isAside(marker) && len(t.own(dir, build.source.MatchString)) > 0 {
				return &Refusal{marker, "the node does not know how to run " + marker + ", so this code cannot be checked", build.advice(dir)}
			}
		}
	}
	return nil
}

func (b foreignBuild) advice(dir string) string {
	advice := "Have an operator land .agentmesh/policy.yaml with the project's commands, such as:\n"
	if b.setup != "" {
		advice += fmt.Sprintf("  setup: %q\n", From(dir, b.setup))
	}
	return advice + fmt.Sprintf("  verify:\n    - {name: tests, run: %q}", From(dir, b.test))
}

// From spells a script of a folder so that it can be run at the root of the tree.
func From(dir, script string) string {
	if dir == "." {
		return script
	}
	return "cd " + Quote(argument(dir, ".")) + " && " + script
}
