package query

import (
	"fmt"
	"strings"
	"testing"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/semantic/graph"
)

func ask(t *testing.T, v View, req *dkodv1.ContextRequest) *dkodv1.ContextResponse {
	t.Helper()
	response, err := Context(t.Context(), v, req)
	check(t, err)
	wantSendable(t, response)
	return response
}

func TestContextDepths(t *testing.T) {
	v := newView(t, shop)
	const question = "how is a basket added up?"

	best := ask(t, v, &dkodv1.ContextRequest{Query: question}).Symbols[0]
	if best.Symbol.Id != totalID || best.Source != nil || best.CallerIds != nil || best.TestSymbolIds != nil {
		t.Errorf("signatures gave %v", best)
	}

	best = ask(t, v, &dkodv1.ContextRequest{Query: question, Depth: dkodv1.ContextDepth_FULL}).Symbols[0]
	const source = "// Total adds up a basket.\nfunc Total(items []int) int { return tax(len(items)) }"
	if best.GetSource() != source || shop["price/price.go"][best.Symbol.StartByte:best.Symbol.EndByte] != source || best.CallerIds != nil {
		t.Errorf("full gave %v", best)
	}

	response := ask(t, v, &dkodv1.ContextRequest{Query: totalID, Depth: dkodv1.ContextDepth_CALL_GRAPH})
	wantEqual(t, "callers", response.Symbols[0].CallerIds, checkoutID)
	wantEqual(t, "callees", response.Symbols[0].CalleeIds, taxID)
	var edges []string
	for _, edge := range response.CallGraph {
		edges = append(edges, edge.CallerId+" "+edge.Kind+" "+edge.CalleeId)
	}
	wantEqual(t, "edges", edges, checkoutID+" direct_call "+totalID, totalID+" direct_call "+taxID)
}

func TestContextTestsAndDependencies(t *testing.T) {
	response := ask(t, newView(t, shop), &dkodv1.ContextRequest{Query: "price.tax", IncludeTests: true, IncludeDependencies: true})
	wantEqual(t, "tests through two callers", response.Symbols[0].TestSymbolIds, testID)
	if len(response.Dependencies) != 1 {
		t.Fatalf("dependencies: %v", response.Dependencies)
	}
	d := response.Dependencies[0]
	wantEqual(t, "dependency", append([]string{d.Package, d.VersionReq}, d.UsedBySymbolIds...), "github.com/acme/money", "v1.2.3", taxID)
}

func TestContextNamesAMembersParent(t *testing.T) {
	got := ask(t, newView(t, shop), &dkodv1.ContextRequest{Query: "Cart.items"}).Symbols[0].Symbol.GetParentId()
	if want := graph.SymbolID("cart/cart.go", "Cart"); got != want {
		t.Errorf("the parent is %q, want %q", got, want)
	}
}

func TestBudgetHoldsAndSourcesStayWhole(t *testing.T) {
	var file strings.Builder
	for i := range 30 {
		fmt.Fprintf(&file, "def refund_%d():\n    return '%s'\n\n", i, strings.Repeat("é", i*37%200))
	}
	v := newView(t, map[string]string{"a.py": file.String()})
	omitted, whole := 0, 0
	for budget := uint32(1); budget < 2000; budget += 13 {
		response := ask(t, v, &dkodv1.ContextRequest{Query: "refunds", Depth: dkodv1.ContextDepth_FULL, MaxTokens: budget})
		size := 0
		for _, result := range response.Symbols {
			size += len(result.Symbol.Name) + len(result.Symbol.Signature) + len(result.GetSource())
			if result.Source == nil {
				omitted++
				continue
			}
			if whole++; *result.Source != file.String()[result.Symbol.StartByte:result.Symbol.EndByte] {
				t.Fatalf("budget %d: the source of %s is %q", budget, result.Symbol.Name, *result.Source)
			}
		}
		if response.EstimatedTokens > budget || size > 4*int(response.EstimatedTokens) {
			t.Fatalf("budget %d: %d bytes, estimated as %d tokens", budget, size, response.EstimatedTokens)
		}
	}
	if omitted == 0 || whole == 0 {
		t.Errorf("%d sources were left out and %d given, want some of each", omitted, whole)
	}
}

func TestDocCommentsFitTheBudgetToo(t *testing.T) {
	const summary = "Refund gives money back."
	details := strings.Repeat("It has many rules. ", 20) + "Read them."
	v := newView(t, map[string]string{"a.go": "package a\n\n// " + summary + "\n// " + details + "\nfunc Refund() {}\n"})
	for budget, want := range map[uint32]string{8: "", 20: summary, 200: summary + "\n" + details, 0: summary + "\n" + details} {
		got := ask(t, v, &dkodv1.ContextRequest{Query: "Refund", MaxTokens: budget}).Symbols[0].Symbol.GetDocComment()
		if got != want {
			t.Errorf("budget %d: the doc comment is %q, want %q", budget, got, want)
		}
	}
}

func TestContextFitsTheWire(t *testing.T) {
	files := map[string]string{"caf\xe9.py": "def refund():\n    '''caf\xe9'''\n"}
	for i := range 12 {
		files[fmt.Sprintf("%d.py", i)] = "def refund():\n    return '" + strings.Repeat("x", 400_000) + "'\n"
	}
	response := ask(t, newView(t, files), &dkodv1.ContextRequest{Query: "refund", Depth: dkodv1.ContextDepth_FULL})
	if len(response.Symbols) != len(files) {
		t.Errorf("%d results, want %d", len(response.Symbols), len(files))
	}
}

func TestFindContextDescribesWhatItMentions(t *testing.T) {
	v := newView(t, shop)
	response, err := FindContext(t.Context(), v, &agentmeshv1.FindContextRequest{Query: "Total", Limit: 1, Depth: dkodv1.ContextDepth_CALL_GRAPH, IncludeTests: true})
	check(t, err)
	var places []string
	for _, s := range response.Symbols {
		places = append(places, fmt.Sprintf("%s:%d", s.QualifiedName, s.Line))
	}
	wantEqual(t, "symbols", places, "Total:5", "Cart.Checkout:10", "tax:8", "TestCheckout:3")

	_, err = FindContext(t.Context(), v, &agentmeshv1.FindContextRequest{Query: "Total", Limit: 201})
	wantRefusal(t, err, fault.Invalid, "at most 200")
}
