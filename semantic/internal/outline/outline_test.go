package outline

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var (
	update = flag.Bool("update", false, "rewrite the expected outlines")
	long   = flag.Bool("long", false, "outline many more damaged files")
)

// samples maps a file name to realistic code, for every language.
func samples(t testing.TB) map[string][]byte {
	t.Helper()
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil {
		t.Fatal(err)
	}
	texts := map[string][]byte{}
	for _, path := range paths {
		if texts[strings.TrimSuffix(filepath.Base(path), ".txt")], err = os.ReadFile(path); err != nil {
			t.Fatal(err)
		}
	}
	return texts
}

func describeOutline(o *Outline, nodes []*Node, indent string, out *bytes.Buffer) {
	roles := map[Role]string{Statement: "statement", Note: "note", Label: "label", Item: "item", Preamble: "preamble", Import: "import", Group: "group"}
	for _, n := range nodes {
		fmt.Fprintf(out, "%s%d-%d %s%s", indent, LineAt(o.Source, n.Start), LineAt(o.Source, n.End), roles[n.Role], n.Kind)
		for _, detail := range []struct {
			text  string
			shown bool
		}{
			{strings.Join(append([]string{n.Qualified}, n.AlsoQualified...), " "), n.Qualified != ""},
			{"key=" + n.Key, n.Key != n.Name || n.Role != Definition && n.Key != ""},
			{"binds=" + n.Binds, n.Binds != ""},
			{"ordered", n.Ordered && n.Role != Statement},
			{"listed", n.Listed},
		} {
			if detail.shown {
				out.WriteString(" " + detail.text)
			}
		}
		out.WriteByte('\n')
		describeOutline(o, n.Children(), indent+"  ", out)
	}
}

func TestOutlinesOfRealisticCode(t *testing.T) {
	covered := map[string]bool{}
	for name, src := range samples(t) {
		covered[LanguageOf(name).Name] = true
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := parse(LanguageOf(name), src, Trees{})
			if o.Problem != nil {
				t.Errorf("does not parse: %+v", o.Problem)
			}
			var got bytes.Buffer
			describeOutline(o, o.Root.Children(), "", &got)
			expected := filepath.Join("testdata", name+".outline")
			if *update {
				if err := os.WriteFile(expected, got.Bytes(), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want, err := os.ReadFile(expected); err != nil || !bytes.Equal(got.Bytes(), want) {
				t.Errorf("differs from %s (%v):\n%s", expected, err, &got)
			}
		})
	}
	for _, language := range table() {
		if !covered[language.Name] {
			t.Errorf("no sample in %s", language.Name)
		}
	}
}
