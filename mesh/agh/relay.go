package agh

import (
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh/internal/store"
)

// A directed envelope makes at most three hops: from an outsider (a guest or a
// broker's client) to a member, to the member next to another outsider, and to
// that outsider. A member never passes on to a member what a member gave it.

// relay takes an envelope for a peer that is not local into an outbox.
func (n *Node) relay(a *arrival, now time.Time) {
	onward, ok := n.onwardRoute(a, now)
	if !ok {
		n.rejectAbsent(a)
		return
	}
	// A member answers a bad direct with a receipt; an outsider is spared it.
	if a.invalid != nil && !n.config.Host.IsMember(onward.Owner) {
		a.reject(a.invalid)
		return
	}
	fromMember := n.fromMember(a)
	if a.invalid == nil && !n.noteSender(a, now) {
		return
	}
	if a.Kind == envelope.KindWhois {
		a.accept()
		n.spawnDiscovery(func() {
			if err := n.sendOnce(a.recipient(), onward, fromMember, []*arrival{a}); err != nil {
				n.config.Logger.Debug("cannot pass on a whois", "peer", a.recipient().key(), "error", err)
			}
		})
		return
	}
	a.commit = func(tx *store.Tx, now time.Time) {
		// An outsider's repeats go through, for the recipient to answer.
		switch {
		case fromMember && n.seen(tx, a.Envelope, now):
			a.reject(errDuplicate())
		case !n.enqueue(tx, a, onward, outsiderShare, now):
			a.postpone(errOutboxFull(a.To))
		default:
			a.accept()
			if fromMember {
				remember(tx, a.Envelope, now)
			}
		}
		if a.result.Retry && a.transport == byBroker {
			n.refuseForRecipient(tx, a, now)
		}
	}
}

// fromMember reports whether another member handed the envelope over.
func (n *Node) fromMember(a *arrival) bool {
	return a.transport == byStream && n.config.Host.IsMember(a.source.Hop)
}

func (n *Node) onwardRoute(a *arrival, now time.Time) (route, bool) {
	bridge := n.bridge.Load()
	switch {
	case a.transport == byGossip, a.transport == byLocalPeer, a.transport == byStream && a.source.Hop == n.id:
		return route{}, false
	case n.fromMember(a) && a.destination == ViaBroker:
		return route{Owner: ViaBroker, Hop: n.id}, bridge != nil && bridge.reaches(a.recipient())
	case n.fromMember(a):
		isGuest := a.destination != "" && !n.isMemberOrSelf(a.destination)
		return route{Owner: a.destination, Hop: a.destination}, isGuest && n.config.Host.Reachable(a.destination)
	}
	l, ok := n.directory.lookup(a.recipient(), now)
	if ok && a.transport == byBroker && l.Owner == ViaBroker && bridge.reaches(a.recipient()) {
		return route{}, false // the broker has delivered it already
	}
	return l.route, ok
}

// hold keeps an envelope from the broker, which cannot be asked to send it
// again, until its recipient's inbox has room.
func (n *Node) hold(tx *store.Tx, a *arrival, now time.Time) {
	if n.enqueue(tx, a, route{Owner: n.id, Hop: n.id}, outsiderShare, now) {
		a.accept()
		return
	}
	a.reject(envelope.Refuse(envelope.Busy, "the inbox of %s is full", a.To))
	n.sendReceipt(tx, a, now)
}

// refuseForRecipient answers a direct from the broker that this node cannot
// take for now. It speaks for a remote recipient only if that one does not sign.
func (n *Node) refuseForRecipient(tx *store.Tx, a *arrival, now time.Time) {
	if n.peer(a.recipient()) != nil {
		n.sendReceipt(tx, a, now)
		return
	}
	l, known := n.directory.lookup(a.recipient(), now)
	if !known || l.Owner == ViaBroker || !a.earnsReceipt() || envelope.IsHandle(a.To) {
		return
	}
	body := envelope.Receipt{ForID: a.ID, Status: envelope.StatusRejected, Reason: a.result.Reason, Detail: a.result.Detail}
	receipt := a.Reply(a.To, body, now)
	if data, err := receipt.Marshal(); err == nil {
		n.enqueue(tx, &arrival{Envelope: receipt, data: data, source: l.route}, a.source, outsiderShare, now)
	}
}
