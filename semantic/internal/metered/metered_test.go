package metered

import (
	"strings"
	"sync"
	"testing"

	sitter "github.com/smacker/go-tree-sitter"
	"github.com/smacker/go-tree-sitter/cpp"
)

func TestAParseThatRunsAwayStopsAtItsBudget(t *testing.T) {
	const budget = 4 << 20
	for what, piece := range map[string]string{"ambiguity": "a<a*", "error recovery": "1)b ", "reading ahead": "@/*"} {
		tree, cost := Parse(cpp.GetLanguage(), []byte(strings.Repeat(piece, 200_000)), budget)
		if tree != nil || cost > budget*11/10 {
			t.Errorf("%s cost %d, and gave a tree: %v", what, cost, tree != nil)
		}
	}
}

func TestTheTextAloneDecides(t *testing.T) {
	// Characters of several bytes fall across the ends of chunks.
	src := []byte(strings.Repeat("int größe€(int a) { return a < b; } // 語\n", 200) + "int broken(")
	plain, err := sitter.ParseCtx(t.Context(), src, cpp.GetLanguage())
	if err != nil {
		t.Fatal(err)
	}
	want := plain.String()
	_, cost := Parse(cpp.GetLanguage(), src, 1<<30)
	var parsing sync.WaitGroup
	for range 4 {
		parsing.Go(func() {
			if tree, _ := Parse(cpp.GetLanguage(), src, cost-1); tree != nil {
				t.Error("a budget one short of the cost gave a tree")
			}
			if tree, again := Parse(cpp.GetLanguage(), src, cost); tree == nil || tree.RootNode().String() != want {
				t.Errorf("a budget of the cost, %d, gave another tree or none, for %d", cost, again)
			}
		})
	}
	parsing.Wait()
}
