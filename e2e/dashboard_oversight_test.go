package e2e

import (
	"fmt"
	"strings"

	"github.com/chromedp/chromedp"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// refused has an agent try to land what must not.
func (s showroom) refused(a agent) {
	s.t.Helper()
	if _, err := a.Land(s.t.Context(), ""); err == nil {
		s.t.Fatal("the change has landed")
	}
}

func (s showroom) showsTrouble() {
	s = s.importing("troubled", "standard")
	s.visit("#page=agents&codebase=troubled")
	s.sees("main", "No agent is at work")
	ada, bo := s.nodes[1].workFolder(s.t, "ada", "--codebase", s.codebase), s.nodes[1].workFolder(s.t, "bo", "--codebase", s.codebase)
	ada.edit("pricing/pricing.go", "cents / 5", "cents / 4")
	bo.edit("pricing/pricing.go", "cents / 5", "cents / 6")
	s.sees(panel("Overlaps"), "Tax pricing.go is being changed by ada and bo", "the work of ada", "the work of bo")
	ada.run("land").ok(s.t)
	bo.run("land").fails(s.t, 1, "conflict")
	breaker := s.hire(2, "mail-agent", "Send receipts by mail")
	breaker.write("mail.txt", "BROKEN <b>until</b> there is a server\n")
	s.refused(breaker)
	s.sees(panel("Overlaps"), "Tax pricing.go has a conflict", "bo the work of bo", "ada landed the work of ada")
	s.sees(panel("Sessions"), "A conflict in pricing/pricing.go::Tax, with ada.", "The gate \"tests\" failed", "Landed v2.")
	wantSame(s.t, "the states", s.text(".session .badge"), "conflict failed idle")
	s.fitsEveryWidth("agents")

	s.tabTo("Gate output")
	s.sees(panel("Output"), "BROKEN <b>until</b> there is a server", "agentmesh gates --log")
	s.fitsEveryWidth("log")
	s.tabTo("Agents")
	s.tabTo("bo")
	s.sees(".diff", "<<<<<<<", "cents / 6")
	s.fitsEveryWidth("session")
	s.tabTo("Files")
	s.enter("[type=search]", "pri")
	s.await("the files are narrowed", func() bool { return s.text(panel("Files")+" li") == "pricing/pricing.go changed" })
	s.tabTo("pricing/pricing.go")
	s.sees(panel("File"), "func Shipping", "cents / 6")
	bo.write("pricing/pricing.go", replaced(s.t, ada.read("pricing/pricing.go"), "cents / 4", "cents / 7"))
	s.sees("main", "cents / 7", "working")
	s.wantCount(panel("Overlaps"), 0)

	// The address is given to someone who is signed out, and whose token may not read a session's work.
	address := s.address()
	s.signOut()
	s.enter("input", s.token(client.AgentToken)+"\r")
	s.sees("main", "the work of bo", "For operators")
	if strings.Contains(s.text("main"), "cents / 7") {
		s.t.Error("an agent's token is shown what an operator's has read")
	}
	link := func(args ...string) string {
		return strings.TrimSpace(s.nodes[0].run(append([]string{"dashboard"}, args...)...).ok(s.t))
	}
	for how, signIn := range map[string]func(){
		"in its place":      func() { s.visit(link()) },
		"on a new page":     func() { s.do(chromedp.Reload(), chromedp.Navigate("about:blank"), chromedp.Navigate(link())) },
		"made for the page": func() { s.do(chromedp.Navigate("about:blank"), chromedp.Navigate(link(address))) },
	} {
		s.signOut()
		signIn()
		s.await("a link "+how+" leads to the address", func() bool { return strings.Contains(s.text(panel("File")), "cents / 7") })
	}
}

func (s showroom) decidesOnAPhone() {
	s = s.importing("guarded", "structural")
	s.do(chromedp.EmulateViewport(390, 844))
	defer s.do(chromedp.EmulateViewport(1280, 800))
	a := s.hire(1, "schema-agent", "Speed up the order search")
	a.write("migrations/002.sql", "create index on orders (customer);\n")
	s.refused(a)
	s.visit("#page=agents&codebase=guarded")
	s.tabTo("Decide")
	s.sees(".diff", "create index")
	diff, note, deny, grant := s.box(".diff"), s.box("[name=note]"), s.box(".decision .danger"), s.box(".decision .primary")
	if diff.Bottom > note.Top || note.Bottom > deny.Top || deny.Top != grant.Top || deny.Width != grant.Width || deny.Height < 44 || grant.Left-deny.Right < 8 {
		s.t.Errorf("the diff is at %+v, the note at %+v, Deny at %+v and Grant at %+v", diff, note, deny, grant)
	}
	s.picture("request-390")

	a.write("migrations/002.sql", "drop table orders;\n")
	s.refused(a)
	s.sees(panel("Outcome"), "The agent has changed this since")
	s.wantCount(".decision", 0)
	wantSame(s.t, "the diff that was being read", s.text(".added .text"), "create index on orders (customer);")
	s.picture("changed-390")
	s.tabTo("Review the new request")
	s.sees(".diff", "drop table orders;")

	// The Deny is held on its way until another person's Grant has taken the form away.
	evaluate[bool](s.browser, `{
		const send = fetch;
		const held = new Promise((release) => { window.release = release; });
		window.fetch = (address, options) => (address.endsWith('/Decide') ? held : Promise.resolve()).then(() => send(address, options));
		true;
	}`)
	s.tabTo("Deny")
	open, err := s.operator.Oversight().ListEscalations(s.t.Context(), &agentmeshv1.ListEscalationsRequest{Codebase: s.codebase})
	check(s.t, err)
	rita := s.nodes[1].withToken(s.t, issue(s.t, s.operator, &agentmeshv1.CreateTokenRequest{Identity: "rita", Role: "operator"}).Secret)
	_, err = rita.Oversight().Decide(s.t.Context(), &agentmeshv1.DecideRequest{Codebase: s.codebase, Id: open.Escalations[0].Id, Grant: true})
	check(s.t, err)
	s.sees(panel("Outcome"), "Granted by rita")
	evaluate[bool](s.browser, "release(), true")
	s.sees(panel("Outcome")+" [role=alert]", "Your Deny did not count. It was granted by rita first")
	s.sees(":focus", "Outcome", "The change has landed as v2.")
	s.picture("raced-390")

	s.visit("#page=symbols&codebase=guarded&symbol=cart/cart.go::Cart.Total")
	s.sees(panel("Uses"), "Tax")
	if own := s.box(".central"); own.Left < 0 || own.Right > 390 || own.Top < 0 || own.Bottom > 844 {
		s.t.Errorf("the graph opens with its symbol at %+v", own)
	}
	s.picture("graph-390")
}

func (s showroom) searchesWhileTyping() {
	s.visit("#page=symbols&codebase=shop")
	s.enter("[role=search] input", "ship\r")
	s.sees(panel("Results"), "Shipping")
	s.do(chromedp.KeyEvent("ping discount\r"))
	s.sees(panel("Results"), "Discount")
	typed := func() string {
		return evaluate[string](s.browser, "document.querySelector('[role=search] input').value")
	}
	wantSame(s.t, "the field", fmt.Sprint(typed(), s.count("input:focus")), "shipping discount1")
	evaluate[bool](s.browser, "history.back(), true")
	s.await("the field follows the address", func() bool { return typed() == "ship" })
}
