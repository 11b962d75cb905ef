package agh

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/mesh/agh/internal/store"
)

// ErrNameTaken means that another peer in the channel has the name.
var ErrNameTaken = errors.New("the name is taken")

const visitorPrefix = "visitor-"

// Registration describes a peer that stays across restarts, until it leaves.
type Registration struct {
	Channel string `json:"channel"`
	// Card gives the name, as PeerID, and optionally a display name, capabilities and ext.
	Card envelope.PeerCard `json:"card"`
	// Catalog, if there is one, replaces the card's capabilities.
	Catalog []envelope.Capability `json:"catalog,omitempty"`
	// Signed makes the name the nickname of a handle, whose key the node keeps.
	Signed bool `json:"signed,omitempty"`
	// Principal is who may act as the peer. It is not empty.
	Principal string `json:"principal"`
}

// Peer is a local peer in one channel.
type Peer struct {
	address
	node      *Node
	in        *channel
	name      string // as it was asked for; a signing peer's ID is a handle instead
	principal string // empty unless it is registered
	hidden    bool   // it came by Visit
	signer    *envelope.Signer
	profile   atomic.Pointer[profile]

	arrived notify.Signal // a directed envelope was stored, or the peer left
	left    atomic.Bool   // for good, and not by Suspend
}

// Join adds a peer for as long as this process runs. It writes nothing, and
// other nodes are told in the background. A peer that joins again after a restart finds its
// inbox and its description as they were. The node fills in the card's profiles, artifacts and trust modes.
func (n *Node) Join(channel string, card envelope.PeerCard) (*Peer, error) {
	p, err := n.newPeer(Registration{Channel: channel, Card: card})
	if err != nil {
		return nil, err
	}
	if err := p.restoreProfile(); err != nil {
		return nil, err
	}
	if err := n.add(p); err != nil {
		return nil, err
	}
	return p, nil
}

// Visit adds a peer under a made-up name, for a broadcast or a question. It
// neither greets nor answers, and the caller makes it leave.
func (n *Node) Visit(channel string) (*Peer, error) {
	p, err := n.newPeer(Registration{Channel: channel, Card: envelope.PeerCard{PeerID: visitorPrefix + envelope.NewID()[:12]}})
	if err != nil {
		return nil, err
	}
	p.hidden = true
	if err := n.add(p); err != nil {
		return nil, err
	}
	return p, nil
}

