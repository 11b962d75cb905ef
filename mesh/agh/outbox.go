package agh

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh/internal/store"
	"github.com/agentmesh/agentmesh/mesh/agh/internal/stream"
)

const (
	firstRetry = 20 * time.Millisecond
	lastRetry  = 2 * time.Second
	// An envelope that is passed on gets this long even if it has expired, for its recipient to say so.
	leastRelayTime = 30 * time.Second
)

// outboxNote is stored with each envelope in an outbox.
type outboxNote struct {
	// Origin is the owner of the sender's name; empty for a local peer.
	Origin   string `json:"origin,omitempty"`
	Hop      string `json:"hop"`
	Deadline int64  `json:"deadline"`
	// LastHop means that no other member may be asked to pass it on.
	LastHop bool `json:"last_hop,omitempty"`
}

type outgoing struct {
	outboxNote
	data []byte
}

// outboxes has a goroutine for each outbox that holds anything.
type outboxes struct {
	mu     sync.Mutex
	active map[string]doorbell
}

// nudge makes an outbox that is waiting to retry do so now.
func (o *outboxes) nudge(q store.Queue) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if wake := o.active[q.Name]; wake != nil {
		wake.ring()
	}
}

func (o *outboxes) admits(q store.Queue, s share) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.active[q.Name] != nil || uint64(len(o.active)) < s.of(maxOutboxes)
}

// retire ends an outbox's goroutine, unless something was added since it last looked.
func (o *outboxes) retire(q store.Queue) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case <-o.active[q.Name]:
		return false
	default:
		delete(o.active, q.Name)
		return true
	}
}

// enqueue reports whether the outbox had room.
func (n *Node) enqueue(tx *store.Tx, a *arrival, onward route, s share, now time.Time) bool {
	q := a.recipient().outbox(onward.Owner)
	if !n.outboxes.admits(q, s) || !n.hasRoom(tx, q, len(a.data), s) {
		return false
	}
	note := outboxNote{Hop: onward.Hop, Deadline: a.Deadline().Unix(), LastHop: n.fromMember(a)}
	if a.source.Owner != n.id {
		note.Origin = a.source.Owner
		note.Deadline = min(max(note.Deadline, now.Add(leastRelayTime).Unix()), now.Add(maxLifetime).Unix())
	} else if sender := (address{a.Channel, a.From}); n.peer(sender) != nil {
		n.mark(tx, sender) // so that it has an inbox, should this come back while it is away
	}
	if tx.Extent(q).Len() == 0 {
		tx.OnCommit(func() { n.activate(q) })
	}
	tx.Push(q, note, a.data)
	return true
}

func (n *Node) resumeOutboxes() error {
	return n.store.View(func(tx *store.Tx) {
		for _, q := range tx.Queues(outboxQueues) {
			n.activate(q)
		}
	})
}

func (n *Node) activate(q store.Queue) {
	n.outboxes.mu.Lock()
	defer n.outboxes.mu.Unlock()
	if wake := n.outboxes.active[q.Name]; wake != nil {
		wake.ring()
		return
	}
	wake := newDoorbell()
	n.outboxes.active[q.Name] = wake
	n.spawn(func() { n.drain(q, wake) })
}

// drain delivers an outbox from its head until it is empty.
func (n *Node) drain(q store.Queue, wake doorbell) {
	delay, size := firstRetry, stream.MaxCount
	for n.ctx.Err() == nil {
		head, batch, err := n.readOutbox(q, size)
		if err == nil && len(batch) == 0 {
			if n.outboxes.retire(q) {
				return
			}
			continue
		}
		results := n.attempt(q, batch)
		if len(results) > 0 {
			err = n.store.Update(func(tx *store.Tx) { n.settle(tx, q, head, batch, results) })
		}
		if err != nil && !errors.Is(err, ErrClosed) {
			n.config.Logger.Warn("cannot use an outbox", "outbox", q.Name, "error", err)
		}
		if err == nil && len(results) > 0 {
			delay, size = firstRetry, stream.MaxCount
			continue
		}
		n.pause(delay, wake)
		delay, size = min(2*delay, lastRetry), 1 // one envelope is enough to see whether the way is open
	}
}

func (n *Node) readOutbox(q store.Queue, limit int) (head uint64, batch []outgoing, err error) {
	err = n.store.View(func(tx *store.Tx) {
		extent, size := tx.Extent(q), 0
		head = extent.Head
		for i := head; i < extent.Tail && len(batch) < limit && size <= stream.MaxBytes-envelope.MaxSize; i++ {
			var entry outgoing
			entry.data = tx.Entry(q, i, &entry.outboxNote)
			size += len(entry.data)
			batch = append(batch, entry)
		}
	})
	if err != nil {
		return 0, nil, err
	}
	return head, batch, nil
}

