package agh

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/natsbridge"
)

func startBroker(t testing.TB) *server.Server {
	broker := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true}))
	broker.Start()
	t.Cleanup(broker.Shutdown)
	if !broker.ReadyForConnections(patience) {
		t.Fatal("the broker did not start")
	}
	return broker
}

func (n *testNode) bridgeTo(broker *server.Server) *Bridge {
	conn := must(natsbridge.Dial(natsbridge.Config{URL: broker.ClientURL()}))
	n.t.Cleanup(conn.Close)
	bridge := must(n.Bridge(conn))
	if err := conn.Attach(bridge); err != nil {
		n.t.Fatal(err)
	}
	return bridge
}

// natsClient hears all that others publish on its broker, and fails on a repeat.
type natsClient struct {
	t     *testing.T
	conn  *nats.Conn
	heard chan *nats.Msg
	ids   map[string]bool
}

func newNATSClient(t *testing.T, broker *server.Server) *natsClient {
	c := &natsClient{t: t, conn: must(nats.Connect(broker.ClientURL(), nats.NoEcho())), heard: make(chan *nats.Msg, 1000), ids: map[string]bool{}}
	t.Cleanup(c.conn.Close)
	must(c.conn.ChanSubscribe("agh.network.>", c.heard))
	if err := c.conn.Flush(); err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *natsClient) publish(e *envelope.Envelope) *envelope.Envelope {
	c.ids[e.ID] = true
	if err := c.conn.Publish(e.Subject(), must(e.Marshal())); err != nil {
		c.t.Fatal(err)
	}
	return e
}

// next returns the next envelope that is not a greet.
func (c *natsClient) next() *envelope.Envelope {
	c.t.Helper()
	for {
		message := receive(c.t, c.heard)
		e := must(envelope.Parse(message.Data))
		if c.ids[e.ID] || message.Subject != e.Subject() {
			c.t.Fatalf("repeated or on the wrong subject: %s: %.300s", message.Subject, message.Data)
		}
		if c.ids[e.ID] = true; e.Kind != envelope.KindGreet {
			return e
		}
	}
}

func (c *natsClient) expect(want *envelope.Envelope) {
	c.t.Helper()
	if got := c.next(); got.ID != want.ID {
		c.t.Fatalf("the broker got %+v, want %+v", got, want)
	}
}

func TestTwoBridgesToOneBroker(t *testing.T) {
	broker, nodes := startBroker(t), newCluster(t, 3, nil)
	builder := nodes[2].register("builder")
	nodes[0].await("builder")
	nodes[1].await("builder")
	if !nodes[0].bridgeTo(broker).awaitRole() {
		t.Fatal("the first bridge stands by")
	}
	eventually(t, "the first bridge is known", func() bool {
		first := nodes[1].roster.snapshot()[nodes[0].id].Bridge
		return first != nil && first.Active
	})
	standby := nodes[1].bridgeTo(broker)
	if standby.awaitRole() {
		t.Fatal("both bridges are active")
	}
	client := newNATSClient(t, broker)
	client.publish(greeting("visitor"))
	nodes[2].await("visitor")
	converse := func(round int) {
		expect(t, builder, client.publish(from("visitor", say("from the broker"))))
		client.expect(send(t, builder, say("from the mesh")))
		job := fmt.Sprint("job", round)
		expect(t, builder, client.publish(from("visitor", direct("builder", job, "hello"))))
		client.expect(send(t, builder, trace(job, envelope.Working)))
	}
	for round := range 10 {
		converse(round)
	}

	// What a bridge has published and not yet confirmed, the next one publishes again.
	eventually(t, "the first bridge has confirmed everything", func() bool { return nodes[2].usage(outboxQueues) == 0 })
	nodes[0].stop()
	client.expect(send(t, builder, trace("job0", envelope.Completed)))
	eventually(t, "the second bridge takes over", standby.awaitRole)
	converse(10)
}

func TestBrokerClientSpeaksV1(t *testing.T) {
	broker := startBroker(t)
	nodes, _, builder := pair(t, nil)
	nodes[0].bridgeTo(broker).awaitRole()
	client, signer := newNATSClient(t, broker), newSigner("visitor")
	request := func(e *envelope.Envelope) *envelope.Envelope {
		data := must(signer.Sign(e))
		if err := client.conn.PublishRequest(e.Subject(), nats.NewInbox(), data); err != nil {
			t.Fatal(err)
		}
		return e
	}
	asked := request(from("", &envelope.Envelope{Body: envelope.Whois{Type: envelope.WhoisRequest, Query: "builder"}}))
	if got := client.next(); got.ReplyTo != asked.ID || got.To != signer.Handle() || got.Protocol != envelope.V1 {
		t.Fatalf("got %+v", got)
	}
	small := from("", direct("builder", "job", "x"))
	text := strings.Repeat("x", envelope.MaxSize-len(must(signer.Sign(small)))+1)
	request(from("", direct("builder", "job", text)))
	if _, delivery := next(t, builder); delivery.Trust != envelope.Verified || len(delivery.Data) != envelope.MaxSize {
		t.Errorf("got %d bytes, %s", len(delivery.Data), delivery.Trust)
	}
	client.expect(send(t, builder, trace("job", envelope.Completed)))
}

