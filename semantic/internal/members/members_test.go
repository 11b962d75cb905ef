package members

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

func TestEveryRuleCompiles(t *testing.T) {
	for _, d := range dialects() {
		d.once.Do(d.compile)
		for _, rule := range d.rules {
			if rule.what == "" || rule.in == 0 {
				t.Errorf("%s%s: the rule for %q has no name or no place", d.names, d.files, rule.entry)
			}
			if rule.each != "" && rule.entryPattern.NumSubexp() == 0 {
				t.Errorf("%s%s: the rule for %q has no group to take apart", d.names, d.files, rule.entry)
			}
		}
	}
}

func TestClaims(t *testing.T) {
	for _, c := range []struct{ path, text, want string }{
		{"a.py", "def f(self, a: dict[str, int], *, b=g(1, c=2)): pass\n", "name f, parameter self, parameter a, parameter b, argument c"},
		{"A.java", "class A { void f(Map<K, V> m, int[] n) { g(a < b, c > d); } }\n", "parameter m, parameter n"},
		{"a.tsx", "const a = <B on:x={{ c: 1 }} d>e, f: g</B>;\n", "name a, prop on:x, key c, prop d"},
		{"a.yaml", "a: 'it''s: [' # b: c\nd: |\n  e: f\ng: {h: 1}\n", "key a, key d, key g, key h"},
		{"a.toml", "[[bin]]\nname = 'x'\n[bin.\"y\"]\n", "table bin x, key name, table bin.y"},
		{"a.css", "a:hover { background: url(//x/#y); /* b: c */ }\n", "rule a:hover, property background"},
	} {
		f := Read(c.path, []byte(c.text))
		got := strings.Split(strings.ReplaceAll(strings.Join(f.Claims(outline.Body(f.Source), false), ", "), "the ", ""), ", ")
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(strings.SplitSeq(c.want, ", "))) {
			t.Errorf("%s claims %q, want %q", c.path, got, c.want)
		}
	}
}

// seeds gives realistic code for every grammar, and a few lines for each kind of file that has none.
func seeds(t testing.TB) map[string][]byte {
	t.Helper()
	texts := map[string][]byte{
		"a.css":            []byte("/* a */\n.a, .b { top: 0; }\n@media (x) {\n  .c { left: 0 }\n}\n"),
		"a.proto":          []byte("message M {\n  oneof k { int32 a = 1; } // b\n}\n"),
		"a.sql":            []byte("-- a\nCREATE TABLE a (id int, b text DEFAULT 'x');\n"),
		"Makefile":         []byte(".PHONY: a b\nX = 1 \\\n  2\n# c\na: b\n\tcc\n"),
		"setup.cfg":        []byte("a = 1\n[b] # c\nrequires =\n  d\n"),
		"requirements.txt": []byte("a==1 \\\n  --hash=b\n-r c\n"),
		"A.vue":            []byte("<script setup>\nconst a = [1, 2];\n</script>\n<p>it's</p>\n"),
		"k.yaml":           []byte("# a\n---\nkind: A\nb:\n- c: [1, 2] # d\n  e: |\n    f\n# g\n--- # h\ni: 1\n"),
	}
	paths, err := filepath.Glob("../outline/testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no samples: %v", err)
	}
	for _, path := range paths {
		if texts[strings.TrimSuffix(filepath.Base(path), ".txt")], err = os.ReadFile(path); err != nil {
			t.Fatal(err)
		}
	}
	return texts
}

// checkSpans fails unless lists nest and follow each other, with nothing but separators between their members.
func checkSpans(t *testing.T, path string, src []byte) {
	t.Helper()
	f := Read(path, src)
	if f == nil {
		return
	}
	var check func(lists []*outline.List, start, end int)
	check = func(lists []*outline.List, start, end int) {
		for _, list := range lists {
			if !slices.IsSorted([]int{start, list.Open, list.Start, list.End, list.Close, end}) {
				t.Fatalf("%s: the list %+v is not within %d and %d of %q", path, *list, start, end, src)
			}
			at := list.Start
			for _, n := range append(slices.Clone(list.Nodes), &outline.Node{Start: list.End, Decl: list.End, CodeEnd: list.End, Trail: list.End, End: list.End}) {
				if !slices.IsSorted([]int{at, n.Start, n.Decl, n.CodeEnd, n.Trail, n.End}) || len(bytes.Trim(src[at:n.Start], " \t\r\n\f\v|")) > 0 {
					t.Fatalf("%s: the member %+v does not follow %d of %q", path, *n, at, src)
				}
				check(n.Inner, n.Start, n.CodeEnd)
				at = n.End
			}
			start = list.Close
		}
	}
	check(f.lists().roots, 0, len(src))
}

func TestListsOfDamagedFilesStillNest(t *testing.T) {
	for path, src := range seeds(t) {
		checkSpans(t, path, src)
		random := rand.New(rand.NewPCG(1, uint64(len(src))))
		for range 10 {
			const signs = "()[]{}<>,;:|@#\"'\n -"
			at := random.IntN(len(src))
			src = slices.Concat(src[:at], []byte{signs[random.IntN(len(signs))]}, src[at+random.IntN(2):])
			checkSpans(t, path, src)
		}
	}
}

func FuzzRead(f *testing.F) {
	for path, src := range seeds(f) {
		f.Add(path, src[:min(len(src), 400)])
	}
	f.Fuzz(checkSpans)
}
