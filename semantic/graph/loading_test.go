package graph

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// crowdedFile makes a file from so few names that most changes redirect some import.
func crowdedFile(random *rand.Rand, language string) File {
	pick := func(words string) string {
		all := strings.Split(words, "|")
		return all[random.IntN(len(all))]
	}
	const folders = ".|.|a|b|a/b|src|src/a|lib/b|vendor/x.io/a|a.b"
	var name, content string
	switch isManifest := random.IntN(5) == 0; {
	case language == "go" && isManifest:
		name = pick("go.mod|go.mod|go.work")
		content = "module " + pick("std|x.io|x.io/a") + "\n" + pick("|require x.io/a v1.0.0|require x.io/a v1.1.0|replace x.io/a => ./a")
	case language == "go":
		name = pick("a.go|b.go|a_test.go")
		content = fmt.Sprintf("package p\nimport %q\n", pick("a|a/b|a.b|x.io|x.io/a|x.io/a/b|x.io/b|embed"))
	case language == "python" && isManifest:
		name, content = "requirements.txt", pick("a|a==1|b")
	case language == "python":
		name = pick("a.py|b.py|x.py|b.pyi|__init__.py|conftest.py")
		content = pick("import a|import b|import a.b|import src.a|from . import a|from ..b import a|from .a import b|import x")
	case language == "javascript" && isManifest:
		name = pick("package.json|package.json|tsconfig.json|tsconfig.base.json|pnpm-workspace.yaml")
		content = pick(`{"name":"a"}|{"name":"b","main":"lib/b"}|{"dependencies":{"@":"1"}}|{"extends":"./tsconfig.base"}|` +
			`{"compilerOptions":{"baseUrl":"src"}}|{"compilerOptions":{"paths":{"@/*":["a/*"]}}}|{"name":"a","exports":{"./*":"./dist/*.js"}}|` +
			`{"imports":{"#b":["./lib/b.js","a"]}}|{"workspaces":["a"],"packages":["src/*"]}|{"dependencies":{"a":"link:../b"}}|{"extends":"a/tsconfig.base"}|` +
			`{"files":[],"references":[{"path":"tsconfig.base.json"}]}|{"compilerOptions":{"outDir":"dist","rootDir":"a"}}`)
	case language == "javascript":
		name = pick("a.ts|a.js|b.d.ts|index.ts|a.b.ts|b.json|b.mdx")
		content = fmt.Sprintf("import %q", pick("./a|./a.js|./a.b|../b|..|a|b|a/b|@/b|./lib/b|#b|./b.mdx"))
	case isManifest:
		name = "Cargo.toml"
		content = fmt.Sprintf("[package]\nname = %q\n[dependencies]\n%s = \"1\"", pick("a|b"), pick("a|b"))
	default:
		name, content = pick("lib.rs|a.rs"), "mod a;"
	}
	f := fileOf(path.Join(pick(folders), name), content)
	if random.IntN(10) == 0 {
		f.Facts = nil // too large to read
	}
	return f
}

func TestImportersFollowAnyChangeOfLayout(t *testing.T) {
	for seed := range uint64(20) {
		language := []string{"go", "python", "javascript", "rust", "javascript"}[seed%5]
		random := rand.New(rand.NewPCG(seed, 2))
		g, current := New(nil), map[string]File{}
		for step := range 150 {
			var put []File
			var remove []string
			for _, p := range slices.Sorted(maps.Keys(current)) {
				if random.IntN(12) == 0 {
					remove = append(remove, p)
					delete(current, p)
				}
			}
			for range random.IntN(4) {
				f := crowdedFile(random, language)
				put = append(put, f)
				current[f.Path] = f
			}
			g = g.With(put, remove)
			scratch := New(slices.Collect(maps.Values(current)))
			for f := range scratch.under("") {
				if !slices.Equal(g.file(f.Path).loading.loadables, f.loading.loadables) {
					t.Fatalf("seed %d, step %d: %s loads other loadables than from scratch", seed, step, f.Path)
				}
				for _, u := range scratch.newTracer().loads(f) {
					if got, want := g.importers(u), scratch.importers(u); !slices.Equal(got, want) || !slices.Contains(got, f.Path) {
						t.Fatalf("seed %d, step %d: %v of %s is loaded by %v, and from scratch by %v", seed, step, u, f.Path, got, want)
					}
				}
			}
		}
	}
}

func bytesAllocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// Every part of the tree imports the package that gains a file, and has files of the same names.
func TestTheCostOfAChangeOfLayoutDoesNotGrowWithTheTree(t *testing.T) {
	common := tree{"go.mod": "module m\nrequire x.io/a v1.0.0", "core/core.go": "package core", "core/__init__.py": "", "core/index.ts": "export {}"}
	part := tree{"a.go": "package p\nimport \"m/core\"", "a.py": "import core\nfrom . import util", "a.ts": "import '../core'\nimport './util'"}
	graphOf := func(parts int) *Graph {
		files := slices.Collect(common.graph().Files())
		for f := range part.graph().Files() {
			for i := range parts {
				files = append(files, File{Path: fmt.Sprintf("p%d/%s", i, f.Path), Facts: f.Facts})
			}
		}
		return New(files)
	}
	small, large := graphOf(100), graphOf(1000)
	for name, change := range map[string]tree{
		"a Go file":           {"core/more.go": "package core"},
		"a Go package":        {"fresh/a.go": "package fresh\nimport \"m/core\""},
		"a Go import":         {"p2/a.go": "package p\nimport \"m/p3\""},
		"a version":           {"go.mod": "module m\nrequire x.io/a v1.1.0"},
		"a Python file":       {"p1/util.py": "import core"},
		"a TypeScript file":   {"p1/util.ts": "import '../core'"},
		"a test beside a hub": {"core/index.test.ts": "import '.'"},
		"a deletion":          {"p2/a.py": deleted},
	} {
		put := slices.Collect(change.onto(New(nil)).Files())
		cost := func(g *Graph) uint64 {
			return bytesAllocatedBy(func() {
				g.With(put, nil).With(nil, deletedIn(change)).Dependents([]string{"p1/a.go", "p1/a.py", "p1/a.ts"})
			})
		}
		if inSmall, inLarge := cost(small), cost(large); inLarge > inSmall*3/2 {
			t.Errorf("%s takes %d bytes, and %d in a tree ten times as large", name, inSmall, inLarge)
		} else {
			t.Logf("%s: %d and %d bytes", name, inSmall, inLarge)
		}
	}
}

func deletedIn(change tree) []string {
	return slices.DeleteFunc(change.paths(), func(p string) bool { return change[p] != deleted })
}
