package cst

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	sitter "github.com/smacker/go-tree-sitter"
	"github.com/smacker/go-tree-sitter/cpp"
)

var grammar = NewGrammar(cpp.GetLanguage())

// described lists a tree's nodes. A made-up node or an error shows in each node above it.
func described(t *Tree) (lines []string) {
	t.Root().Walk(func(n Node) bool {
		lines = append(lines, fmt.Sprint(n.Kind(), n.Field(), n.Start(), n.End(), n.IsNamed(), n.IsMissing(), n.HasError(), len(slices.Collect(n.Children()))))
		return true
	})
	return lines
}

// describedByBinding is described by the binding's own calls, which also holds our copies of C's declarations to the real ones.
func describedByBinding(cursor *sitter.TreeCursor) []string {
	n, field := cursor.CurrentNode(), ""
	if n.IsNamed() {
		field = cursor.CurrentFieldName()
	}
	lines := []string{fmt.Sprint(n.Type(), field, n.StartByte(), n.EndByte(), n.IsNamed(), n.IsMissing(), n.HasError(), n.ChildCount())}
	if cursor.GoToFirstChild() {
		for more := true; more; more = cursor.GoToNextSibling() {
			lines = append(lines, describedByBinding(cursor)...)
		}
		cursor.GoToParent()
	}
	return lines
}

func TestAQueryMatchesOnlyAtTheNodeThatIsAsked(t *testing.T) {
	src := []byte("struct a { struct b {} x; }; struct c {};")
	query, err := NewQuery(grammar, []byte(`((struct_specifier name: (_) @name) (#not-match? @name "c"))`))
	if err != nil {
		t.Fatal(err)
	}
	tree, _ := Parse(grammar, src, 1<<20)
	defer tree.Close()
	var names []string
	for n := range tree.Root().Children() {
		query.MatchesAt(n, src, func(_ int, captures []Capture) {
			names = append(names, string(src[captures[0].Node.Start():captures[0].Node.End()]))
		})
	}
	if !slices.Equal(names, []string{"a"}) {
		t.Errorf("matched %v", names)
	}
}

func TestAParseThatRunsAwayStopsAtItsBudget(t *testing.T) {
	const budget = 4 << 20
	for what, piece := range map[string]string{"ambiguity": "a<a*", "error recovery": "1)b ", "reading ahead": "@/*"} {
		tree, cost := Parse(grammar, []byte(strings.Repeat(piece, 200_000)), budget)
		if tree != nil || cost > budget*11/10 {
			t.Errorf("%s cost %d, and gave a tree: %v", what, cost, tree != nil)
		}
	}
}

func TestTheTextAloneDecides(t *testing.T) {
	// Characters of several bytes fall across the ends of chunks.
	src := []byte(strings.Repeat("int größe€(int a) { return a < b; } // 語\n", 200) + "int a = 1 int broken(")
	plain, err := sitter.ParseCtx(t.Context(), src, cpp.GetLanguage())
	if err != nil {
		t.Fatal(err)
	}
	want := describedByBinding(sitter.NewTreeCursor(plain))
	_, cost := Parse(grammar, src, 1<<30)
	var parsing sync.WaitGroup
	for range 4 {
		parsing.Go(func() {
			if tree, _ := Parse(grammar, src, cost-1); tree != nil {
				t.Error("a budget one short of the cost gave a tree")
			}
			if tree, again := Parse(grammar, src, cost); tree == nil || !slices.Equal(described(tree), want) {
				t.Errorf("a budget of the cost, %d, gave another tree or none, for %d", cost, again)
			}
		})
	}
	parsing.Wait()
}
