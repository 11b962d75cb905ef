package syntax

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// Each symbol of a sample in each language gets a line of nonsense before it, which no other symbol may notice.
func TestNonsenseCostsNoOtherSymbol(t *testing.T) {
	paths, _ := filepath.Glob("../internal/outline/testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("no samples")
	}
	nonsense := []string{"novel ^^ ( thing", "a ]] => => b;", "novel ) thing ( ["}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".txt")
		src, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if outline.LanguageOf(name).Data {
			continue
		}
		want := Extract(name, src).Symbols
		for i, s := range want {
			line := outline.LineStart(src, s.Start)
			indent := string(src[line:s.Start])
			if strings.TrimSpace(indent) != "" {
				continue
			}
			damaged := slices.Concat(src[:line], []byte(indent+nonsense[i%len(nonsense)]+"\n"), src[line:])
			facts := Extract(name, damaged)
			for _, other := range want {
				if !slices.ContainsFunc(facts.Symbols, func(got Symbol) bool { return got.QualifiedName == other.QualifiedName && got.Kind == other.Kind }) {
					t.Errorf("%s: %q before %s costs %s", name, nonsense[i%len(nonsense)], s.QualifiedName, other.QualifiedName)
					break
				}
			}
			if facts.Refs.Unreliable() && facts.Language != "c" && facts.Language != "cpp" {
				t.Errorf("%s: %q before %s makes the whole file unreliable", name, nonsense[i%len(nonsense)], s.QualifiedName)
			}
		}
	}
}

func TestAnEditKeepsTheTextThatDoesNotParse(t *testing.T) {
	const (
		first = "def first():\n    pass\n\n"
		odd   = "novel ( thing\n\n"
		last  = "def last():\n    a = 1\n    b = [a?.c,\n"
		after = "\ndef after():\n    pass\n"
	)
	src := []byte(first + odd + last + after)
	if got, err := RemoveSymbol("a.py", src, "first"); err != nil || string(got) != odd+last+after {
		t.Errorf("removing its neighbour gives %q, %v", got, err)
	}
	if got, err := ReplaceSymbol("a.py", src, "last", []byte("def last(): pass")); err != nil || string(got) != first+odd+"def last(): pass\n"+after {
		t.Errorf("replacing the function that ends in it gives %q, %v", got, err)
	}
}

func TestAHeaderKeepsTheDeclarationsThatHoldAMacro(t *testing.T) {
	const header = "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\nAPI int open_it (const char *name,\n    int mode);\nAPI int close_it (void);\n\n#ifdef __cplusplus\n}\n#endif\n"
	facts := Extract("a.h", []byte(header))
	for _, name := range []string{"open_it", "close_it"} {
		if _, err := facts.Find(name); err != nil {
			t.Error(err)
		}
	}
}
