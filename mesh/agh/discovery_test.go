package agh

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh"
)

var lintGo = envelope.Capability{ID: "lint.go", Summary: "Lint a Go module", Outcome: "A list of findings"}

func TestPresenceIsRefreshedAndExpires(t *testing.T) {
	nodes := newCluster(t, 2, func(c *Config) { c.greetInterval = 100 * time.Millisecond })
	p := must(nodes[0].Join("docs", envelope.PeerCard{PeerID: "writer.1"}))
	first := time.Now()
	eventually(t, "a later greeting arrives in a channel that the node did not follow", func() bool {
		peers := nodes[1].Peers()
		return len(peers) == 1 && peers[0].Node == nodes[0].id && peers[0].LastSeen.Sub(first) > 300*time.Millisecond
	})
	p.Leave()
	if nodes[0].sees("writer.1") {
		t.Error("its own node still lists a peer that left")
	}
	eventually(t, "it is out of sight and its channel is dropped", func() bool {
		return !nodes[1].sees("writer.1") && !nodes[0].follows("docs")
	})
	nodes[0].register("resident")
	nodes[1].await("resident")
	nodes[0].stop()
	eventually(t, "the peer of a node that is away expires", func() bool { return !nodes[1].sees("resident") })
}

// countedGossip counts the messages that a node publishes.
type countedGossip struct {
	Gossip
	published *atomic.Int64
}

func (g countedGossip) Publish(ctx context.Context, topic string, data []byte) error {
	g.published.Add(1)
	return g.Gossip.Publish(ctx, topic, data)
}

func TestMembersHearOfManyPeersInFewMessages(t *testing.T) {
	const count = 2000
	var published atomic.Int64
	nodes := newCluster(t, 2, func(c *Config) {
		c.Channels, c.greetInterval = countedGossip{c.Channels, &published}, time.Hour
	})
	var peers []*Peer
	for i := range count {
		peers = append(peers, must(nodes[0].Join(forge, envelope.PeerCard{PeerID: fmt.Sprint("agent.", i)})))
	}
	seesAll := func() bool { return len(nodes[1].Peers()) == count }
	eventually(t, "all are in sight", seesAll)
	nodes[1].stop()
	nodes[1].start()
	eventually(t, "all are in sight of a node that has come back", seesAll)
	if got := published.Load(); got > count/2 {
		t.Errorf("%d peers took %d messages", count, got)
	}

	peers[0].Suspend()
	peers[1].Leave()
	eventually(t, "both are out of sight, long before they expire", func() bool { return len(nodes[1].Peers()) == count-2 })
	for i, want := range []bool{false, true} {
		if got := nodes[1].directory.mayUse(peers[i].address, ViaBroker, envelope.Unverified, time.Now()); got != want {
			t.Errorf("an outsider may use the name %s: %t", peers[i].ID(), got)
		}
	}
}

func TestGuestHearsGreets(t *testing.T) {
	nodes := newCluster(t, 1, nil)
	nodes[0].register("early")
	g, heard := newGuest(t, nodes, 1), make(chan string, 100)
	must(g.host.Gossip(mesh.Guest).Subscribe(envelope.BroadcastSubject(envelope.V0, forge), func(_ string, data []byte) {
		heard <- must(envelope.Parse(data)).Body.(envelope.Greet).Card.PeerID
	}, nil))
	if got := receive(t, heard); got != "early" {
		t.Fatalf("heard %s", got)
	}
	nodes[0].register("late")
	for receive(t, heard) != "late" {
		continue
	}
}

func TestPresenceLastsTwoIntervals(t *testing.T) {
	d, now := newDirectory(newCluster(t, 1, nil)[0].host, time.Minute), time.Now()
	greet := from("a", &envelope.Envelope{Body: envelope.Greet{Card: envelope.PeerCard{PeerID: "a"}}})
	source := route{Owner: ViaBroker}
	if d.record(&arrival{Envelope: greet, source: source}, now) != nil ||
		d.record(&arrival{Envelope: from("a", say("hello")), source: source}, now.Add(30*time.Second)) != nil {
		t.Fatal("refused")
	}
	if len(d.present(now.Add(59*time.Second))) != 1 || len(d.present(now.Add(time.Minute))) != 0 {
		t.Error("presence must end 60 s after the greet, whatever else the peer says")
	}
	if d.expire(now.Add(2 * time.Minute)); len(d.listings)+len(d.usage) != 0 {
		t.Errorf("left over: %v, %v", d.listings, d.usage)
	}
}

