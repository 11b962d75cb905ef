package agh

import (
	"context"
	"fmt"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh/internal/store"
)

// A peer's inbox is two queues read as one: its own, for directed envelopes,
// and its channel's, in which each broadcast is stored once for all peers.

const (
	maxPageLength = 1000
	maxPageBytes  = 2 << 20 // and one more envelope
)

// Cursor is a position in an inbox. The zero Cursor is before all that has not been acknowledged.
type Cursor struct {
	directed, broadcast uint64
}

func (c Cursor) String() string {
	return fmt.Sprintf("%d.%d", c.directed, c.broadcast)
}

// ParseCursor reads what Cursor.String wrote. The empty string is the zero Cursor.
func ParseCursor(text string) (Cursor, error) {
	var c Cursor
	if text == "" {
		return c, nil
	}
	if _, err := fmt.Sscanf(text, "%d.%d", &c.directed, &c.broadcast); err != nil || c.String() != text {
		return Cursor{}, envelope.Refuse(envelope.Malformed, "%.60q is not a cursor; pass one that an inbox gave, or none", text)
	}
	return c, nil
}

// Delivery is one entry of an inbox.
type Delivery struct {
	// Cursor is the position after it.
	Cursor Cursor
	// Data is the envelope, byte for byte as its sender wrote it.
	Data     []byte
	Trust    envelope.Trust
	Received time.Time
	// Undelivered is set if this is the peer's own envelope, which did not reach its recipient.
	Undelivered *envelope.Error
}

// Page is a run of deliveries.
type Page struct {
	Deliveries []Delivery
	// Next is where to read on.
	Next Cursor
	// Missed counts the broadcasts that the channel dropped, for lack of room, before they were read.
	Missed uint64
}

// inboxNote is stored with each envelope in an inbox.
type inboxNote struct {
	From     string          `json:"from"`
	Trust    envelope.Trust  `json:"trust"`
	Received int64           `json:"received"` // Unix nanoseconds
	Seen     string          `json:"seen,omitempty"`
	Reason   envelope.Reason `json:"reason,omitempty"`
	Detail   string          `json:"detail,omitempty"`
}

// Read returns up to limit deliveries after the cursor, oldest first. They stay
// in the inbox until Acknowledge. A limit of zero means as many as fit a page.
func (p *Peer) Read(after Cursor, limit int) (Page, error) {
	if p.node.peer(p.address) != p {
		return Page{}, p.errLeft()
	}
	if limit <= 0 || limit > maxPageLength {
		limit = maxPageLength
	}
	var page Page
	var refusal error
	err := p.node.store.View(func(tx *store.Tx) {
		own, shared := reader{queue: p.inbox()}, reader{queue: broadcasts(p.channel), skip: p.peer}
		own.extent, shared.extent = tx.Extent(own.queue), tx.Extent(shared.queue)
		if refusal = checkCursor(after, own.extent, shared.extent); refusal != nil {
			return
		}
		mark := shared.extent.Tail // without a mark, nothing was broadcast since the peer joined
		tx.Load(markKeys+p.key(), &mark)
		wanted := max(after.broadcast, mark)
		own.next, shared.next = max(after.directed, own.extent.Head), max(wanted, shared.extent.Head)
		page.Missed = shared.next - wanted
		for size := 0; len(page.Deliveries) < limit && size < maxPageBytes; {
			source := earlier(own.peek(tx), shared.peek(tx))
			if source == nil {
				break
			}
			delivery := source.take()
			delivery.Cursor = Cursor{own.next, shared.next}
			page.Deliveries = append(page.Deliveries, delivery)
			size += len(delivery.Data)
		}
		page.Next = Cursor{own.next, shared.next}
	})
	if err != nil {
		return Page{}, err
	}
	return page, refusal
}

// Await is Read, but waits until there is something to return.
func (p *Peer) Await(ctx context.Context, after Cursor, limit int) (Page, error) {
	for {
		directed, broadcast := p.arrived.Next(), p.in.arrived.Next()
		page, err := p.Read(after, limit)
		if err != nil || len(page.Deliveries) > 0 || page.Missed > 0 {
			return page, err
		}
		after = page.Next
		select {
		case <-directed:
		case <-broadcast:
		case <-ctx.Done():
			return page, ctx.Err()
		case <-p.node.ctx.Done():
			return page, ErrClosed
		}
	}
}

// Acknowledge removes all up to the cursor from the inbox, which makes room.
func (p *Peer) Acknowledge(through Cursor) error {
	n := p.node
	return n.update(func(tx *store.Tx) error {
		if n.peer(p.address) != p {
			return p.errLeft()
		}
		if err := checkCursor(through, tx.Extent(p.inbox()), tx.Extent(broadcasts(p.channel))); err != nil {
			return err
		}
		tx.Trim(p.inbox(), through.directed)
		var mark uint64
		if key := markKeys + p.key(); tx.Load(key, &mark) && mark < through.broadcast {
			tx.Save(key, through.broadcast, 0)
		}
		tx.OnCommit(func() { n.outboxes.nudge(p.outbox(n.id)) })
		return nil
	})
}