// Register adds a peer durably. If the principal has that peer already, it
// replaces the card and the catalog, and keeps the inbox.
func (n *Node) Register(r Registration) (*Peer, error) {
	if r.Principal == "" {
		return nil, errors.New("agh: a registration needs a principal")
	}
	p, err := n.newPeer(r)
	if err != nil {
		return nil, err
	}
	now := n.config.now()
	if l, ok := n.directory.lookup(p.address, now); ok && n.directory.isPresent(l, now) && n.peer(p.address) == nil {
		return nil, fmt.Errorf("%w: %s is present in %s through %s; choose another", ErrNameTaken, p.peer, p.channel, l.Owner)
	}
	r.Signed = p.signer != nil
	err = n.update(func(tx *store.Tx) error {
		if existing := n.peer(p.address); existing != nil && existing.principal == r.Principal {
			existing.profile.Store(p.profile.Load())
			p = existing
			n.introduce(p)
		} else if err := n.add(p); err != nil {
			return err
		}
		tx.Save(p.profileKey(), r, 0)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Find returns a local peer by its ID, or by the name that it joined under.
func (n *Node) Find(channel, name string) (*Peer, bool) {
	if p := n.peer(address{channel, name}); p != nil {
		return p, true
	}
	signer, err := n.signerFor(name)
	if err != nil {
		return nil, false
	}
	p := n.peer(address{channel, signer.Handle()})
	return p, p != nil
}

func (n *Node) newPeer(r Registration) (*Peer, error) {
	if err := checkChannel(r.Channel); err != nil {
		return nil, err
	}
	name := r.Card.PeerID
	if !envelope.ValidPeerID(name) {
		return nil, envelope.Refuse(envelope.Malformed, "the name %.140q does not match [a-z0-9][a-z0-9._-]{0,127}", name)
	}
	p := &Peer{address: address{r.Channel, name}, node: n, name: name, principal: r.Principal}
	if r.Signed || n.requiresVerified(r.Channel) {
		var err error
		if p.signer, err = n.signerFor(name); err != nil {
			return nil, err
		}
		p.peer = p.signer.Handle()
	}
	described, err := p.newProfile(r.Card, r.Catalog)
	p.profile.Store(described)
	return p, err
}

func (n *Node) add(p *Peer) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	c, err := n.follow(p.channel)
	switch {
	case err != nil:
		return err
	case c.peers[p.peer] != nil:
		return fmt.Errorf("%w: %s is in %s already; choose another", ErrNameTaken, p.peer, p.channel)
	case n.local >= maxLocalPeers:
		return envelope.Refuse(envelope.Busy, "the node has %d peers, which is the limit", maxLocalPeers)
	}
	if len(c.peers) == 0 && !c.pinned {
		n.roster.changed.ring()
	}
	p.in = c
	c.peers[p.peer], c.unmarked[p.peer] = p, true
	n.local++
	n.introduce(p)
	return nil
}

func (n *Node) restorePeers() error {
	registrations := map[string]Registration{}
	err := n.store.View(func(tx *store.Tx) {
		for _, key := range tx.Keys(profileKeys) {
			n.noteDescribed(parseAddress(key), true)
		}
		for _, key := range tx.Keys(registrationKeys) {
			var r Registration
			if tx.Load(registrationKeys+key, &r) {
				registrations[key] = r
			}
		}
	})
	for key, r := range registrations {
		// The node's settings may have changed so as to refuse a peer. Its inbox waits for them to change back.
		p, err := n.newPeer(r)
		if err == nil && p.key() != key {
			err = errors.New("its channel now takes only signing peers; join again")
		}
		if err == nil {
			err = n.add(p)
		}
		if err != nil {
			n.config.Logger.Warn("cannot restore a peer", "peer", key, "error", err)
		}
	}
	return err
}

// Leave removes the peer and its inbox, and fails the work that it still owed.
// What it has sent is still delivered. Members are told, but the protocol has
// no goodbye: guests and a broker's clients list it until its presence expires.
func (p *Peer) Leave() {
	n := p.node
	err := n.store.Update(func(tx *store.Tx) {
		if n.peer(p.address) != p {
			return
		}
		var mark uint64
		if tx.Load(markKeys+p.key(), &mark) {
			p.failOpenWork(tx)
			n.dropMailbox(tx, p.address)
		}
		if p.principal != "" {
			tx.Delete(p.profileKey())
		}
		p.left.Store(true)
		p.Suspend()
	})
	if err != nil && !errors.Is(err, ErrClosed) {
		n.config.Logger.Warn("cannot remove a peer's inbox", "peer", p.key(), "error", err)
	}
}

// Suspend takes the peer out of sight as a restart would: its inbox and its
// interactions wait for it to join again.
func (p *Peer) Suspend() {
	n := p.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if p.in.peers[p.peer] != p {
		return
	}
	delete(p.in.peers, p.peer)
	delete(p.in.unmarked, p.peer)
	n.local--
	n.forMembers.addChanged(p)
	p.arrived.Raise()
}

// ID returns the peer's ID, which is a handle if it signs.
func (p *Peer) ID() string { return p.peer }

// Channel returns the peer's channel.
func (p *Peer) Channel() string { return p.channel }

// Principal returns who registered the peer; "" for one that came by Join.
func (p *Peer) Principal() string { return p.principal }

// Card returns the card that the peer greets with.
func (p *Peer) Card() envelope.PeerCard { return p.profile.Load().card }

// Presence returns the peer as Node.Peers lists it.
func (p *Peer) Presence() Presence {
	return Presence{Channel: p.channel, Card: p.Card(), Node: p.node.id, Local: true, Trust: p.trust(), LastSeen: p.node.config.now()}
}

// Catalog returns the peer's capability records, with their digests.
func (p *Peer) Catalog() []envelope.Capability { return slices.Clone(p.profile.Load().catalog) }

func (p *Peer) trust() envelope.Trust {
	if p.signer != nil {
		return envelope.Verified
	}
	return envelope.Unverified
}

func (p *Peer) errLeft() *envelope.Error {
	return envelope.Refuse(envelope.NotFound, "%s has left %s; join again", p.peer, p.channel)
}
