package graph

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestChecksOfOneChange(t *testing.T) {
	checks := map[string]func(before, after *Graph, changed []string) []Dangling{
		"broken": Broken, "mismatched": Mismatched, "unresolved": Unresolved,
		"cycle": func(before, after *Graph, changed []string) (out []Dangling) {
			for _, c := range Cycles(before, after, changed) {
				out = append(out, Dangling{Path: c.Path, Line: c.Line})
			}
			return out
		},
	}
	for _, c := range []struct {
		language, name string
		change         change
		want           string
	}{
		{"go", "body edited", change{{"store/memory.go", "return 0", "return 1"}}, ""},
		{"go", "renamed without its callers", change{{"store/memory.go", "Count()", "Size()"}}, "broken main.go:17, broken store/store_test.go:13"},
		{"go", "renamed with its callers", change{{"store/memory.go", "Flush", "Sync"}, {"main.go", "Flush", "Sync"}}, ""},
		{"go", "no longer embedded", change{{"store/store.go", "\tcounter\n", ""}}, "broken main.go:17, broken store/store_test.go:13"},
		{"go", "package deleted", change{{"other/v2/names.go", "", deleted}}, "broken main.go:4, broken main.go:20, broken main.go:26"},
		{"go", "import dropped", change{{"main.go", "\"github.com/google/uuid\"", ""}}, "broken main.go:10"},
		{"go", "dependency dropped", change{{"go.mod", "require", "// require"}}, ""},
		{"go", "parameter added", change{{"store/memory.go", "Flush()", "Flush(all bool)"}}, "mismatched main.go:18"},
		{"go", "calls nothing", change{{"new.go", "", "package main\nfunc f() { absent(); run() }"}}, "unresolved new.go:2, unresolved new.go:2"},
		{"go", "cycle", change{
			{"store/a.go", "", "package store\nimport _ \"example.com/shop/other/v2\""},
			{"other/v2/b.go", "", "package elsewhere\nimport _ \"example.com/shop/store\""},
		}, "cycle other/v2/b.go:2"},
		{"python", "renamed", change{{"src/shop/prices.py", "def total", "def add"}}, "broken src/shop/cart.py:20, broken tests/test_cart.py:9"},
		{"python", "dependency dropped", change{{"pyproject.toml", `, "PyYAML"`, ""}, {"src/shop/cart.py", "return 1", "return 2"}}, ""},
		{"python", "supplied at run time", change{{"src/shop/prices.py", "def total", "def __getattr__"}}, ""},
		{"python", "method attached afterwards", change{{"src/shop/base.py", "def save", "def store"}, {"src/shop/base.py", "", "Base.save = Base.store"}}, ""},
		{"python", "method supplied by a decorator", change{{"src/shop/base.py", "class Base:\n    def save", "@total\nclass Base:\n    def store"}}, ""},
		{"commonjs", "a property that others may assign", change{{"lib/response.js", "res.send =", "res.write ="}}, ""},
		{"commonjs", "export removed", change{{"lib/utils.js", "exports.compile", "exports.build"}}, "broken lib/application.js:7"},
		{"components", "export that a component imports", change{{"src/lib/util.ts", "function format", "function show"}}, "broken src/index.astro:4"},
		{"components", "component deleted", change{{"src/MyButton.vue", "", deleted}}, "broken src/Page.vue:2"},
		{"python", "cycle", change{{"src/shop/base.py", "", "from .cart import Item"}}, "cycle src/shop/base.py:11"},
		{"python", "import inside a function", change{{"src/shop/base.py", "", "def f():\n    from .cart import Item"}}, ""},
		{"typescript", "barrel no longer passes on", change{{"src/model/index.ts", "export * from \"./user.js\";", ""}}, "broken src/view.tsx:12"},
		{"typescript", "file deleted", change{{"lib/math.js", "", deleted}}, "broken lib/use.js:1, broken lib/use.js:2, broken lib/use.js:5, broken lib/use.js:9"},
		{"typescript", "left half written", change{{"src/model/user.ts", "export async function load(", "export async load((("}}, ""},
		{"rust", "re-export dropped", change{{"src/lib.rs", "pub use cart::Cart as Basket;", ""}}, "broken tests/api.rs:1, broken tests/api.rs:5"},
		{"rust", "module's file deleted", change{{"src/shape/mod.rs", "", deleted}}, "broken src/cart.rs:1, broken src/cart.rs:3, broken src/lib.rs:2"},
		{"typescript", "no longer inherited", change{{"src/model/user.ts", " extends Entity", ""}}, "broken src/model/user.ts:15"},
		{"java", "renamed", change{{javaMain + "Cart.java", "total()", "sum()"}}, "broken src/test/java/check/CartTest.java:10"},
	} {
		t.Run(c.language+"/"+c.name, func(t *testing.T) {
			files := readArchive(t, "testdata/edges/"+c.language+".txtar")
			before, changed := files.graph(), c.change.apply(t, files)
			var got []string
			for _, name := range []string{"broken", "mismatched", "unresolved", "cycle"} {
				for _, d := range checks[name](before, changed.onto(before), changed.paths()) {
					got = append(got, fmt.Sprintf("%s %s:%d", name, d.Path, d.Line))
				}
			}
			if strings.Join(got, ", ") != c.want {
				t.Errorf("got  %s\nwant %s", strings.Join(got, ", "), c.want)
			}
		})
	}
}