func TestMeshJoinsTwoBrokers(t *testing.T) {
	brokers := []*server.Server{startBroker(t), startBroker(t)}
	nodes, _, _ := pair(t, nil)
	var clients []*natsClient
	for i, n := range nodes {
		if !n.bridgeTo(brokers[i]).awaitRole() {
			t.Fatal("the only bridge to a broker stands by")
		}
		clients = append(clients, newNATSClient(t, brokers[i]))
	}
	eventually(t, "the bridges know of each other", func() bool {
		return !nodes[0].bridge.Load().reaches(address{}) && !nodes[1].bridge.Load().reaches(address{})
	})
	clients[1].publish(greeting("east"))
	nodes[0].await("east")
	clients[1].expect(clients[0].publish(from("west", say("hello"))))
	clients[1].expect(clients[0].publish(from("west", direct("east", "job", "hello"))))
	clients[0].expect(clients[1].publish(from("east", &envelope.Envelope{To: "west", InteractionID: "job", Body: envelope.Trace{State: envelope.Completed}})))
}

func TestFullInboxBehindABroker(t *testing.T) {
	broker, n := startBroker(t), newCluster(t, 1, func(c *Config) { c.queueLength = 1 })[0]
	builder := n.register("builder")
	n.bridgeTo(broker).awaitRole()
	client := newNATSClient(t, broker)
	first := client.publish(from("visitor", direct("builder", "a", "1")))
	expectBusy := func(interaction string) {
		sent := client.publish(from("visitor", direct("builder", interaction, "too much")))
		if receipt := client.next().Body.(envelope.Receipt); receipt.ForID != sent.ID || receipt.Reason != envelope.Busy {
			t.Fatalf("got %+v", receipt)
		}
	}
	expectBusy("b")
	eventually(t, "the receipt has left the outbox", func() bool { return n.usage(outboxQueues) == 0 })
	held := client.publish(from("visitor", direct("builder", "a", "2")))
	expectBusy("a")
	expect(t, builder, first)
	expect(t, builder, held)
}

func TestBrokerClientOverItsRateIsToldSo(t *testing.T) {
	broker := startBroker(t)
	nodes, _, _ := pair(t, nil)
	nodes[0].bridgeTo(broker).awaitRole()
	client := newNATSClient(t, broker)
	spent := rate.NewLimiter(rate.Every(time.Hour), 1)
	spent.Allow()
	nodes[0].limiter.buckets.Add(ViaBroker+"/unverified/forge/visitor", spent)
	sent := client.publish(from("visitor", direct("builder", "job", "hello")))
	if receipt := client.next().Body.(envelope.Receipt); receipt.ForID != sent.ID || receipt.Reason != envelope.Busy {
		t.Errorf("got %+v", receipt)
	}
}

func TestFloodingClientIsMutedAlone(t *testing.T) {
	n := newCluster(t, 1, nil)[0]
	reader, bridge, noisy := n.register("reader"), n.bridgeTo(startBroker(t)), newSigner("noisy")
	for _, trust := range []envelope.Trust{envelope.Verified, envelope.Rejected} {
		n.limiter.buckets.Add(fmt.Sprint(ViaBroker, "/", trust, "/forge/", noisy.Handle()), rate.NewLimiter(rate.Every(time.Hour), 1))
	}
	sign := func(e *envelope.Envelope) []byte { return must(noisy.Sign(e)) }
	forged := bytes.Replace(sign(from("", say("genuine"))), []byte("genuine"), []byte("forged"), 1)
	first, other := from("", say("within its rate")), from("quiet", say("hello"))
	bridge.Receive([][]byte{forged, forged, forged, sign(first), sign(from("", say("past it"))), sign(from("", say("unread"))), must(other.Marshal())})
	expect(t, reader, first)
	expect(t, reader, other)

	bridge.muted.until = time.Now().Add(time.Hour)
	if !bridge.muted.covers(sign(from("", say("unread")))) || bridge.muted.covers(sign(from("", direct("reader", "job", "earns a receipt")))) {
		t.Error("the client's broadcasts, and only those, must be muted")
	}
}
