package agh

import (
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
)

// greeter is the list of local peers whose greeting is due.
type greeter struct {
	wake signal
	mu   sync.Mutex
	due  []*Peer
}

func (g *greeter) schedule(p *Peer) {
	if p.greetDue.CompareAndSwap(false, true) {
		g.mu.Lock()
		g.due = append(g.due, p)
		g.mu.Unlock()
		g.wake.raise()
	}
}

func (g *greeter) take() []*Peer {
	g.mu.Lock()
	defer g.mu.Unlock()
	due := g.due
	g.due = nil
	return due
}

func (n *Node) greetPeers() {
	for {
		select {
		case <-n.greeter.wake:
		case <-n.ctx.Done():
			return
		}
		for _, p := range n.greeter.take() {
			p.greetDue.Store(false)
			if p.hidden || n.ctx.Err() != nil || n.peer(p.address) != p {
				continue
			}
			p.greetTimer.Reset(n.config.greetInterval)
			if err := p.greet(); err != nil && n.ctx.Err() == nil {
				n.config.Logger.Warn("cannot greet a channel", "peer", p.key(), "error", err)
			}
		}
	}
}

func (p *Peer) greet() error {
	now := p.node.config.now()
	a, err := p.seal(envelope.New(p.channel, p.peer, envelope.Greet{Card: p.Card()}, now))
	if err != nil {
		return err
	}
	p.node.recent.add(a.Envelope, now)
	return p.node.publish(a)
}

// regreet has a channel's peers greet again, for a listener that is new. The
// more peers there are, the less often a listener can ask for that.
func (n *Node) regreet(name string) {
	const leastGap, gapPerPeer = 50 * time.Millisecond, 2 * time.Millisecond
	n.mu.Lock()
	defer n.mu.Unlock()
	c := n.channels[name]
	if c == nil || c.regreetPending || len(c.peers) == 0 {
		return
	}
	c.regreetPending = true
	time.AfterFunc(time.Until(c.nextRegreet), func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		c.regreetPending = false
		c.nextRegreet = time.Now().Add(leastGap + time.Duration(len(c.peers))*gapPerPeer)
		for _, p := range c.peers {
			n.greeter.schedule(p)
		}
	})
}

func (n *Node) regreetAll() {
	for _, name := range n.occupiedChannels() {
		n.regreet(name)
	}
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