func TestWhoisFindsPeersByCapability(t *testing.T) {
	nodes := newCluster(t, 2, nil)
	asker := nodes[0].register("planner", lintGo)
	nodes[0].register("near", lintGo)
	nodes[1].register("far", envelope.Capability{ID: "fix.go", Summary: "Fix", Outcome: "A commit"}, lintGo)
	nodes[1].register("idle")
	nodes[0].await("far", "idle")
	nodes[1].await("planner")

	var answers []Answer
	for wait := 50 * time.Millisecond; len(answers) < 2 && wait < patience; wait *= 2 {
		answers = must(asker.Whois(t.Context(), Question{Query: " lint.go ", Catalog: true, Capabilities: []string{"lint.go"}, Wait: wait}))
	}
	if len(answers) != 2 || answers[0].Card.PeerID != "far" || answers[1].Card.PeerID != "near" {
		t.Fatalf("got %+v", answers)
	}
	if catalog := answers[0].Catalog; len(catalog) != 1 || catalog[0].Digest != must(lintGo.Seal()).Digest {
		t.Errorf("got the catalog %+v", catalog)
	}
	if answers = must(asker.Whois(t.Context(), Question{To: "idle", Query: "no such thing", Wait: patience})); len(answers) != 1 {
		t.Errorf("a directed whois got %+v", answers)
	}
	// A question that the agent writes itself is answered into its inbox, where nothing else has gone.
	request := send(t, asker, &envelope.Envelope{Body: envelope.Whois{Type: envelope.WhoisRequest, Query: "fix.go"}})
	if response, _ := next(t, asker); response.ReplyTo != request.ID || response.From != "far" {
		t.Errorf("got %+v", response)
	}
}

func TestRegistration(t *testing.T) {
	nodes := newCluster(t, 2, nil)
	n := nodes[0]
	builder := n.register("builder")
	nodes[1].register("remote")
	n.await("remote")
	named := func(name, principal string) Registration {
		return Registration{Channel: forge, Card: envelope.PeerCard{PeerID: name}, Principal: principal}
	}
	for _, r := range []Registration{named("builder", "somebody else"), named("remote", "test")} {
		if _, err := n.Register(r); !errors.Is(err, ErrNameTaken) {
			t.Errorf("%+v: got %v", r, err)
		}
	}
	if _, err := n.Register(named("Builder 2", "test")); envelope.ReasonOf(err) != envelope.Malformed {
		t.Errorf("a bad name got %v", err)
	}
	writer := named("writer", "test")
	writer.Card.Capabilities = []string{"task.write"}
	if _, err := n.Register(writer); envelope.ReasonOf(err) != envelope.VerificationFailed {
		t.Errorf("task.write without a key got %v", err)
	}
	writer.Signed = true
	handle := must(n.Register(writer)).ID()
	if n.register("builder", lintGo) != builder {
		t.Error("registering again made a second peer")
	}
	n.register("gone").Leave()

	n.stop()
	n.start()
	if got := n.find("builder").Card().Capabilities; !slices.Equal(got, []string{"lint.go"}) {
		t.Errorf("after a restart the card lists %v", got)
	}
	if got := n.find("writer").ID(); got != handle || !envelope.IsHandle(got) {
		t.Errorf("the handle %s came back as %s", handle, got)
	}
	if n.sees("gone") {
		t.Error("a peer that left came back")
	}
}

func TestNamesFitTheGrammars(t *testing.T) {
	if got := ChannelFor("acme/shop") + " " + ChannelFor("my-app") + " " + PeerID("Claude Code", "k3x9"); got != "acme--shop my-app claude-code.k3x9" {
		t.Errorf("got %s", got)
	}
	owners := map[string]string{}
	for _, codebase := range []string{"a/b", "a-b", "A/b", "A-b", "a--b", "a.b", "a_b", "a-/b", "a/-b", "a---b", "日本", "中国", ChannelFor("A-b")} {
		if other, taken := owners[ChannelFor(codebase)]; taken {
			t.Errorf("%s and %s share a channel", other, codebase)
		}
		owners[ChannelFor(codebase)] = codebase
	}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat(rapid.String().Draw(t, "text"), rapid.IntRange(0, 40).Draw(t, "times"))
		if channel, id := ChannelFor(text), PeerID(text, text); !envelope.ValidChannel(channel) || !envelope.ValidPeerID(id) {
			t.Fatalf("got %q and %q", channel, id)
		}
	})
}
