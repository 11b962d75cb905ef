package agh

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh/internal/store"
)

// pair returns a planner and a builder, on two nodes that see both.
func pair(t testing.TB, adjust func(*Config)) (nodes []*testNode, planner, builder *Peer) {
	nodes = newCluster(t, 2, adjust)
	planner, builder = nodes[0].register("planner"), nodes[1].register("builder")
	nodes[0].await("builder")
	nodes[1].await("planner")
	return nodes, planner, builder
}

func (n *testNode) usage(kind string) (bytes uint64) {
	_ = n.store.View(func(tx *store.Tx) { bytes = tx.Usage(kind) })
	return bytes
}

func TestInteractionSurvivesRestartsOfBothNodes(t *testing.T) {
	nodes, planner, builder := pair(t, nil)
	opening := send(t, planner, direct("builder", "", "lint the parser"))
	job := opening.InteractionID
	expect(t, builder, opening)

	nodes[0].stop()
	accepted := send(t, builder, &envelope.Envelope{InteractionID: job, Body: envelope.Receipt{Status: envelope.StatusAccepted}})
	nodes[1].stop()
	nodes[1].start()
	builder = nodes[1].find("builder")
	completed := send(t, builder, trace(job, envelope.Completed)) // to a peer that is not in sight
	nodes[0].start()
	planner = nodes[0].find("planner")

	expect(t, planner, accepted)
	expect(t, planner, completed)
	if got := accepted.Body.(envelope.Receipt).ForID; got != opening.ID {
		t.Errorf("the receipt is for %q", got)
	}
	for _, p := range []*Peer{planner, builder} {
		if got := must(p.Interactions()); len(got) != 1 || got[0].State != envelope.Completed || got[0].Text != "lint the parser" {
			t.Errorf("%s has %+v", p.ID(), got)
		}
	}
	if err := planner.Send(t.Context(), opening); err != nil {
		t.Errorf("sending an ID again: %v", err)
	}
	if err := planner.Send(t.Context(), direct("builder", job, "more")); envelope.ReasonOf(err) != envelope.InteractionClosed {
		t.Errorf("a direct into an ended interaction: %v", err)
	}
	expect(t, builder, send(t, planner, direct("builder", "", "nothing came between")))
}

