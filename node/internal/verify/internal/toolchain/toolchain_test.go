package toolchain

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/folder"
)

type files = map[string]string

func treeOf(layers ...files) *Tree {
	t, blobs := &Tree{Files: map[string]folder.File{}}, map[[20]byte]string{}
	for _, layer := range layers {
		for name, text := range layer {
			sum := sha256.Sum256([]byte(text))
			t.Files[name], blobs[[20]byte(sum[:])] = folder.File{Mode: 0o644, Blob: [20]byte(sum[:])}, text
		}
	}
	t.Paths = slices.Sorted(maps.Keys(t.Files))
	t.Blob = func(blob [20]byte) ([]byte, error) { return []byte(blobs[blob]), nil }
	return t
}

// commands returns every command of a tree's projects, one a line.
func commands(t *Tree) string {
	var lines []string
	for _, p := range Detect(t, t) {
		for _, step := range p.Fetch {
			lines = append(lines, From(p.Dir, step.Line()))
		}
		for _, gate := range Gates {
			for _, c := range p.Gates[gate] {
				lines = append(lines, From(c.Dir, c.Line()))
			}
		}
	}
	return "\n" + strings.Join(lines, "\n") + "\n"
}

const tested = `{"scripts": {"test": "jest"}}`

func TestDetection(t *testing.T) {
	for name, c := range map[string]struct {
		tree files
		want []string // parts of the commands; those after a ! must be absent
	}{
		"project references": {files{"package.json": `{"devDependencies": {"typescript": "5"}}`, "tsconfig.json": `{"references": []}`}, []string{"\ntsc --build\n"}},
		"a build that checks the types": {files{"package.json": `{"scripts": {"build": "tsc -b"}, "devDependencies": {"typescript": "5"}}`, "tsconfig.json": "{}"},
			[]string{"\nnpm run build\n", "!\ntsc"}},
		"a pinned pnpm":    {files{"package.json": `{"packageManager": "pnpm@9.1.2+sha512.00"}`, "package-lock.json": ""}, []string{"pnpm@9.1.2 ", "--no-frozen-lockfile"}},
		"an old pnpm lock": {files{"package.json": tested, "pnpm-lock.yaml": "lockfileVersion: '6.0'\n"}, []string{"pnpm@8 ", "\npnpm run test\n"}},
		"a manifest as Windows saves it": {files{"package.json": "\ufeff{\r\n\"scripts\": {\"test\": \"jest\"}\r\n}\r\n", "yarn.lock": "# a\r\n\r\n__metadata:\r\n"},
			[]string{"--immutable", "\nyarn run test\n"}},
		"demos": {files{"package.json": tested, "app/package.json": `{"scripts": {"lint": "x"}}`, "examples/a/package.json": tested, "_examples/b/go.mod": "", "_examples/b/b.go": ""},
			[]string{"!cd "}},
		"projects side by side": {files{"package.json": `{}`, "web/package.json": tested, "api/go.mod": "", "api/a.go": ""}, []string{"cd ./web && npm run test", "cd ./api && go test"}},
		"members with their own scripts": {files{"package.json": `{"workspaces": {"packages": ["p/*", "!p/old"]}}`, "p/a b/package.json": tested, "p/c/package.json": "{}"},
			[]string{"\nnpm install", "cd './p/a b' && npm run test", "!p/c", "!&& npm install"}},
		"a Makefile beside tests":               {files{"go.mod": "", "a.go": "", "Makefile": "test:\n\tdocker run\n"}, []string{"!make"}},
		"a Makefile beside no tests":            {files{"package.json": "{}", "Makefile": ".PHONY: test\ntest: all\n"}, []string{"\nmake test\n"}},
		"a variable named test":                 {files{"Makefile": "test := 1\npretest:\n"}, []string{"!make"}},
		"mypy with files":                       {files{"pyproject.toml": "[tool.mypy]\nfiles = ['src']\n[tool.other]\n", "src/a.py": ""}, []string{"\nmypy\n"}},
		"Django":                                {files{"manage.py": "", "shop/tests.py": "from django.test import TestCase\n"}, []string{"\npython manage.py test\n"}},
		"tests with no manifest":                {files{"a.py": "", "tests/test_a.py": "def test_a(): pass\n", "docs/requirements.txt": "sphinx", "docs/conf.py": ""}, []string{"\npytest\n", "!sphinx"}},
		"a helper's requirements":               {files{"pyproject.toml": "", "a.py": "", "fuzzer/requirements.txt": "atheris", "fuzzer/a.py": ""}, []string{"!atheris", "!cd "}},
		"requirements as PowerShell saves them": {files{"a.py": "", "requirements.txt": "\xff\xfea\x00\r\x00\n\x00b\x00\r\x00c\x00"}, []string{":all: a b c\n"}},
		"uv's groups":                           {files{"pyproject.toml": "[dependency-groups]\ntests = []\ndocs = []\n", "uv.lock": "", "a.py": ""}, []string{"--frozen --group tests\n"}},
		"a workspace's default crates":          {files{"Cargo.toml": "[workspace]\ndefault-members = ['a']\n", "a/Cargo.toml": "", "fuzz/Cargo.toml": "[workspace]\n"}, []string{"!--workspace", "!cd "}},
		"Gradle's wrapper": {files{"settings.gradle.kts": "", "app/build.gradle.kts": "", "gradle/wrapper/gradle-wrapper.properties": "distributionUrl=https\\://example.test/gradle-8.zip\r\n"},
			[]string{"curl https://example.test/gradle-8.zip\n", "\ngradle --no-daemon test\n", "!cd "}},
	} {
		got := commands(treeOf(c.tree))
		for _, part := range c.want {
			if part, absent := strings.CutPrefix(part, "!"); strings.Contains(got, part) == absent {
				t.Errorf("%s: absent should be %v for %q in:%s", name, absent, part, got)
			}
		}
	}
}

