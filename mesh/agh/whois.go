package agh

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh/internal/store"
	"github.com/agentmesh/agentmesh/mesh/agh/internal/stream"
)

const (
	maxDiscoveries = 256 // questions being answered or passed on at once
	maxAnswerBytes = 3 << 20
	// askPrefix starts the IDs of Whois's questions, whose late answers stay out of the inbox.
	askPrefix = "whois-"
)

// Question asks who is there.
type Question struct {
	// Query is a Peer ID, a display name or a capability, in full. Blank matches all.
	Query string
	// To, if set, asks only that peer, which answers whatever the query says.
	To string
	// Catalog asks for capability records: those in Capabilities, or all if that is empty.
	Catalog      bool
	Capabilities []string
	// Wait is how long to collect answers.
	Wait time.Duration
}

// Answer is one peer's response to a Question.
type Answer struct {
	Presence
	Catalog []envelope.Capability
}

// askers holds the questions that are waiting for answers.
type askers struct {
	slots   chan struct{}
	mu      sync.Mutex
	waiting map[string]*asker
}

type asker struct {
	answers map[string]Answer
	size    int
	first   doorbell
}

// Whois asks the channel, and returns the answers by Peer ID. A directed
// question returns as soon as it has its answer.
func (p *Peer) Whois(ctx context.Context, question Question) ([]Answer, error) {
	request := &envelope.Envelope{
		ID:   askPrefix + envelope.NewID(),
		To:   question.To,
		Body: envelope.Whois{Type: envelope.WhoisRequest, Query: question.Query},
	}
	if question.Catalog {
		request.RequestCatalog(question.Capabilities...)
	}
	askers, waiter := &p.node.askers, &asker{answers: map[string]Answer{}, first: newDoorbell()}
	askers.mu.Lock()
	askers.waiting[request.ID] = waiter
	askers.mu.Unlock()

	err := p.Send(ctx, request)
	if err == nil {
		var answered doorbell
		if question.To != "" {
			answered = waiter.first
		}
		select {
		case <-answered:
		case <-time.After(question.Wait):
		case <-ctx.Done():
			err = ctx.Err()
		case <-p.node.ctx.Done():
			err = ErrClosed
		}
	}

	askers.mu.Lock()
	defer askers.mu.Unlock()
	delete(askers.waiting, request.ID)
	byID := func(a, b Answer) int { return cmp.Compare(a.Card.PeerID, b.Card.PeerID) }
	return slices.SortedFunc(maps.Values(waiter.answers), byID), err
}

func (s *askers) collect(a *arrival, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiter := s.waiting[a.ReplyTo]
	if waiter == nil || waiter.size+len(a.data) > maxAnswerBytes {
		return
	}
	card, _ := a.Card()
	presence := Presence{Channel: a.Channel, Card: card, Node: a.source.Owner, Local: a.transport == byLocalPeer, Trust: a.trust, LastSeen: now}
	waiter.answers[a.From] = Answer{Presence: presence, Catalog: a.Catalog()}
	waiter.size += len(a.data)
	waiter.first.ring()
}

// discover handles a greet or a whois. Only an answer to a question that an
// agent wrote itself touches the disk.
func (n *Node) discover(a *arrival, now time.Time) {
	_, hasCard := a.Card()
	isResponse := a.Kind == envelope.KindWhois && hasCard
	if isResponse && a.To != "" && !strings.HasPrefix(a.ReplyTo, askPrefix) {
		a.commit = func(tx *store.Tx, now time.Time) { n.commitDirected(tx, a, now) }
		return
	}
	if !n.recent.add(a.Envelope, now) {
		a.reject(errDuplicate())
		return
	}
	if !n.noteSender(a, now) {
		a.result.Retry = false // its ID is remembered now
		return
	}
	a.accept()
	if isResponse {
		n.askers.collect(a, now)
	} else if request, ok := a.Body.(envelope.Whois); ok {
		n.spawnDiscovery(func() { n.answer(a, request.Query) })
	}
}

func (n *Node) spawnDiscovery(task func()) {
	select {
	case n.askers.slots <- struct{}{}:
		n.spawn(func() {
			task()
			<-n.askers.slots
		})
	default:
		n.refusals.note(n.config.Logger, n.id, envelope.Refuse(envelope.Busy, "too many whois questions at once"))
	}
}

// answer sends the asker the card of each local peer that matches.
func (n *Node) answer(request *arrival, query string) {
	now := n.config.now()
	// Answers are charged to the asker, since one question can draw thousands.
	payer := "answers/" + request.source.Owner
	if n.isMemberOrSelf(request.source.Owner) {
		payer += "/" + request.sender().account()
	}
	var responses []*arrival
	for _, p := range n.mayAnswer(request, payer) {
		profile := p.profile.Load()
		asked := request.To != "" || profile.card.Matches(query)
		if !asked || p.hidden || p.peer == request.From {
			continue
		}
		response, err := p.seal(request.Answer(profile.card, profile.catalog, now))
		if err == nil && !n.limiter.allow(payer, cost(response.data)) {
			err = n.limiter.overLimit
		}
		if err != nil {
			n.refusals.note(n.config.Logger, request.source.Owner, asRefusal(err))
			break
		}
		responses = append(responses, response)
	}
	if request.transport == byLocalPeer {
		n.receive(responses)
		return
	}
	back := request.source
	if _, known := n.directory.lookup(request.sender(), now); !known && n.config.Host.IsMember(back.Owner) {
		back.Owner = ViaBroker // that member delivers to its own peer if it has one, and else to its broker
	}
	if err := n.sendOnce(request.sender(), back, false, responses); err != nil {
		n.config.Logger.Debug("cannot answer a whois", "peer", request.sender().key(), "error", err)
	}
}

// mayAnswer returns the local peers that a question is put to; none if its payer is over its rate.
func (n *Node) mayAnswer(request *arrival, payer string) []*Peer {
	if request.To != "" {
		if p := n.peer(request.recipient()); p != nil {
			return []*Peer{p}
		}
		return nil
	}
	if !n.limiter.allow(payer, n.countPeersIn(request.Channel)/peersPerToken) {
		n.refusals.note(n.config.Logger, request.source.Owner, n.limiter.overLimit)
		return nil
	}
	return n.peersIn(request.Channel)
}

// sendOnce delivers discovery envelopes to one peer, without an outbox.
func (n *Node) sendOnce(to address, onward route, lastHop bool, envelopes []*arrival) error {
	for len(envelopes) > 0 {
		var batch []outgoing
		for size := 0; len(batch) < min(len(envelopes), stream.MaxCount) && size <= stream.MaxBytes-envelope.MaxSize; {
			a := envelopes[len(batch)]
			entry := outgoing{data: a.data}
			if a.source.Owner != n.id {
				entry.Origin = a.source.Owner
			}
			batch, size = append(batch, entry), size+len(a.data)
		}
		results := n.transmit(to, onward, lastHop, batch)
		if len(results) == 0 {
			return envelope.Refuse(envelope.NotFound, "%s cannot be reached now; try again", to.peer)
		}
		if last := results[len(results)-1]; last.Outcome == envelope.OutcomeRejected {
			return envelope.Refuse(cmp.Or(last.Reason, envelope.Internal), "%s", clip(last.Detail, maxExcerpt))
		}
		envelopes = envelopes[len(results):]
	}
	return nil
}
