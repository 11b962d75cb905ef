package toolchain

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2"
)

var (
	isPythonManifest = regexp.MustCompile(`(^|/)(pyproject\.toml|setup\.(py|cfg)|uv\.lock|poetry\.lock|\.python-version|[^/]*(requirements|constraints)[^/]*(/[^/]+)?\.(txt|in))$|\.whl$`).MatchString
	isIndexSettings  = named("uv.toml", "poetry.toml")
	// testGroups are the usual names of the groups and extras that a project's checks need.
	testGroups = []string{"dev", "test", "tests", "testing", "lint", "typing"}
)

// pyproject is what we read of a pyproject.toml, to choose commands.
type pyproject struct {
	dir         string
	BuildSystem *struct{ Requires []string } `toml:"build-system"`
	Project     struct {
		Name, Version         string
		Dynamic, Dependencies []string
		Scripts               map[string]any
		EntryPoints           map[string]any      `toml:"entry-points"`
		Extras                map[string][]string `toml:"optional-dependencies"`
	}
	Groups map[string][]any `toml:"dependency-groups"`
	Tool   struct {
		Setuptools map[string]any
		Poetry     struct{ Dependencies, Group map[string]any }
		Uv         struct {
			Workspace struct{ Members []string }
			Sources   map[string]any
			Dev       []string `toml:"dev-dependencies"`
		}
	}
}

func readPyproject(t *Tree, dir string) (pyproject, error) {
	manifest := pyproject{dir: dir}
	err := toml.Unmarshal([]byte(t.Text(path.Join(dir, "pyproject.toml"))), &manifest)
	return manifest, err
}

// builds reports whether installing the package does more than put its code on the path.
func (m pyproject) builds(t *Tree) bool {
	return m.BuildSystem != nil || t.first(m.dir, "setup.py") != "" ||
		len(m.Project.Dynamic)+len(m.Project.Scripts)+len(m.Project.EntryPoints)+len(m.Tool.Setuptools) > 0
}

// localDirs returns the folders of the tree's other packages that this one gathers or uses.
func (m pyproject) localDirs(t *Tree) (dirs []string) {
	for _, file := range t.Under(m.dir, named("pyproject.toml")) {
		if slices.ContainsFunc(m.Tool.Uv.Workspace.Members, func(pattern string) bool {
			return doublestar.MatchUnvalidated(path.Join(m.dir, pattern), path.Dir(file))
		}) {
			dirs = append(dirs, path.Dir(file))
		}
	}
	for _, sources := range []map[string]any{m.Tool.Uv.Sources, m.Tool.Poetry.Dependencies} {
		for _, name := range slices.Sorted(maps.Keys(sources)) {
			if source, _ := sources[name].(map[string]any); source["path"] != nil {
				dirs = append(dirs, path.Join(m.dir, fmt.Sprint(source["path"])))
			}
		}
	}
	return dirs
}

