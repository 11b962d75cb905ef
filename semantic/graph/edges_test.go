package graph

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Each archive in testdata/edges is a small project, followed by all of its
// edges, some symbols with their tests, and its dependencies.
func TestEdges(t *testing.T) {
	archives, _ := filepath.Glob("testdata/edges/*.txtar")
	if len(archives) == 0 {
		t.Fatal("no archives")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) {
			files := readArchive(t, archive)
			g := files.graph()
			var outgoing, incoming []string
			for _, s := range g.symbols() {
				for _, e := range g.Outgoing(s) {
					outgoing = append(outgoing, e.line())
				}
				for _, e := range g.Incoming(s, 0) {
					incoming = append(incoming, e.line())
				}
			}
			sameLines(t, "outgoing", outgoing, lines(files["edges"]))
			sameLines(t, "incoming", incoming, outgoing)

			for _, want := range lines(files["tests"]) {
				name, _, _ := strings.Cut(want, " <-")
				got := []string{name, "<-"}
				for _, test := range g.Tests(g.find(t, name), 10) {
					got = append(got, label(test))
				}
				sameLines(t, "tests", []string{strings.Join(got, " ")}, []string{want})
				if untested := len(g.Untested([]Symbol{g.find(t, name)})) == 1; untested != (len(got) == 2) {
					t.Errorf("Untested(%s) = %v", name, untested)
				}
			}

			var dependencies []string
			for _, d := range g.Dependencies(g.symbols()) {
				words := []string{d.Package, d.Version}
				for _, id := range d.UsedBy {
					user, _ := g.Symbol(id)
					words = append(words, label(user))
				}
				dependencies = append(dependencies, strings.Join(words, " "))
			}
			sameLines(t, "dependencies", dependencies, lines(files["dependencies"]))
		})
	}
}

func TestIncomingStopsAtTheLimitWithTheNearest(t *testing.T) {
	g := tree{
		"go.mod":   "module m",
		"a/use.go": "package a\nimport \"m/z\"\nfunc Far() { z.F() }",
		"z/f.go":   "package z\nfunc F() {}\nfunc Here() { F() }",
		"z/a.go":   "package z\nfunc Near() { F() }",
	}.graph()
	var got []string
	for _, e := range g.Incoming(g.find(t, "z/f.go:F"), 2) {
		got = append(got, e.From.Name)
	}
	if !slices.Equal(got, []string{"Here", "Near"}) {
		t.Errorf("got %v", got)
	}
}

func TestSymbolIDs(t *testing.T) {
	// Clients store ids, so this value must never change.
	if got, want := SymbolID("pets/cat.go", "Cat.Sound"), "295a6a12-839a-8fb3-b999-edbbbb56e91f"; got != want {
		t.Errorf("id is %s, want %s", got, want)
	}
	before := tree{"cat.py": "class Cat:\n    def sound(self): pass\n", "dog.py": "class Cat:\n    def sound(self): pass\n"}.graph()
	id := before.find(t, "cat.py:Cat.sound").ID
	after := tree{"cat.py": "import os\n\nclass Cat:\n    def eat(self): pass\n    def sound(self): return 1\n"}.onto(before)
	if s, ok := after.Symbol(strings.ToUpper(id)); !ok || s.Path != "cat.py" || s.Line != 5 {
		t.Errorf("after an edit the id gives %+v, %v", s, ok)
	}
	gone := tree{"cat.py": deleted}.onto(after)
	for _, bad := range []string{id, "", "Cat", strings.Repeat("z", 36), strings.Repeat("İ", 18)} {
		if s, ok := gone.Symbol(bad); ok {
			t.Errorf("%q gives %+v", bad, s)
		}
	}
}
