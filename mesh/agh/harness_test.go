package agh

import (
	"context"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh"
	"github.com/agentmesh/agentmesh/mesh/agh/internal/stream"
)

const (
	patience = 60 * time.Second
	forge    = "forge"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// testNode is a Node on real libp2p and Badger, which can be stopped and started again.
type testNode struct {
	*Node
	t      testing.TB
	dir    string
	adjust func(*Config)
	host   *mesh.Host
	db     *badger.DB
	peers  []mesh.Peer
	ahead  atomic.Int64 // how far its clock is ahead
}

func newCluster(t testing.TB, size int, adjust func(*Config)) []*testNode {
	nodes := make([]*testNode, size)
	var members []mesh.Peer
	for i := range nodes {
		nodes[i] = &testNode{t: t, dir: t.TempDir(), adjust: adjust}
		nodes[i].start()
		t.Cleanup(nodes[i].stop)
		members = append(members, mesh.Peer{ID: nodes[i].id, Addr: nodes[i].host.Addr(), Access: mesh.Member})
	}
	for _, n := range nodes {
		n.admit(members...)
	}
	return nodes
}

func startHost(dir string) *mesh.Host {
	key := must(mesh.LoadKey(filepath.Join(dir, "key")))
	return must(mesh.Start(mesh.Config{Key: key, PortFile: filepath.Join(dir, "port")}))
}

func (n *testNode) start() {
	n.host = startHost(n.dir)
	n.host.SetPeers(n.peers)
	n.db = must(badger.Open(badger.DefaultOptions(filepath.Join(n.dir, "db")).
		WithSyncWrites(true).WithMemTableSize(16 << 20).WithValueThreshold(512 << 10).WithValueLogFileSize(64 << 20).
		WithCompression(options.None).WithBlockCacheSize(0).WithNumCompactors(2).WithLogger(nil)))
	config := Config{
		DB:       n.db,
		Host:     n.host,
		Channels: n.host.Gossip(mesh.Guest),
		Members:  n.host.Gossip(mesh.Member),
		Streams:  n.host.Protocol(StreamProtocol, mesh.Guest),
		now:      func() time.Time { return time.Now().Add(time.Duration(n.ahead.Load())) },
	}
	if n.adjust != nil {
		n.adjust(&config)
	}
	n.Node = must(Open(config))
	if err := n.Follow(forge); err != nil {
		n.t.Fatal(err)
	}
}

func (n *testNode) stop() {
	if n.db.IsClosed() {
		return
	}
	n.Close()
	n.host.Close()
	if err := n.db.Close(); err != nil {
		n.t.Error(err)
	}
}

func (n *testNode) admit(peers ...mesh.Peer) {
	n.peers = append(n.peers, peers...)
	n.host.SetPeers(n.peers)
}

func (n *testNode) register(name string, catalog ...envelope.Capability) *Peer {
	return must(n.Register(Registration{Channel: forge, Card: envelope.PeerCard{PeerID: name}, Catalog: catalog, Principal: "test"}))
}

func (n *testNode) find(name string) *Peer {
	n.t.Helper()
	p, ok := n.Find(forge, name)
	if !ok {
		n.t.Fatalf("%s is not on the node", name)
	}
	return p
}

func (n *testNode) sees(id string) bool {
	return slices.ContainsFunc(n.Peers(), func(p Presence) bool { return p.Card.PeerID == id })
}

func (n *testNode) await(ids ...string) {
	n.t.Helper()
	for _, id := range ids {
		eventually(n.t, id+" is in sight", func() bool { return n.sees(id) })
	}
}

func send(t testing.TB, p *Peer, e *envelope.Envelope) *envelope.Envelope {
	t.Helper()
	if err := p.Send(t.Context(), e); err != nil {
		t.Fatal(err)
	}
	return e
}

func direct(to, interaction, text string) *envelope.Envelope {
	return &envelope.Envelope{To: to, InteractionID: interaction, Body: envelope.Direct{Text: text}}
}

func trace(interaction string, state envelope.State) *envelope.Envelope {
	return &envelope.Envelope{InteractionID: interaction, Body: envelope.Trace{State: state}}
}

func say(text string) *envelope.Envelope {
	return &envelope.Envelope{Body: envelope.Say{Text: text}}
}

// next waits for a peer's next delivery, and acknowledges it.
func next(t testing.TB, p *Peer) (*envelope.Envelope, Delivery) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	page, err := p.Await(ctx, Cursor{}, 1)
	if err == nil {
		err = p.Acknowledge(page.Next)
	}
	if err != nil {
		t.Fatalf("%s got nothing: %v", p.ID(), err)
	}
	return must(envelope.Parse(page.Deliveries[0].Data)), page.Deliveries[0]
}

func expect(t testing.TB, p *Peer, want *envelope.Envelope) {
	t.Helper()
	if got, delivery := next(t, p); got.ID != want.ID || delivery.Undelivered != nil {
		t.Fatalf("%s got %.300s (%v), want %s", p.ID(), delivery.Data, delivery.Undelivered, want.ID)
	}
}

// guest is another runtime, which writes its envelopes itself.
type guest struct {
	t        *testing.T
	host     *mesh.Host
	received chan *envelope.Envelope
}

// newGuest is admitted by all of the nodes, and connects to the first count of them.
func newGuest(t *testing.T, nodes []*testNode, count int) *guest {
	g := &guest{t: t, host: startHost(t.TempDir()), received: make(chan *envelope.Envelope, 100)}
	t.Cleanup(func() { g.host.Close() })
	var members []mesh.Peer
	for i, n := range nodes {
		n.admit(mesh.Peer{ID: g.host.ID(), Access: mesh.Guest})
		members = append(members, mesh.Peer{ID: n.id, Access: mesh.Member})
		if i < count {
			members[i].Addr = n.host.Addr()
		}
	}
	g.host.SetPeers(members)
	listener := must(g.host.Protocol(StreamProtocol, mesh.Guest).Listen())
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				for batch, err := stream.ReadBatch(conn); err == nil; batch, err = stream.ReadBatch(conn) {
					g.received <- must(envelope.Parse(batch.Envelopes[0]))
					_ = stream.WriteResults(conn, []stream.Result{{Outcome: envelope.OutcomeAccepted}})
				}
			}()
		}
	}()
	return g
}

func from(name string, e *envelope.Envelope) *envelope.Envelope {
	filled := envelope.New(forge, name, e.Body, time.Now())
	filled.To, filled.InteractionID = e.To, e.InteractionID
	return filled
}

func (g *guest) send(n *testNode, data []byte) stream.Result {
	conn := must(g.host.Protocol(StreamProtocol, mesh.Guest).Dial(g.t.Context(), n.id))
	defer conn.Close()
	if err := stream.WriteBatch(conn, stream.Batch{Envelopes: [][]byte{data}}); err != nil {
		g.t.Fatal(err)
	}
	return must(stream.ReadResults(conn, 1))[0]
}

func receive[T any](t testing.TB, values <-chan T) T {
	t.Helper()
	select {
	case value := <-values:
		return value
	case <-time.After(patience):
		t.Fatal("nothing arrived")
		panic("unreachable")
	}
}
