package syntax

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// editCase wants a text, or with the prefix "error: " an error that says so.
type editCase struct{ path, src, name, text, want string }

func runEdits(t *testing.T, apply func(c editCase) ([]byte, error), cases []editCase) {
	t.Helper()
	for _, c := range cases {
		got, err := apply(c)
		if message, fails := strings.CutPrefix(c.want, "error: "); fails {
			if err == nil || !strings.Contains(err.Error(), message) {
				t.Errorf("%s %s: got %q, %v; want an error with %q", c.path, c.name, got, err, message)
			}
		} else if string(got) != c.want {
			t.Errorf("%s %s: %v\n got %q\nwant %q", c.path, c.name, err, got, c.want)
		}
	}
}

func TestReplaceSymbol(t *testing.T) {
	const class = "class A:\n    def f(self):\n        return 1\n\n    x = 1\n"
	const replaced = "class A:\n    def f(self):\n        return 2\n\n    x = 1\n"
	runEdits(t, func(c editCase) ([]byte, error) { return ReplaceSymbol(c.path, []byte(c.src), c.name, []byte(c.text)) }, []editCase{
		{"a.go", "package a\n\n// F.\nfunc F() {}\n", "F", "func F() { g() }\n", "package a\n\n// F.\nfunc F() { g() }\n"},
		{"a.go", "package a\n\n// F.\nfunc F() {}\n", "F", "// New.\nfunc F() {}", "package a\n\n// New.\nfunc F() {}\n"},
		{"a.go", "package a\r\n\r\nfunc F() {}\r\n", "F", "func F() {\n\tg()\n}", "package a\r\n\r\nfunc F() {\r\n\tg()\r\n}\r\n"},
		{"a.go", "package a\n\nconst (\n\tA = 1\n)\n", "A", "const A = 2", "package a\n\nconst (\n\tA = 2\n)\n"},
		{"a.py", class, "A.f", "def f(self):\n    return 2\n", replaced},
		{"a.py", class, "f", "\n    def f(self):\n        return 2\n", replaced},
		{"a.py", class, "A.f", "def f(self):\n        return 2", replaced},
		{"a.py", class, "A.f", "@x\ndef f(self):\n    return '''a\nb'''", "class A:\n    @x\n    def f(self):\n        return '''a\nb'''\n\n    x = 1\n"},
		{"a.ts", "class A {\n  f() {}\n}\n", "A.f", "/**\n * F.\n */\nf() {\n  g();\n}", "class A {\n  /**\n   * F.\n   */\n  f() {\n    g();\n  }\n}\n"},
		{"a.rs", "struct S {\n    a: u8, // one\n}\n", "S.a", "a: u16,", "struct S {\n    a: u16, // one\n}\n"},
		{"a.py", class, "A.g", "def g(self): pass", "error: the file has"},
		{"a.py", class, "A.f", " \n", "error: empty"},
		{"a.py", class, "A.f", "x = 2", "error: already has A.x"},
		{"a.py", class, "A.f", "class A:\n    def f(self):\n        return 2\n", "error: around it"},
		{"a.txt", "text", "f", "f", "error: send the whole file"},
	})
}

func TestAddSymbol(t *testing.T) {
	runEdits(t, func(c editCase) ([]byte, error) { return AddSymbol(c.path, []byte(c.src), c.name, []byte(c.text)) }, []editCase{
		{"a.go", "package a\n\ntype T struct{}\n", "T.M", "func (T) M() {}\n", "package a\n\ntype T struct{}\n\nfunc (T) M() {}\n"},
		{"a.go", "package a\n\ntype T struct{}\n", "T.N", "N int", "package a\n\ntype T struct{\n\tN int\n}\n"},
		{"shop/a.go", "", "F", "func F() {}", "package shop\n\nfunc F() {}\n"},
		{"a.py", "", "f", "def f():\n    pass", "def f():\n    pass\n"},
		{"a.py", "x = 1\n\nif __name__ == '__main__':\n    f()\n", "f", "def f(): pass", "x = 1\n\n\ndef f(): pass\n\nif __name__ == '__main__':\n    f()\n"},
		{"a.py", "class A:\n    pass\n", "A.f", "def f(self):\n    return 1", "class A:\n    def f(self):\n        return 1\n"},
		{"a.py", "class A: x = 1\n", "A.f", "def f(self):\n    return 1", "error: one line"},
		{"a.ts", "class A {\r\n  f() {}\r\n}\r\n", "A.g", "g() {\n  h();\n}", "class A {\r\n  f() {}\r\n\r\n  g() {\r\n    h();\r\n  }\r\n}\r\n"},
		{"a.rs", "struct S;\n\nimpl S {\n    fn a() {}\n}\n", "S::b", "fn b() {}", "struct S;\n\nimpl S {\n    fn a() {}\n\n    fn b() {}\n}\n"},
		{"a.rs", "struct S<T> {\n    a: T,\n}\nimpl<T> S<T> {}\n", "S.b", "fn b() {}", "struct S<T> {\n    a: T,\n}\nimpl<T> S<T> {\n    fn b() {}\n}\n"},
		{"a.rs", "struct S {\n    a: u8,\n}\nimpl S {}\n", "S.b", "b: u8", "struct S {\n    a: u8,\n    b: u8,\n}\nimpl S {}\n"},
		{"A.java", "class A {\n  void f() {}\n}\n", "A.f", "void f(int n) {}", "class A {\n  void f() {}\n\n  void f(int n) {}\n}\n"},
		{"a.json", "{\n  \"a\": 1\n}\n", "b", `"b": 2`, "{\n  \"a\": 1,\n  \"b\": 2\n}\n"},
		{"a.go", "package a\n\nfunc F() {}\n", "F", "func F() { g() }", "error: already has F"},
		{"a.go", "package a\n\nfunc F() {}\n", "F", "func G() {}", "error: already has F"},
		{"a.py", "x = 1\n", "B.f", "def f(self): pass", `error: no symbol "B"`},
	})
}

