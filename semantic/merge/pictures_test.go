package merge

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// A picture is one merge from testdata/pictures, with every version in one text. Its name is
//
//	path: title => outcome
//
// where the outcome is "merged", "merged strictly" if that holds in both modes, or the symbols in conflict.
// Within a line, ‹this› is added by our side and «this» by theirs. The first column says who has the line:
//
//	<  added by ours      {  removed by ours      (  ours alone, not in the merge
//	>  added by theirs    }  removed by theirs    )  theirs alone, not in the merge
//	=  added by both      -  removed by both      +  only in the merge
type picture struct {
	path, title, outcome string
	texts                trio[[]byte]
	merged               []byte
}

var (
	// whoHas lists, for each mark, the base, ours, theirs and the merge.
	whoHas               = map[byte]string{' ': "botm", '<': "om", '>': "tm", '=': "otm", '{': "bt", '}': "bo", '-': "b", '(': "o", ')': "t", '+': "m"}
	ourWords, theirWords = regexp.MustCompile(`(?s)‹(.*?)›`), regexp.MustCompile(`(?s)«(.*?)»`)
)

func pictures(t testing.TB) []picture {
	t.Helper()
	paths, err := filepath.Glob("testdata/pictures/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no pictures: %v", err)
	}
	var all []picture
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, section := range archive.Files {
			var p picture
			name, outcome, _ := strings.Cut(section.Name, " => ")
			p.path, p.title, _ = strings.Cut(name, ": ")
			p.outcome, p.merged = outcome, drawn(section.Data, 'm', "$1", "$1")
			p.texts = trio[[]byte]{drawn(section.Data, 'b', "", ""), drawn(section.Data, 'o', "$1", ""), drawn(section.Data, 't', "", "$1")}
			all = append(all, p)
		}
	}
	return all
}

func drawn(picture []byte, version rune, ourText, theirText string) []byte {
	text := []byte{}
	for line := range bytes.Lines(picture) {
		if line[0] == '\n' {
			text = append(text, '\n')
		} else if strings.ContainsRune(whoHas[line[0]], version) {
			text = append(text, line[1:]...)
		}
	}
	return append([]byte{}, theirWords.ReplaceAll(ourWords.ReplaceAll(text, []byte(ourText)), []byte(theirText))...)
}

var savings = map[string]func([]byte) []byte{
	"as written":       slices.Clone[[]byte],
	"CRLF":             func(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")) },
	"byte order mark":  func(text []byte) []byte { return slices.Concat([]byte("\ufeff"), text) },
	"no final newline": func(text []byte) []byte { return bytes.TrimSuffix(text, []byte("\n")) },
}

func TestPictures(t *testing.T) {
	for _, p := range pictures(t) {
		t.Run(p.path+" "+p.title, func(t *testing.T) {
			t.Parallel()
			for _, how := range []string{"as written", "CRLF", "byte order mark", "no final newline"} {
				if p.check(t, how, Options{WithinSymbols: true}); t.Failed() {
					return
				}
			}
			if p.outcome == "merged strictly" {
				p.check(t, "as written", Options{})
			}
		})
	}
}

func (p picture) check(t *testing.T, how string, opt Options) {
	save := savings[how]
	old, a, b := save(p.texts[base]), save(p.texts[ours]), save(p.texts[theirs])
	result, swapped := Files(p.path, old, a, b, opt), Files(p.path, old, b, a, opt)
	got := result.Markers("ours", "theirs")
	switch {
	case swapped.Clean() != result.Clean():
		t.Errorf("%s, %+v: conflicts %q, but swapped %q", how, opt, symbolsIn(result), symbolsIn(swapped))
	case strings.HasPrefix(p.outcome, "merged"):
		if !bytes.Equal(got, save(p.merged)) {
			t.Errorf("%s, %+v: conflicts %q, and\n%s", how, opt, symbolsIn(result), got)
		}
	case result.Clean() || how == "as written" && strings.Join(symbolsIn(result), ", ") != p.outcome:
		t.Errorf("%s, %+v: conflicts %q, want %q\n%s", how, opt, symbolsIn(result), p.outcome, got)
	}
}