// installPython returns a project that is installed and has no checks yet, and the tree's packages in it, its own first.
func installPython(t *Tree, dir string) (Project, []pyproject) {
	venv := "$DEPS/python-" + Digest(dir)[:8]
	p := Project{
		Dir: dir, isSource: isPython, Settings: isIndexSettings,
		From:   cmp.Or(t.first(dir, slices.Concat([]string{"uv.lock", "poetry.lock", "pyproject.toml", "setup.py", "requirements.txt"}, sharedSettings, pytestFiles)...), dir),
		Needs:  []Tool{{"python3", "Python 3 (apt install python3 python3-pip)"}},
		Logins: []string{".netrc", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".config/pypoetry/auth.toml", "PIP_", "UV_", "POETRY_"},
		Files:  map[string]string{},
		Env:    []string{"PIP_DISABLE_PIP_VERSION_CHECK=1", "PIP_NO_INPUT=1", "PIP_ROOT_USER_ACTION=ignore"}, Installed: []string{"VIRTUAL_ENV=" + venv},
		Programs: []string{venv + "/bin", path.Join("$TREE", dir, ".venv/bin")},
	}
	root, err := readPyproject(t, dir)
	if err != nil {
		p.Refusal = &Refusal{path.Join(dir, "pyproject.toml"), err.Error(), "Correct the file."}
		if at, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := at.Position()
			p.Refusal.Cause = fmt.Sprintf("line %d: %v", line, err)
		}
	}
	wanted := readRequirements(t, dir)
	packages := []pyproject{root}
	for i := 0; i < len(packages); i++ {
		for _, local := range append(packages[i].localDirs(t), wanted.localDirs...) {
			if t.first(local, "pyproject.toml", "setup.py") != "" && !slices.ContainsFunc(packages, func(m pyproject) bool { return m.dir == local }) {
				member, _ := readPyproject(t, local) // its install will say what is wrong with it
				packages = append(packages, member)
			}
		}
	}
	p.Manifests = t.Under(".", func(file string) bool {
		return path.Ext(file) == ".whl" && !IsFixture(file) ||
			isPythonManifest(file) && slices.ContainsFunc(packages, func(m pyproject) bool { return m.dir == path.Dir(file) })
	})
	// The tree's code comes before any other copy of it, and its packages know their versions even if they cannot be built.
	for _, m := range packages {
		if t.HasFolder(path.Join(m.dir, "src")) && t.first(m.dir, "src/__init__.py") == "" {
			p.Imports = append(p.Imports, path.Join("$TREE", m.dir, "src"))
		}
		p.Imports = append(p.Imports, path.Join("$TREE", m.dir))
		if name := packageName(m.Project.Name); name != "" {
			file := fmt.Sprintf("%s-own/%s-0.dist-info/METADATA", path.Base(venv), strings.ReplaceAll(name, "-", "_"))
			p.Files[file] = fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n", name, cmp.Or(m.Project.Version, "0"))
		}
	}
	// A tool of the node's, which runs in its own Python, finds the dependencies by the link named site.
	p.Imports = append(p.Imports, venv+"/site", venv+"-own")
	const link = ` && ln -s "$(cd "$VIRTUAL_ENV" && echo lib/*/site-packages)" "$VIRTUAL_ENV/site"`
	switch {
	case path.Base(p.From) == "uv.lock" || namesSources.MatchString(fmt.Sprint(root.Tool.Uv.Sources)):
		p.withUv(packages, link)
		p.addEditables(t, packages)
	case path.Base(p.From) == "poetry.lock" || len(root.Tool.Poetry.Dependencies)+len(root.Tool.Poetry.Group) > 0:
		p.withPoetry(root, link)
	default:
		p.withPip(t, packages, wanted, link)
		p.addEditables(t, packages)
	}
	return p, packages
}

var namesSources = regexp.MustCompile(`\b(git|url|index):`)

const (
	// Building a dependency from source would run its code with the network, so only wheels are fetched.
	// -I keeps a folder of the project that is named pip from standing in for it.
	pipInstall = ` -I -m pip install --quiet --only-binary=:all:`
	newVenv    = `python3 -I -m venv --without-pip "$VIRTUAL_ENV"`
	// lendPip gives a venv the node's pip, and none of its other packages.
	lendPip = ` && python3 -I -c 'import os, pip, sys; os.symlink(pip.__path__[0], sys.argv[1])' "$VIRTUAL_ENV/site/pip"`
	// lendAll lets a venv fall back on the node's packages.
	lendAll = `echo "$NODE_PYTHON_SITE" >"$VIRTUAL_ENV/site/~node.pth"`
	// basePython is the venv's Python without its packages, any of which may run code as Python starts.
	basePython = `"$(readlink -f "$VIRTUAL_ENV/bin/python")"`
)

var pythonCaches = []string{"PIP_CACHE_DIR=$CACHE/pip", "UV_CACHE_DIR=$CACHE/uv", "POETRY_CACHE_DIR=$CACHE/poetry", "UV_OFFLINE=0", "UV_NO_SYNC=0"}

func (p *Project) fetchPython(gist, script string) {
	p.Fetch = append(p.Fetch, Fetch{Gist: gist, Script: script, Env: pythonCaches})
}

func (p *Project) usesUv() bool { return p.Needs[0].Program == "uv" }