func checkCursor(c Cursor, own, shared store.Extent) error {
	if c.directed > own.Tail || c.broadcast > shared.Tail {
		return envelope.Refuse(envelope.Malformed, "the cursor %s is not from this inbox; read without one", c)
	}
	return nil
}

// reader walks one queue, one entry ahead.
type reader struct {
	queue  store.Queue
	extent store.Extent
	skip   string // the sender whose entries are passed over
	next   uint64
	note   inboxNote
	data   []byte // of the entry at next, once peeked
}

// peek returns r if it has another entry, and nil if not.
func (r *reader) peek(tx *store.Tx) *reader {
	for ; r.next < r.extent.Tail && !tx.Failed(); r.next++ {
		if r.data == nil {
			r.note = inboxNote{}
			r.data = tx.Entry(r.queue, r.next, &r.note)
		}
		if r.note.From != r.skip {
			return r
		}
		r.data = nil
	}
	return nil
}

func (r *reader) take() Delivery {
	delivery := Delivery{Data: r.data, Trust: r.note.Trust, Received: time.Unix(0, r.note.Received)}
	if r.note.Reason != "" {
		delivery.Undelivered = &envelope.Error{Reason: r.note.Reason, Detail: r.note.Detail}
	}
	r.data = nil
	r.next++
	return delivery
}

func earlier(a, b *reader) *reader {
	if a == nil || b != nil && b.note.Received < a.note.Received {
		return b
	}
	return a
}

// deposit adds a directed envelope to the inbox, and reports whether there was room.
func (p *Peer) deposit(tx *store.Tx, a *arrival, undelivered *envelope.Error, s share, now time.Time) bool {
	stored := p.node.putInInbox(tx, p.address, a, undelivered, s, now)
	if stored {
		tx.OnCommit(p.arrived.Raise)
	}
	return stored
}

// putInInbox is deposit for a peer that may be away.
func (n *Node) putInInbox(tx *store.Tx, name address, a *arrival, undelivered *envelope.Error, s share, now time.Time) bool {
	if !n.hasRoom(tx, name.inbox(), len(a.data), s) {
		return false
	}
	note := inboxNote{From: a.From, Trust: a.trust, Received: now.UnixNano()}
	if undelivered != nil {
		note.Reason, note.Detail = undelivered.Reason, undelivered.Detail
	}
	n.mark(tx, name)
	tx.Push(name.inbox(), note, a.data)
	return true
}

// mark records where a peer starts to read its channel's broadcasts. That is
// put off until the peer first has mail, so that joining costs no write.
func (n *Node) mark(tx *store.Tx, name address) {
	if key := markKeys + name.key(); !tx.Load(key, new(uint64)) {
		tx.Save(key, tx.Extent(broadcasts(name.channel)).Tail, 0)
	}
}

// appendBroadcast stores a broadcast, in place of the oldest if the channel is full.
func (n *Node) appendBroadcast(tx *store.Tx, a *arrival, now time.Time) {
	n.mu.Lock()
	c := n.channels[a.Channel]
	if c == nil || len(c.peers) == 0 {
		n.mu.Unlock()
		return
	}
	unmarked := c.unmarked
	c.unmarked = map[string]bool{}
	n.mu.Unlock()
	for peer := range unmarked {
		n.mark(tx, address{a.Channel, peer})
		tx.Checkpoint()
	}
	q := broadcasts(a.Channel)
	for extent := tx.Extent(q); extent.Len() > 0 && !n.hasRoom(tx, q, len(a.data), fullShare); extent = tx.Extent(q) {
		var oldest inboxNote
		tx.Entry(q, extent.Head, &oldest)
		tx.Delete(seenKeys + oldest.Seen)
		tx.Trim(q, extent.Head+1)
		tx.Checkpoint()
	}
	remember(tx, a.Envelope, now)
	tx.Push(q, inboxNote{From: a.From, Trust: a.trust, Received: now.UnixNano(), Seen: digest(a.ID)}, a.data)
	tx.OnCommit(c.arrived.Raise)
}

func (n *Node) dropMailbox(tx *store.Tx, name address) {
	tx.Drop(name.inbox())
	participations := participationKeys + name.key() + "/"
	for _, key := range tx.Keys(participations) {
		tx.Delete(participations + key)
		tx.Checkpoint()
	}
	tx.Delete(profileKeys + name.key())
	tx.Delete(markKeys + name.key())
	n.noteDescribed(name, false)
}
