package session

import (
	"maps"
	"slices"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/session/feed"
)

func (s *session) joinChannel() {
	if s.peer != nil {
		return
	}
	var err error
	if s.peer, err = s.m.Network.Join(agh.ChannelFor(s.Codebase), s.card()); err != nil {
		s.m.Logger.Warn("a session cannot join its channel", "changeset", s.Changeset, "error", err)
	}
}

// leaveChannel is for a session that is over. Its inbox goes.
func (s *session) leaveChannel() {
	s.joinChannel()
	s.publish(Activity{Kind: ActivityEnd})
	if s.peer != nil {
		s.peer.Leave()
		s.peer = nil
	}
}

// Peer returns the AGH peer that a session is.
func (m *Manager) Peer(id string) (peer *agh.Peer, err error) {
	err = m.with(id, writing, func(s *session) error {
		if peer = s.peer; peer == nil {
			return fault.New(fault.Precondition, "the session could not join its channel: the node's log says why")
		}
		return nil
	})
	return peer, err
}

func (s *session) card() envelope.PeerCard {
	return envelope.PeerCard{PeerID: agh.PeerID(s.Agent, s.Alias), DisplayName: s.Agent}
}

// deactivate takes the session out of sight and ends its watches with a reason.
func (s *session) deactivate(why error) {
	s.show(hidden)
	s.suspendPeer()
	for w := range s.watches {
		w.end(why)
	}
	if s.verifying != nil {
		s.verifying.stop(why)
	}
}

// suspendPeer keeps the session's inbox and interactions, for when it is resumed.
func (s *session) suspendPeer() {
	if s.peer != nil {
		s.peer.Suspend()
		s.peer = nil
	}
}

// nameOf adds the alias to another agent's name where it is the same as ours.
func (s *session) nameOf(agent, alias string) string {
	if agent == s.Agent && alias != s.Alias {
		return agent + "." + alias
	}
	return agent
}

func (s *session) others() []Other {
	sessions := s.m.Presence.Recent(s.Codebase, s.Alias, maxOthersListed)
	namesakes := map[string]int{s.Agent: 1}
	for _, other := range sessions {
		namesakes[other.Agent]++
	}
	others := make([]Other, len(sessions))
	for i, other := range sessions {
		others[i] = Other{other.Agent, other.Intent, slices.Sorted(maps.Keys(other.Files))}
		if namesakes[other.Agent] > 1 {
			others[i].Agent += "." + other.Alias
		}
	}
	return others
}

func (s *session) event(eventType, details string) feed.Event {
	return feed.Event{Codebase: s.Codebase, Changeset: s.Changeset, Agent: s.Agent, Alias: s.Alias}.Next(eventType, details)
}
