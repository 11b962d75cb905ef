package toolchain

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

var (
	isPython       = withExtension(".py", ".pyi")
	pytestFiles    = []string{"pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini"}
	sharedSettings = []string{"pyproject.toml", "setup.cfg", "tox.ini"}
	isPythonRoot   = named(slices.Concat(pytestFiles, sharedSettings, []string{"setup.py", "requirements.txt", "manage.py"})...)
	toolFiles      = map[string][]string{"mypy": {"mypy.ini", ".mypy.ini"}, "ruff": {"ruff.toml", ".ruff.toml"}, "flake8": {".flake8"}, "pytest": pytestFiles}
	usesPytest     = regexp.MustCompile(`(?m)^\s*(import|from) pytest\b|^(async )?def test|^class Test\w*(\(\))?:`)
	mypyTargets    = regexp.MustCompile(`(?m)^\s*(files|packages|modules)\s*=`)
)

func isPythonSettings(file string) bool {
	return isPythonRoot(file) || isPythonManifest(file) || isIndexSettings(file) ||
		named(slices.Concat(toolFiles["mypy"], toolFiles["ruff"], toolFiles["flake8"])...)(file)
}

func isPythonTest(file string) bool {
	base := path.Base(file)
	return path.Ext(base) == ".py" && (strings.HasPrefix(base, "test_") || strings.HasSuffix(base, "_test.py") || base == "tests.py")
}

// toolSettings returns a tool's section of the settings in dir, and whether there is one.
func toolSettings(t *Tree, dir, tool string) (string, bool) {
	if file := t.first(dir, toolFiles[tool]...); file != "" {
		return t.Text(file), true
	}
	section := regexp.MustCompile(`(?m)^\[(?:tool[.:])?` + tool + `(?:\.[\w.-]+)?\].*\n?(?:[^\[\n].*\n?|\n)*`)
	var found []string
	for _, name := range sharedSettings {
		found = append(found, section.FindAllString(t.Text(path.Join(dir, name)), -1)...)
	}
	return strings.Join(found, ""), found != nil
}

func pythonProjects(_, t *Tree) []Project {
	dirs := t.dirsWith(isPythonRoot)
	// Tests need no manifest.
	if slices.ContainsFunc(t.own(".", isPythonTest), func(test string) bool {
		return !slices.ContainsFunc(dirs, func(dir string) bool { return isUnder(test, dir) && !isAside(dir+"/") })
	}) && (len(dirs) == 0 || isAside(dirs[0]+"/")) && t.first(".", "go.mod", "package.json", "Cargo.toml", "pom.xml", "Makefile") == "" {
		dirs = []string{"."}
	}
	var projects []Project
	taken := map[string]bool{}
	for _, dir := range dirs {
		outer := enclosing(projects, dir)
		// Requirements with no tests are a helper's, such as a fuzzer's or the documentation's.
		isPackage := t.first(dir, "pyproject.toml", "setup.py") != "" || dir == "."
		standsAlone := len(t.own(dir, isPythonTest)) > 0 && !isAside(dir+"/") && (outer == nil || t.first(dir, "requirements.txt", "manage.py") != "")
		if taken[dir] || len(t.own(dir, isPython)) == 0 || !isPackage && !standsAlone || outer != nil && isAside(dir+"/") {
			continue
		}
		p, packages := installPython(t, dir)
		p.addPythonChecks(t)
		p.addPythonTests(t, dir)
		// The root's pytest collects a member's tests too, unless its settings say where to look.
		settings, _ := toolSettings(t, dir, "pytest")
		for _, member := range packages[1:] {
			if taken[member.dir] = isUnder(member.dir, dir); taken[member.dir] && strings.Contains(settings, "testpaths") &&
				!strings.Contains(settings, strings.Split(relative(member.dir, dir), "/")[0]) {
				p.addPythonTests(t, member.dir)
			}
		}
		if tests := p.Gates[Tests]; len(packages) == 1 && len(tests) == 1 && tests[0].Narrow == PytestFiles {
			p.Narrows = isPython
		}
		projects = append(projects, p)
	}
	return projects
}