func TestDependents(t *testing.T) {
	for _, c := range []struct {
		language, path, want string
		certain              bool
	}{
		{"go", "store/memory.go", "main.go store/store.go store/store_test.go", true},
		{"go", "store/new.go", "main.go store/memory.go store/store.go store/store_test.go", true},
		{"go", "store/store_test.go", "", true},
		{"go", "other/v2/names.go", "main.go", true},
		{"go", "other/v2/table.txt", "main.go other/v2/names.go", false},
		{"go", "go.mod", "main.go", false},
		{"python", "src/shop/base.py", "src/shop/__init__.py src/shop/cart.py src/shop/prices.py tests/conftest.py tests/test_cart.py", true},
		{"python", "tests/conftest.py", "tests/test_cart.py", true},
		{"typescript", "src/model/user.ts", "src/model/index.ts src/user.test.ts src/view.tsx", true},
		{"typescript", "packages/text/src/new.ts", "src/view.tsx", true},
		{"typescript", "src/other.ts", "", true},
		{"typescript", "jest.config.js", "", false},
		{"rust", "money/src/lib.rs", "src/cart.rs src/lib.rs src/shape/mod.rs tests/api.rs", true},
		{"rust", "src/cart.rs", "src/lib.rs src/shape/mod.rs tests/api.rs", true},
		{"java", javaMain + "util/Money.java", javaMain + "Cart.java " + javaMain + "Item.java " + javaMain + "Priced.java src/test/java/check/CartTest.java", true},
		{"java", "src/main/java/other/Cart.java", "", true},
		{"by-name", "rb/order.rb", "rb/order_test.rb", false},
	} {
		got, certain := readArchive(t, "testdata/edges/"+c.language+".txtar").graph().Dependents([]string{c.path})
		want := sortedSet(append(strings.Fields(c.want), c.path))
		if !slices.Equal(got, want) || certain != c.certain {
			t.Errorf("%s: got %v, %v; want %v, %v", c.path, got, certain, want, c.certain)
		}
	}
}

func TestDependentsThatNoPlainImportShows(t *testing.T) {
	g := tree{
		"go.work": "go 1.22\nuse ./app\nuse ./lib\n", "app/go.mod": "module example.test/app\n", "lib/go.mod": "module example.test/lib\n",
		"app/main.go":  "package main\nimport _ \"example.test/lib/gone\"\n",
		"lib/site.go":  "package lib\nimport _ \"embed\"\n//go:embed web/page.js\nvar page string\n",
		"generated.py": strings.Repeat("x = 1\n", 200_000), "test_generated.py": "import generated", "util.py": "",
	}.graph()
	for path, want := range map[string]string{
		"lib/gone/gone.go": "app/main.go lib/gone/gone.go",
		"lib/web/page.js":  "lib/site.go lib/web/page.js",
		"util.py":          "generated.py test_generated.py util.py",
	} {
		if got, _ := g.Dependents([]string{path}); strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", path, got, want)
		}
	}
}

func TestDependentsOfADeletedFile(t *testing.T) {
	g := tree{
		"a.py": "import util", "b.py": "import os", "c.py": "import importlib\nimportlib.import_module(name)",
		"a.ts": "import './util'", "b.ts": "import './a'",
	}.graph()
	for path, want := range map[string]string{"util.py": "a.py c.py util.py", "util.ts": "a.ts b.ts util.ts"} {
		if got, _ := g.Dependents([]string{path}); strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", path, got, want)
		}
	}
}

func TestATestOfATypeDoesNotMakeItCertain(t *testing.T) {
	files := tree{"a.py": "class A:\n    def __init__(self):\n        self.size = 1\n    def run(self): pass\n\n" +
		"def f(x):\n    if not isinstance(x, A):\n        x.run()\n    return A().size\n"}
	changed := change{{"a.py", "def run", "def walk"}, {"a.py", "self.size = 1", "if isinstance(self, A): self.size = 1"}}.apply(t, files)
	if before := files.graph(); Broken(before, changed.onto(before), changed.paths()) != nil {
		t.Errorf("got %v", Broken(before, changed.onto(before), changed.paths()))
	}
}
