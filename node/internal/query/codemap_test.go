package query

import (
	"fmt"
	"strings"
	"testing"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	"github.com/agentmesh/agentmesh/node/internal/fault"
)

func TestCodeMap(t *testing.T) {
	v := newView(t, shop)
	const price = "price/ (1 file)\n  price.go: Total, tax\n"
	for folder, want := range map[string]string{
		"":         "./ (5 files)\n  go.mod\n  notes.txt\ncart/ (2 files)\n  cart.go: Cart, Cart.Checkout\n  cart_test.go\n" + price,
		"./price/": price,
	} {
		response, err := CodeMap(t.Context(), v, &agentmeshv1.CodeMapRequest{Folder: folder})
		check(t, err)
		if response.Text != want {
			t.Errorf("the map of %q is\n%s\nwant\n%s", folder, response.Text, want)
		}
	}
	_, err := CodeMap(t.Context(), v, &agentmeshv1.CodeMapRequest{Folder: "nowhere"})
	wantRefusal(t, err, fault.NotFound, "no folder")
	_, err = CodeMap(t.Context(), v, &agentmeshv1.CodeMapRequest{Folder: "go.mod"})
	wantRefusal(t, err, fault.Invalid, "is a file")
	_, err = CodeMap(t.Context(), v, &agentmeshv1.CodeMapRequest{MaxTokens: 49})
	wantRefusal(t, err, fault.Invalid, "at least 50")
}

func TestCodeMapFillsItsBudgetWithWhatIsUsedMost(t *testing.T) {
	files := map[string]string{"go.mod": "module m\n", "zz/core.go": "package zz\n\nfunc Unused() {}\n\nfunc Core() {}\n"}
	for i := range 100 {
		files[fmt.Sprintf("p%d/é.go", i)] = fmt.Sprintf("package p\n\nimport \"m/zz\"\n\nfunc Leaf%d() { zz.Core() }\n", i)
	}
	v := newView(t, files)
	for budget := uint32(smallestMap); budget < 600; budget += 17 {
		response, err := CodeMap(t.Context(), v, &agentmeshv1.CodeMapRequest{MaxTokens: budget})
		check(t, err)
		if size := uint32(len(response.Text)); size > 4*budget || size < 4*budget-40 || !strings.Contains(response.Text, "core.go: Core") {
			t.Fatalf("budget %d gave %d bytes:\n%s", budget, size, response.Text)
		}
	}
}
