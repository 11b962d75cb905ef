package agh

import (
	"encoding/json"
	"maps"
	"sync"
	"time"
)

const (
	rosterTopic    = "agentmesh.agh.roster.v1"
	rosterInterval = 10 * time.Second
)

// announcement is what a member tells the others about itself.
type announcement struct {
	// Channels have peers on the member. All members follow them, so that any can list, relay and bridge them.
	Channels []string `json:"channels,omitempty"`
	// Bridge is set if the member has a broker.
	Bridge *bridgeState `json:"bridge,omitempty"`
}

// roster holds the other members' last announcements.
type roster struct {
	changed doorbell // this node has something new to announce
	mu      sync.Mutex
	nodes   map[string]announcement
}

func (r *roster) snapshot() map[string]announcement {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.nodes)
}

func (r *roster) hasBridge() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, heard := range r.nodes {
		if heard.Bridge != nil {
			return true
		}
	}
	return false
}

func (n *Node) joinRoster() error {
	cancel, err := n.config.Members.Subscribe(rosterTopic, n.hearAnnouncement, func(string) { n.roster.changed.ring() })
	if err != nil {
		return err
	}
	n.atClose(cancel)
	n.spawn(func() {
		for n.pause(rosterInterval, n.roster.changed) {
			if err := n.announce(); err != nil && n.ctx.Err() == nil {
				n.config.Logger.Warn("cannot announce this node's channels", "error", err)
			}
		}
	})
	return nil
}

func (n *Node) announce() error {
	own := announcement{Channels: n.occupiedChannels()}
	if bridge := n.bridge.Load(); bridge != nil {
		own.Bridge = new(bridge.currentState())
	}
	data, err := json.Marshal(own)
	if err != nil {
		return err
	}
	return n.config.Members.Publish(n.ctx, rosterTopic, data)
}

func (n *Node) hearAnnouncement(member string, data []byte) {
	var heard announcement
	if err := json.Unmarshal(data, &heard); err != nil {
		n.config.Logger.Warn("cannot read a member's announcement", "node", member, "error", err)
		return
	}
	n.roster.mu.Lock()
	before := n.roster.nodes[member]
	n.roster.nodes[member] = heard
	n.roster.mu.Unlock()

	n.mu.Lock()
	for _, name := range heard.Channels {
		if _, err := n.follow(name); err != nil && n.ctx.Err() == nil {
			n.config.Logger.Warn("cannot follow a member's channel", "node", member, "error", err)
			break
		}
	}
	n.mu.Unlock()

	// The broker's clients are new listeners.
	if heard.Bridge != nil && heard.Bridge.Active && (before.Bridge == nil || *before.Bridge != *heard.Bridge) {
		n.regreetAll()
	}
	if bridge := n.bridge.Load(); bridge != nil {
		bridge.review.ring()
	}
}
