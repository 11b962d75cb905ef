package syntax

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestSymbolsCarryTheirDetails(t *testing.T) {
	for _, c := range []struct {
		path, src, text string
		want            Symbol
	}{
		{
			"a.go", "package a\n\n// Sound is loud.\n// Very.\nfunc (c *Cat) Sound() string {\n\treturn \"\"\n}\n",
			"// Sound is loud.\n// Very.\nfunc (c *Cat) Sound() string {\n\treturn \"\"\n}",
			Symbol{Name: "Sound", QualifiedName: "Cat.Sound", Kind: Function, Visibility: Public, Parent: -1, Line: 3, EndLine: 7,
				Signature: "func (c *Cat) Sound() string {", Doc: "Sound is loud.\nVery."},
		},
		{
			"a.py", "class A:\r\n    @cached(\r\n        1)\r\n    def _f(self):\r\n        \"\"\"Does f.\"\"\"\r\n",
			"@cached(\r\n        1)\r\n    def _f(self):\r\n        \"\"\"Does f.\"\"\"",
			Symbol{Name: "_f", QualifiedName: "A._f", Kind: Function, Visibility: Private, Parent: 0, Line: 2, EndLine: 5,
				Signature: "def _f(self):", Doc: "Does f."},
		},
		{
			"a.ts", "\ufeff/**\n * Adds.\n */\nexport const add = () => 1;\n", "/**\n * Adds.\n */\nexport const add = () => 1;",
			Symbol{Name: "add", QualifiedName: "add", Kind: Function, Visibility: Public, Parent: -1, Line: 1, EndLine: 4,
				Signature: "export const add = () => 1;", Doc: "Adds."},
		},
		{
			"a.rs", "impl<T> S<T> {\n    /// New.\n    #[inline]\n    pub(crate) fn new() {}\n}\n", "/// New.\n    #[inline]\n    pub(crate) fn new() {}",
			Symbol{Name: "new", QualifiedName: "S.new", Kind: Function, Visibility: Crate, Parent: 0, Line: 2, EndLine: 4,
				Signature: "pub(crate) fn new() {}", Doc: "New."},
		},
		{
			"a.cc", "class A {\n public:\n  int a;\n private:\n  int b;\n};\n", "int b;",
			Symbol{Name: "b", QualifiedName: "A.b", Kind: Field, Visibility: Private, Parent: 0, Line: 5, EndLine: 5, Signature: "int b;"},
		},
	} {
		got, err := Extract(c.path, []byte(c.src)).Find(c.want.Name)
		if err != nil || c.src[got.Start:got.End] != c.text {
			t.Errorf("%s: %v, with the text %q", c.path, err, c.src[got.Start:got.End])
		}
		if got.Start, got.End, got.Hash = 0, 0, 0; got != c.want {
			t.Errorf("%s:\n got %+v\nwant %+v", c.path, got, c.want)
		}
	}
}

func TestExtractGivesNilForWhatItCannotRead(t *testing.T) {
	for path, src := range map[string]string{"a.txt": "text", "a.go": "package a\x00", "a.js": strings.Repeat("(", 2000)} {
		if facts := Extract(path, []byte(src)); facts != nil {
			t.Errorf("%s has facts: %+v", path, facts)
		}
	}
}

func TestSymbolsSurviveASyntaxError(t *testing.T) {
	if _, err := Extract("a.go", []byte("package a\n\nfunc Good() {}\n\nfunc Bad( {\n")).Find("Good"); err != nil {
		t.Error(err)
	}
}

func TestALockFileHasOnlyItsOuterKeys(t *testing.T) {
	var entries []string
	for i := range 2 * maxDataSymbols {
		entries = append(entries, fmt.Sprintf(`"p%d": 1`, i))
	}
	lock := `{"name": "a", "packages": {` + strings.Join(entries, ",") + `}}`
	before, after := Extract("lock.json", []byte(lock)), Extract("lock.json", []byte(strings.Replace(lock, `"p7": 1`, `"p7": 2`, 1)))
	if got := Diff(before, after); len(before.Symbols) != 2 || !slices.Equal(got, []SymbolChange{{"packages", Key, Modified}}) {
		t.Errorf("%d symbols, changes %v", len(before.Symbols), got)
	}
}

func TestDiffOfSymbols(t *testing.T) {
	before := Extract("A.java", []byte("class A { void f(int a) {} void gone() {} void g() { } }"))
	after := Extract("A.java", []byte("class A { void g() { x(); } void f(long a) {} void f(int a) {} }"))
	want := []SymbolChange{{"A.g", Function, Modified}, {"A.f", Function, Added}, {"A.gone", Function, Deleted}}
	if got := Diff(before, after); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if added, deleted := Diff(nil, after), Diff(before, nil); len(added) != 4 || len(deleted) != 4 || deleted[0].Change != Deleted {
		t.Errorf("from nothing %v, to nothing %v", added, deleted)
	}
}

func TestFindNamesTheCandidates(t *testing.T) {
	facts := Extract("a.go", []byte("package a\nfunc (Cat) Sound() {}\nfunc (Dog) Sound() {}\nfunc (Dog) Dig() {}\n"))
	for name, want := range map[string]string{
		"Dig": "Dog.Dig", "Cat::Sound": "Cat.Sound", "Sound": "use one of Cat.Sound, Dog.Sound", "Digs": "the file has Dog.Dig, ",
	} {
		if symbol, err := facts.Find(name); !strings.Contains(fmt.Sprint(symbol.QualifiedName, err), want) {
			t.Errorf("Find(%q) = %q, %v; want %q", name, symbol.QualifiedName, err, want)
		}
	}
	if _, err := (*Facts)(nil).Find("x"); err == nil {
		t.Error("nil facts have a symbol")
	}
}

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		path, src string
		line      int // 0 for no problem
	}{
		{"a.go", "package a\n\ntype A[T any] = []T\n", 0},
		{"a.go", "package a\n//line other.go:90\nfunc (\n", 3},
		{"a.go", "", 1},
		{"a.py", "x = 1\ndef f(:\n", 2},
		{"a.json", "\ufeff{}", 0},
		{"a.json", "{\n\"a\": 1,\n}", 3},
		{"tsconfig.base.json", "{\n// why\n\"a\": 1,\n}", 0},
		{"tsconfig.json", "{", 1},
		{"a.yaml", "a: 1\nb: c: d\n", 2},
		{"templates/a.yaml", "a: 1\n{{- if .x }}\n", 2},
		{"a.toml", "a = 1\nb = \n", 2},
		{"a.txt", "(", 0},
	} {
		var got Problem
		if problem := Check(c.path, []byte(c.src)); problem != nil {
			got = *problem
		}
		if got.Line != c.line || (got.Message == "") != (c.line == 0) {
			t.Errorf("%s %q: got %+v", c.path, c.src, got)
		}
	}
}
