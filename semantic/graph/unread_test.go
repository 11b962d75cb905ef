package graph

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// oddProject is a library, with ODD between its functions first and last, and a file that uses both.
type oddProject struct {
	library string
	files   tree
}

var oddProjects = map[string]oddProject{
	"ts":  scriptProject("ts"),
	"tsx": scriptProject("tsx"),
	"js":  scriptProject("js"),
	"py": {"lib.py", tree{
		"lib.py":  "def first(a):\n    return a\n\nODD\n\ndef last(a):\n    return helper(a)\n\ndef helper(a):\n    return a\n",
		"main.py": "from lib import first, last\nfirst(1)\nlast(1)\n",
	}},
	"rs": {"src/odd.rs", tree{
		"Cargo.toml": "[package]\nname = \"a\"",
		"src/odd.rs": "pub fn first(a: i32) {}\n\nODD\n\npub fn last(a: i32) {\n    helper(a);\n}\n\nfn helper(a: i32) {}\n",
		"src/lib.rs": "mod odd;\nfn run() {\n    odd::first(1);\n    odd::last(1);\n}\n",
	}},
	"go": {"lib.go", tree{
		"go.mod":  "module m",
		"lib.go":  "package m\n\nfunc first(a int) {}\n\nODD\n\nfunc last(a int) {\n\thelper(a)\n}\n\nfunc helper(a int) {}\n",
		"main.go": "package m\n\nfunc run() {\n\tfirst(1)\n\tlast(1)\n}\n",
	}},
	"java": {"Lib.java", tree{
		"Lib.java":  "class Lib {\n  static void first(int a) {}\n\n  ODD\n\n  static void last(int a) {\n    helper(a);\n  }\n\n  static void helper(int a) {}\n}\n",
		"Main.java": "class Main {\n  void run() {\n    Lib.first(1);\n    Lib.last(1);\n  }\n}\n",
	}},
}

func scriptProject(ext string) oddProject {
	return oddProject{"lib." + ext, tree{
		"lib." + ext: "export function first(a) {\n  return a;\n}\n\nODD\n\nexport function last(a) {\n  return helper(a);\n}\n\nfunction helper(a) {\n  return a;\n}\n",
		"main.ts":    "import { first, last } from './lib';\nfirst(1);\nlast(1);\n",
		"types.ts":   "export type T = 1;\n",
	}}
}

