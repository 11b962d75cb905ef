package mesh

import (
	"context"
	"fmt"
	"time"

	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
)

// gatedHost is the host as one gossipsub network sees it: no byte passes to or from a node below
// the network's access level.
//
// It holds such a node's streams back instead of refusing them. gossipsub opens its stream once per
// connection, and a node that joins is connected before it is admitted.
type gatedHost struct {
	host.Host
	mesh  *Host
	least Access
}

func (g *gatedHost) admits(id peer.ID) bool { return g.mesh.access(id) >= g.least }

func (g *gatedHost) SetStreamHandler(id protocol.ID, handle network.StreamHandler) {
	g.Host.SetStreamHandler(id, func(stream network.Stream) {
		from := stream.Conn().RemotePeer()
		g.mesh.await(g.mesh.ctx, func() bool { return g.admits(from) || stream.Conn().IsClosed() })
		if !g.admits(from) || stream.Conn().IsClosed() {
			_ = stream.Reset()
			return
		}
		handle(stream)
	})
}

// NewStream keeps trying for as long as the node is admitted or connected, since gossipsub would not try again.
func (g *gatedHost) NewStream(ctx context.Context, id peer.ID, protocols ...protocol.ID) (network.Stream, error) {
	for g.mesh.await(ctx, func() bool { return g.admits(id) == g.mesh.isConnected(id) }) && g.admits(id) {
		stream, err := g.Host.NewStream(network.WithNoDial(ctx, "the mesh dials"), id, protocols...)
		if err == nil {
			return &outgoingGossip{Stream: stream, network: g.Network()}, nil
		}
		select {
		case <-time.After(lastRedial):
		case <-ctx.Done():
		}
	}
	return nil, fmt.Errorf("node %s is not a %s", id, g.least)
}

// outgoingGossip is the stream that gossipsub writes to a node, and reads only to learn of its end.
type outgoingGossip struct {
	network.Stream
	network network.Network
}

// Read drops the node's connections when the stream ends. gossipsub then forgets what the node
// subscribes to, and only a new connection makes the node say it again.
func (s *outgoingGossip) Read(buffer []byte) (int, error) {
	n, err := s.Stream.Read(buffer)
	if err != nil {
		_ = s.network.ClosePeer(s.Conn().RemotePeer())
	}
	return n, err
}
