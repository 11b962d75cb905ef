package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/rogpeppe/go-internal/txtar"
	"google.golang.org/grpc/codes"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

var (
	rewriteScreenshot = flag.Bool("screenshot", false, "have TestDashboard rewrite docs/dashboard.png")
	pictures          = flag.String("pictures", "", "have TestDashboard save pictures of its pages in this folder")
)

// showroom is three nodes with agents at work on a shop, seen in a browser through the first.
type showroom struct {
	browser
	nodes    cluster
	operator *client.Client
	codebase string
	// held is a file that keeps the gates running while it exists.
	held string
}

// The steps build on each other, and the page is never reloaded between them.
func TestDashboard(t *testing.T) {
	t.Parallel()
	s := openShowroom(t)
	for _, step := range []struct {
		name string
		run  func(showroom)
	}{
		{"signs in by a pasted token or a link", showroom.signsIn},
		{"guards its calls", showroom.guardsCalls},
		{"follows agents, the queue and merges", showroom.followsWork},
		{"draws a neighbourhood", showroom.drawsNeighbourhood},
		{"keeps the focus in a search", showroom.searchesWhileTyping},
		{"grants and denies", showroom.decides},
		{"chooses work", showroom.choosesWork},
		{"keeps text as text", showroom.keepsText},
		{"shows who is in trouble, and their work", showroom.showsTrouble},
		{"decides on a phone, by keyboard", showroom.decidesOnAPhone},
		{"shows the plan", showroom.showsPlan},
		{"reads patches", showroom.readsPatches},
		{"stays small and quiet", showroom.staysBounded},
		{"signs a revoked token out", showroom.endsWithItsToken},
		{"tells of lost quorum and connection", showroom.admitsOutage},
	} {
		if !t.Run(step.name, func(t *testing.T) { s.t = t; step.run(s) }) {
			return
		}
	}
	requests, complaints := s.seen()
	if len(requests) == 0 || len(complaints) > 0 {
		t.Errorf("after %d requests, the browser complained: %q", len(requests), complaints)
	}
	for _, address := range requests {
		if !strings.HasPrefix(address, s.home()) || strings.Contains(address, "?") || strings.Contains(address, "amt_") {
			t.Errorf("the page asked for %s", address)
		}
	}
	if strings.Contains(s.nodes[0].log(), "amt_") {
		t.Error("the node logged a token")
	}
}

func openShowroom(t *testing.T) showroom {
	chromium := findChromium(t)
	// A browser that starts must not cost an election, which would reorder the queue.
	flags := []string{"--sandbox", "none", "--leader-timeout", "2s"}
	// The gates need no toolchain, and a node takes seconds to ask each one that it finds.
	git, err := exec.LookPath("git")
	check(t, err)
	env := []string{"PATH=/usr/bin:/bin:" + filepath.Dir(git)}
	nodes := cluster{startNodeWith(t, env, flags...)}
	for range 2 {
		nodes = append(nodes, startNodeWith(t, env, slices.Concat(flags, []string{"--join", nodes[0].invite()})...))
	}
	return showroom{openBrowser(t, chromium), nodes, nodes[0].dial(client.AdminToken), "shop", filepath.Join(t.TempDir(), "held")}
}

func (s showroom) home() string { return "http://" + s.nodes[0].info.HTTP + "/" }

func (s showroom) token(file client.TokenFile) string {
	token, err := client.ReadToken(s.nodes[0].dir, file)
	check(s.t, err)
	return token
}