func TestUnrunnable(t *testing.T) {
	rails := files{"package.json": tested, "Gemfile": "", "app/a.rb": ""}
	for name, c := range map[string]struct {
		tree    files
		changed string
		refused bool
	}{
		"its code, beside a project that runs": {rails, "app/a.rb", true},
		"the other project's code":             {rails, "app/a.js", false},
		"any file, if nothing runs":            {files{"mix.exs": ""}, "README.md", true},
		"a Makefile runs it":                   {files{"Gemfile": "", "a.rb": "", "Makefile": "test:\n"}, "a.rb", false},
		"a package builds it":                  {files{"package.json": tested, "native/CMakeLists.txt": "", "native/a.c": ""}, "native/a.c", false},
		"an Android app":                       {files{"settings.gradle": "", "app/build.gradle": "id 'com.android.application'", "app/A.kt": ""}, "app/A.kt", true},
		"any other Gradle build":               {files{"settings.gradle": "", "app/A.kt": ""}, "app/A.kt", false},
		"a site's Gemfile":                     {files{"Gemfile": "", "index.md": ""}, "index.md", false},
	} {
		tree := treeOf(c.tree)
		if refusal := Unrunnable(tree, Detect(tree, tree), []string{c.changed}); (refusal != nil) != c.refused {
			t.Errorf("%s: got %v", name, refusal)
		}
	}
}

