package syntax

import (
	"bytes"
	"go/build"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// factsAfter extracts a text once another version has been parsed, and counts the bodies that were not parsed again.
func factsAfter(earlier, text []byte) (facts []byte, reused int) {
	language := outline.LanguageOf("a.go")
	outline.Of(language, earlier)
	facts = Extract("a.go", text).Encode()
	outline.Parse(language, text, outline.Trees{Go: func(_ *outline.Outline, file outline.GoFile) { reused = len(file.Bodies) }})
	return facts, reused
}

func TestBodiesThatWereParsedBeforeGiveTheSameFacts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	insertions := []string{"\n", "\tuse(it)\n", "`\n", "/*\n", "}\n", "func added() {\n", "// A comment.\n"}
	reused := 0
	for _, name := range []string{"bufio/bufio.go", "sort/search.go", "path/match.go", "go/format/format_test.go", "text/tabwriter/tabwriter.go", "slices/iter.go"} {
		src, err := os.ReadFile(filepath.Join(build.Default.GOROOT, "src", name))
		if err != nil {
			t.Fatal(err)
		}
		for _, src := range [][]byte{src, bytes.ReplaceAll(src, []byte("\n"), []byte("\r\n"))} {
			lines := bytes.SplitAfter(src, []byte("\n"))
			// The expected facts come first, while no body of this file is known. The last byte keeps the two texts apart.
			var texts, want [][]byte
			for range 20 {
				text := slices.Concat(slices.Insert(slices.Clone(lines), random.IntN(len(lines)), []byte(insertions[random.IntN(len(insertions))]))...)
				texts, want = append(texts, append(slices.Clip(text), ' ')), append(want, Extract("a.go", append(text, '\t')).Encode())
			}
			for i, text := range texts {
				got, count := factsAfter(src, text)
				// A broken text may end in a symbol that runs to the last byte.
				if reused += count; count > 0 && !bytes.Equal(got, want[i]) {
					t.Fatalf("%s, edit %d: the facts differ", name, i)
				}
				if count > 0 && Check("a.go", text) != nil {
					t.Fatalf("%s, edit %d: bodies were reused in a broken text", name, i)
				}
			}
		}
	}
	if reused == 0 {
		t.Error("no body was reused")
	}
}

func TestAKnownBodyInsideAStringIsNotTakenForOne(t *testing.T) {
	const function = "\nfunc Quoted() {\n\tcalledFromQuoted()\n}\n"
	text := []byte("package a\n\nconst source = `" + function + "`\n")
	if _, reused := factsAfter([]byte("package a\n"+function), text); reused != 0 {
		t.Errorf("%d bodies were reused", reused)
	}
	if _, reused := factsAfter(nil, []byte("package b\n"+function)); reused != 1 {
		t.Errorf("outside a string, %d bodies were reused", reused)
	}
}