// importing adds the shop under a name. Its tests fail on the word BROKEN, and its lint gate quotes each TODO.
func (s showroom) importing(name, profile string) showroom {
	archive, err := txtar.ParseFile("testdata/dashboard_shop.txtar")
	check(s.t, err)
	files := map[string]string{policyPath: fmt.Sprintf(`evidence_profile: %s
protected_paths: [migrations/**]
approval_paths: [auth/**]
verify:
  - {name: tests, run: "while test -e '%s'; do sleep 0.05; done; ! grep -rh BROKEN *"}
  - {name: lint, run: "! grep -rh TODO *", required: false}
`, profile, s.held)}
	for _, file := range archive.Files {
		files[file.Name] = string(file.Data)
	}
	_, err = s.operator.Import(s.t.Context(), &agentmeshv1.ImportRequest{Source: []byte(writeProject(s.t, files)), Name: name}, nil)
	check(s.t, err)
	for _, node := range s.nodes.running() {
		node.awaitTries()
	}
	s.codebase = name
	return s
}

func (s showroom) hire(node int, name, intent string) agent {
	s.t.Helper()
	session, err := s.nodes[node].client.Connect(s.t.Context(), client.Options{Codebase: s.codebase, Agent: name, Intent: intent})
	check(s.t, err)
	return agent{session, s.t}
}

func (s showroom) finish(a agent) {
	s.t.Helper()
	a.land()
	_, err := a.api().Protocol().Close(s.t.Context(), &dkodv1.CloseRequest{SessionId: a.ID})
	check(s.t, err)
}

func (s showroom) signOut() {
	s.press(".viewer", "Sign out")
	s.sees("h1", "Sign in")
}

func (s showroom) signsIn() {
	s.do(chromedp.Navigate(s.home()))
	s.enter("input", "amt_GUESS\r")
	s.sees("[role=alert]", "did not issue that token")
	s.enter("input", ` "`+s.token(client.AgentToken)+`" `+"\r")
	s.sees("main", "No codebase yet", "leader")
	s.importing(s.codebase, "strict")
	s.sees("body", "Live", "agent’s token", "No agent is at work", "Nothing waits for gates", "3 of 3", "survives 1 failure")
	s.signOut()

	link := strings.TrimSpace(s.nodes[0].run("dashboard").ok(s.t))
	if !strings.HasPrefix(link, s.home()+"#") || strings.Contains(link, s.token(client.AdminToken)) {
		s.t.Fatalf("the link is %s", link)
	}
	s.visit(link)
	s.sees(".identity", "operator")
	if address := s.address(); strings.Contains(address, "ticket") {
		s.t.Errorf("the address is still %s", address)
	}
	s.signOut()
	s.visit(link)
	s.sees("[role=alert]", "used up")
	s.do(chromedp.Navigate("about:blank"), chromedp.Navigate(strings.TrimSpace(s.nodes[0].run("dashboard").ok(s.t))))
	s.sees(panel("Escalations"), "No agent is waiting")
}

