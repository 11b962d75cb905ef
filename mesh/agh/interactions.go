package agh

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh/internal/store"
)

// WorkItemKey is the ext key under which the direct that opens an interaction carries a work item.
const WorkItemKey = "agentmesh.work_item"

// An interaction is forgotten this long after its last envelope.
const (
	openInteractionLifetime  = 30 * 24 * time.Hour
	endedInteractionLifetime = maxLifetime

	maxExcerpt = 500
)

// Interaction is a piece of work in which a local peer takes part.
type Interaction struct {
	envelope.Interaction
	Channel string `json:"channel"`
	ID      string `json:"id"`
	// OpeningID, Text, Trust and WorkItem are from the envelope that opened it. Text is cut short.
	OpeningID string          `json:"opening_id"`
	Text      string          `json:"text,omitempty"`
	Trust     envelope.Trust  `json:"trust"`
	WorkItem  json.RawMessage `json:"work_item,omitempty"`
	// Message is the start of what the last trace or receipt said.
	Message string    `json:"message,omitempty"`
	Opened  time.Time `json:"opened"`
	Updated time.Time `json:"updated"`
}

type interactionRecord struct {
	Interaction
	Protocol string `json:"protocol"`
	TraceID  string `json:"trace_id,omitempty"`
	// Remote leads to the other participant, also after a restart. Its owner is this node if both are local.
	Remote route `json:"remote"`
}

func interactionKey(channel, idDigest string) string {
	return interactionKeys + channel + "/" + idDigest
}

// loadInteraction returns the zero record if there is none.
func loadInteraction(tx *store.Tx, channel, id string) interactionRecord {
	var record interactionRecord
	tx.Load(interactionKey(channel, digest(id)), &record)
	return record
}

func (r interactionRecord) save(tx *store.Tx, lifetime time.Duration) {
	tx.Save(interactionKey(r.Channel, digest(r.ID)), r, lifetime)
}

// change is an interaction as an envelope would leave it. The zero change saves nothing.
type change struct {
	record interactionRecord
	opens  bool
	local  []address // its participants on this node
}

func (c change) save(tx *store.Tx) {
	if c.record.State == "" {
		return
	}
	lifetime := openInteractionLifetime
	if c.record.State.Terminal() {
		lifetime = endedInteractionLifetime
	}
	c.record.save(tx, lifetime)
	for _, name := range c.local {
		tx.Save(participationKeys+name.key()+"/"+digest(c.record.ID), nil, lifetime)
	}
}

// saveRefused ends an interaction that was turned down, as the receipt will end
// it for its sender. It is kept only while follow-ups may be on their way.
func (c change) saveRefused(tx *store.Tx, why string) {
	c.record.State, c.record.Message, c.record.WorkItem = envelope.Failed, why, nil
	c.record.save(tx, envelope.ReplayWindow)
}

// advance works out what an envelope does to its interaction, and saves
// nothing. If it is not to be delivered, advance sets its result and returns false.
func (n *Node) advance(tx *store.Tx, a *arrival, now time.Time) (change, bool) {
	if !a.InInteraction() {
		return change{}, true
	}
	before := loadInteraction(tx, a.Channel, a.InteractionID)
	c := change{record: before, opens: before.State == ""}
	after, outcome, reason := before.Apply(a.Envelope)
	isRemote := a.transport != byLocalPeer
	switch {
	case outcome == envelope.OutcomeIgnored, a.To != "" && a.To != after.Counterparty(a.From):
		a.ignore()
		return c, false
	case isRemote && !c.opens && !n.directory.outranks(a.source.Owner, before.Remote.Owner, a.trust):
		a.reject(envelope.Refuse(envelope.VerificationFailed, "another peer of the name %s takes part in this interaction", a.From))
		return c, false
	case reason == envelope.InteractionClosed:
		a.reject(envelope.Refuse(reason, "the interaction has ended as %s", before.State))
		return c, false
	case outcome == envelope.OutcomeRejected:
		a.reject(envelope.Refuse(reason, "an interaction cannot go back to %s", envelope.Submitted))
		return c, false
	}
	if c.opens {
		c.record = openedBy(a, now)
	}
	c.record.Interaction.Interaction, c.record.Updated = after, now
	if isRemote {
		c.record.Remote = a.source
	}
	switch body := a.Body.(type) {
	case envelope.Trace:
		c.record.Message = clip(body.Message, maxExcerpt)
	case envelope.Receipt:
		c.record.Message = clip(cmp.Or(body.Detail, string(body.Reason), string(body.Status)), maxExcerpt)
	}
	for _, name := range []address{{a.Channel, after.Initiator}, {a.Channel, after.Target}} {
		if n.peer(name) != nil {
			c.local = append(c.local, name)
		}
	}
	if len(c.local) == 2 {
		c.record.Remote = route{Owner: n.id, Hop: n.id}
	}
	return c, true
}

