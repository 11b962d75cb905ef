package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

var queriedShop = map[string]string{
	policyPath: structural,
	"go.mod":   "module example.com/shop\n\nrequire github.com/acme/money v1.2.3\n",
	"price/price.go": `package price

import "github.com/acme/money"

// Total adds up a basket.
func Total(items []int) int { return money.Round(tax(len(items))) }

func tax(amount int) int { return amount / 5 }
`,
	"cart/cart.go": `package cart

import "example.com/shop/price"

type Cart struct {
	items []int
}

// Checkout charges the customer.
func (c *Cart) Checkout() int { return price.Total(c.items) }
`,
	"cart/cart_test.go": "package cart\n\nfunc TestCheckout(t *testing.T) { (&Cart{}).Checkout() }\n",
}

func wantOutput(t *testing.T, r result, want string) {
	t.Helper()
	if got := r.ok(t); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestQueries(t *testing.T) {
	t.Parallel()
	p := startNode(t, writeProject(t, queriedShop))
	t.Run("commands", func(t *testing.T) { testQueryCommands(t, p) })
	t.Run("refusals", func(t *testing.T) { testQueryRefusals(t, p) })
	t.Run("own edits", func(t *testing.T) { testQueriesSeeOwnEdits(t, p) })
	t.Run("watch and history", func(t *testing.T) { testDependencyWatchAndHistory(t, p) })
	t.Run("agents' text", func(t *testing.T) { testQueriesSpellOutControls(t, p) })
}

func testQueryCommands(t *testing.T, p *process) {
	wantOutput(t, p.run("context", "how is a basket added up?", "--depth", "call_graph", "--tests", "--dependencies", "--limit", "1"),
		`price/price.go:5  Total (function)
    // Total adds up a basket.
    func Total(items []int) int { return money.Round(tax(len(items))) }
  caller  cart/cart.go:9  Cart.Checkout
  callee  price/price.go:8  tax
  test    cart/cart_test.go:3  TestCheckout
  needs   github.com/acme/money v1.2.3
`)
	issue := func(cmd *exec.Cmd) {
		cmd.Stdin = strings.NewReader("It crashes in the caf\xe9\n\npanic: oops\n\t/build/price/price.go:8 +0x1d\n")
	}
	wantText(t, run(t, issue, "context", "-", "--limit", "1", "--data", p.dir).ok(t), "price/price.go:8  tax")
	wantOutput(t, p.run("grep", "-EiC1", "^TYPE|^.items|^package", "cart", "!*_test.go"),
		"cart/cart.go:1:package cart\ncart/cart.go-2-\n--\ncart/cart.go-4-\ncart/cart.go:5:type Cart struct {\ncart/cart.go:6:\titems []int\ncart/cart.go-7-}\n")
	wantText(t, p.run("outline", "cart/cart.go").ok(t), "5-7         type Cart struct", "6-6           items []int", "9-10        func (c *Cart) Checkout() int")
	wantOutput(t, p.run("lines", "cart/cart.go", "5-6"), "type Cart struct {\n\titems []int\n")
	wantOutput(t, p.run("map", "price"), "price/ (1 file)\n  price.go: Total, tax\n")
	wantOutput(t, p.run("impact", "tax"), `Changed (1)
  price/price.go:8  tax
Affected (2)
  price/price.go:5  Total uses tax
  cart/cart.go:9  Cart.Checkout uses Total
Tests (1)
  cart/cart_test.go:3  TestCheckout
`)

	var found struct {
		Matches []struct {
			Line   int
			Symbol string
		}
	}
	check(t, json.Unmarshal([]byte(p.run("grep", "price.Total", "--json").ok(t)), &found))
	if len(found.Matches) != 1 || found.Matches[0].Line != 10 || found.Matches[0].Symbol != "Cart.Checkout" {
		t.Errorf("grep --json gave %+v", found)
	}
}

func testQueryRefusals(t *testing.T, p *process) {
	p.run("grep", "zyzzyva").fails(t, 1)
	p.run("context", "zyzzyva").fails(t, 1, "No symbol matches")
	p.run("grep", "-E", "(").fails(t, 2, "missing closing )")
	p.run("grep", "caf\xe9").fails(t, 2, "is not UTF-8")
	p.run("lines", "cart/cart.go", "x").fails(t, 2, "not a range of lines")
	p.run("history", "BasketTotal").fails(t, 2, "the nearest are price/price.go::Total")
	p.run("map", "--codebase", "other").fails(t, 2, "there is no codebase")

	stranger, err := client.Dial(client.Config{Addr: p.info.GRPC})
	check(t, err)
	defer stranger.Close()
	_, err = stranger.Code("").Lines(t.Context(), "go.mod", 0, 0)
	wantCode(t, err, codes.Unauthenticated)
}

func testQueriesSeeOwnEdits(t *testing.T, p *process) {
	author, other := p.agentOn(t, "", "author"), p.agentOn(t, "", "other")
	finds := func(a agent) bool {
		reply, err := a.Context(t.Context(), &dkodv1.ContextRequest{Query: "give money back to customers"})
		check(t, err)
		return len(reply.Symbols) > 0 && reply.Symbols[0].Symbol.Name == "Refund"
	}
	author.write("cart/refund.go", "package cart\n\n// Refund gives a customer their money back.\nfunc Refund() {}\n")
	if !finds(author) || finds(other) {
		t.Error("an edit must be found by its own session alone")
	}
	wantOutput(t, p.run("grep", "func Refund", "--session", author.ID), "cart/refund.go:4:func Refund() {}\n")
	p.run("grep", "func Refund").fails(t, 1)

	author.land()
	if finds(other) || !finds(p.agentOn(t, "", "later")) {
		t.Error("a landing must be found by later sessions, and not by one on an earlier version")
	}
	p.run("grep", "func Refund").ok(t)
}

func testDependencyWatchAndHistory(t *testing.T, p *process) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	user, changer := p.agentOn(t, "", "user"), p.agentOn(t, "", "changer")
	filtered, err := user.Watch(ctx, "dependencies")
	check(t, err)
	watch := command(ctx, "watch-dependencies", "--session", user.ID, "--data", p.dir)
	output, err := watch.StdoutPipe()
	check(t, err)
	watch.Stderr = watch.Stdout
	check(t, watch.Start())
	lines := bufio.NewScanner(output)
	nextLine := func() string {
		lines.Scan()
		return lines.Text()
	}
	wantText(t, nextLine(), "Watching")

	// The edit comes after the watches began, and tax is no direct dependency of it.
	user.edit("cart/cart.go", "return price", "return 1 + price")
	wantText(t, p.run("impact", "--session", user.ID).ok(t), "Changed (1)\n  cart/cart.go:9  Cart.Checkout", "TestCheckout")
	changer.edit("price/price.go", "/ 5", "/ 4")
	changer.land()
	changer.land(&dkodv1.Change{
		Type: dkodv1.ChangeType_MODIFY_FUNCTION, FilePath: "price/price.go", SymbolName: "Total",
		NewSource: "func Total(items []int) int { return money.Round(len(items)) }", Rationale: "prices now include tax",
	})
	for line := ""; !strings.HasPrefix(line, "changeset.merged") && !t.Failed(); {
		line = nextLine()
		wantText(t, line, "changer modified price/price.go::Total, used by cart/cart.go::Cart.Checkout")
	}
	check(t, watch.Process.Signal(syscall.SIGINT))
	check(t, watch.Wait())
	for event, err := range filtered {
		check(t, err)
		wantText(t, strings.Join(event.AffectedSymbols, " "), "Total")
		if event.EventType == "changeset.merged" {
			break
		}
	}

	history := p.run("history", "Total").ok(t)
	want := regexp.MustCompile(`^v\d  20\d\d-\S+Z  modified  price/price.go::Total
    Agent: changer
    Intent: the work of changer
    Rationale: prices now include tax
v1  20\d\d-\S+Z  imported  price/price.go::Total
`)
	if !want.MatchString(history) {
		t.Errorf("the history is:\n%s", history)
	}
}