func (s showroom) followsWork() {
	for node, work := range [][5]string{
		{"pricing-agent", "Round the tax to the nearest cent", "pricing/pricing.go", "cents / 5", "(cents + 2) / 5"},
		{"shipping-agent", "Weigh every unit of a line", "cart/cart.go", "+= line.Grams", "+= line.Grams * line.Quantity"},
		{"checkout-agent", "Show the receipt in dollars", "checkout/checkout.go", `%d", c.Total()`, `$%.2f", float64(c.Total())/100`},
	} {
		a := s.hire(node, work[0], work[1])
		a.edit(work[2], work[3], work[4])
		s.finish(a)
	}
	first, second := s.hire(1, "search-agent", "Rank products that are in stock first"), s.hire(2, "shipping-agent", "Charge shipping by weight")
	first.edit("search/rank.go", "return matches", "return matches * (1 + min(stock, 1))")
	second.edit("pricing/pricing.go", "return 500", "return 500 + grams/10")
	first.ready()
	second.ready()
	docs := s.hire(0, "docs-agent", "Explain how coupons apply")
	docs.write("docs/coupons.md", "# Coupons\n\nA coupon applies before tax.\n")
	s.finish(docs)
	s.sees(panel("Recent merges"), "v5 Explain how coupons apply docs-agent", "v2 Round the tax to the nearest cent pricing-agent")

	coupons, gifts := s.hire(0, "pricing-agent", "Cap coupons at the price of the goods"), s.hire(1, "checkout-agent", "Let customers pay with gift cards")
	coupons.edit("pricing/pricing.go", "return cents / 10", "return min(cents/10, 2000)")
	coupons.edit("cart/cart.go", "return net +", "net = max(net, 0)\n\treturn net +")
	gifts.edit("checkout/checkout.go", "return pay(", "defer func() { c.GiftCents = 0 }()\n\treturn pay(")
	gifts.edit("cart/cart.go", "Coupon string\n", "Coupon string\n\n\tGiftCents int\n")
	s.sees(panel("Agents"), "Cap coupons", "Discount", "gift cards", "Charge", "GiftCents")
	s.wantCount(panel("Overlaps"), 0)
	gifts.edit("cart/cart.go", "(c.Weight())", "(c.Weight()) - c.GiftCents")
	s.sees(panel("Overlaps"), "Cart.Total cart.go is being changed by checkout-agent and pricing-agent")

	schema := s.hire(2, "schema-agent", "Store each order's currency")
	schema.write("migrations/002_currency.sql", "alter table orders add column currency text not null default 'USD';\n")
	schema.rejected()
	s.sees(panel("Escalations"), "schema-agent protected path")

	check(s.t, os.WriteFile(s.held, nil, 0o600))
	outcomes := []func() error{first.mergeLater()}
	s.sees(panel("Queue"), "search-agent verifying", "The evidence profile is strict", "Running on")
	outcomes = append(outcomes, second.mergeLater())
	s.sees(panel("Queue"), "shipping-agent waiting Charge shipping by weight")
	leader := s.nodes.leader().info.NodeID
	s.sees(panel("Nodes"), leader[len(leader)-6:]+" leader", s.nodes[1].info.P2P, s.nodes[2].info.P2P)
	s.sees(panel("Agents"), "schema-agent waiting", "search-agent verifying", "shipping-agent queued")
	s.fitsEveryWidth("overview")
	if *rewriteScreenshot {
		s.screenshot("../docs/dashboard.png")
	}
	check(s.t, os.Remove(s.held))
	for _, outcome := range outcomes {
		check(s.t, outcome())
	}
	s.sees("main", "Nothing waits for gates", "v7 Charge shipping by weight")

	s.press(panel("Recent merges"), "by weight")
	s.sees(panel("Version"), "v7", "shipping-agent", s.nodes.agreeOn("v7").Commit)
	s.sees(panel("Evidence"), "strict", "exactly this tree", "tests passed", "lint passed optional")
	s.sees(".diff", "pricing/pricing.go +1 −1")
	wantSame(s.t, "the diff", s.text(".removed, .added"), "11 - return 500 11 + return 500 + grams/10")
}

func (s showroom) screenshot(path string) {
	png, err := chromedp.Run(s.ctx, chromedp.FullScreenshot(100))
	check(s.t, err)
	check(s.t, os.WriteFile(path, png, 0o644))
}

func (s showroom) picture(name string) {
	if *pictures != "" {
		s.screenshot(filepath.Join(*pictures, name+".png"))
	}
}

func (s showroom) fitsEveryWidth(name string) {
	s.t.Helper()
	s.wantCount("main img, main b", 0)
	for _, width := range []int64{360, 1280} {
		s.do(chromedp.EmulateViewport(width, 800))
		if got := evaluate[int64](s.browser, "document.documentElement.scrollWidth"); got > width {
			s.t.Errorf("the %s is %d pixels wide on a screen of %d", name, got, width)
		}
		s.picture(fmt.Sprint(name, "-", width))
	}
}