func openedBy(a *arrival, now time.Time) interactionRecord {
	opened := Interaction{Channel: a.Channel, ID: a.InteractionID, OpeningID: a.ID, Trust: a.trust, Opened: now}
	if item := a.Ext[WorkItemKey]; string(item) != "null" {
		opened.WorkItem = item
	}
	switch body := a.Body.(type) {
	case envelope.Direct:
		opened.Text = clip(body.Text, maxExcerpt)
	case envelope.CapabilityTransfer:
		opened.Text = clip(body.Capability.Summary, maxExcerpt)
	}
	return interactionRecord{Interaction: opened, Protocol: a.Protocol, TraceID: a.TraceID}
}

// Interaction returns one of the peer's interactions.
func (p *Peer) Interaction(id string) (Interaction, error) {
	var record interactionRecord
	if err := p.node.store.View(func(tx *store.Tx) { record = loadInteraction(tx, p.channel, id) }); err != nil {
		return Interaction{}, err
	}
	if record.Counterparty(p.peer) == "" {
		return Interaction{}, p.errNoInteraction(id)
	}
	return record.Interaction, nil
}

func (p *Peer) errNoInteraction(id string) *envelope.Error {
	return envelope.Refuse(envelope.NotFound, "%s has no interaction %.80q in %s; `agentmesh interactions` lists them", p.peer, id, p.channel)
}

// Interactions returns the peer's interactions, oldest first.
func (p *Peer) Interactions() ([]Interaction, error) {
	var found []Interaction
	err := p.node.store.View(func(tx *store.Tx) {
		for _, record := range p.interactions(tx) {
			found = append(found, record.Interaction)
		}
	})
	slices.SortFunc(found, func(a, b Interaction) int { return cmp.Or(a.Opened.Compare(b.Opened), cmp.Compare(a.ID, b.ID)) })
	return found, err
}

func (p *Peer) interactions(tx *store.Tx) []interactionRecord {
	var records []interactionRecord
	for _, idDigest := range tx.Keys(participationKeys + p.key() + "/") {
		var record interactionRecord
		if tx.Load(interactionKey(p.channel, idDigest), &record) && record.Counterparty(p.peer) != "" {
			records = append(records, record)
		}
	}
	return records
}

// failOpenWork tells those who wait for the peer that it is leaving.
func (p *Peer) failOpenWork(tx *store.Tx) {
	for _, record := range p.interactions(tx) {
		if record.Target != p.peer || record.State.Terminal() {
			continue
		}
		trace := envelope.Trace{State: envelope.Failed, Message: p.peer + " left before it finished"}
		a, err := p.compose(&envelope.Envelope{InteractionID: record.ID, Body: trace}, record)
		if err == nil {
			err = p.post(tx, a, p.node.config.now())
		}
		if err != nil {
			p.node.config.Logger.Debug("cannot end a leaving peer's interaction", "peer", p.key(), "error", err)
		}
		tx.Checkpoint()
	}
}
