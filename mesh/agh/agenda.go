package agh

import "sync"

// agenda lists the local peers that others have yet to be told of. A peer that
// has changed goes ahead of those that are only due again.
type agenda struct {
	wake doorbell

	mu           sync.Mutex
	changed, due []*Peer
	isChanged    map[*Peer]bool // has a key for each peer that is listed
}

func newAgenda() *agenda {
	return &agenda{wake: newDoorbell(), isChanged: map[*Peer]bool{}}
}

func (a *agenda) addChanged(p *Peer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !p.hidden && !a.isChanged[p] {
		a.changed, a.isChanged[p] = append(a.changed, p), true
		a.wake.ring()
	}
}

func (a *agenda) addDue(peers []*Peer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, p := range peers {
		if _, listed := a.isChanged[p]; !listed && !p.hidden {
			a.due, a.isChanged[p] = append(a.due, p), false
		}
	}
	a.wake.ring()
}

// next removes and returns the first peer; nil if there is none.
func (a *agenda) next() *Peer {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, list := range []*[]*Peer{&a.changed, &a.due} {
		if len(*list) > 0 {
			p := (*list)[0]
			(*list)[0], *list = nil, (*list)[1:]
			delete(a.isChanged, p)
			return p
		}
	}
	return nil
}

// awaitNext waits for a peer, and returns nil once the node is closed.
func (n *Node) awaitNext(a *agenda) *Peer {
	for n.ctx.Err() == nil {
		if p := a.next(); p != nil {
			return p
		}
		select {
		case <-a.wake:
		case <-n.ctx.Done():
		}
	}
	return nil
}

// introduce tells of a peer that is new, or has a new card.
func (n *Node) introduce(p *Peer) {
	n.forMembers.addChanged(p)
	if n.hasOutsiders() {
		n.forOutsiders.addChanged(p)
	}
}

// renewPresence tells of every local peer again, before the others forget it.
func (n *Node) renewPresence() {
	for n.pause(n.config.greetInterval, nil) {
		for _, name := range n.occupiedChannels() {
			n.forMembers.addDue(n.peersIn(name))
			n.regreet(name)
		}
	}
}
