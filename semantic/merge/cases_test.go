package merge

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// A story is one merge from testdata/*.txtar. It starts with a section whose
// name is a path and a title, which holds the base. Then come:
//
//	ours, theirs  the two sides
//	merged        the result, for which the sides may be swapped unless "in this order" follows
//	conflict      the symbols in conflict, one a line
//
// "merged" and "conflict" hold in both modes, unless "strictly" or "within symbols" follows.
type story struct {
	path, title string
	texts       trio[[]byte]
	outcomes    []txtar.File
}

func stories(t testing.TB) []story {
	t.Helper()
	paths, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no stories: %v", err)
	}
	var all []story
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, section := range txtar.Parse(content).Files {
			if file, title, ok := strings.Cut(section.Name, ": "); ok {
				all = append(all, story{path: file, title: title, texts: trio[[]byte]{base: append([]byte{}, section.Data...)}})
				continue
			}
			switch current := &all[len(all)-1]; section.Name {
			case "ours":
				current.texts[ours] = section.Data
			case "theirs":
				current.texts[theirs] = section.Data
			default:
				current.outcomes = append(current.outcomes, section)
			}
		}
	}
	return all
}

func symbolsIn(r Result) []string {
	var symbols []string
	for _, c := range r.Conflicts {
		symbols = append(symbols, c.Symbol)
	}
	return symbols
}

func TestStories(t *testing.T) {
	for _, s := range stories(t) {
		t.Run(s.path+" "+s.title, func(t *testing.T) {
			t.Parallel()
			if len(s.outcomes) == 0 {
				t.Fatal("the story has no outcome")
			}
			for _, outcome := range s.outcomes {
				if !strings.Contains(outcome.Name, "strictly") {
					s.check(t, outcome, Options{WithinSymbols: true})
				}
				if !strings.Contains(outcome.Name, "within symbols") {
					s.check(t, outcome, Options{})
				}
			}
		})
	}
}

func (s story) check(t *testing.T, outcome txtar.File, opt Options) {
	result := Files(s.path, s.texts[base], s.texts[ours], s.texts[theirs], opt)
	swapped := Files(s.path, s.texts[base], s.texts[theirs], s.texts[ours], opt)
	got, want := string(result.Markers("ours", "theirs")), string(outcome.Data)
	if swapped.Clean() != result.Clean() {
		t.Errorf("%+v: conflicts %q, but swapped %q", opt, symbolsIn(result), symbolsIn(swapped))
	}
	if strings.HasPrefix(outcome.Name, "conflict") {
		if !slices.Equal(symbolsIn(result), strings.Split(strings.TrimSpace(want), "\n")) {
			t.Errorf("%+v: conflicts %q, want %q\n%s", opt, symbolsIn(result), want, got)
		}
		return
	}
	if got != want {
		t.Errorf("%+v: conflicts %q, and\n%s\nwant\n%s", opt, symbolsIn(result), got, want)
	} else if other := string(swapped.Markers("theirs", "ours")); other != want && !strings.Contains(outcome.Name, "in this order") {
		t.Errorf("%+v: swapped, gives\n%s", opt, other)
	}
}