func (p *Project) withUv(packages []pyproject, link string) {
	p.Needs = []Tool{{"uv", "uv from https://docs.astral.sh/uv"}}
	p.Installed = append(p.Installed, "UV_PROJECT_ENVIRONMENT="+strings.TrimPrefix(p.Installed[0], "VIRTUAL_ENV="),
		"UV_PYTHON_INSTALL_DIR=$CACHE/python", "UV_LINK_MODE=copy", "UV_OFFLINE=1", "UV_NO_SYNC=1")
	const onlyWheels = " --no-install-local --no-build"
	sync := "uv sync --all-packages" + onlyWheels
	if path.Base(p.From) == "uv.lock" {
		sync += " --frozen"
	}
	for _, group := range testGroups {
		if packages[0].Groups[group] != nil {
			sync += " --group " + group
		} else if packages[0].Project.Extras[group] != nil {
			sync += " --extra " + group
		}
	}
	// A .python-version may name a program, which must not be one of the project's.
	p.fetchPython("uv venv", `! grep -qs / .python-version && uv venv --quiet "$VIRTUAL_ENV"`+link)
	p.fetchPython(sync, sync)
	p.ByHand = []string{strings.Replace(sync, onlyWheels, "", 1)}
}

func (p *Project) withPoetry(root pyproject, link string) {
	p.Needs = append(p.Needs, Tool{"poetry", "Poetry from https://python-poetry.org"})
	p.Installed = append(p.Installed, "POETRY_INSTALLER_ONLY_BINARY=:all:", "POETRY_KEYRING_ENABLED=false")
	const onlyOthers = " --no-plugins --no-root --no-directory"
	install := "poetry install --no-interaction" + onlyOthers
	for _, group := range testGroups {
		if root.Tool.Poetry.Group[group] != nil || root.Groups[group] != nil {
			install += " --with " + group
		} else if root.Project.Extras[group] != nil {
			install += " --extras " + group
		}
	}
	p.fetchPython("python3 -m venv .venv", newVenv+link)
	p.fetchPython(install, install)
	p.ByHand = []string{"POETRY_VIRTUALENVS_IN_PROJECT=true " + strings.Replace(install, onlyOthers, "", 1)}
	p.add(Install, Command{Script: "poetry install --no-interaction --only-root", Blame: IfHeadPasses})
}

func (p *Project) withPip(t *Tree, packages []pyproject, wanted requirements, link string) {
	wanted.addDeclared(packages)
	p.Refusal = cmp.Or(p.Refusal, wanted.refusal)
	p.Manifests = append(p.Manifests, wanted.files...)
	asksSetuptools := t.first(p.Dir, "setup.py") != "" || strings.Contains(t.Text(path.Join(p.Dir, "setup.cfg")), "install_requires")
	p.ByHand = pipByHand(t, packages, wanted)
	if len(wanted.lines) == 0 && !asksSetuptools { // a project that declares nothing counts on what the machine has
		p.fetchPython("python3 -m venv --system-site-packages .venv", newVenv+link+" && "+lendAll)
		return
	}
	p.fetchPython("python3 -m venv .venv", newVenv+link+lendPip)
	name := Digest(p.Dir)[:8]
	p.Files[name+"-r.txt"] = strings.Join(append(wanted.options, wanted.lines...), "\n") + "\n"
	p.Files[name+"-c.txt"] = strings.Join(wanted.constraints, "\n") + "\n"
	const maxShown = 12
	gist := "pip install --only-binary=:all: " + Quote(wanted.lines[:min(len(wanted.lines), maxShown)]...)
	if len(wanted.lines) > maxShown {
		gist += fmt.Sprintf(" # and %d more", len(wanted.lines)-maxShown)
	} else if asksSetuptools {
		gist += " # and what setup.py needs"
	}
	if asksSetuptools {
		p.fetchTools("python3 -I -c 'import setuptools'", `"$VIRTUAL_ENV-tools"`, "setuptools")
		p.Fetch = append(p.Fetch, Fetch{Script: askSetuptools, Gist: "python setup.py # to learn what it needs", Ask: askedRequirement, Optional: true})
	}
	// The node's packages would hide an import that the project forgot to declare, so they serve only where the index cannot.
	install := fmt.Sprintf(`"$VIRTUAL_ENV/bin/python"%s -r "$DEPS/%s-r.txt" -c "$DEPS/%[2]s-c.txt" "$@"`, pipInstall, name)
	p.fetchPython(gist, fmt.Sprintf(`%s || { %s && %[1]s --no-index 2>/dev/null && echo "The node's own packages stand in."; }`, install, lendAll))
}

