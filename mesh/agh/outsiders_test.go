package agh

import (
	"crypto/ed25519"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh"
)

func newSigner(nickname string) *envelope.Signer {
	_, key, _ := ed25519.GenerateKey(nil)
	return must(envelope.NewSigner(nickname, key))
}

func greeting(name string) *envelope.Envelope {
	return from(name, &envelope.Envelope{Body: envelope.Greet{Card: envelope.PeerCard{PeerID: name}}})
}

func TestGuestReachesAPeerThroughAnotherMember(t *testing.T) {
	nodes, _, builder := pair(t, nil)
	g := newGuest(t, nodes, 1)
	opening := from("visitor", direct("builder", "job", "hello"))
	if result := g.send(nodes[0], must(opening.Marshal())); result.Outcome != envelope.OutcomeAccepted {
		t.Fatalf("got %+v", result)
	}
	expect(t, builder, opening)
	completed := send(t, builder, trace("job", envelope.Completed))
	if got := receive(t, g.received); got.ID != completed.ID {
		t.Fatalf("got %+v", got)
	}

	late := from("visitor", direct("builder", "old", "hello"))
	late.Time -= 1000
	for want, data := range map[envelope.Reason][]byte{
		envelope.Duplicate:         must(opening.Marshal()),
		envelope.InteractionClosed: must(from("visitor", direct("builder", "job", "more")).Marshal()),
		envelope.Expired:           must(late.Marshal()),
		envelope.Malformed:         []byte(strings.Replace(string(must(from("visitor", direct("builder", "bad", "TEXT")).Marshal())), "TEXT", " ", 1)),
	} {
		g.send(nodes[0], data)
		if got := receive(t, g.received); got.From != "builder" || got.Body.(envelope.Receipt).Reason != want {
			t.Errorf("got %+v, want a receipt for %s", got, want)
		}
	}
}

func TestNamesCannotBeTakenOver(t *testing.T) {
	nodes, planner, builder := pair(t, nil)
	honest, other := newGuest(t, nodes, 2), newGuest(t, nodes, 2)
	signer := newSigner("auditor")
	honest.send(nodes[1], must(from("visitor", direct("builder", "job", "hello")).Marshal()))
	next(t, builder)
	honest.send(nodes[1], must(signer.Sign(from("", direct("builder", "audit", "hello")))))
	if _, delivery := next(t, builder); delivery.Trust != envelope.Verified {
		t.Errorf("a signed envelope arrived as %s", delivery.Trust)
	}

	for _, name := range []string{"builder", "planner", "visitor", signer.Handle()} {
		posing := from(name, direct("builder", "new", "hello"))
		posing.Protocol = envelope.V1
		if result := other.send(nodes[1], must(posing.Marshal())); result.Reason != envelope.VerificationFailed {
			t.Errorf("a direct as %s got %+v", name, result)
		}
		posing = greeting(name)
		posing.Protocol = envelope.V1
		nodes[1].receiveGossip(other.host.ID(), must(posing.Marshal()))
	}
	for _, p := range nodes[1].Peers() {
		if p.Node == other.host.ID() {
			t.Errorf("a greet took over %s", p.Card.PeerID)
		}
	}

	// Once its name has lapsed another may use it, but not to step into its work.
	nodes[1].ahead.Store(int64(2 * time.Minute))
	nodes[1].receiveGossip(other.host.ID(), must(greeting("visitor").Marshal()))
	if !nodes[1].sees("visitor") {
		t.Error("a lapsed name cannot be used again")
	}
	if result := other.send(nodes[1], must(from("visitor", direct("builder", "job", "hello")).Marshal())); result.Reason != envelope.VerificationFailed {
		t.Errorf("stepping into an interaction got %+v", result)
	}
	completed := send(t, builder, trace("job", envelope.Completed))
	if got := receive(t, honest.received); got.ID != completed.ID {
		t.Errorf("the first visitor got %+v", got)
	}
	expect(t, builder, send(t, planner, direct("builder", "", "nothing came between")))
}

