package rpc

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/internal/auth"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state/record"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const (
	defaultWhoisWait = 500 * time.Millisecond
	maxWait          = time.Minute
)

type networkService struct {
	agentmeshv1.UnimplementedNetworkServiceServer
	*Server
}

var reasonKinds = map[envelope.Reason]fault.Kind{
	envelope.NotFound:          fault.NotFound,
	envelope.Busy:              fault.Limit,
	envelope.InteractionClosed: fault.Precondition,
}

// networkFault gives AGH's refusals their kinds, and leaves other errors as they are.
func networkFault(err error) error {
	if refusal, ok := errors.AsType[*envelope.Error](err); ok {
		kind := cmp.Or(reasonKinds[refusal.Reason], fault.Invalid)
		return &fault.Error{Kind: kind, Code: string(refusal.Reason), Message: err.Error(), Details: map[string]string{"agh-reason": string(refusal.Reason)}}
	}
	if errors.Is(err, agh.ErrNameTaken) {
		return fault.New(fault.Exists, "%v", err)
	}
	if errors.Is(err, agh.ErrClosed) {
		return fault.New(fault.Unavailable, "the node is stopping: inboxes are kept, so try again when it is back")
	}
	return err
}

// channel returns the channel that a call names, or else that of the only codebase.
func (s networkService) channel(ctx context.Context, named string) (string, error) {
	caller, named := principalOf(ctx), s.channelNamed(ctx, named)
	if named != "" && !seesChannel(caller, named) {
		return "", fault.New(fault.Denied, "the token covers only the channels of its codebases: name one of those, or use another token")
	}
	if named != "" {
		return named, nil
	}
	codebases, err := s.Store.Codebases()
	if err != nil {
		return "", err
	}
	codebases = slices.DeleteFunc(codebases, func(c *record.Codebase) bool { return !caller.Sees(c.Name) })
	if len(codebases) != 1 {
		return "", fault.New(fault.Invalid, "the cluster has %d codebases, so no channel is the default: name one (--channel)", len(codebases))
	}
	return agh.ChannelFor(codebases[0].Name), nil
}

// channelNamed lets a codebase's name, such as acme/shop, stand for its channel.
func (s networkService) channelNamed(ctx context.Context, name string) string {
	if name == "" || envelope.ValidChannel(name) || !principalOf(ctx).Sees(name) {
		return name
	}
	if codebase, err := s.Store.FindCodebase(name); err == nil && codebase.Name == name {
		return agh.ChannelFor(name)
	}
	return name
}

// localPeer finds a peer that the caller may act as.
func (s networkService) localPeer(ctx context.Context, ref *agentmeshv1.LocalPeer) (*agh.Peer, error) {
	if ref.GetSessionId() != "" {
		return s.Sessions.Peer(ref.SessionId)
	}
	if ref.GetName() == "" {
		return nil, fault.New(fault.Invalid, "the call names no local peer: give a name or a session's id")
	}
	if principalOf(ctx).ForAttempt {
		return nil, fault.New(fault.Denied, "an attempt's token speaks only as its sessions: give a session's id")
	}
	channel, err := s.channel(ctx, ref.Channel)
	if err != nil {
		return nil, err
	}
	peer, found := s.Network.Find(channel, ref.Name)
	switch caller := principalOf(ctx); {
	case !found:
		return nil, fault.New(fault.NotFound, "no peer %.140q has joined %.80q on this node: join first (`agentmesh peers join`)", ref.Name, channel)
	case peer.Principal() == "":
		return nil, fault.New(fault.Denied, "%s is a session: give its id to act as it, or choose another name", peer.ID())
	case peer.Principal() != caller.Identity && caller.Role != auth.Operator:
		return nil, fault.New(fault.Denied, "%s joined with another identity's token: use that one, or choose another name", peer.ID())
	}
	return peer, nil
}

// speaker is localPeer, or a passing visitor if the call names only a channel.
func (s networkService) speaker(ctx context.Context, ref *agentmeshv1.LocalPeer) (peer *agh.Peer, done func(), err error) {
	if ref.GetName() != "" || ref.GetSessionId() != "" {
		peer, err = s.localPeer(ctx, ref)
		return peer, func() {}, err
	}
	channel, err := s.channel(ctx, ref.GetChannel())
	if err != nil {
		return nil, nil, err
	}
	if peer, err = s.Network.Visit(channel); err != nil {
		return nil, nil, err
	}
	return peer, peer.Leave, nil
}

