package verify

import (
	"strings"
	"testing"
)

func TestSemanticChecks(t *testing.T) {
	r, err := NewRunner(Config{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	const trait = "pub trait Shape {\n    fn area(&self) -> u8;\n}\npub struct Dot;\n"
	branches := func(n int) string { return "def f(x):\n" + strings.Repeat("    if x: x -= 1\n", n) }
	for _, c := range []struct{ check, path, before, fine, bad, want string }{
		{"no-public-removal", "a.go", "package a\nfunc A() {}\nfunc b() {}\n", "package a\nfunc A() {}\n", "package a\nfunc b() {}\n", "a.go:2 A: "},
		{"signature-stable", "a.go", "package a\nfunc A(x, y int) {}\n", "package a\n// A is wrapped.\nfunc A(\n\tx, y int,\n) { _ = x }\n", "package a\nfunc A(x, y uint) {}\n", "to `func A(x, y uint)`"},
		{"error-handling-preserved", "a.go", "package a\nfunc a() (int, error) { panic(1) }\n", "package a\nfunc a() error { panic(1) }\n", "package a\nfunc a(e error) int { panic(1) }\n", "no longer reports errors"},
		{"error-handling-preserved", "a.rs", "fn a() -> Result<u8, E> { b() }\n", "fn a() -> io::Result<u8> { b() }\n", "fn a() -> u8 { b() }\n", "no longer reports errors"},
		{"trait-impl-complete", "a.rs", trait + "impl Shape for Dot {\n    fn area(&self) -> u8 { 0 }\n}\n", trait, trait + "impl Shape for Dot {\n}\n", "the method area of Shape"},
		{"no-unsafe-added", "a.rs", "fn a() {}\n", "// unsafe { x }\nfn a() {}\n", "fn a() {\n    unsafe { b() }\n}\n", "a.rs:2 : unsafe"},
		{"no-unwrap-added", "a.rs", "fn a() { b().unwrap(); }\n", "fn a() { c().unwrap(); }\n#[cfg(test)]\nmod tests {\n    fn t() { a().unwrap(); }\n}\n", "fn a() { b().unwrap(); }\nfn c() { b().unwrap(); }\n", "a.rs:2 : a call"},
		{"complexity-limit", "a.py", branches(20), branches(19), branches(21), "f has 21 branches"},
		{"no-dependency-cycles", "a.py", "def a():\n    pass\n", "def a():\n    return 1\n", "from user import use\n\ndef a():\n    use()\n", "a.py now uses user.py"},
		{"dead-code-detection", "a.go", "package a\n", "package a\nfunc A() { b() }\nfunc b() {}\n", "package a\nfunc b() {}\n", "warning a.go:2 b: nothing uses"},
	} {
		t.Run(c.check, func(t *testing.T) {
			head := files{c.path: c.before, "user.py": "import a\n\ndef use():\n    a.a()\n",
				pipelineFile: "pipeline: {name: ci}\nstages: {name: s, steps: {name: c, type: semantic, check: " + c.check + "}}"}
			mentions(t, expect(t, r, head, files{c.path: c.fine}, "s:c:passed"), "!* ")
			want := "s:c:failed"
			if strings.HasPrefix(c.want, "warning") {
				want = "s:c:passed"
			}
			mentions(t, expect(t, r, head, files{c.path: c.bad}, want), c.want)
		})
	}
}
