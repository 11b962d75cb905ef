package rpc

import (
	"encoding/json"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func envelopeOf(req *agentmeshv1.SendEnvelopeRequest) (*envelope.Envelope, error) {
	body, err := bodyOf(envelope.Kind(req.Kind), []byte(req.Body))
	if err != nil {
		return nil, err
	}
	e := &envelope.Envelope{
		Protocol:      req.Protocol,
		ID:            req.Id,
		To:            req.To,
		InteractionID: req.InteractionId,
		ReplyTo:       req.ReplyTo,
		TraceID:       req.TraceId,
		CausationID:   req.CausationId,
		Body:          body,
		Ext:           envelope.Ext{},
	}
	if _, hasCard := e.Card(); hasCard {
		return nil, envelope.Refuse(envelope.Malformed, "the node greets and answers for its peers; change a card with JoinChannel")
	}
	if req.TtlSeconds > 0 {
		e.ExpiresAt = new(time.Now().Unix() + int64(req.TtlSeconds))
	}
	for key, value := range req.Ext {
		if !json.Valid([]byte(value)) {
			return nil, envelope.Refuse(envelope.Malformed, "the value of the ext key %.80q is not JSON; put a string in double quotes", key)
		}
		e.Ext[key] = json.RawMessage(value)
	}
	return e, nil
}

// bodyOf lets a body leave out what the node fills in: a receipt's for_id and a capability's digest.
func bodyOf(kind envelope.Kind, data []byte) (envelope.Body, error) {
	var receipt envelope.Receipt
	if kind == envelope.KindReceipt && json.Unmarshal(data, &receipt) == nil && receipt.ForID == "" {
		return receipt, nil
	}
	var transfer envelope.CapabilityTransfer
	if kind == envelope.KindCapability && json.Unmarshal(data, &transfer) == nil && transfer.Capability.Digest == "" {
		sealed, err := transfer.Capability.Seal()
		return envelope.CapabilityTransfer{Capability: sealed}, err
	}
	return envelope.ParseBody(kind, data)
}

// peerInfo gives the card's brief catalog if there is no rich one.
func peerInfo(p agh.Presence, catalog []envelope.Capability) *agentmeshv1.PeerInfo {
	info := &agentmeshv1.PeerInfo{
		PeerId:       p.Card.PeerID,
		Channel:      p.Channel,
		DisplayName:  p.Card.DisplayName,
		Capabilities: p.Card.Capabilities,
		NodeId:       p.Node,
		Local:        p.Local,
		Trust:        string(p.Trust),
		LastSeen:     p.LastSeen.UnixMilli(),
	}
	if catalog == nil {
		for _, brief := range p.Card.Briefs() {
			catalog = append(catalog, envelope.Capability{ID: brief.ID, Summary: brief.Summary})
		}
	}
	for _, c := range catalog {
		info.Catalog = append(info.Catalog, &agentmeshv1.CapabilityRecord{
			Id:                c.ID,
			Summary:           c.Summary,
			Outcome:           c.Outcome,
			Version:           c.Version,
			ContextNeeded:     c.ContextNeeded,
			ArtifactsExpected: c.ArtifactsExpected,
			ExecutionOutline:  c.ExecutionOutline,
			Constraints:       c.Constraints,
			Examples:          c.Examples,
			Requirements:      c.Requirements,
			Digest:            c.Digest,
		})
	}
	return info
}

func capabilitiesOf(records []*agentmeshv1.CapabilityRecord) []envelope.Capability {
	catalog := make([]envelope.Capability, len(records))
	for i, r := range records {
		catalog[i] = envelope.Capability{
			ID:                r.Id,
			Summary:           r.Summary,
			Outcome:           r.Outcome,
			Version:           r.Version,
			ContextNeeded:     r.ContextNeeded,
			ArtifactsExpected: r.ArtifactsExpected,
			ExecutionOutline:  r.ExecutionOutline,
			Constraints:       r.Constraints,
			Examples:          r.Examples,
			Requirements:      r.Requirements,
		}
	}
	return catalog
}

func inboxEntry(d agh.Delivery) *agentmeshv1.InboxEntry {
	entry := &agentmeshv1.InboxEntry{
		Cursor:     d.Cursor.String(),
		Envelope:   string(d.Data),
		Trust:      string(d.Trust),
		ReceivedAt: d.Received.UnixMilli(),
	}
	if d.Undelivered != nil {
		entry.UndeliveredReason, entry.UndeliveredDetail = string(d.Undelivered.Reason), d.Undelivered.Detail
	}
	return entry
}

func interactionInfo(i agh.Interaction) *agentmeshv1.InteractionInfo {
	return &agentmeshv1.InteractionInfo{
		Id:        i.ID,
		Channel:   i.Channel,
		Initiator: i.Initiator,
		Target:    i.Target,
		State:     string(i.State),
		Text:      i.Text,
		Trust:     string(i.Trust),
		WorkItem:  string(i.WorkItem),
		Message:   i.Message,
		OpenedAt:  i.Opened.UnixMilli(),
		UpdatedAt: i.Updated.UnixMilli(),
	}
}