// waiting bounds a call's wait, and ends it when the node stops.
func (s networkService) waiting(ctx context.Context, milliseconds uint32) (context.Context, time.Duration, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.stopping, cancel)
	return ctx, min(time.Duration(milliseconds)*time.Millisecond, maxWait), func() {
		stop()
		cancel()
	}
}

func (s networkService) JoinChannel(ctx context.Context, req *agentmeshv1.JoinChannelRequest) (*agentmeshv1.JoinChannelResponse, error) {
	if len(req.Capabilities) > 0 && len(req.Catalog) > 0 {
		return nil, fault.New(fault.Invalid, "a card lists exactly what its catalog has: give capabilities or a catalog, not both")
	}
	card := envelope.PeerCard{PeerID: req.Peer.GetName(), DisplayName: req.DisplayName, Capabilities: req.Capabilities}
	catalog := capabilitiesOf(req.Catalog)
	peer, err := s.localPeer(ctx, req.Peer)
	switch {
	case fault.KindOf(err) == fault.NotFound && req.Peer.GetSessionId() == "":
		r := agh.Registration{Card: card, Catalog: catalog, Signed: req.Signed, Principal: principalOf(ctx).Identity}
		if r.Channel, err = s.channel(ctx, req.Peer.Channel); err == nil {
			peer, err = s.Network.Register(r)
		}
	case err != nil:
	case req.Signed && !envelope.IsHandle(peer.ID()):
		err = fault.New(fault.Precondition, "%s has joined without a key, and signing would change its ID: join under another name, or leave first", peer.ID())
	case !req.KeepExisting:
		card.DisplayName = cmp.Or(card.DisplayName, peer.Card().DisplayName)
		err = peer.Describe(card, catalog)
	}
	if err != nil {
		return nil, err
	}
	return &agentmeshv1.JoinChannelResponse{Peer: peerInfo(peer.Presence(), peer.Catalog())}, nil
}

func (s networkService) LeaveChannel(ctx context.Context, req *agentmeshv1.LeaveChannelRequest) (*agentmeshv1.LeaveChannelResponse, error) {
	if req.Peer.GetSessionId() != "" {
		return nil, fault.New(fault.Precondition, "a session stays in its channel for as long as it is open: Close it instead")
	}
	peer, err := s.localPeer(ctx, req.Peer)
	if err != nil {
		return nil, err
	}
	peer.Leave()
	return &agentmeshv1.LeaveChannelResponse{}, nil
}

func (s networkService) ListPeers(ctx context.Context, req *agentmeshv1.ListPeersRequest) (*agentmeshv1.ListPeersResponse, error) {
	reply, channel := &agentmeshv1.ListPeersResponse{}, s.channelNamed(ctx, req.Channel)
	for _, presence := range s.Network.Peers() {
		if (channel == "" || channel == presence.Channel) && seesChannel(principalOf(ctx), presence.Channel) {
			reply.Peers = append(reply.Peers, peerInfo(presence, nil))
		}
	}
	return reply, nil
}

func (s networkService) Whois(ctx context.Context, req *agentmeshv1.WhoisRequest) (*agentmeshv1.WhoisResponse, error) {
	peer, done, err := s.speaker(ctx, req.Peer)
	if err != nil {
		return nil, err
	}
	defer done()
	ctx, wait, release := s.waiting(ctx, req.WaitMs)
	defer release()
	answers, err := peer.Whois(ctx, agh.Question{
		Query:        req.Query,
		To:           req.To,
		Catalog:      req.Catalog || len(req.CapabilityIds) > 0,
		Capabilities: req.CapabilityIds,
		Wait:         cmp.Or(wait, defaultWhoisWait),
	})
	if err != nil {
		return nil, err
	}
	reply := &agentmeshv1.WhoisResponse{}
	for _, answer := range answers {
		reply.Peers = append(reply.Peers, peerInfo(answer.Presence, answer.Catalog))
	}
	return reply, nil
}