func (p *Project) addPythonChecks(t *Tree) {
	const notCode = `'/(\.[^/]+|testdata|fixtures|node_modules|templates?|examples?)/'`
	p.add(Typecheck, Command{Script: "python -m compileall -q -x " + notCode, Whole: ".", Narrow: ChangedPython, Blame: ForNewFindings})
	if settings, ok := toolSettings(t, p.Dir, "mypy"); ok && mypyTargets.MatchString(settings) {
		p.addPythonTool(Typecheck, Command{Script: "mypy", Blame: ForNewFindings})
	} else if ok { // the project names its targets somewhere that we cannot read
		target := "."
		if t.HasFolder(path.Join(p.Dir, "src")) {
			target = "src"
		}
		p.addPythonTool(Typecheck, Command{Script: "mypy " + target, Blame: IfHeadPasses})
	}
	if _, ok := toolSettings(t, p.Dir, "ruff"); ok {
		p.addPythonTool(Lint, Command{Script: "ruff check", Blame: ForNewFindings})
	} else if _, ok := toolSettings(t, p.Dir, "flake8"); ok {
		p.addPythonTool(Lint, Command{Script: "flake8", Blame: IfHeadPasses})
	}
}

func (p *Project) addPythonTests(t *Tree, dir string) {
	const pytestFoundNone = 5
	tests := t.own(dir, isPythonTest)
	settings, configured := toolSettings(t, dir, "pytest")
	switch {
	case configured || len(t.own(dir, named("conftest.py"))) > 0 ||
		slices.ContainsFunc(tests, func(file string) bool { return usesPytest.MatchString(t.Text(file)) }):
		command := Command{Dir: dir, Script: "pytest", NoTests: pytestFoundNone}
		if isPlainPytest(t, dir, settings) {
			command.Narrow = PytestFiles
		}
		if strings.Contains(settings, "--cov") {
			p.fetchTool(`test -d "$VIRTUAL_ENV/site/pytest_cov" || pytest --help | grep -e --cov`, "pytest-cov")
		}
		p.addPythonTool(Tests, command)
		// pytest finds this name only if its settings say so.
		for _, file := range t.own(dir, named("tests.py")) {
			if !strings.Contains(settings, "python_files") && !strings.Contains(settings, "testpaths") {
				p.add(Tests, Command{Dir: dir, Script: "pytest " + Quote(argument(file, dir)), NoTests: pytestFoundNone})
			}
		}
	case t.first(dir, "manage.py") != "":
		p.add(Tests, Command{Dir: dir, Script: "python manage.py test"})
	default:
		for _, file := range tests {
			start := path.Dir(file) // unittest looks only inside packages
			for start != dir && t.first(start, "__init__.py") != "" {
				start = path.Dir(start)
			}
			command := Command{Dir: dir, Script: "python -m unittest discover -s " + Quote(argument(start, dir)), NoTests: pytestFoundNone}
			if !strings.HasPrefix(path.Base(file), "test") {
				command.Script += " -p '*_test.py'"
			}
			if !slices.Contains(p.Gates[Tests], command) {
				p.add(Tests, command)
			}
		}
	}
}

// isPlainPytest reports whether nothing in the settings makes one test's verdict depend on which others run.
func isPlainPytest(t *Tree, dir, settings string) bool {
	var parsed struct {
		Tool struct {
			Pytest struct {
				Options map[string]any `toml:"ini_options"`
			}
		}
	}
	if toml.NewDecoder(strings.NewReader(settings)).DisallowUnknownFields().Decode(&parsed) != nil {
		return false
	}
	for key := range parsed.Tool.Pytest.Options {
		if !slices.Contains([]string{"testpaths", "markers", "minversion", "xfail_strict"}, key) {
			return false
		}
	}
	return !strings.Contains(t.Text(path.Join(dir, "pyproject.toml")), "pytest11")
}
