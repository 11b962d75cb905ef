package syntax

import (
	"slices"
	"strings"
	"testing"
)

const counter = "<script lang=\"ts\">\n  import { a } from './a';\n\n  function one(): number {\n    return 1;\n  }\n\n  const two = 2;\n</script>\n\n<p>{one()}</p>\n"

func TestAComponentIsASymbolAroundThoseOfItsScripts(t *testing.T) {
	for _, src := range []string{counter, "\ufeff" + strings.ReplaceAll(counter, "\n", "\r\n")} {
		facts := Extract("ui/Counter.svelte", []byte(src))
		one, _ := facts.Find("one")
		if own := facts.Symbols[0]; len(facts.Symbols) != 3 || own.Name != "Counter" || own.End != len(src) || one.Line != 4 || one.Parent != 0 || facts.Refs.Partial {
			t.Errorf("got %+v", facts.Symbols)
		}
		for old, changed := range map[string]string{"<p>": "Counter", "return 1": "one"} {
			after := Extract("ui/Counter.svelte", []byte(strings.Replace(src, old, old+"0", 1)))
			if got := Diff(facts, after); len(got) != 1 || got[0].QualifiedName != changed {
				t.Errorf("an edit of %q changes %v", old, got)
			}
		}
	}
}

func TestEditsOfAComponentStayInItsScript(t *testing.T) {
	const path = "Counter.svelte"
	src := []byte(counter)
	check := func(got []byte, err error) func(old, text string) {
		return func(old, text string) {
			t.Helper()
			if want := strings.Replace(counter, old, text, 1); err != nil || string(got) != want {
				t.Errorf("got %q, %v\nwant %q", got, err, want)
			}
		}
	}
	check(ReplaceSymbol(path, src, "one", []byte("function one() {\n  return 3;\n}")))("(): number {\n    return 1", "() {\n    return 3")
	check(RemoveSymbol(path, src, "two"))("\n\n  const two = 2;", "")
	check(AddSymbol(path, src, "three", []byte("const three = 3;")))("= 2;", "= 2;\n\n  const three = 3;")
	check(AddImport(path, src, "import b from './b';"))("'./a';", "'./a';\n  import b from './b';")
	if _, err := RemoveSymbol(path, src, "Counter"); err == nil {
		t.Error("the component was removed from itself")
	}
	if !IsWholeFile(path, src, "one", src) || !IsWholeFile(path, src, "Counter", []byte("Hello")) || IsWholeFile(path, src, "one", []byte("function one() {}")) {
		t.Error("a whole component is not told from a symbol")
	}
}

func FuzzComponent(f *testing.F) {
	languages := []Language{vue, svelte, astro, mdx}
	for _, src := range []string{counter, "", "---\nconst a = 1\n---\n<A {a}/><script src=a />", "import a from 'a'\n\n```\n{", "<!--<script", "<a :b='{{", "<script>a(</script><script"} {
		for i := range languages {
			f.Add(uint8(i), src)
		}
	}
	f.Fuzz(func(t *testing.T, language uint8, src string) {
		facts := Extract("A."+string(languages[int(language)%len(languages)]), []byte(src))
		if facts == nil {
			if len(src) < 1000 && !strings.Contains(src, "\x00") {
				t.Fatal("no facts")
			}
			return
		}
		if _, err := DecodeFacts(facts.Encode()); err != nil || len(facts.Refs.Exprs) == 0 {
			t.Fatalf("the facts are unsound: %v", err)
		}
		if !slices.IsSortedFunc(facts.Symbols, func(a, b Symbol) int { return a.Start - b.Start }) {
			t.Fatalf("the symbols are out of order: %+v", facts.Symbols)
		}
	})
}
