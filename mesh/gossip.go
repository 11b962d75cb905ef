package mesh

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
)

const (
	// maxGossipSize is the most that Publish takes: an envelope of 1 MiB, and room to wrap it.
	maxGossipSize = 1<<20 + 64<<10
	maxTopicSize  = 1 << 10
	// gossipFraming covers the topic, the sender and the signature.
	gossipFraming = 8 << 10
	// gossipQueue replaces gossipsub's queues of 32, which drop part of any burst without an error.
	gossipQueue = 8192
)

// Gossip broadcasts to the nodes of one access level and above. Delivery is best effort:
// a node that is away misses what was published meanwhile.
//
// Each level is a gossipsub network of its own, on its own protocol. One network with a peer filter
// would not do, because gossipsub ignores the filter when it floods a message.
type Gossip struct {
	host   *Host
	least  Access
	pubsub *pubsub.PubSub
	screen screen

	mu     sync.Mutex
	topics map[string]*sharedTopic
}

// sharedTopic counts the users of gossipsub's one handle per topic, so that an idle topic costs nothing.
type sharedTopic struct {
	*pubsub.Topic
	users int
}

// Gossip returns the topics for nodes with at least the given access. Strangers never take part.
func (h *Host) Gossip(least Access) *Gossip {
	return h.gossip[min(max(least, Guest), Member)]
}

func newGossip(h *Host, least Access) (*Gossip, error) {
	id := protocol.ID("/agentmesh/gossip/" + least.String() + "/1")
	features := func(feature pubsub.GossipSubFeature, _ protocol.ID) bool {
		return pubsub.GossipSubDefaultFeatures(feature, pubsub.GossipSubID_v12)
	}
	// The stream's gate vouches for the last hop, and this for the author.
	checkAuthor := func(_ context.Context, _ peer.ID, message *pubsub.Message) pubsub.ValidationResult {
		if author := message.GetFrom(); author != h.p2p.ID() && h.access(author) < least {
			return pubsub.ValidationIgnore
		}
		return pubsub.ValidationAccept
	}
	g := &Gossip{host: h, least: least, topics: map[string]*sharedTopic{}}
	g.screen.topics = map[peer.ID]map[string]bool{}
	screenGuest := func(from peer.ID, call *pubsub.RPC) error {
		if h.access(from) < Member {
			g.screen.trim(from, call)
		}
		return nil
	}
	var err error
	g.pubsub, err = pubsub.NewGossipSub(h.ctx, &gatedHost{Host: h.p2p, mesh: h, least: least},
		pubsub.WithGossipSubProtocols([]protocol.ID{id}, features),
		pubsub.WithFloodPublish(true),
		pubsub.WithMaxMessageSize(maxGossipSize+gossipFraming),
		pubsub.WithPeerOutboundQueueSize(gossipQueue),
		pubsub.WithValidateQueueSize(gossipQueue),
		pubsub.WithValidateWorkers(1), // more would reorder one sender's messages
		pubsub.WithDefaultValidator(checkAuthor, pubsub.WithValidatorInline(true)),
		pubsub.WithAppSpecificRpcInspector(screenGuest),
	)
	return g, err
}

// Publish sends data to the other nodes that subscribe to the topic.
func (g *Gossip) Publish(ctx context.Context, topic string, data []byte) error {
	if len(data) > maxGossipSize {
		return fmt.Errorf("a broadcast of %d bytes is over the limit of %d", len(data), maxGossipSize)
	}
	shared, err := g.acquire(topic)
	if err != nil {
		return err
	}
	defer g.release(shared)
	if !g.host.admits(g.least) && !g.host.admits(Member) {
		return nil // gossipsub would sign it, and check that signature, for nobody
	}
	return shared.Publish(ctx, data)
}

// Subscribe calls receive, from one goroutine, with each message that another node publishes on the topic.
// It calls joined, if that is not nil, whenever a node that subscribes can newly be published to.
// A call that has begun may still be running when cancel returns.
func (g *Gossip) Subscribe(topic string, receive func(from string, data []byte), joined func(node string)) (cancel func(), err error) {
	shared, err := g.acquire(topic)
	if err != nil {
		return nil, err
	}
	events, err := shared.EventHandler()
	if err != nil {
		g.release(shared)
		return nil, err
	}
	messages, err := shared.Subscribe(pubsub.WithBufferSize(gossipQueue))
	if err != nil {
		events.Cancel()
		g.release(shared)
		return nil, err
	}
	ctx, stop := context.WithCancel(g.host.ctx)
	go g.deliver(ctx, messages, receive)
	if joined != nil {
		go reportJoins(ctx, shared.Topic, events, joined)
	}
	return sync.OnceFunc(func() {
		stop()
		messages.Cancel()
		events.Cancel()
		g.release(shared)
	}), nil
}

func (g *Gossip) deliver(ctx context.Context, messages *pubsub.Subscription, receive func(from string, data []byte)) {
	for {
		message, err := messages.Next(ctx)
		if err != nil || ctx.Err() != nil {
			return
		}
		if author := message.GetFrom(); author != g.host.p2p.ID() {
			receive(author.String(), message.Data)
		}
	}
}

func reportJoins(ctx context.Context, topic *pubsub.Topic, events *pubsub.TopicEventHandler, joined func(node string)) {
	for {
		event, err := events.NextPeerEvent(ctx)
		if err != nil {
			return
		}
		if event.Type == pubsub.PeerJoin && awaitQueue(ctx, topic, event.Peer) {
			joined(event.Peer.String())
		}
	}
}

// awaitQueue waits for gossipsub to list the peer. A subscription can arrive before the outgoing queue
// exists, and a message published in between is dropped. No event tells of the queue.
func awaitQueue(ctx context.Context, topic *pubsub.Topic, id peer.ID) bool {
	for pause := time.Millisecond; pause < dialTimeout; pause *= 2 {
		if slices.Contains(topic.ListPeers(), id) {
			return ctx.Err() == nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return false
		}
	}
	return false
}

func (g *Gossip) acquire(name string) (*sharedTopic, error) {
	if name == "" || len(name) > maxTopicSize {
		return nil, fmt.Errorf("a topic's name must have 1 to %d bytes, and this one has %d", maxTopicSize, len(name))
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	shared := g.topics[name]
	if shared == nil {
		topic, err := g.pubsub.Join(name)
		if err != nil {
			return nil, fmt.Errorf("join topic %s: %w", name, err)
		}
		shared = &sharedTopic{Topic: topic}
		g.topics[name] = shared
	}
	shared.users++
	return shared, nil
}

func (g *Gossip) release(shared *sharedTopic) {
	g.mu.Lock()
	defer g.mu.Unlock()
	shared.users--
	if shared.users == 0 && shared.Close() == nil {
		delete(g.topics, shared.String())
	}
}
