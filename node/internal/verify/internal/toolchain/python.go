package toolchain

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/sandbox"
)

type python struct{}

func (python) name() string              { return "python" }
func (python) isSource(file string) bool { return withExtension(".py", ".pyi")(file) }

var (
	pythonSettings = []string{"pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "requirements.txt"}
	mypySettings   = []string{"mypy.ini", ".mypy.ini"}
	ruffSettings   = []string{"ruff.toml", ".ruff.toml"}
	flake8Settings = []string{".flake8"}
)

func (l python) roots(t *Tree) []string {
	return slices.DeleteFunc(dirsWith(t, nil, pythonSettings...), func(dir string) bool {
		// docs/ and tests/ often have requirements of their own, and are no projects.
		return slices.Contains([]string{"doc", "docs", "test", "tests"}, path.Base(dir)) || len(t.under(dir, l.isSource)) == 0
	})
}

func isPythonTest(file string) bool {
	base := path.Base(file)
	return !IsFixture(file) && path.Ext(base) == ".py" && (strings.HasPrefix(base, "test_") || strings.HasSuffix(base, "_test.py") || base == "tests.py")
}

var (
	plainRequirement = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*\s*(\[[\w.,\s-]*\])?[\s\w.*,<>=!~()+]*(;[^@/:]*)?$`)
	requirementNoise = regexp.MustCompile(`(^|\s)#.*|\s--hash[= ]\S+`)
)

func (python) fetch(ctx context.Context, w *Workspace, p Project) Outcome {
	if !w.host.has("python3") {
		return missingTool("python3", "Python 3 (apt install python3)")
	}
	w.env = append(w.env, "PYTHONDONTWRITEBYTECODE=1")
	w.pythonPaths[p.Dir] = []string{w.inside(path.Join(p.Dir, "src")), w.inside(p.Dir)}
	requirements, outcome := pythonRequirements(w.files, p.Dir)
	if len(requirements) == 0 {
		return outcome
	}
	d := download{
		files: map[string]string{"requirements.txt": strings.Join(requirements, "\n")}, dir: ".",
		// Wheels only: building from source would run the package's code with the network.
		args: []string{"python3", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-input",
			"--only-binary=:all:", "--target=packages", "-r", "requirements.txt"},
		pass: []string{"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX", "PIP_FIND_LINKS"},
	}
	if wheels := os.Getenv("PIP_FIND_LINKS"); filepath.IsAbs(wheels) {
		if _, err := os.Stat(wheels); err == nil {
			d.mounts = []sandbox.Mount{{Source: wheels, Target: wheels}}
		}
	}
	dir, outcome := w.fetched(ctx, d)
	if outcome.OK() {
		installed := w.use(sandbox.Mount{Source: dir, Target: "/cache/python-" + filepath.Base(dir)})
		w.pythonPaths[p.Dir] = append(w.pythonPaths[p.Dir], path.Join(installed, "packages"))
	}
	return outcome
}

// pythonRequirements gathers what the project and its tests need, as plain names and versions.
func pythonRequirements(t *Tree, dir string) ([]string, Outcome) {
	var manifest struct {
		Project struct {
			Dependencies []string
			Optional     map[string][]string `toml:"optional-dependencies"`
		}
		Groups map[string][]any `toml:"dependency-groups"`
	}
	manifestPath := path.Join(dir, "pyproject.toml")
	if err := toml.Unmarshal([]byte(t.text(manifestPath)), &manifest); err != nil {
		return nil, refusal(manifestPath, "pyproject.toml cannot be read: "+err.Error(), "Correct the file.")
	}
	requirements := manifest.Project.Dependencies
	files := []string{"requirements.txt", "tests/requirements.txt"}
	for _, group := range []string{"test", "tests", "testing", "dev"} {
		requirements = append(requirements, manifest.Project.Optional[group]...)
		for _, entry := range manifest.Groups[group] {
			if text, ok := entry.(string); ok {
				requirements = append(requirements, text)
			}
		}
		files = append(files, "requirements-"+group+".txt", group+"-requirements.txt")
	}
	for i := 0; i < len(files); i++ {
		text := strings.NewReplacer("\\\r\n", " ", "\\\n", " ").Replace(t.text(path.Join(dir, files[i])))
		for line := range strings.Lines(text) {
			line = strings.TrimSpace(requirementNoise.ReplaceAllString(line, ""))
			if included, ok := strings.CutPrefix(line, "-r "); ok {
				if next := path.Join(path.Dir(files[i]), strings.TrimSpace(included)); !slices.Contains(files, next) {
					files = append(files, next)
				}
			} else if isOwnCode := strings.HasPrefix(strings.TrimPrefix(line, "-e "), "."); line != "" && !isOwnCode && !strings.HasPrefix(line, "--") {
				requirements = append(requirements, line)
			}
		}
	}
	for _, requirement := range requirements {
		if !plainRequirement.MatchString(requirement) {
			return nil, notFromRegistry("", requirement)
		}
	}
	return requirements, Outcome{}
}

func (l python) check(ctx context.Context, w *Workspace, p Project, gate Gate, selected Selection) Outcome {
	sources := w.files.under(p.Dir, func(file string) bool {
		return l.isSource(file) && !IsFixture(file) && (selected.All || selected.has(file))
	})
	settings := p.settingsText(pythonSettings...)
	configured := func(tool string, files []string) bool {
		return strings.Contains(settings, "[tool."+tool) || strings.Contains(settings, "["+tool+"]") ||
			slices.ContainsFunc(files, func(name string) bool { return p.settings.has(path.Join(p.Dir, name)) })
	}
	var outcome Outcome
	switch {
	case gate == Tests:
		return l.test(ctx, w, p, selected)
	case len(sources) == 0:
	case gate == Typecheck:
		changed := slices.DeleteFunc(sources, func(file string) bool { return w.files != w.head && w.files.Files[file] == w.head.Files[file] })
		if len(changed) > 0 {
			args := append([]string{"python3", "-m", "compileall", "-q"}, arguments(changed, p.Dir)...)
			outcome = w.run(ctx, command{dir: p.Dir, args: args})
		}
		if outcome.OK() && configured("mypy", mypySettings) {
			outcome = outcome.and(l.tool(ctx, w, p, "mypy", "."))
		}
	case configured("ruff", ruffSettings):
		outcome = l.tool(ctx, w, p, "ruff", "check", "--output-format=concise", ".")
	case configured("flake8", flake8Settings):
		outcome = l.tool(ctx, w, p, "flake8", ".")
	}
	return outcome
}

// tool runs a module of the project's Python, or else the program of that name.
func (python) tool(ctx context.Context, w *Workspace, p Project, name string, args ...string) Outcome {
	outcome := w.run(ctx, command{dir: p.Dir, args: append([]string{"python3", "-m", name}, args...)})
	if !outcome.Failed || !strings.HasSuffix(outcome.Output, ": No module named "+name+"\n") {
		return outcome
	}
	if !w.host.has(name) {
		return missingTool(name, name+" (pip install "+name+"), or add it to the project's requirements")
	}
	return w.run(ctx, command{dir: p.Dir, args: append([]string{name}, args...)})
}

var needsPytest = regexp.MustCompile(`(?m)\bpytest\b|^(async )?def test|^class Test\w*(\(\))?:`)

// selectTests returns the test files to run, and whether they are all that there are.
func (python) selectTests(t *Tree, p Project, selected Selection) (tests []string, all bool) {
	settings := p.settingsText(pythonSettings...)
	all = selected.All || slices.ContainsFunc(selected.Files, named("conftest.py")) ||
		strings.Contains(settings, "doctest") || strings.Contains(settings, "python_files")
	return t.under(p.Dir, func(file string) bool {
		return isPythonTest(file) && (all || selected.has(file) || pythonLaunches.MatchString(t.text(file)))
	}), all
}

func (l python) test(ctx context.Context, w *Workspace, p Project, selected Selection) Outcome {
	tests, all := l.selectTests(w.files, p, selected)
	mentioned := strings.Contains(p.settingsText(pythonSettings...), "pytest")
	if len(tests) == 0 && (!all || !mentioned) {
		return Outcome{}
	}
	files := arguments(tests, p.Dir)
	args := []string{"-q", "--tb=short", "-p", "no:cacheprovider"}
	if !all {
		args = append(args, files...)
	}
	outcome := l.tool(ctx, w, p, "pytest", args...)
	if outcome.Failed && len(outcome.Findings) == 1 && strings.HasPrefix(outcome.Findings[0].Message, "exit status 5\n") {
		return Outcome{Output: outcome.Output} // pytest found no tests
	}
	usesPytest := mentioned || slices.ContainsFunc(tests, func(file string) bool { return needsPytest.MatchString(w.files.text(file)) })
	if !outcome.Unavailable || usesPytest {
		return outcome
	}
	for i, file := range files {
		files[i] = w.inside(path.Join(p.Dir, file))
	}
	return w.run(ctx, command{dir: p.Dir, args: append([]string{"python3", "-m", "unittest"}, files...)})
}

var barePytest = regexp.MustCompile(`^(python3? -m )?pytest( +-[qvxs]+| +--[\w-]+=[\w-]+)*$`)

// Narrow adds the affected test files to a plain pytest command at the root. Any other script stays whole.
func (w *Workspace) Narrow(script string, selected Selection) string {
	tests, all := python{}.selectTests(w.files, Project{Dir: ".", settings: w.head}, selected)
	if all || len(tests) == 0 || !barePytest.MatchString(script) {
		return script
	}
	return script + " " + shellWords(arguments(tests, "."))
}
