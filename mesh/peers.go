package mesh

import (
	"context"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/p2p/net/swarm"
)

// Access is how far a node is trusted. Each level includes those below it.
type Access int

const (
	// Stranger is any node that is not in SetPeers. It may only ask to join.
	Stranger Access = iota
	// Guest is another runtime, which talks to agents and never sees code.
	Guest
	// Member holds a replica of the cluster's state.
	Member
)

func (a Access) String() string {
	switch a {
	case Member:
		return "member"
	case Guest:
		return "guest"
	default:
		return "stranger"
	}
}

const (
	// A stranger keeps its connection for long enough to join, and only so many are connected at once.
	strangerGrace = 30 * time.Second
	maxStrangers  = 64

	firstRedial = 50 * time.Millisecond
	lastRedial  = time.Second
)

// Peer is an admitted node.
type Peer struct {
	ID string
	// Addr is HOST:PORT. A node that cannot be dialled is still reachable once it has dialled this one.
	Addr   string
	Access Access
}

type admitted struct {
	Peer
	stopKeeping context.CancelFunc
}

// SetPeers replaces the list of admitted nodes. The host keeps a connection to each, and cuts off
// any node that has left the list or lost access. This node's own entry is ignored.
func (h *Host) SetPeers(peers []Peer) {
	wanted := map[peer.ID]Peer{}
	for _, p := range peers {
		id, err := peer.Decode(p.ID)
		if err != nil {
			h.log.Warn("ignoring a peer with a malformed id", "node", p.ID)
		} else if id != h.p2p.ID() && p.Access > Stranger {
			wanted[id] = p
		}
	}
	for _, id := range h.replacePeers(wanted) {
		_ = h.p2p.Network().ClosePeer(id)
	}
	h.changed.Raise()
}

// replacePeers returns the nodes whose open streams may carry more than they are now allowed.
func (h *Host) replacePeers(wanted map[peer.ID]Peer) (demoted []peer.ID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil {
		return nil
	}
	for id, old := range h.peers {
		if wanted[id] == old.Peer {
			continue
		}
		old.stopKeeping()
		delete(h.peers, id)
		h.p2p.Peerstore().ClearAddrs(id)
		if wanted[id].Access < old.Access {
			demoted = append(demoted, id)
		}
	}
	for id, p := range wanted {
		if h.peers[id] != nil {
			continue
		}
		ctx, stop := context.WithCancel(h.ctx)
		h.peers[id] = &admitted{Peer: p, stopKeeping: stop}
		if addr, err := dialAddress(p.Addr); err == nil {
			h.p2p.Peerstore().AddAddr(id, addr, peerstore.PermanentAddrTTL)
			h.keepers.Go(func() { h.keepConnected(ctx, id) })
		} else if p.Addr != "" {
			h.log.Warn("cannot dial a peer", "node", p.ID, "error", err)
		}
	}
	return demoted
}

// Reachable reports whether there is a connection to the node. A node always reaches itself.
func (h *Host) Reachable(id string) bool {
	parsed, err := peer.Decode(id)
	return err == nil && (parsed == h.p2p.ID() || h.isConnected(parsed))
}

// IsMember reports whether another node is admitted as a member.
func (h *Host) IsMember(id string) bool {
	parsed, err := peer.Decode(id)
	return err == nil && h.access(parsed) == Member
}

// Members returns the ids of the other members, sorted.
func (h *Host) Members() []string {
	h.mu.RLock()
	defer h.mu.RUnlock()
	var ids []string
	for _, p := range h.peers {
		if p.Access == Member {
			ids = append(ids, p.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

// HasGuests reports whether any node is admitted as a guest.
func (h *Host) HasGuests() bool {
	return h.admits(Guest)
}

// admits reports whether any node is admitted with exactly that access.
func (h *Host) admits(access Access) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, p := range h.peers {
		if p.Access == access {
			return true
		}
	}
	return false
}

func (h *Host) isConnected(id peer.ID) bool {
	return h.p2p.Network().Connectedness(id) == network.Connected
}

func (h *Host) access(id peer.ID) Access {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if p := h.peers[id]; p != nil {
		return p.Access
	}
	return Stranger
}

func (h *Host) keepConnected(ctx context.Context, id peer.ID) {
	pause := firstRedial
	for h.await(ctx, func() bool { return !h.isConnected(id) }) {
		if err := h.connect(ctx, id); err != nil {
			h.log.Debug("cannot reach a peer", "node", id, "error", err)
			pause = min(2*pause, lastRedial)
		} else {
			pause = firstRedial
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// connect dials at once. Left alone, libp2p would refuse for up to five minutes after a failure.
// Its own way round that, WithForceDirectDial, panics if the host is closed during the dial.
func (h *Host) connect(ctx context.Context, id peer.ID) error {
	h.p2p.Network().(*swarm.Swarm).Backoff().Clear(id)
	_, err := h.p2p.Network().DialPeer(ctx, id)
	return err
}

// await blocks until a condition on peers and connections holds. It returns false if ctx ends first.
func (h *Host) await(ctx context.Context, holds func() bool) bool {
	for ctx.Err() == nil {
		changed := h.changed.Next()
		if holds() {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

// connected runs inside libp2p for each new connection, and must not block.
func (h *Host) connected(conn network.Conn) {
	h.changed.Raise()
	if h.access(conn.RemotePeer()) == Stranger {
		go h.limitStranger(conn)
		return
	}
	// A node dials only when it has no connection, so it has lost any older one: it slept or restarted.
	// libp2p would go on opening streams there. Younger ones come from both ends dialling at once.
	for _, other := range h.p2p.Network().ConnsToPeer(conn.RemotePeer()) {
		if other != conn && time.Since(other.Stat().Opened) > 2*dialTimeout {
			go other.Close()
		}
	}
}

func (h *Host) disconnected(id peer.ID) {
	h.changed.Raise()
	if !h.isConnected(id) {
		h.gossip[Guest].screen.forget(id)
	}
}

// limitStranger closes a connection whose node is not admitted in time, or is one stranger too many.
func (h *Host) limitStranger(conn network.Conn) {
	strangers := 0
	for _, id := range h.p2p.Network().Peers() {
		if h.access(id) == Stranger {
			strangers++
		}
	}
	if strangers <= maxStrangers {
		ctx, cancel := context.WithTimeout(h.ctx, strangerGrace)
		defer cancel()
		if h.await(ctx, func() bool { return conn.IsClosed() || h.access(conn.RemotePeer()) > Stranger }) {
			return
		}
	}
	_ = conn.Close()
}
