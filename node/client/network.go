package client

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// Peer is an AGH peer on the client's node: one that has joined a channel, or a session.
type Peer struct {
	ref     *agentmeshv1.LocalPeer
	network agentmeshv1.NetworkServiceClient
}

// Peer names a peer, which Join makes if it is not there yet. The channel may be
// empty where the cluster has one codebase. Without a name, the result can only
// ask Whois and broadcast.
func (c *Client) Peer(channel, name string) *Peer {
	return &Peer{&agentmeshv1.LocalPeer{Channel: channel, Name: name}, agentmeshv1.NewNetworkServiceClient(c.conn)}
}

// Peer is the session as a peer in its codebase's channel.
func (s *Session) Peer() *Peer {
	return &Peer{&agentmeshv1.LocalPeer{SessionId: s.ID}, agentmeshv1.NewNetworkServiceClient(s.client.conn)}
}

// Peers lists the peers in sight, in one channel or, if that is empty, in all.
func (c *Client) Peers(ctx context.Context, channel string) ([]*agentmeshv1.PeerInfo, error) {
	reply, err := agentmeshv1.NewNetworkServiceClient(c.conn).ListPeers(ctx, &agentmeshv1.ListPeersRequest{Channel: channel})
	return reply.GetPeers(), err
}

// TakeDelegation has the session take on the work that a direct asked of a peer,
// which may be the session's own. The node then reports the session's progress
// to whoever asked, ending with the commit.
func (s *Session) TakeDelegation(ctx context.Context, asked *Peer, interactionID string) (*agentmeshv1.InteractionInfo, error) {
	reply, err := asked.network.TakeDelegation(ctx, &agentmeshv1.TakeDelegationRequest{SessionId: s.ID, Peer: asked.ref, InteractionId: interactionID})
	return reply.GetInteraction(), err
}

// Join adds the peer to its channel until it leaves, or replaces its card.
func (p *Peer) Join(ctx context.Context, req *agentmeshv1.JoinChannelRequest) (*agentmeshv1.PeerInfo, error) {
	named := &agentmeshv1.JoinChannelRequest{Peer: p.ref}
	proto.Merge(named, req)
	reply, err := p.network.JoinChannel(ctx, named)
	return reply.GetPeer(), err
}

// Leave removes the peer with its inbox, and fails the work that it still owed.
func (p *Peer) Leave(ctx context.Context) error {
	_, err := p.network.LeaveChannel(ctx, &agentmeshv1.LeaveChannelRequest{Peer: p.ref})
	return err
}

// Whois asks the channel who is there.
func (p *Peer) Whois(ctx context.Context, req *agentmeshv1.WhoisRequest) ([]*agentmeshv1.PeerInfo, error) {
	named := &agentmeshv1.WhoisRequest{Peer: p.ref}
	proto.Merge(named, req)
	reply, err := p.network.Whois(ctx, named)
	return reply.GetPeers(), err
}

// Send sends one envelope. Unless body is nil, its JSON replaces the request's Body.
func (p *Peer) Send(ctx context.Context, req *agentmeshv1.SendEnvelopeRequest, body any) (*agentmeshv1.SendEnvelopeResponse, error) {
	named := &agentmeshv1.SendEnvelopeRequest{Peer: p.ref}
	proto.Merge(named, req)
	if body != nil {
		var encoded strings.Builder
		encoder := json.NewEncoder(&encoded)
		encoder.SetEscapeHTML(false) // the escapes would count against the envelope's size
		if err := encoder.Encode(body); err != nil {
			return nil, err
		}
		named.Body = encoded.String()
	}
	return p.network.SendEnvelope(ctx, named)
}

// Inbox returns what follows a cursor, or with none, all that has not been
// acknowledged. If there is nothing it waits, for up to a minute.
func (p *Peer) Inbox(ctx context.Context, after string, wait time.Duration) (*agentmeshv1.ReadInboxResponse, error) {
	milliseconds := min(max(wait, 0), time.Minute).Milliseconds()
	return p.network.ReadInbox(ctx, &agentmeshv1.ReadInboxRequest{Peer: p.ref, After: after, WaitMs: uint32(milliseconds)})
}

// Acknowledge removes all up to a cursor from the inbox.
func (p *Peer) Acknowledge(ctx context.Context, through string) error {
	_, err := p.network.AcknowledgeInbox(ctx, &agentmeshv1.AcknowledgeInboxRequest{Peer: p.ref, Through: through})
	return err
}

// Interactions lists the peer's interactions, oldest first.
func (p *Peer) Interactions(ctx context.Context, openOnly bool) ([]*agentmeshv1.InteractionInfo, error) {
	reply, err := p.network.ListInteractions(ctx, &agentmeshv1.ListInteractionsRequest{Peer: p.ref, OpenOnly: openOnly})
	return reply.GetInteractions(), err
}