func (s showroom) drawsNeighbourhood() {
	s.press("nav", "Symbols")
	s.enter("[role=search] input", "what the customer pays\r")
	s.press(panel("Results"), "Cart.Total")
	s.sees(panel("Used by"), "Charge", "Receipt", "Quote", "being changed by checkout-agent")
	s.sees(panel("Reached from"), "PlaceOrder", "ShowCart api/orders.go through Quote")
	s.sees(panel("Uses"), "Tax", "Shipping", "Discount", "Cart.Subtotal")
	s.sees("main", "Being changed by checkout-agent and pricing-agent", "TestTotal", "func (c *Cart) Total() int {")
	s.wantCount(".graph .edge", s.count(".graph li")-1)
	s.press(panel("Uses"), "Tax")
	s.sees(panel("History"), "v2 pricing-agent modified", "v1 imported")
	s.sees(panel("Source"), "(cents + 2) / 5")
	s.press("nav", "Agents")
	s.press(panel("Sessions"), "GiftCents")
	s.sees("main", "The head has no cart/cart.go::Cart.GiftCents", "new in the work of checkout-agent")
}

func (s showroom) decides() {
	s.press("nav", "Escalations")
	s.sees(panel("Escalation"), "schema-agent", "migrations/002_currency.sql")
	denied, granted := s.hire(1, "cleanup-agent", "Drop the orders table"), s.hire(2, "auth-agent", "Shorten sign-ins to a week")
	denied.write("migrations/003_drop.sql", "drop table orders;\n")
	denied.rejected()
	granted.edit("auth/session.go", "30 * 24", "7 * 24")
	granted.ready()
	_, err := granted.Merge(s.t.Context(), "")
	wantCode(s.t, err, codes.FailedPrecondition, "approval_required")
	s.sees(panel("Open"), "cleanup-agent", "auth-agent")
	// The newer ones must not take the place of the one that is being read.
	wantText(s.t, s.text(panel("Escalation")), "schema-agent")

	s.press(panel("Open"), "cleanup-agent")
	s.sees(".diff", "drop table orders;")
	s.enter("[name=note]", "Keep the orders.\r")
	s.press(panel("Decision"), "Deny")
	s.sees(panel("Outcome"), "Denied by operator", "Keep the orders.")
	wantText(s.t, denied.rejected(), "was denied by operator. Keep the orders.")

	s.press(panel("Open"), "auth-agent")
	s.sees(".diff", "7 * 24")
	s.picture("request-1280")
	s.press(panel("Decision"), "Grant")
	s.sees(panel("Escalation"), "granted")
	wantSame(s.t, "the granted merge", granted.merge().MergedVersion, "v8")
	s.sees(panel("Escalation"), "used")
}

func (s showroom) choosesWork() {
	for _, title := range []string{"Send receipts by mail", "Add a wish list"} {
		_, err := s.operator.Work().CreateWork(s.t.Context(), &agentmeshv1.CreateWorkRequest{Title: title})
		check(s.t, err)
	}
	a := s.hire(1, "backlog-agent", "Take the next item")
	_, err := a.SelectWork(s.t.Context(), "")
	wantCode(s.t, err, codes.FailedPrecondition, "priority_decision")
	s.press(panel("Open"), "backlog-agent")
	s.press(panel("Decision"), "Grant")
	s.sees(panel("Decision"), "Choose the work item", "Send receipts by mail")
	s.do(chromedp.Click(`//label[contains(., "wish list")]`))
	s.press(panel("Decision"), "Grant")
	s.sees(panel("Outcome"), "Granted by operator")
	oriented, err := a.Orient(s.t.Context(), "")
	check(s.t, err)
	wantSame(s.t, "the chosen work", oriented.Work.GetTitle(), "Add a wish list")
}