func TestEachPairKeepsItsOrderAcrossARestart(t *testing.T) {
	const senders, each = 3, 100
	nodes, _, _ := pair(t, nil)
	var sending sync.WaitGroup
	for s := range senders {
		p := nodes[0].register(fmt.Sprint("sender", s))
		sending.Go(func() {
			for i := range each {
				if err := p.Send(t.Context(), direct("builder", p.ID(), fmt.Sprint(i))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	counts := map[string]int{}
	for i := range senders * each {
		if i == 20 {
			nodes[1].stop()
			nodes[1].start()
		}
		e, _ := next(t, nodes[1].find("builder"))
		if got := e.Body.(envelope.Direct).Text; got != fmt.Sprint(counts[e.From]) {
			t.Fatalf("got number %s from %s, want %d", got, e.From, counts[e.From])
		}
		counts[e.From]++
	}
	sending.Wait()
	eventually(t, "the outboxes are empty", func() bool { return nodes[0].usage(outboxQueues) == 0 })
	if left := nodes[1].usage(inboxQueues); left != 0 {
		t.Errorf("%d bytes more arrived than were sent", left)
	}
}

func TestFullInbox(t *testing.T) {
	nodes, planner, builder := pair(t, func(c *Config) { c.queueLength = 2 })
	drained := func() bool { return nodes[0].usage(outboxQueues) == 0 }
	first, second := send(t, planner, direct("builder", "a", "1")), send(t, planner, direct("builder", "a", "2"))
	eventually(t, "both are delivered", drained)

	refused := send(t, planner, direct("builder", "b", "new work"))
	answer, _ := next(t, planner)
	if receipt := answer.Body.(envelope.Receipt); receipt.ForID != refused.ID || receipt.Reason != envelope.Busy {
		t.Fatalf("new work got %+v", receipt)
	}
	if state := must(planner.Interaction("b")).State; state != envelope.Failed {
		t.Errorf("refused work is %s", state)
	}
	eventually(t, "the refusal is settled", func() bool { return drained() && nodes[1].Stats().Outboxes == 0 })
	if got, want := nodes[1].Stats(), (Stats{LocalPeers: 1, RemotePeers: 1, Accepted: 2, Rejected: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}

	// What belongs to work in hand waits its turn, until the outbox is full too.
	third, fourth := send(t, planner, direct("builder", "a", "3")), send(t, planner, direct("builder", "a", "4"))
	for _, p := range []*Peer{planner, nodes[1].register("neighbour")} {
		if err := p.Send(t.Context(), direct("builder", "", "5")); envelope.ReasonOf(err) != envelope.Busy {
			t.Errorf("%s got %v", p.ID(), err)
		}
	}
	last := send(t, planner, trace("a", envelope.Canceled))
	for _, want := range []*envelope.Envelope{first, second, third, fourth, last} {
		expect(t, builder, want)
	}
}

func TestUndeliverableEnvelopeComesBack(t *testing.T) {
	nodes, planner, _ := pair(t, nil)
	if err := planner.Send(t.Context(), direct("nobody", "", "hello")); envelope.ReasonOf(err) != envelope.NotFound {
		t.Errorf("an unknown recipient got %v", err)
	}
	nodes[1].stop()
	sent := send(t, planner, direct("builder", "job", "hello"))
	nodes[0].ahead.Store(int64(defaultLifetime))
	returned, delivery := next(t, planner)
	if returned.ID != sent.ID || delivery.Undelivered == nil || delivery.Undelivered.Reason != envelope.Expired {
		t.Fatalf("got %+v", delivery)
	}
	if state := must(planner.Interaction("job")).State; state != envelope.Failed {
		t.Errorf("its interaction is %s", state)
	}
}

func TestUndeliverableEnvelopeWaitsForASenderThatIsAway(t *testing.T) {
	nodes, planner, _ := pair(t, nil)
	card := envelope.PeerCard{PeerID: "napper"}
	napper := must(nodes[0].Join(planner.Channel(), card))
	nodes[1].stop()
	sent := send(t, napper, direct("builder", "job", "hello"))
	napper.Suspend()
	send(t, planner, direct("builder", "later", "hello"))
	nodes[0].ahead.Store(int64(defaultLifetime))
	next(t, planner) // the outbox is in order, so the first has come back too
	if returned, delivery := next(t, must(nodes[0].Join(planner.Channel(), card))); returned.ID != sent.ID || delivery.Undelivered == nil {
		t.Errorf("got %+v", delivery)
	}
}

func TestDirectIntoAnothersInteractionComesBack(t *testing.T) {
	nodes, planner, _ := pair(t, nil)
	send(t, nodes[1].register("neighbour"), direct("builder", "job", "first"))
	sent := send(t, planner, direct("builder", "job", "second"))
	if returned, delivery := next(t, planner); returned.ID != sent.ID || delivery.Undelivered == nil {
		t.Errorf("got %+v", delivery)
	}
}

func TestLeavingFailsOpenWork(t *testing.T) {
	nodes, planner, builder := pair(t, nil)
	send(t, planner, direct("builder", "job", "hello"))
	must(builder.Await(t.Context(), Cursor{}, 1))
	builder.Leave()
	if e, _ := next(t, planner); e.Body.(envelope.Trace).State != envelope.Failed {
		t.Errorf("got %+v", e)
	}
	if left := nodes[1].usage(inboxQueues); left != 0 {
		t.Errorf("%d bytes of its inbox are left", left)
	}
}

func TestFullSizeEnvelopes(t *testing.T) {
	_, planner, builder := pair(t, nil)
	for _, write := range []func(string) *envelope.Envelope{say, func(text string) *envelope.Envelope { return direct("builder", "job", text) }} {
		send(t, planner, write("x"))
		_, small := next(t, builder)
		text := strings.Repeat("<", envelope.MaxSize-len(small.Data)+1)
		send(t, planner, write(text))
		if _, full := next(t, builder); len(full.Data) != envelope.MaxSize {
			t.Errorf("got %d bytes", len(full.Data))
		}
		if err := planner.Send(t.Context(), write(text+"x")); envelope.ReasonOf(err) != envelope.Malformed {
			t.Errorf("one byte more got %v", err)
		}
	}
}

func TestReadingResumesFromACursor(t *testing.T) {
	n := newCluster(t, 1, func(c *Config) { c.queueLength = 4 })[0]
	talker := n.register("talker")
	send(t, talker, say("before it joined"))
	session := envelope.PeerCard{PeerID: "agent.1"}
	p := must(n.Join(forge, session))
	send(t, talker, say("a"))
	send(t, p, say("its own"))
	send(t, talker, direct("agent.1", "", "b"))
	send(t, talker, say("c"))
	texts := func(page Page) (all string) {
		for _, delivery := range page.Deliveries {
			switch body := must(envelope.Parse(delivery.Data)).Body.(type) {
			case envelope.Say:
				all += body.Text
			case envelope.Direct:
				all += body.Text
			}
		}
		return all
	}
	cursor := must(p.Read(Cursor{}, 1)).Next.String()

	n.stop()
	n.start()
	p, talker = must(n.Join(forge, session)), n.find("talker")
	if all, rest := texts(must(p.Read(Cursor{}, 0))), texts(must(p.Read(must(ParseCursor(cursor)), 0))); all != "abc" || rest != "bc" {
		t.Errorf("read %q from the start and %q from the cursor", all, rest)
	}
	if err := p.Acknowledge(must(p.Read(Cursor{}, 0)).Next); err != nil {
		t.Fatal(err)
	}
	for i := range 6 {
		send(t, talker, say(fmt.Sprint(i)))
	}
	if page := must(p.Read(Cursor{}, 0)); texts(page) != "2345" || page.Missed != 2 {
		t.Errorf("read %q, and missed %d", texts(page), page.Missed)
	}
	if _, err := p.Read(Cursor{directed: 99}, 0); envelope.ReasonOf(err) != envelope.Malformed {
		t.Errorf("a foreign cursor got %v", err)
	}

}

func TestSuspendedPeerKeepsItsInboxForAWhile(t *testing.T) {
	n, card := newCluster(t, 1, nil)[0], envelope.PeerCard{PeerID: "agent.1"}
	p := must(n.Join(forge, card))
	if err := p.Describe(card, []envelope.Capability{lintGo}); err != nil {
		t.Fatal(err)
	}
	send(t, n.register("talker"), direct("agent.1", "job", "unread"))
	var absent map[address]bool
	for _, sweeps := range []int{1, 2} {
		p.Suspend()
		absent = nil
		for range sweeps {
			if err := n.store.Update(func(tx *store.Tx) { absent = n.dropAbandoned(tx, absent) }); err != nil {
				t.Fatal(err)
			}
		}
		p = must(n.Join(forge, card))
		want := 2 - sweeps
		if mail := must(p.Read(Cursor{}, 0)).Deliveries; len(mail) != want || len(p.Catalog()) != want || len(must(p.Interactions())) != want {
			t.Errorf("after %d sweeps it has %d envelopes and the catalog %v", sweeps, len(mail), p.Catalog())
		}
	}
}

func TestUnknownStoredFormatIsRefused(t *testing.T) {
	n := newCluster(t, 1, nil)[0]
	if err := n.store.Update(func(tx *store.Tx) { tx.Save("version", 7, time.Hour) }); err != nil {
		t.Fatal(err)
	}
	if _, err := store.Open(n.db, store.Hooks{}); err == nil || !strings.Contains(err.Error(), "format 7") {
		t.Errorf("got %v", err)
	}
}

func TestChosenIDs(t *testing.T) {
	nodes, planner, builder := pair(t, nil)
	numbered := func() *envelope.Envelope {
		e := direct("builder", "", "hello")
		e.ID = "1"
		return e
	}
	first := send(t, planner, numbered())
	expect(t, builder, first)
	if again := send(t, planner, numbered()); again.InteractionID != first.InteractionID {
		t.Errorf("a retry names the interaction %s, not %s", again.InteractionID, first.InteractionID)
	}
	if err := nodes[0].register("neighbour").Send(t.Context(), numbered()); envelope.ReasonOf(err) != envelope.Malformed {
		t.Errorf("the ID of another peer on the node got %v", err)
	}

	local, remote := direct("builder", "a", "hello"), direct("builder", "b", "hello")
	local.ID, remote.ID = "2", "2"
	expect(t, builder, send(t, nodes[1].register("resident"), local))
	send(t, planner, remote)
	if _, delivery := next(t, planner); delivery.Undelivered == nil {
		t.Errorf("the ID of a peer on the other node got %+v", delivery)
	}
}

func TestVisitorsShareOneRate(t *testing.T) {
	n := newCluster(t, 1, func(c *Config) { c.PeerRate = 1 })[0]
	n.limiter.buckets.Add(forge+"/"+visitorPrefix, rate.NewLimiter(rate.Every(time.Hour), 1))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for _, want := range []envelope.Reason{"", envelope.Busy} {
		if err := must(n.Visit(forge)).Send(ctx, say("hello")); envelope.ReasonOf(err) != want {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