// pipByHand installs into .venv. The first package is the project's own.
func pipByHand(t *Tree, packages []pyproject, wanted requirements) []string {
	dir, arguments := packages[0].dir, slices.Clone(wanted.lines)
	for _, m := range packages {
		if m.builds(t) {
			local, _ := filepath.Rel(dir, m.dir) // both are from the tree's root
			arguments = append(arguments, "--editable", "./"+local)
		}
	}
	if len(arguments) == 0 {
		return nil
	}
	// Options and constraints are read as from a file.
	install := ".venv/bin/python -m pip install " + Quote(arguments...)
	if settings := slices.Concat(wanted.options, wanted.constraints); len(settings) > 0 {
		install = `printf '%s\n' ` + Quote(settings...) + " >.venv/constraints.txt && " + install + " --constraint .venv/constraints.txt"
	}
	if len(wanted.lines) == 0 { // a project that declares nothing counts on what the machine has
		return []string{"python3 -m venv --system-site-packages .venv", install}
	}
	return []string{"python3 -m venv .venv", install}
}

// askSetuptools prints what a package and its tests need, which only running its setup.py can tell.
const askSetuptools = `cp -R . "$TMPDIR/copy" && cd "$TMPDIR/copy" && PYTHONPATH=$VIRTUAL_ENV-tools python3 -c '
import os, setuptools, distutils.core
d = distutils.core.run_setup("setup.py", stop_after="config") if os.path.exists("setup.py") else setuptools.Distribution()
d.parse_config_files()
for r in [*(d.install_requires or []), *(r for k, v in d.extras_require.items() if k in ("dev", "test", "tests", "testing") for r in v)]: print("needs", r)'`

var askedRequirement = regexp.MustCompile(`(?m)^needs (\w[^@/:\n]*)$`)

// fetchTools puts packages that the project uses but does not lock into a folder of their own, unless a test finds them.
func (p *Project) fetchTools(unless, folder string, names ...string) {
	install := "python3" + pipInstall
	if p.usesUv() {
		install = "uv pip install --quiet --no-build --python " + basePython
	}
	script := fmt.Sprintf("(cd / && %s) >/dev/null 2>&1 || %s --target %s %s", unless, install, folder, Quote(names...))
	if !slices.ContainsFunc(p.Fetch, func(f Fetch) bool { return f.Script == script }) {
		p.Fetch = append(p.Fetch, Fetch{Gist: "pip install " + Quote(names...) + " # unless it is there", Script: script, Env: pythonCaches, Optional: true})
	}
}

// addPythonTool adds a command whose program has the name of its package.
func (p *Project) addPythonTool(gate Gate, c Command) {
	tool, _, _ := strings.Cut(c.Script, " ")
	p.add(gate, c)
	p.fetchTool(`PATH=$VIRTUAL_ENV/bin:$PATH command -v `+tool, tool)
}

// fetchTool is fetchTools for a package that the gates can then import and run.
func (p *Project) fetchTool(unless, name string) {
	home := "$DEPS/" + name + "-" + Digest(p.Dir)[:8]
	p.fetchTools(unless, `"`+home+`"`, name)
	if !slices.Contains(p.Imports, home) {
		p.Programs, p.Imports = append(p.Programs, home+"/bin"), append(p.Imports, home)
	}
}

// addEditables installs the tree's packages, with no network, by build backends that were fetched beforehand.
func (p *Project) addEditables(t *Tree, packages []pyproject) {
	install := "python -I -m pip install --quiet --no-index"
	if p.usesUv() {
		install = "uv pip install --quiet"
	}
	for _, m := range packages {
		if !m.builds(t) {
			continue
		}
		backend := []string{"setuptools"}
		if m.BuildSystem != nil {
			backend = slices.DeleteFunc(slices.Clone(m.BuildSystem.Requires), func(r string) bool { return !plainRequirement.MatchString(r) })
		}
		// These two backends ask for one more package only once they run.
		for name, more := range map[string]string{"hatchling": "editables", "setuptools": "wheel"} {
			if slices.ContainsFunc(backend, func(r string) bool { return packageName(r) == name }) {
				backend = append(backend, more)
			}
		}
		slices.Sort(backend)
		home := `"$DEPS/build-` + Digest(backend...)[:8] + `"`
		p.fetchTools("test -d "+home, home, backend...)
		p.add(Install, Command{Dir: m.dir, Blame: IfHeadPasses, Gist: "pip install --no-deps --editable .",
			Script: fmt.Sprintf(`PYTHONPATH=%[1]s PATH=%[1]s/bin:$PATH %[2]s --no-deps --no-build-isolation --editable .`, home, install)})
	}
}