func testQueriesSpellOutControls(t *testing.T, p *process) {
	const path, source = "odd\x1b[2J.py", "def oddity(clear='\x1b[2J'):\r\n    pass\r\n"
	a := p.agentOn(t, "", "odd\x1b[2J")
	a.write(path, source)
	a.land()
	for _, args := range [][]string{
		{"context", "oddity", "--depth", "full"}, {"grep", "oddity"}, {"outline", path}, {"map"}, {"history", "oddity"}, {"impact", "oddity"}, {"history", "odd_oddity"},
	} {
		r := p.run(args...)
		if text := r.stdout + r.stderr; strings.ContainsAny(text, "\x1b\r") || !strings.Contains(text, `\x1b[2J`) {
			t.Errorf("%s printed %q", args[0], text)
		}
	}
	wantOutput(t, p.run("lines", path), source)
	wantText(t, p.run("show").ok(t), "Evidence: structural", "syntax: passed")
}

func TestJavaScriptAsPeopleWriteIt(t *testing.T) {
	t.Parallel()
	p := startNode(t, writeProject(t, map[string]string{
		policyPath:        structural,
		"package.json":    `{"name": "web", "imports": {"#lib/*": "./lib/*.js"}}`,
		"lib/response.js": "var res = module.exports = {};\n\n/** Sets a cookie. */\nres.cookie = function (name) {};\n",
		"Login.vue":       "<script setup>\nimport res from '#lib/response';\n</script>\n<template><a @click=\"res.cookie('id')\" /></template>\n",
	}))
	wantText(t, p.run("context", "set a cookie").ok(t), "lib/response.js:3  res.cookie (function)")
	wantText(t, p.run("impact", "res.cookie").ok(t), "Login.vue")
	wantText(t, p.run("history", "res.cookie").ok(t), "v1")
}