func (s showroom) keepsText() {
	const (
		markup  = `<img src=x onerror=alert(1)><b>bold`
		spoof   = markup + "\u202egnp.exe\u200b"
		spelled = markup + "‹U+202E›gnp.exe‹U+200B›"
	)
	s = s.importing("team/odd", "standard")
	s.await("the codebase can be chosen", func() bool { return s.count("select option") == 2 })
	s.do(chromedp.Focus("select"), chromedp.KeyEvent("t"))
	s.sees("main", "No agent is waiting")
	a := s.hire(1, "name"+spoof, "intent"+spoof)
	a.write("path"+spoof, "TODO line"+spoof+"\x1b[2J\n")
	a.edit("search/rank.go", "return matches", "return matches // source"+spoof)
	stays := func(phrases ...string) {
		s.t.Helper()
		s.sees("main", phrases...)
		if s.count("main img, main b") > 0 || strings.ContainsAny(evaluate[string](s.browser, "document.body.outerHTML"), "\u202e\u200b\x1b") {
			s.t.Errorf("markup or a control character reached the page at %q", phrases)
		}
	}
	s.press("nav", "Agents")
	stays("name"+spelled, "intent"+spelled, "path"+spelled)
	a.land()
	s.visit("#page=merges&codebase=team/odd&version=v2")
	stays("name"+spelled, "intent"+spelled)
	s.sees(".diff", "path"+spelled, "line"+spelled+"‹U+001B›[2J")
	s.sees(panel("Evidence"), "lint failed", "line"+spelled, "agentmesh gates --log")
	s.press(panel("Version"), "Rank")
	stays("source"+spelled, "name"+spelled)
	a.write("migrations/path"+spoof, "line"+spoof+"\n")
	a.rejected()
	s.press("nav", "Escalations")
	stays("name"+spelled, "intent"+spelled, "line"+spelled)

	s.do(chromedp.EmulateViewport(360, 700))
	defer s.do(chromedp.EmulateViewport(1280, 800))
	for _, page := range []string{"overview", "agents", "merges&version=v2", "symbols&symbol=search/rank.go::Rank", "escalations"} {
		s.visit("#codebase=team/odd&page=" + page)
		name, _, _ := strings.Cut(page, "&")
		s.await(page+" is drawn", func() bool { return strings.EqualFold(s.text("h1"), name) && s.count(".loading") == 0 })
		stays("name" + spelled)
		if width := evaluate[int](s.browser, "document.documentElement.scrollWidth"); width > 360 {
			s.t.Errorf("%s is %d pixels wide on a narrow screen", page, width)
		}
	}
}

func (s showroom) readsPatches() {
	for patch, want := range map[string]string{
		"diff --git a/x b/x\nindex 1..2 100644\n--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n--- a/fake\n+++ b/fake\n same\n\\ No newline at end of file\n": `x||@-+ \`,
		"diff --git a/old b/new name\nsimilarity index 100%\nrename from old\nrename to new name\n":                                               "new name|rename from old|",
		"diff --git a/a b/c b/a b/c\nold mode 100644\nnew mode 100755\n":                                                                          "a b/c|old mode 100644,new mode 100755|",
		"diff --git \"a/q\\\"\" \"b/q\\\"\"\nnew file mode 100644\nBinary files /dev/null and \"b/q\\\"\" differ\n":                               `q"|new file,binary|`,
		"diff --git a/g g b/g g\ndeleted file mode 100644\n--- a/g g\t\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone\n":                                    "g g|deleted file|@-",
		"x: none -> file\ndiff a/x b/x\n--- a/x\n+++ b/x\n@@ -0,0 +1,1 @@\n+new\ny: file -> symlink\n":                                            "x|none -> file|@+;|y: file -> symlink|",
	} {
		got := evaluate[string](s.browser, `import('./dashboard/core/patch.js').then(({ parsePatch }) =>
			parsePatch(%s).map(({ path, notes, rows }) => [path, notes, rows.map((row) => row.sign).join('')].join('|')).join(';'))`, patch)
		wantSame(s.t, patch, got, want)
	}
}