func TestChannelCanRequireVerified(t *testing.T) {
	nodes := newCluster(t, 2, func(c *Config) { c.VerifiedChannels = []string{forge} })
	planner, builder := nodes[0].register("planner"), must(nodes[1].Join(forge, envelope.PeerCard{PeerID: "builder.1"}))
	nodes[0].await(builder.ID())
	g := newGuest(t, nodes, 2)

	nodes[1].receiveGossip(g.host.ID(), must(greeting("visitor").Marshal()))
	nodes[1].receiveGossip(g.host.ID(), must(from("visitor", say("hello")).Marshal()))
	plain := from("visitor", direct(builder.ID(), "job", "hello"))
	plain.Protocol = envelope.V1
	g.send(nodes[1], must(plain.Marshal()))
	if got := receive(t, g.received); got.Body.(envelope.Receipt).Reason != envelope.VerificationFailed || nodes[1].sees("visitor") {
		t.Errorf("an unsigned peer got %+v", got)
	}
	sent := send(t, planner, direct(builder.ID(), "", "hello"))
	if got, delivery := next(t, builder); got.ID != sent.ID || delivery.Trust != envelope.Verified {
		t.Errorf("got %s, %s", delivery.Data, delivery.Trust)
	}
}

func TestRefusedEnvelopesAreNeverDelivered(t *testing.T) {
	nodes := newCluster(t, 1, func(c *Config) { c.RefuseCredentials = true })
	builder, g := nodes[0].register("builder"), newGuest(t, nodes, 1)
	with := func(members string) []byte {
		return []byte("{" + members + "," + string(must(from("visitor", direct("builder", "job", "hello")).Marshal())[1:]))
	}
	for want, data := range map[string][]byte{
		"workspace revision": with(`"workspace_id":"w"`),
		"credential":         with(`"ext":{"org.example":{"password":"x"}}`),
		"nested deeper":      with(`"x":` + strings.Repeat("[", 100) + strings.Repeat("]", 100)),
		"larger than":        with(`"x":"` + strings.Repeat("x", envelope.MaxSize) + `"`),
		"limited to 4096":    with(`"trace_id":"` + strings.Repeat("x", maxIDLength+1) + `"`),
		"channel's topic":    must(from("visitor", say("hello")).Marshal()),
	} {
		if result := g.send(nodes[0], data); result.Outcome != envelope.OutcomeRejected || !strings.Contains(result.Detail, want) {
			t.Errorf("got %+v, want %q", result, want)
		}
	}
	if err := builder.Send(t.Context(), say("password := readLine()")); envelope.ReasonOf(err) != envelope.Malformed {
		t.Errorf("a local peer's credential got %v", err)
	}
	if page := must(builder.Read(Cursor{}, 0)); len(page.Deliveries) != 0 {
		t.Errorf("delivered %s", page.Deliveries[0].Data)
	}
}

func TestNoisyGuestIsLimitedAlone(t *testing.T) {
	nodes := newCluster(t, 1, func(c *Config) { c.PeerRate = 1 })
	n, started := nodes[0], time.Now()
	reader, noisy, quiet := n.register("reader"), newGuest(t, nodes, 1), newGuest(t, nodes, 1)
	for i := range 1000 {
		n.receiveGossip(noisy.host.ID(), must(greeting(fmt.Sprint("noise", i)).Marshal()))
	}
	if got, most := len(n.Peers())-1, burstSeconds+int(time.Since(started).Seconds()); got < burstSeconds || got > most {
		t.Errorf("%d greets got through, want %d to %d", got, burstSeconds, most)
	}

	topic, listening := envelope.BroadcastSubject(envelope.V0, forge), make(chan string, 10)
	gossip := quiet.host.Gossip(mesh.Guest)
	must(gossip.Subscribe(topic, func(string, []byte) {}, func(node string) { listening <- node }))
	receive(t, listening)
	hello := from("quiet", say("hello"))
	if err := gossip.Publish(t.Context(), topic, must(hello.Marshal())); err != nil {
		t.Fatal(err)
	}
	expect(t, reader, hello)
}

func TestOneGuestCannotFillTheDirectory(t *testing.T) {
	d, now := newDirectory(newCluster(t, 1, nil)[0].host, time.Minute), time.Now()
	greet := func(owner, name string) *envelope.Error {
		return d.record(&arrival{Envelope: greeting(name), source: route{Owner: owner}}, now)
	}
	for i := range maxOutsiderNames {
		if err := greet("noisy", fmt.Sprint("n", i)); err != nil {
			t.Fatal(err)
		}
	}
	if greet("noisy", "one-more") == nil || greet("noisy", "n0") != nil || greet("quiet", "another") != nil {
		t.Error("only a new name from the noisy guest must be refused")
	}
}
