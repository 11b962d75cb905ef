package verify

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func builtInReport(t *testing.T, head, edits files) Report {
	t.Helper()
	steps, err := BuiltIn(jobFor(t, head, edits))
	if err != nil {
		t.Fatal(err)
	}
	return Report{Steps: steps, Passed: !slices.ContainsFunc(steps, Step.Blocks)}
}

func TestSyntaxOnlyWarnsOfWhatItCannotRead(t *testing.T) {
	for path, texts := range map[string][2]string{
		"nx.json":                    {"{}", "{\n  // cache\n  \"parallel\": 3\n}\n"},
		"deploy.yaml":                {"a: 1\n", "%YAML 1.2\n---\nurl: \"a\\/b\"\n"},
		"tests/fixtures/broken.json": {"{}", "{ broken\n"},
		"templates/main.go":          {"package main\n", "package {{.Name}}\n"},
		"future.go":                  {"package shop\n", "package shop\n\nvar double = func(x) => x * 2\n"},
		"future.py":                  {"x = 1\n", "match! x\n"},
	} {
		for _, head := range []files{{}, {path: texts[0]}} {
			mentions(t, builtInReport(t, head, files{path: texts[1]}), "syntax: passed", "references: passed", "* warning "+path)
		}
	}
}

func TestSyntaxRefusesConflictMarkersAndBrokenSettings(t *testing.T) {
	const conflict = "<<<<<<< ours\nvar a = 1\n=======\nvar a = 2\n>>>>>>> theirs\n"
	const withBase = "<<<<<<< ours\r\nvar a = 1\r\n||||||| base\r\nvar a = (\r\n=======\r\nvar a = 2\r\n>>>>>>> theirs\r\n"
	head := files{"a.go": "package a\n", "a.js": "", "a.md": "", "testdata/a.go": "package a\n", "old.go": "package a\n" + conflict}
	for _, c := range []struct{ path, text, want string }{
		{"a.go", "package a\n" + conflict, "* error a.go:2 : the markers"},
		{"a.js", withBase, "* error a.js:1 : the markers"},
		{".dkod/pipeline.yaml", "stages: [", "* error .dkod/pipeline.yaml"},

		{"a.go", "package a\nconst sample = `\n" + conflict + "`\n", "syntax: passed"},
		{"a.go", "package a\nconst sample = `\n" + conflict + "`\nvar double = func(x) => x * 2\n", "syntax: passed"},
		{"a.md", conflict, "syntax: passed"},
		{"testdata/a.go", "package a\n" + conflict, "syntax: passed"},
		{"new.go", "package a\n" + conflict, "syntax: passed"},
		{"old.go", "package a\n\n" + conflict, "syntax: passed"},
	} {
		mentions(t, builtInReport(t, head, files{c.path: c.text}), c.want)
	}
}

// Each project's lib file declares names that its app file uses.
var referencing = []struct {
	lib, app string
	tree     files
}{
	{"lib/lib.go", "app/app.go", files{
		"go.mod":     "module shop\n",
		"lib/lib.go": "package lib\n\ntype Cart struct {\n\tSize int\n}\n\nfunc (c Cart) Total() int {\n\treturn tax()\n}\n\nfunc tax() int {\n\treturn 1\n}\n\nfunc New() Cart {\n\treturn Cart{}\n}\n",
		"lib/use.go": "package lib\n\nvar rate = tax()\n",
		"app/app.go": "package app\n\nimport (\n\t\"fmt\"\n\t\"shop/lib\"\n)\n\nfunc Run() {\n\tfmt.Println(lib.New().Total(), lib.New().Size)\n}\n",
	}},
	{"lib.py", "app.py", files{
		"lib.py": "class Cart:\n    def total(self):\n        return tax()\n\ndef tax():\n    return 1\n\nRATE = 2\n",
		"app.py": "import os\nimport lib\nfrom lib import Cart, tax\n\ndef run():\n    return Cart().total() + tax() + lib.RATE + os.getpid()\n",
	}},
	{"lib.ts", "app.ts", files{
		"lib.ts": "export class Cart {\n  total() {\n    return tax();\n  }\n}\nexport function tax() {\n  return 1;\n}\nexport default 2;\n",
		"app.ts": "import rate, { Cart, tax } from './lib';\nimport * as lib from './lib';\nexport function run() {\n  return new Cart().total() + tax() + lib.tax() + rate;\n}\n",
	}},
	{"src/cart.rs", "src/lib.rs", files{
		"Cargo.toml":  "[package]\nname = \"shop\"\n",
		"src/cart.rs": "pub struct Cart;\nimpl Cart {\n    pub fn total(&self) -> u8 {\n        tax()\n    }\n}\npub fn tax() -> u8 {\n    1\n}\n",
		"src/lib.rs":  "mod cart;\nuse cart::{tax, Cart};\npub fn run(c: Cart) -> u8 {\n    c.total() + tax() + cart::tax()\n}\n",
	}},
	{"shop/Cart.java", "shop/App.java", files{
		"shop/Cart.java": "package shop;\npublic class Cart {\n  int total() {\n    return tax();\n  }\n  static int tax() {\n    return 1;\n  }\n}\n",
		"shop/App.java":  "package shop;\nclass App {\n  int run(Cart c) {\n    return c.total() + Cart.tax();\n  }\n}\n",
	}},
}

func TestReferencesRefusesNothingForWhatItCouldNotRead(t *testing.T) {
	for _, project := range referencing {
		removed := files{project.lib: strings.ReplaceAll(project.tree[project.lib], "tax", "duty"), "fixtures/broken.json": "{", "templates/main.go": "package {{.Name}}"}
		mentions(t, builtInReport(t, project.tree, removed), "references: failed")
		for _, path := range []string{project.lib, project.app} {
			lines := strings.SplitAfter(project.tree[path], "\n")
			for at := range lines {
				for _, unknown := range []string{"@@ new syntax => {{\n", "unless (x) [| \n", "} ) ?? ", "\"", "/* "} {
					text := strings.Join(slices.Insert(slices.Clone(lines), at, unknown), "")
					if report := builtInReport(t, project.tree, files{path: text}); !report.Passed && len(report.Steps[0].Findings) > 0 {
						t.Errorf("%s\n%s", text, describe(report))
					}
				}
			}
		}
	}
}

func TestReferencesRefusesADeletionBesideUnknownSyntax(t *testing.T) {
	for _, project := range referencing {
		head := maps.Clone(project.tree)
		head[project.lib] += "\nnovel ^^ ( syntax\n"
		removed := files{project.lib: strings.ReplaceAll(head[project.lib], "tax", "duty")}
		mentions(t, builtInReport(t, head, removed), "* warning "+project.lib, "references: failed", "tax is still used here")
	}
}
