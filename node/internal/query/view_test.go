package query

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/search"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

func contentOf(tree gitobj.Tree) search.Content {
	return func(blob [20]byte) ([]byte, error) { return tree.Blob(blob) }
}

func viewOf(tree gitobj.Tree) (View, error) {
	var files []graph.File
	err := tree.Walk("", func(path string, entry gitobj.Entry) error {
		file, err := state.GraphFile(syntax.ExtractorVersion, tree, path, entry)
		files = append(files, file)
		return err
	})
	if err != nil {
		return View{}, err
	}
	index, err := search.New(files, contentOf(tree))
	return View{Tree: tree, Graph: graph.New(files), Index: index}, err
}

func newView(t testing.TB, files map[string]string) View {
	t.Helper()
	v, err := viewOf(gitobj.MemoryTree(files))
	check(t, err)
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, err error, kind fault.Kind, text string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v of kind %d, want kind %d with %q", err, fault.KindOf(err), kind, text)
	}
}

// shop has a chain of calls, Checkout to Total to tax, and a test of its top.
var shop = map[string]string{
	"go.mod": "module example.com/shop\n\nrequire github.com/acme/money v1.2.3\n",
	"price/price.go": `package price

import "github.com/acme/money"

// Total adds up a basket.
func Total(items []int) int { return tax(len(items)) }

// tax rounds the levy on an amount.
func tax(amount int) int { return money.Round(amount) }
`,
	"cart/cart.go": `package cart

import "example.com/shop/price"

// Cart holds what a customer picked.
type Cart struct {
	items []int
}

// Checkout charges the customer.
func (c *Cart) Checkout() int { return price.Total(c.items) }
`,
	"cart/cart_test.go": "package cart\n\nfunc TestCheckout(t *testing.T) { (&Cart{}).Checkout() }\n",
	"notes.txt":         "one\ntwo\nthree",
}

var (
	totalID    = graph.SymbolID("price/price.go", "Total")
	taxID      = graph.SymbolID("price/price.go", "tax")
	checkoutID = graph.SymbolID("cart/cart.go", "Cart.Checkout")
	testID     = graph.SymbolID("cart/cart_test.go", "TestCheckout")
)

func shopWith(changes map[string]string) map[string]string {
	files := maps.Clone(shop)
	maps.Copy(files, changes)
	return files
}

func wantEqual[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// wantSendable fails for a reply that gRPC would not carry.
func wantSendable(t *testing.T, reply proto.Message) {
	t.Helper()
	encoded, err := proto.Marshal(reply)
	if err != nil || len(encoded) >= 4<<20 {
		t.Fatalf("the reply has %d bytes, and the error %v", len(encoded), err)
	}
}
