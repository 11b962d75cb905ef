package main

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	libp2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
)

const joinProtocol = "/agentmesh/join/1"

// mesh is this peer's seat in a cluster.
type mesh struct {
	host    host.Host
	members []peer.ID
}

type node struct {
	ID      string `json:"node_id"`
	Address string `json:"address"`
	Guest   bool   `json:"guest"`
}

type joinRequest struct {
	ClusterID string `json:"cluster_id"`
	Secret    string `json:"secret"`
	Address   string `json:"address"`
}

func parseInvite(invite string) (joinRequest, []node, error) {
	encoded, ok := strings.CutPrefix(strings.TrimSpace(invite), "agentmesh1-")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	end := len(payload) - crc32.Size
	if !ok || err != nil || end < 0 || binary.BigEndian.Uint32(payload[end:]) != crc32.ChecksumIEEE(payload[:end]) {
		return joinRequest{}, nil, errors.New("that is not a whole invite")
	}
	words := strings.Split(string(payload[:end]), " ")
	if len(words) < 4 || len(words)%2 != 0 {
		return joinRequest{}, nil, errors.New("the invite names no member")
	}
	var contacts []node
	for pair := range slices.Chunk(words[2:], 2) {
		contacts = append(contacts, node{ID: pair[0], Address: pair[1]})
	}
	return joinRequest{ClusterID: words[0], Secret: words[1]}, contacts, nil
}

// join spends the invite. From then on the members dial this peer, and dial again after a restart.
func join(ctx context.Context, key ed25519.PrivateKey, invite, listen string) (*mesh, error) {
	request, contacts, err := parseInvite(invite)
	if err != nil {
		return nil, err
	}
	m := &mesh{}
	if m.host, request.Address, err = newHost(key, listen); err != nil {
		return nil, err
	}
	for _, contact := range contacts {
		if err = m.ask(ctx, contact, request); err == nil {
			return m, nil
		}
	}
	return nil, errors.Join(err, m.host.Close())
}

func newHost(key ed25519.PrivateKey, listen string) (host.Host, string, error) {
	identity, err := crypto.UnmarshalEd25519PrivateKey(key)
	if err != nil {
		return nil, "", err
	}
	address, err := multiaddr(listen)
	if err != nil {
		return nil, "", err
	}
	h, err := libp2p.New(
		libp2p.Identity(identity),
		libp2p.ListenAddrs(address),
		libp2p.Transport(tcp.NewTCPTransport, tcp.DisableReuseport()),
		libp2p.Security(libp2ptls.ID, libp2ptls.New),
		libp2p.Muxer(yamux.ID, yamux.DefaultTransport),
		libp2p.DisableRelay(),
		libp2p.DisableMetrics(),
	)
	if err != nil {
		return nil, "", err
	}
	bound, err := manet.ToNetAddr(h.Network().ListenAddresses()[0])
	if err != nil {
		return nil, "", errors.Join(err, h.Close())
	}
	return h, bound.String(), nil
}

func multiaddr(hostPort string) (ma.Multiaddr, error) {
	address, err := net.ResolveTCPAddr("tcp", hostPort)
	if err != nil {
		return nil, err
	}
	return manet.FromNetAddr(address)
}

func (m *mesh) ask(ctx context.Context, contact node, request joinRequest) error {
	id, err := m.learn(contact)
	if err != nil {
		return err
	}
	stream, err := m.open(ctx, id, joinProtocol)
	if err != nil {
		return err
	}
	defer stream.Close()
	var answer struct {
		Refusal string
		Roster  struct{ Peers []node }
	}
	if err := json.NewEncoder(stream).Encode(request); err != nil {
		return err
	}
	if err := json.NewDecoder(stream).Decode(&answer); err != nil {
		return err
	}
	if answer.Refusal != "" {
		return fmt.Errorf("%s refused: %s", contact.Address, answer.Refusal)
	}
	for _, n := range answer.Roster.Peers {
		if id, err := m.learn(n); err == nil && !n.Guest {
			m.members = append(m.members, id)
		}
	}
	return nil
}

func (m *mesh) learn(n node) (peer.ID, error) {
	id, err := peer.Decode(n.ID)
	if err != nil {
		return "", err
	}
	address, err := multiaddr(n.Address)
	if err == nil {
		m.host.Peerstore().AddAddr(id, address, peerstore.PermanentAddrTTL)
	}
	return id, err
}

// open returns a stream once its listener has sent the byte that accepts it.
func (m *mesh) open(ctx context.Context, to peer.ID, name protocol.ID) (network.Stream, error) {
	stream, err := m.host.NewStream(network.WithForceDirectDial(ctx, "a member may have restarted"), to, name)
	if err != nil {
		return nil, err
	}
	if deadline, ok := ctx.Deadline(); ok {
		_ = stream.SetDeadline(deadline)
	}
	if _, err := io.ReadFull(stream, make([]byte, 1)); err != nil {
		return nil, errors.Join(err, stream.Reset())
	}
	return stream, nil
}