func (s networkService) SendEnvelope(ctx context.Context, req *agentmeshv1.SendEnvelopeRequest) (*agentmeshv1.SendEnvelopeResponse, error) {
	e, err := envelopeOf(req)
	if err != nil {
		return nil, err
	}
	if req.Peer.GetName() == "" && req.Peer.GetSessionId() == "" && (e.To != "" || e.InteractionID != "") {
		return nil, fault.New(fault.Invalid, "an answer needs an inbox: send this as a peer that has joined, or as a session")
	}
	peer, done, err := s.speaker(ctx, req.Peer)
	if err != nil {
		return nil, err
	}
	defer done()
	if err := peer.Send(ctx, e); err != nil {
		return nil, err
	}
	return &agentmeshv1.SendEnvelopeResponse{Id: e.ID, InteractionId: e.InteractionID, From: e.From}, nil
}

func (s networkService) ReadInbox(ctx context.Context, req *agentmeshv1.ReadInboxRequest) (*agentmeshv1.ReadInboxResponse, error) {
	peer, err := s.localPeer(ctx, req.Peer)
	if err != nil {
		return nil, err
	}
	after, err := agh.ParseCursor(req.After)
	if err != nil {
		return nil, err
	}
	ctx, wait, release := s.waiting(ctx, req.WaitMs)
	defer release()
	patient, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	page, err := peer.Await(patient, after, int(req.Limit))
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil, err
	}
	// The token may have been revoked during the wait.
	if _, err := s.authorise(context.WithoutCancel(ctx), agentmeshv1.NetworkService_ReadInbox_FullMethodName, req); err != nil {
		return nil, err
	}
	reply := &agentmeshv1.ReadInboxResponse{Next: page.Next.String(), MissedBroadcasts: page.Missed}
	for _, delivery := range page.Deliveries {
		reply.Entries = append(reply.Entries, inboxEntry(delivery))
	}
	return reply, nil
}

func (s networkService) AcknowledgeInbox(ctx context.Context, req *agentmeshv1.AcknowledgeInboxRequest) (*agentmeshv1.AcknowledgeInboxResponse, error) {
	peer, err := s.localPeer(ctx, req.Peer)
	if err != nil {
		return nil, err
	}
	through, err := agh.ParseCursor(req.Through)
	if err != nil {
		return nil, err
	}
	return &agentmeshv1.AcknowledgeInboxResponse{}, peer.Acknowledge(through)
}

func (s networkService) ListInteractions(ctx context.Context, req *agentmeshv1.ListInteractionsRequest) (*agentmeshv1.ListInteractionsResponse, error) {
	peer, err := s.localPeer(ctx, req.Peer)
	if err != nil {
		return nil, err
	}
	interactions := make([]agh.Interaction, 1)
	if req.InteractionId != "" {
		interactions[0], err = peer.Interaction(req.InteractionId)
	} else {
		interactions, err = peer.Interactions()
	}
	if err != nil {
		return nil, err
	}
	reply := &agentmeshv1.ListInteractionsResponse{}
	for _, i := range slices.DeleteFunc(interactions, func(i agh.Interaction) bool { return req.OpenOnly && i.State.Terminal() }) {
		reply.Interactions = append(reply.Interactions, interactionInfo(i))
	}
	return reply, nil
}

func (s networkService) TakeDelegation(ctx context.Context, req *agentmeshv1.TakeDelegationRequest) (*agentmeshv1.TakeDelegationResponse, error) {
	asked, err := s.Sessions.Peer(req.SessionId)
	if err == nil && req.Peer.GetName() != "" {
		asked, err = s.localPeer(ctx, &agentmeshv1.LocalPeer{Channel: cmp.Or(req.Peer.Channel, asked.Channel()), Name: req.Peer.Name})
	}
	if err != nil {
		return nil, err
	}
	if err := s.Delegations.Take(ctx, req.SessionId, asked, req.InteractionId); err != nil {
		return nil, err
	}
	taken, err := asked.Interaction(req.InteractionId)
	return &agentmeshv1.TakeDelegationResponse{Interaction: interactionInfo(taken)}, err
}
