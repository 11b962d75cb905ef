package query

import (
	"fmt"
	"strings"
	"testing"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
	"github.com/agentmesh/agentmesh/node/internal/fault"
)

func impactOf(t *testing.T, v View, edits *Edits, req *agentmeshv1.ImpactRequest) []string {
	t.Helper()
	response, err := Impact(t.Context(), v, edits, req)
	check(t, err)
	var lines []string
	for _, s := range response.Changed {
		lines = append(lines, "changed "+s.QualifiedName)
	}
	for _, a := range response.Affected {
		lines = append(lines, fmt.Sprintf("%d %s", a.Distance, a.Symbol.QualifiedName))
	}
	for _, s := range response.Tests {
		lines = append(lines, "test "+s.QualifiedName)
	}
	if response.Truncated {
		lines = append(lines, "truncated")
	}
	return lines
}

func TestImpactOfTargets(t *testing.T) {
	v := newView(t, shop)
	tax := []string{"tax"}
	wantEqual(t, "a symbol", impactOf(t, v, nil, &agentmeshv1.ImpactRequest{Targets: tax}),
		"changed tax", "1 Total", "2 Cart.Checkout", "test TestCheckout")
	wantEqual(t, "depth 1", impactOf(t, v, nil, &agentmeshv1.ImpactRequest{Targets: tax, Depth: 1}),
		"changed tax", "1 Total", "test TestCheckout")
	wantEqual(t, "limit 1", impactOf(t, v, nil, &agentmeshv1.ImpactRequest{Targets: tax, Limit: 1}),
		"changed tax", "1 Total", "test TestCheckout", "truncated")
	wantEqual(t, "a file", impactOf(t, v, nil, &agentmeshv1.ImpactRequest{Targets: []string{"price/price.go"}}),
		"changed Total", "changed tax", "1 Cart.Checkout", "test TestCheckout")
}

func TestImpactListsUsesBeforeImports(t *testing.T) {
	v := newView(t, map[string]string{"a.py": "def tax():\n    pass\n", "b.py": "from a import tax\n\ndef total():\n    tax()\n"})
	wantEqual(t, "impact", impactOf(t, v, nil, &agentmeshv1.ImpactRequest{Targets: []string{"a.py::tax"}}), "changed tax", "1 total", "1 <file>")
}

func TestImpactOfADeletion(t *testing.T) {
	edits := &Edits{Base: newView(t, shop).Graph, Paths: []string{"price/price.go"}}
	kept, _, _ := strings.Cut(shop["price/price.go"], "// tax rounds")
	v := newView(t, shopWith(map[string]string{"price/price.go": kept}))
	wantEqual(t, "impact", impactOf(t, v, edits, &agentmeshv1.ImpactRequest{}),
		"changed tax", "1 Total", "2 Cart.Checkout", "test TestCheckout")
}

func TestTargetsMustBeClear(t *testing.T) {
	v := newView(t, shopWith(map[string]string{"old/tax.go": "package old\n\nfunc tax() {}\n"}))
	_, err := Impact(t.Context(), v, nil, &agentmeshv1.ImpactRequest{Targets: []string{"tax"}})
	wantRefusal(t, err, fault.Invalid, "old/tax.go::tax, price/price.go::tax")
	_, err = Impact(t.Context(), v, nil, &agentmeshv1.ImpactRequest{Targets: []string{"BasketTotal"}})
	wantRefusal(t, err, fault.NotFound, "the nearest are price/price.go::Total")
	_, err = Impact(t.Context(), v, nil, &agentmeshv1.ImpactRequest{})
	wantRefusal(t, err, fault.Invalid, "name a symbol")
}

func TestRequiredNamesAreNoNamesakes(t *testing.T) {
	files := map[string]string{
		"lib/check.js": "function isBlob() {}\nfunction _isValid() {}\nmodule.exports = { isBlob, isValid: _isValid };\n",
		"use.js":       "const { isBlob, isValid } = require('./lib/check');\nfunction send() { isBlob(); }\nfunction read() { isValid(); }\n",
	}
	v := newView(t, files)
	wantEqual(t, "a function", impactOf(t, v, nil, &agentmeshv1.ImpactRequest{Targets: []string{"isBlob"}, Depth: 1}),
		"changed isBlob", "1 send", "1 exports", "1 isBlob")
	wantEqual(t, "a renamed export", impactOf(t, v, nil, &agentmeshv1.ImpactRequest{Targets: []string{"isValid"}}),
		"changed exports.isValid", "1 read", "1 isValid")
	for i := range 100 {
		files[fmt.Sprintf("f%d.js", i)] = "const { isBlob } = require('./lib/check');\n"
	}
	if s, err := newView(t, files).symbolNamed("isBlob"); err != nil || s.Path != "lib/check.js" {
		t.Errorf("among many imports: got %s, %v", s.Path, err)
	}
}

func TestRelianceKeepsOnlyWhatTheEditsUse(t *testing.T) {
	edits := Edits{Base: newView(t, shop).Graph, Paths: []string{"cart/cart.go"}}
	v := newView(t, shopWith(map[string]string{"cart/cart.go": strings.Replace(shop["cart/cart.go"], "return ", "return 1 + ", 1)}))
	changes := RelianceOf(v.Graph, edits).Touched(&dkodv1.WatchEvent{SymbolChanges: []*dkodv1.SymbolChangeDetail{
		{FilePath: "price/price.go", SymbolName: "tax"},
		{FilePath: "price/price.go", SymbolName: "Total"},
		{FilePath: "other/price.go", SymbolName: "Total"},
	}})
	if len(changes) != 1 || changes[0].Symbol.SymbolName != "Total" {
		t.Fatalf("the changes are %v", changes)
	}
	wantEqual(t, "users", changes[0].UsedBy, "cart/cart.go::Cart.Checkout")
}

// An agent runs the tests that Impact lists, so a list that is not marked as cut must be whole.
func TestImpactFindsEveryTest(t *testing.T) {
	files := map[string]string{"go.mod": "module m\n", "core.go": "package m\n\nfunc Core() {}\n"}
	for i := range 300 {
		files[fmt.Sprintf("f%d_test.go", i)] = fmt.Sprintf("package m\n\nfunc Test%d(t *testing.T) { Core() }\n", i)
	}
	response, err := Impact(t.Context(), newView(t, files), nil, &agentmeshv1.ImpactRequest{Targets: []string{"Core"}, Limit: 300})
	check(t, err)
	if len(response.Tests) != 300 || response.Truncated {
		t.Errorf("%d tests of 300, truncated %v", len(response.Tests), response.Truncated)
	}
}