func TestUnknownSyntaxCostsOnlyItsDeclaration(t *testing.T) {
	for _, c := range [][2]string{
		{"tsx", "export function Odd() {\n  return <p>Terms & Conditions</p>;\n}"},
		{"tsx", "export const Odd = () => <p onClick={() => last(1)}>Terms & Conditions</p>;"},
		{"js", "export function Odd() {\n  return (\n    <p>\n      Terms & Conditions {last(1)}\n    </p>\n  );\n}"},
		{"ts", "export type * from './types';"},
		{"ts", "export type * as types from './types';"},
		{"ts", "export interface Odd<in out T> {\n  value: T;\n}"},
		{"ts", "export class Odd<in out T> {\n  run() {\n    last(1);\n  }\n}"},
		{"ts", "export interface Odd<\n  T\n> {\n  <A>(a: A): T\n  <A, B>(a: A, b: B): T\n}"},
		{"ts", "import defer * as odd from './types';"},
		{"js", "export function odd(x) {\n  return match (x) {\n    when { a }: do { x |> f(%) };\n  };\n}"},
		{"ts", "export function odd( {\n  if (x {"},
		{"py", "def odd(name):\n    return t\"Hello {name}\""},
		{"py", "ODD = t\"\"\"Hello\n{name}\n\"\"\""},
		{"py", "class Odd[T = int]:\n    def run(self):\n        last(1)"},
		{"py", "lazy import json"},
		{"py", "def odd(x):\n    y = [x?.a,\n    return y"},
		{"rs", "pub fn odd() {\n    let f = async || { 1 };\n}"},
		{"rs", "pub fn odd(x: i32) {\n    let p = &raw const x;\n}"},
		{"rs", "unsafe extern \"C\" {\n    pub safe fn odd(x: i32);\n}"},
		{"go", "func odd() {\n\tv := f()?\n\tg(x => x + 1)\n}"},
		{"go", "enum Odd {\n\tA\n\tB\n}"},
		{"go", "func (t T) Odd[U any](u U) {\n\tif {\n}"},
		{"go", "func odd() {\n\ts := \"open\n}"},
		{"java", "value record Odd(int! x) with { x -> }"},
		{"java", "void odd() {\n    var p = q with { x = 1; ;\n  }"},
	} {
		project := oddProjects[c[0]]
		t.Run(c[0]+"/"+c[1], func(t *testing.T) {
			files := change{{project.library, "ODD", c[1]}}.apply(t, project.files)
			if syntax.Check(project.library, []byte(files[project.library])) == nil {
				t.Fatal("the grammar knows this syntax")
			}
			g := files.onto(project.files.graph())
			library, _ := g.File(project.library)
			for _, name := range []string{"first", "last", "helper"} {
				s, err := library.Facts.Find(name)
				if err != nil {
					t.Fatal(err)
				}
				if users := g.Incoming(g.find(t, project.library+":"+s.QualifiedName), 0); !slices.ContainsFunc(users, func(e Edge) bool { return e.Certain && e.Kind.IsCall() }) {
					t.Errorf("%s has the users %v", name, users)
				}
			}
			check := func(what string, find func(before, after *Graph, changed []string) []Dangling, edit change) {
				if changed := edit.apply(t, files); len(find(g, changed.onto(g), changed.paths())) == 0 {
					t.Errorf("%s is not reported", what)
				}
			}
			for _, name := range []string{"first", "last", "helper"} {
				declaration := library.Facts.Symbols[slices.IndexFunc(library.Facts.Symbols, func(s syntax.Symbol) bool { return s.Name == name })]
				check("the deletion of "+name, Broken, change{{project.library, files[project.library][declaration.Start:declaration.End], ""}})
			}
			if c[0] != "js" {
				first, _ := library.Facts.Find("first")
				parameters := first.Signature[strings.Index(first.Signature, "(") : strings.Index(first.Signature, ")")+1]
				check("a call that no longer fits", Mismatched, change{{project.library, "first" + parameters, "first()"}})
			}
		})
	}
}

// A declaration that comes to hold unknown syntax is not thereby gone, nor are its parameters known.
func TestWhatDoesNotParseMayStillBeThere(t *testing.T) {
	for _, c := range [][3]string{
		{"ts", "function last(a)", "function ^^ last(a, b |> c)"},
		{"ts", "export function last(a) {\n  return helper(a);\n}", "export novel * from somewhere;"},
		{"py", "def last(a)", "novel def last(a, b => c)"},
		{"go", "func last(a int)", "novel func last(a int = 1, b int = 2)"},
		{"go", "package m", "module m"},
		{"rs", "pub fn last(a: i32)", "pub gen(novel) fn last(a: i32, b: i32 = 1)"},
		{"java", "static void last(int a)", "static void last(int a, int b = 1)"},
		{"java", "class Lib {", "novel(^) type Lib {"},
	} {
		project := oddProjects[c[0]]
		files := change{{project.library, "ODD", ""}}.apply(t, project.files)
		before, changed := files.onto(project.files.graph()), change{{project.library, c[1], c[2]}}.apply(t, files)
		after := changed.onto(before)
		if found := fmt.Sprint(Broken(before, after, changed.paths()), Mismatched(before, after, changed.paths())); found != "[] []" {
			t.Errorf("%q gives %s", c[2], found)
		}
	}
}

func TestAnImportThatDoesNotParseMayLoadAnything(t *testing.T) {
	g := tree{"a.py": "novel(^) import b", "b.py": "", "c.py": "x = ^^"}.graph()
	if got, _ := g.Dependents([]string{"b.py"}); !slices.Equal(got, []string{"a.py", "b.py"}) {
		t.Errorf("got %v", got)
	}
}
