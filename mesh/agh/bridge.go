package agh

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/mesh/agh/internal/stream"
)

const (
	reviewInterval = 200 * time.Millisecond
	// A bridge takes no role until it has heard from every member, or for this long after the node's start.
	rosterPatience = 2 * time.Second
	// After connecting, it gives other bridges this long to say that they have too.
	connectPatience = 300 * time.Millisecond

	maxBacklog = 16384 // broadcasts waiting for the broker
)

// Broker publishes to a NATS broker.
type Broker interface {
	// Publish may buffer. It returns an *envelope.Error for what the broker will never take.
	Publish(subject string, data []byte) error
	// Flush returns once the broker has all that was published.
	Flush() error
}

// Bridge joins the node's channels to a broker. Of the members connected to one
// broker, the one that has been connected longest carries the traffic, and the
// others stand by; so nothing is repeated, and nothing goes round.
type Bridge struct {
	node   *Node
	broker Broker
	review doorbell
	heard  *cache.Cache[address, struct{}] // who has spoken on this broker
	muted  muteList

	backlog      chan *arrival
	backlogBytes atomic.Int64

	mu      sync.Mutex
	state   bridgeState
	decided chan struct{} // closed once the role for this connection is known
}

type bridgeState struct {
	// Broker identifies the server or its cluster; empty while disconnected.
	Broker string `json:"broker,omitempty"`
	Since  int64  `json:"since,omitempty"` // Unix nanoseconds
	Active bool   `json:"active,omitempty"`
}

// Bridge attaches the node's one broker. The caller reports to the result what happens on the connection.
func (n *Node) Bridge(broker Broker) (*Bridge, error) {
	b := &Bridge{
		node:    n,
		broker:  broker,
		review:  newDoorbell(),
		heard:   cache.NewCounted[address, struct{}](maxBuckets),
		backlog: make(chan *arrival, maxBacklog),
		decided: make(chan struct{}),
	}
	if !n.bridge.CompareAndSwap(nil, b) {
		return nil, errors.New("agh: the node has a broker already")
	}
	n.spawn(b.pump)
	n.spawn(func() {
		for n.pause(reviewInterval, b.review) {
			b.decide()
		}
	})
	return b, nil
}

// Connected reports the identity of the broker now connected to, or "" for none.
func (b *Bridge) Connected(broker string) {
	b.mu.Lock()
	b.state = bridgeState{Broker: broker, Since: time.Now().UnixNano()}
	select {
	case <-b.decided:
		b.decided = make(chan struct{})
	default:
	}
	b.mu.Unlock()
	b.node.roster.changed.ring()
	b.review.ring()
}

func (b *Bridge) currentState() bridgeState {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state
}

// decide works out this bridge's role from what the members have announced.
func (b *Bridge) decide() {
	n := b.node
	announced := n.roster.snapshot()
	b.mu.Lock()
	defer b.mu.Unlock()
	active := b.state.Broker != ""
	for _, member := range n.config.Host.Members() {
		heard, ok := announced[member]
		if !ok && time.Since(n.started) < rosterPatience {
			return
		}
		if heard.Bridge == nil || !n.config.Host.Reachable(member) {
			continue
		}
		if time.Since(time.Unix(0, b.state.Since)) < connectPatience {
			return
		}
		senior := cmp.Or(cmp.Compare(heard.Bridge.Since, b.state.Since), cmp.Compare(member, n.id)) < 0
		if heard.Bridge.Broker == b.state.Broker && senior {
			active = false
		}
	}
	select {
	case <-b.decided:
	default:
		close(b.decided)
	}
	if active != b.state.Active {
		b.state.Active = active
		n.config.Logger.Info("the NATS bridge changed its role", "active", active)
		n.roster.changed.ring()
		if active {
			n.spawn(n.regreetAll)
		}
	}
}

// awaitRole reports whether this bridge carries the traffic, once that is known.
func (b *Bridge) awaitRole() bool {
	b.mu.Lock()
	decided := b.decided
	b.mu.Unlock()
	select {
	case <-decided:
		return b.currentState().Active
	case <-b.node.ctx.Done():
		return false
	}
}

// reaches reports whether a broker's client can be on this bridge's broker.
func (b *Bridge) reaches(name address) bool {
	own := b.currentState().Broker
	if _, heard := b.heard.Peek(name); own == "" || heard {
		return own != ""
	}
	for _, heard := range b.node.roster.snapshot() {
		if heard.Bridge != nil && heard.Bridge.Broker != "" && heard.Bridge.Broker != own {
			return false
		}
	}
	return true
}

// forward queues one of the mesh's broadcasts for the broker.
func (b *Bridge) forward(a *arrival) {
	n := b.node
	if a.source.Owner == ViaBroker {
		other := n.roster.snapshot()[a.source.Hop].Bridge
		if other == nil || other.Broker == b.currentState().Broker {
			return
		}
	}
	if b.backlogBytes.Add(int64(len(a.data))) <= maxQueueBytes {
		select {
		case b.backlog <- a:
			return
		default:
		}
	}
	b.backlogBytes.Add(-int64(len(a.data)))
	n.refusals.note(n.config.Logger, a.source.Owner, envelope.Refuse(envelope.Busy, "the broker is too slow for the channel's broadcasts"))
}

func (b *Bridge) pump() {
	n := b.node
	for {
		select {
		case a := <-b.backlog:
			b.backlogBytes.Add(-int64(len(a.data)))
			if !b.awaitRole() {
				continue
			}
			if err := b.broker.Publish(a.Subject(), a.data); err != nil {
				n.refusals.note(n.config.Logger, a.source.Owner, asRefusal(err))
			}
		case <-n.ctx.Done():
			return
		}
	}
}

// deliver publishes directed envelopes, and returns results for those that the broker has confirmed.
func (b *Bridge) deliver(envelopes [][]byte) []stream.Result {
	var results []stream.Result
	for _, data := range envelopes {
		e, err := envelope.Parse(data)
		if err == nil {
			err = b.broker.Publish(e.Subject(), data)
		}
		if refusal, final := errors.AsType[*envelope.Error](err); final {
			results = append(results, stream.Result{Outcome: envelope.OutcomeRejected, Reason: refusal.Reason, Detail: refusal.Detail})
		} else if err == nil {
			results = append(results, stream.Result{Outcome: envelope.OutcomeAccepted})
		} else {
			break
		}
	}
	if len(results) == 0 || b.broker.Flush() != nil {
		return nil
	}
	return results
}