func TestAChangeNamesNoNewSource(t *testing.T) {
	needing := func(spec string) string {
		return `{"homepage": "https://site.test", "dependencies": {"a": "` + spec + `"}}`
	}
	locked := func(address string) string {
		return `{"packages": {"node_modules/a": {"resolved": "` + address + `", "funding": {"url": "https://gifts.test"}}}}`
	}
	npm := files{"package.json": needing("git+https://code.test/team/a.git#v1"), "package-lock.json": locked("https://known.test/a.tgz")}
	python := files{"pyproject.toml": "", "a.py": "", "requirements.txt": "a\n"}
	for name, c := range map[string]struct {
		head, edits files
		refused     bool
	}{
		"another version":           {npm, files{"package.json": needing("^2"), "package-lock.json": locked("https://known.test/a2.tgz")}, false},
		"another commit":            {npm, files{"package.json": needing("git+https://code.test/team/a.git#v2")}, false},
		"the node's registry":       {npm, files{"package-lock.json": locked("https://node.test/a.tgz")}, false},
		"a first lock file":         {files{"package.json": "{}"}, files{"package-lock.json": locked("https://example.org/a.tgz")}, false},
		"a first lock file, inward": {files{"package.json": "{}"}, files{"package-lock.json": locked("http://127.0.0.1:9/a.tgz")}, true},
		"another repository":        {npm, files{"package.json": needing("git+https://code.test/other/a.git")}, true},
		"a shorthand":               {npm, files{"package.json": needing("other/a")}, true},
		"the home page's host":      {npm, files{"package.json": needing(`https:\/\/site.test\/a.tgz`)}, true},
		"in the lock file":          {npm, files{"package-lock.json": locked("https://example.org/a.tgz")}, true},
		"an index option":           {python, files{"requirements.txt": "-i https://other.test/simple\na\n"}, true},
		"a comment":                 {python, files{"requirements.txt": "a # see https://other.test\n"}, false},
		"uv's index":                {python, files{"pyproject.toml": "[[tool.uv.index]]\nurl = 'https://other.test'\n"}, true},
		"a git crate":               {files{"Cargo.toml": ""}, files{"Cargo.toml": "[dependencies]\na = {git = 'https://code.test/a'}\n"}, true},
	} {
		head, tree := treeOf(c.head), treeOf(c.head, c.edits)
		if refusal := Detect(head, tree)[0].NewSource(head, tree, func() string { return "registry=https://node.test/" }); (refusal != nil) != c.refused {
			t.Errorf("%s: got %v", name, refusal)
		}
	}
}

func requirementsOf(text string) requirements {
	tree := treeOf(files{"requirements.txt": text, "more.txt": "more\n", "pyproject.toml": "[project]\nname = 'Shop'\n[project.optional-dependencies]\nweb = ['flask']\n"})
	own, _ := readPyproject(tree, ".")
	r := readRequirements(tree, ".")
	r.addDeclared([]pyproject{own})
	return r
}

func TestRequirements(t *testing.T) {
	r := requirementsOf("\ufeff-r more.txt\r\n-r requirements.txt\r\na==1 \\\r\n  --hash=sha256:00 # why\r\nshop\r\n-e .[web]\r\n./libs/b\r\nb>1; os_name == 'nt'\r\n")
	if want := []string{"more", "a==1", "b>1; os_name == 'nt'", "flask"}; !slices.Equal(r.lines, want) || !slices.Equal(r.localDirs, []string{".", "libs/b"}) || r.refusal != nil {
		t.Errorf("got %+v", r)
	}
	for _, line := range []string{"git+https://code.test/a", "a @ file:///workspace", "a-1.tar.gz", "-e git+https://code.test/a"} {
		if requirementsOf(line).refusal == nil {
			t.Errorf("pip would be given %s", line)
		}
	}
}

// Whatever a file says, pip gets nothing that it would have to build.
func FuzzRequirements(f *testing.F) {
	for _, text := range []string{"a==1\n-r more.txt", "-e .[web]", "a @ https://b.test/a.whl", "--no-binary :all:", "-c more.txt\nshop[web,x]", "-i x --no-binary a"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r := requirementsOf(text)
		for _, line := range slices.Concat(r.lines, r.constraints) {
			if name, _, _ := strings.Cut(line, ";"); !strings.HasSuffix(line, ".whl") && (strings.ContainsAny(name, "/@") || packageName(name) == "") {
				t.Errorf("%q is no wheel and no name", line)
			}
		}
		if options := strings.Join(r.options, " "); strings.Contains(options, "-binary") {
			t.Errorf("options: %s", options)
		}
	})
}

func TestABrokenManifestIsNamedWithItsLine(t *testing.T) {
	for name, text := range map[string]string{"package.json": "{\"homepage\": \"https://site.test\",\n}", "pyproject.toml": "[project]\nname = \n"} {
		tree := treeOf(files{name: text, "a.py": ""})
		if refusal := Detect(tree, tree)[0].Refusal; refusal == nil || refusal.Path != name || !strings.HasPrefix(refusal.Cause, "line 2") {
			t.Errorf("%s: got %v", name, refusal)
		}
	}
}