func TestRemoveSymbol(t *testing.T) {
	runEdits(t, func(c editCase) ([]byte, error) { return RemoveSymbol(c.path, []byte(c.src), c.name) }, []editCase{
		{"a.go", "package a\n\n// F.\nfunc F() {}\n\nfunc G() {}\n", "F", "", "package a\n\nfunc G() {}\n"},
		{"a.go", "package a\n\nfunc F() {}\n\nfunc G() {}\n", "G", "", "package a\n\nfunc F() {}\n"},
		{"a.py", "class A:\n    @x\n    def f(self): pass\n", "A.f", "", "class A:\n    pass\n"},
		{"a.py", "def f(): pass\n", "f", "", ""},
		{"a.json", `{"a": 1, "b": 2}`, "b", "", `{"a": 1}`},
		{"a.go", "package a\n\nvar a, b int\n", "b", "", "error: together"},
	})
}

func TestAddImport(t *testing.T) {
	const block = "package a\n\nimport (\n\t\"fmt\"\n\t\"os\"\n)\n"
	runEdits(t, func(c editCase) ([]byte, error) { return AddImport(c.path, []byte(c.src), c.text) }, []editCase{
		{"a.go", "package a\n\nfunc F() {}\n", "", "fmt", "package a\n\nimport \"fmt\"\n\nfunc F() {}\n"},
		{"a.go", "package a\n\nimport \"os\"\n", "", `import "fmt"`, block},
		{"a.go", block, "", `"os"`, block},
		{"a.go", block, "", "import (\n\tx \"example.com/x\"\n\t\"io\"\n)", "package a\n\nimport (\n\t\"fmt\"\n\t\"io\"\n\t\"os\"\n\n\tx \"example.com/x\"\n)\n"},
		{"a.py", "\"\"\"Doc.\"\"\"\n\nx = 1\n", "", "os", "\"\"\"Doc.\"\"\"\n\nimport os\n\nx = 1\n"},
		{"a.py", "import os\r\n\r\nx = 1\r\n", "", "from a import b", "import os\r\nfrom a import b\r\n\r\nx = 1\r\n"},
		{"a.py", "import os\n", "", "from __future__ import annotations", "from __future__ import annotations\n\nimport os\n"},
		{"a.ts", "\"use client\";\n\nf();\n", "", `import { f } from "./f";`, "\"use client\";\n\nimport { f } from \"./f\";\n\nf();\n"},
		{"a.h", "#ifndef A\n#define A\nint a;\n#endif\n", "", "<stdio.h>", "#ifndef A\n#define A\n\n#include <stdio.h>\nint a;\n#endif\n"},
		{"a.py", "x = 1\n", "", "def f(): pass", "error: not an import"},
		{"a.go", block, "", "", "error: not an import"},
	})
}

func TestIsWholeFile(t *testing.T) {
	const current = "import os\n\nclass A:\n    def f(self): pass\n\ndef g(): pass\n\ndef h(): pass\n"
	for _, c := range []struct {
		path, name, text string
		want             bool
	}{
		{"a.go", "F", "// Package a.\npackage a\n\nfunc F() {}\n", true},
		{"a.go", "F", "func F() {}\n", false},
		{"a.py", "g", current, true},
		{"a.py", "A.f", current, true},
		{"a.py", "g", "def g(): pass\n\ndef helper(): pass\n", false},
		{"a.py", "g", "import os\n\ndef g(): pass\n", false},
		{"a.py", "A.f", "class A:\n    def f(self): pass\n", false},
	} {
		if got := IsWholeFile(c.path, []byte(current), c.name, []byte(c.text)); got != c.want {
			t.Errorf("%s %q: got %v", c.name, c.text, got)
		}
	}
	if IsWholeFile("a.py", []byte("import os\ndef g(): pass\ndef h(): pass\n"), "g", []byte("import os\ndef g(): pass\n")) {
		t.Error("a function with its import replaces a file that has another function")
	}
}

func TestEverySymbolCanBeReplacedByItselfAndRemoved(t *testing.T) {
	paths, err := filepath.Glob("../internal/outline/testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	for _, path := range paths {
		src, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		path = strings.TrimSuffix(path, ".txt")
		facts := Extract(path, src)
		for _, s := range facts.Symbols {
			// With a newline after it, the text takes the whole way through indentation.
			same, err := ReplaceSymbol(path, src, s.QualifiedName, append(bytes.Clone(src[s.Start:s.End]), '\n'))
			if err != nil || !bytes.Equal(same, src) {
				t.Errorf("%s: replacing %s with itself: %v\n%s", path, s.QualifiedName, err, same)
			}
			if rest, err := RemoveSymbol(path, src, s.QualifiedName); err == nil && len(Extract(path, rest).Symbols) >= len(facts.Symbols) {
				t.Errorf("%s: %s was not removed", path, s.QualifiedName)
			}
		}
	}
}

func TestAddingTheSameInitAgainChangesNothing(t *testing.T) {
	const want = "package a\n\nfunc init() { a() }\n\nfunc init() { b() }\n"
	src := []byte("package a\n")
	for _, text := range []string{"func init() { a() }", "func init() { a() }\n", "func init() { b() }", "func init() { a() }"} {
		var err error
		if src, err = AddSymbol("a.go", src, "init", []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	if string(src) != want {
		t.Errorf("got %q, want %q", src, want)
	}
}