func (s showroom) staysBounded() {
	sessions, others := 70, "and 66 more"
	if *long {
		sessions, others = 1100, "and 1,096 more"
	}
	s = s.importing("crowded", "structural")
	s.visit("#page=agents&codebase=crowded")
	s.sees("main", "No agent is at work")
	before, _ := s.seen()
	started := time.Now()
	for i := range sessions {
		s.hire(0, fmt.Sprint("bulk-", i), "Take the next task").write("notes.txt", fmt.Sprintln(i))
	}
	s.sees(panel("Overlaps"), others)
	s.wantCount(".session", 50)
	after, _ := s.seen()
	reads := slices.DeleteFunc(after[len(before):], func(address string) bool { return !strings.HasSuffix(address, "/ListSessions") })
	if most := 2 + int(time.Since(started)/(500*time.Millisecond)); len(reads) > most {
		s.t.Errorf("the page read the sessions %d times, and may do so twice a second: %d times", len(reads), most)
	}
	s.enter("[type=search]", fmt.Sprint("bulk-", sessions-1))
	s.sees(panel("Sessions"), "1 of ", fmt.Sprint("bulk-", sessions-1))

	generator := s.hire(0, "codegen-agent", "Generate the tables")
	generator.write("tables.txt", strings.Repeat("x", 50_000)+"\n"+strings.Repeat("one of very many generated lines, each like the last\n", 70_000))
	generator.land()
	s.visit("#page=merges&codebase=crowded&version=v2")
	s.sees("main", "too large to send whole", "48,000 more characters")
	s.sees(panel("Evidence"), "Unverified: the evidence profile is structural")
	s.wantCount(".code-row", 300)
	s.press(".file", "Show 1,000 more")
	s.await("more lines are drawn", func() bool { return s.count(".code-row") == 1300 })
}

func (s showroom) endsWithItsToken() {
	issued := issue(s.t, s.operator, &agentmeshv1.CreateTokenRequest{Identity: "shop-reviewer", Role: "reviewer", Codebases: []string{"shop"}})
	s.signOut()
	s.enter("input", issued.Secret+"\r")
	s.sees("main", "no codebase “crowded” that this token can see")
	s.visit("#page=escalations&codebase=shop")
	s.press(panel("Decision"), "Grant")
	s.sees(panel("Decision"), "takes the operator role, and the token has the reviewer role")
	s.nodes[0].run("token", "revoke", issued.Token.Id).ok(s.t)
	s.sees("main", "Sign in", "The token is revoked")
	s.enter("input", s.token(client.AdminToken)+"\r")
	s.press("nav", "Overview")
}

func (s showroom) admitsOutage() {
	viewed := s.nodes[0]
	if *long { // silence takes twelve seconds to notice
		viewed.signal(syscall.SIGSTOP)
		s.sees(".connection", "Offline")
		viewed.signal(syscall.SIGCONT)
		s.sees("body", "Live", "3 of 3")
	}
	s.nodes[2].kill()
	s.sees("main", "2 of 3", "unreachable")
	s.nodes[1].kill()
	s.sees("body", "No quorum: this node reaches 1 of 3 voters", "The leader keeps the queue")
	viewed.kill()
	s.sees("body", "Offline", "No connection to the node")
	for page, known := range map[string]string{"Agents": "Cap coupons", "Merges": "Charge shipping by weight", "Board": "Send receipts by mail", "Escalations": "schema-agent"} {
		s.press("nav", page)
		s.sees("h1", page)
		s.sees("body", known, "This is how things stood at")
		s.wantCount(".loading", 0)
	}
	s.visit("#page=merges&codebase=shop&version=v3")
	s.sees("main", "not read before the connection was lost")
	s.picture("offline")

	// The browser and the second node must find the first where it was.
	viewed.args = append(viewed.args, "--http", viewed.info.HTTP, "--p2p", viewed.info.P2P)
	for _, p := range s.nodes[:2] {
		p.args = append(p.args, "--leader-timeout", "500ms")
		p.launch()
	}
	viewed.awaitServing()
	s.nodes[1].awaitServing()
	s.sees(".connection", "Live")
	s.await("the warning is gone", func() bool { return s.text(".banner") == "" })
	s.hire(1, "late-agent", "Arrive after the restart")
	s.press("nav", "Agents")
	s.sees("main", "Arrive after the restart")
}
