package agh

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/internal/notify"
)

// nodeKey, in a card's ext, names the member that hosts the peer. It tells a
// member's own peers from those that it passes on from a broker.
const nodeKey = "agentmesh.node"

// channel is one that this node listens to. Node.mu guards its fields.
type channel struct {
	name     string
	pinned   bool // by Follow
	peers    map[string]*Peer
	unmarked map[string]bool // peers that may have no mark on disk yet
	arrived  notify.Signal   // a broadcast was stored

	unsubscribe    []func()
	regreetPending bool
	nextRegreet    time.Time
}

// Follow makes the node listen to a channel even while it has no peer there.
func (n *Node) Follow(name string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	c, err := n.follow(name)
	if err == nil {
		c.pinned = true
	}
	return err
}

// follow needs n.mu.
func (n *Node) follow(name string) (*channel, error) {
	if n.ctx.Err() != nil {
		return nil, ErrClosed
	}
	if c := n.channels[name]; c != nil {
		return c, nil
	}
	if err := checkChannel(name); err != nil {
		return nil, err
	}
	if len(n.channels) >= maxChannels {
		return nil, envelope.Refuse(envelope.Busy, "the node is in %d channels, which is the limit; use one of those", maxChannels)
	}
	c := &channel{name: name, peers: map[string]*Peer{}, unmarked: map[string]bool{}}
	for _, protocol := range []string{envelope.V0, envelope.V1} {
		joined := func(string) { n.regreet(name) }
		cancel, err := n.config.Channels.Subscribe(envelope.BroadcastSubject(protocol, name), n.receiveGossip, joined)
		if err != nil {
			c.stop()
			return nil, err
		}
		c.unsubscribe = append(c.unsubscribe, cancel)
	}
	cancel, err := n.joinCensus(name)
	if err != nil {
		c.stop()
		return nil, err
	}
	c.unsubscribe = append(c.unsubscribe, cancel)
	n.channels[name] = c
	return c, nil
}

func (c *channel) stop() {
	for _, cancel := range c.unsubscribe {
		cancel()
	}
}

func (n *Node) follows(name string) bool {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return n.channels[name] != nil
}

func (n *Node) requiresVerified(channel string) bool {
	return slices.Contains(n.config.VerifiedChannels, channel)
}

func (n *Node) peer(name address) *Peer {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if c := n.channels[name.channel]; c != nil {
		return c.peers[name.peer]
	}
	return nil
}

func (n *Node) peersIn(name string) []*Peer {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if c := n.channels[name]; c != nil {
		return slices.Collect(maps.Values(c.peers))
	}
	return nil
}

func (n *Node) countPeersIn(name string) int {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if c := n.channels[name]; c != nil {
		return len(c.peers)
	}
	return 0
}

func (n *Node) occupiedChannels() []string {
	n.mu.RLock()
	defer n.mu.RUnlock()
	var names []string
	for name, c := range n.channels {
		if len(c.peers) > 0 {
			names = append(names, name)
		}
	}
	return names
}

func (n *Node) receiveGossip(author string, data []byte) {
	if !n.begin() {
		return
	}
	defer n.tasks.Done()
	fromMember := n.config.Host.IsMember(author)
	if !fromMember && !n.limiter.allow(author, cost(data)) {
		n.dropExcess(author)
		return
	}
	a := n.inspect(data, route{Owner: author, Hop: author}, byGossip)
	if fromMember && a.Envelope != nil && !n.isHostedBy(author, a) {
		a.source.Owner = ViaBroker
	}
	n.receive([]*arrival{a})
}

// isHostedBy reports whether a member's broadcast comes from one of its own peers.
func (n *Node) isHostedBy(member string, a *arrival) bool {
	if card, ok := a.Card(); ok {
		return hostOf(card) == member
	}
	l, ok := n.directory.lookup(a.sender(), n.config.now())
	return !ok || l.Owner != ViaBroker
}

func hostOf(card envelope.PeerCard) string {
	var node string
	if json.Unmarshal(card.Ext[nodeKey], &node) != nil {
		return ""
	}
	return node
}

// publish sends a broadcast to the other nodes, and to the broker unless it came from there.
func (n *Node) publish(a *arrival) error {
	if bridge := n.bridge.Load(); bridge != nil && a.transport != byBroker {
		bridge.forward(a)
	}
	if a.transport == byGossip {
		return nil
	}
	return n.config.Channels.Publish(n.ctx, a.Subject(), a.data)
}
