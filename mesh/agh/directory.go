package agh

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
)

// ViaBroker stands for a node's ID where a peer is a client of a NATS broker.
const ViaBroker = "nats"

const (
	// A member keeps its peers' names while it is down for this long.
	memberNameLifetime = time.Hour

	maxMemberNames   = maxLocalPeers
	maxOutsiderNames = 4096
	maxOwnerBytes    = 64 << 20
)

// Presence is a peer in sight.
type Presence struct {
	Channel string
	Card    envelope.PeerCard
	// Node hosts the peer: a member, a guest or ViaBroker.
	Node  string
	Local bool
	Trust envelope.Trust
	// LastSeen is when its card last arrived; now, for a local peer.
	LastSeen time.Time
}

// route is the way to a remote peer.
type route struct {
	// Owner speaks for the peer: the member or guest that hosts it, or ViaBroker.
	Owner string `json:"owner"`
	// Hop is the node that the peer was last heard through.
	Hop string `json:"hop"`
}

// listing is what is known of a remote name. It outlives the peer's presence.
type listing struct {
	route
	protocol string
	heldTill time.Time
	presence *Presence
	size     int // of the card, or of the envelope that brought it
}

func (l listing) withoutCard() *listing {
	return &listing{route: l.route, protocol: l.protocol, heldTill: l.heldTill}
}

// ownerUsage is how much of the directory one owner's listings take.
type ownerUsage struct {
	names, bytes int
}

// directory holds the remote peers, and who may use each name.
type directory struct {
	host     Host
	lifetime time.Duration // of presence

	mu       sync.Mutex
	listings map[address]*listing
	usage    map[string]ownerUsage // by owner
}

func newDirectory(host Host, lifetime time.Duration) *directory {
	return &directory{host: host, lifetime: lifetime, listings: map[address]*listing{}, usage: map[string]ownerUsage{}}
}

// outranks reports whether a claimant may use a name that another owner holds.
// Members are trusted, and a signature proves a name that no member hosts.
func (d *directory) outranks(claimant, holder string, trust envelope.Trust) bool {
	return claimant == holder || d.host.IsMember(claimant) ||
		trust == envelope.Verified && !d.host.IsMember(holder)
}

// mayUse reports whether owner may send under the name.
func (d *directory) mayUse(name address, owner string, trust envelope.Trust, now time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	l := d.listings[name]
	return l == nil || !now.Before(l.heldTill) || d.outranks(owner, l.Owner, trust)
}

// record notes where an envelope's sender is, and the card if it brings one.
func (d *directory) record(a *arrival, now time.Time) *envelope.Error {
	seen := listing{route: a.source, protocol: a.Protocol}
	if card, ok := a.Card(); ok {
		seen.presence = &Presence{Channel: a.Channel, Card: card, Node: a.source.Owner, Trust: a.trust, LastSeen: now}
		seen.size = len(a.data)
	}
	return d.list(a.sender(), seen, now)
}

// list gives a name to the listing's owner. With no presence, it keeps the one that this owner gave before.
func (d *directory) list(name address, updated listing, now time.Time) *envelope.Error {
	maxNames, hold := maxOutsiderNames, d.lifetime
	if d.host.IsMember(updated.Owner) {
		maxNames, hold = maxMemberNames, memberNameLifetime
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	updated.heldTill = now.Add(hold)
	others := d.usage[updated.Owner]
	if old := d.listings[name]; old != nil && old.Owner == updated.Owner {
		if updated.presence == nil {
			updated.presence, updated.size = old.presence, old.size
		}
		others.names, others.bytes = others.names-1, others.bytes-old.size
	}
	if others.names >= maxNames || others.bytes+updated.size > maxOwnerBytes {
		return envelope.Refuse(envelope.Busy, "%s has too many peers: the limit is %d, with %d MiB of cards", updated.Owner, maxNames, maxOwnerBytes>>20)
	}
	d.replace(name, &updated)
	return nil
}

// withdraw ends the presence of a peer that its owner no longer has.
func (d *directory) withdraw(name address, owner string, keepName bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch l := d.listings[name]; {
	case l == nil || l.Owner != owner:
	case keepName:
		d.replace(name, l.withoutCard())
	default:
		d.replace(name, nil)
	}
}

// replace sets a name's listing, or removes it if that is nil.
func (d *directory) replace(name address, l *listing) {
	count := func(l *listing, sign int) {
		h := d.usage[l.Owner]
		h.names, h.bytes = h.names+sign, h.bytes+sign*l.size
		if d.usage[l.Owner] = h; h.names == 0 {
			delete(d.usage, l.Owner)
		}
	}
	if old := d.listings[name]; old != nil {
		count(old, -1)
		delete(d.listings, name)
	}
	if l != nil {
		count(l, 1)
		d.listings[name] = l
	}
}

func (d *directory) lookup(name address, now time.Time) (listing, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if l := d.listings[name]; l != nil && now.Before(l.heldTill) {
		return *l, true
	}
	return listing{}, false
}

// refresh returns the newest route to the peer that known once led to. It does
// not follow the name to an outsider that has merely taken it up since.
func (d *directory) refresh(name address, known route, now time.Time) route {
	trust := envelope.Unverified
	if envelope.IsHandle(name.peer) {
		trust = envelope.Verified
	}
	if l, ok := d.lookup(name, now); ok && (known.Owner == "" || d.outranks(l.Owner, known.Owner, trust)) {
		return l.route
	}
	return known
}

func (d *directory) isPresent(l listing, now time.Time) bool {
	return l.presence != nil && now.Sub(l.presence.LastSeen) < d.lifetime
}

func (d *directory) present(now time.Time) []Presence {
	d.mu.Lock()
	defer d.mu.Unlock()
	var peers []Presence
	for _, l := range d.listings {
		if d.isPresent(*l, now) {
			peers = append(peers, *l.presence)
		}
	}
	return peers
}

func (d *directory) countPresent(now time.Time) (count int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, l := range d.listings {
		if d.isPresent(*l, now) {
			count++
		}
	}
	return count
}

// expire forgets cards and names whose time has passed. An owner with many
// names loses those of its absent peers early, to leave room for new ones.
func (d *directory) expire(now time.Time) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, l := range d.listings {
		absent := !d.isPresent(*l, now)
		switch {
		case !now.Before(l.heldTill), absent && d.usage[l.Owner].names > maxMemberNames/4:
			d.replace(name, nil)
		case absent && l.presence != nil:
			d.replace(name, l.withoutCard())
		}
	}
}

// Peers returns the local peers and the remote ones that are present, by channel and ID.
func (n *Node) Peers() []Presence {
	now := n.config.now()
	peers := slices.DeleteFunc(n.directory.present(now), func(remote Presence) bool {
		return n.peer(address{remote.Channel, remote.Card.PeerID}) != nil
	})
	n.mu.RLock()
	for _, c := range n.channels {
		for _, p := range c.peers {
			if !p.hidden {
				peers = append(peers, p.Presence())
			}
		}
	}
	n.mu.RUnlock()
	slices.SortFunc(peers, func(a, b Presence) int {
		return cmp.Or(cmp.Compare(a.Channel, b.Channel), cmp.Compare(a.Card.PeerID, b.Card.PeerID))
	})
	return peers
}