// attempt returns the final results of as many envelopes as it can, from the first on.
func (n *Node) attempt(q store.Queue, batch []outgoing) []stream.Result {
	now := n.config.now()
	expired := func(entry outgoing) bool { return now.Unix() >= entry.Deadline }
	var results []stream.Result
	for len(results) < len(batch) && expired(batch[len(results)]) {
		detail := "it expired before the recipient's node confirmed it: that node was away, or the inbox stayed full"
		results = append(results, stream.Result{Outcome: envelope.OutcomeRejected, Reason: envelope.Expired, Detail: detail})
	}
	if len(results) > 0 || len(batch) == 0 {
		return results
	}
	first := batch[0]
	if end := slices.IndexFunc(batch, func(e outgoing) bool { return expired(e) || e.LastHop != first.LastHop }); end >= 0 {
		batch = batch[:end]
	}
	to, owner := parseOutbox(q)
	onward := route{Owner: owner, Hop: first.Hop}
	if owner != n.id && !first.LastHop {
		onward = n.directory.refresh(to, onward, now)
	}
	results = n.transmit(to, onward, first.LastHop, batch)
	if retry := slices.IndexFunc(results, func(r stream.Result) bool { return r.Retry }); retry >= 0 {
		return results[:retry]
	}
	return results
}

// transmit offers envelopes to each node that may reach their recipient, and
// returns the answer of the first that does; nil if none does.
func (n *Node) transmit(to address, onward route, lastHop bool, entries []outgoing) []stream.Result {
	batch := stream.Batch{Destination: onward.Owner}
	for _, entry := range entries {
		batch.Envelopes = append(batch.Envelopes, entry.data)
		batch.Origins = append(batch.Origins, entry.Origin)
	}
	if cmp.Or(batch.Origins...) == "" {
		batch.Origins = nil
	}
	for _, hop := range n.hops(onward, lastHop) {
		var results []stream.Result
		switch bridge := n.bridge.Load(); {
		case hop == n.id && onward.Owner == n.id:
			results = n.receiveBatch(n.id, batch)
		case hop == n.id && bridge != nil && (onward.Hop == n.id || bridge.reaches(to)):
			results = bridge.deliver(batch.Envelopes)
		case hop != n.id && n.config.Host.Reachable(hop):
			results = n.exchange(hop, batch)
		}
		if hop != onward.Owner {
			// That a go-between has no way to the peer does not mean that there is none.
			if end := slices.IndexFunc(results, func(r stream.Result) bool { return r.Reason == envelope.NotTarget }); end >= 0 {
				results = results[:end]
			}
		}
		if len(results) > 0 {
			return results
		}
	}
	return nil
}

// hops lists the nodes that may reach a peer, the likeliest first.
func (n *Node) hops(onward route, lastHop bool) []string {
	if n.isMemberOrSelf(onward.Owner) {
		return []string{onward.Owner}
	}
	hops := []string{onward.Owner}
	if onward.Owner == ViaBroker {
		hops[0] = onward.Hop
	}
	if lastHop {
		return hops
	}
	others := append([]string{onward.Hop}, n.config.Host.Members()...)
	if onward.Owner == ViaBroker {
		others = append(others, n.id)
	}
	for _, node := range others {
		if !slices.Contains(hops, node) && (node != n.id || onward.Owner == ViaBroker) {
			hops = append(hops, node)
		}
	}
	return hops
}

// settle removes envelopes that have their final results from an outbox.
func (n *Node) settle(tx *store.Tx, q store.Queue, head uint64, batch []outgoing, results []stream.Result) {
	for i, result := range results {
		if failure := untoldFailure(batch[i], result); failure != nil {
			tx.Trim(q, head+uint64(i)+1)
			n.bounce(tx, batch[i], failure)
			tx.Checkpoint()
		}
	}
	end := head + uint64(len(results))
	if tx.Trim(q, end); tx.Extent(q).Len() == 0 {
		tx.Drop(q)
	}
}

// untoldFailure returns why an envelope was not delivered, if its sender would not otherwise learn of that.
func untoldFailure(entry outgoing, result stream.Result) *envelope.Error {
	if result.Outcome == envelope.OutcomeRejected && result.Reason != envelope.Duplicate && !result.Receipt {
		return envelope.Refuse(cmp.Or(result.Reason, envelope.Internal), "%s", clip(result.Detail, maxExcerpt))
	}
	// An ignored receipt or trace has only crossed the interaction's end.
	if result.Outcome == envelope.OutcomeIgnored {
		if e, err := envelope.Parse(entry.data); err == nil && e.Kind != envelope.KindReceipt && e.Kind != envelope.KindTrace {
			return envelope.Refuse(envelope.NotFound, "other peers are using that interaction ID; choose another")
		}
	}
	return nil
}

// bounce returns an envelope that cannot be delivered to its local sender, and
// fails the interaction that it would have opened.
func (n *Node) bounce(tx *store.Tx, entry outgoing, failure *envelope.Error) {
	now := n.config.now()
	if e, err := envelope.Parse(entry.data); err == nil && entry.Origin == "" {
		if record := loadInteraction(tx, e.Channel, e.InteractionID); record.OpeningID == e.ID && !record.State.Terminal() {
			record.State, record.Message, record.Updated = envelope.Failed, "not delivered: "+failure.Error(), now
			record.save(tx, endedInteractionLifetime)
		}
		name, returned := address{e.Channel, e.From}, &arrival{Envelope: e, data: entry.data, trust: envelope.Unverified}
		if sender := n.peer(name); sender != nil {
			if returned.trust = sender.trust(); sender.deposit(tx, returned, failure, closingShare, now) {
				return
			}
		} else if tx.Load(markKeys+name.key(), new(uint64)) && n.putInInbox(tx, name, returned, failure, closingShare, now) {
			return
		}
	}
	n.refusals.note(n.config.Logger, cmp.Or(entry.Origin, n.id), envelope.Refuse(failure.Reason, "not delivered: %s", failure.Detail))
}
