package mesh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/peerstore"
	"github.com/libp2p/go-libp2p/core/protocol"
)

// accepted is the first byte of every stream, sent by the listener. Waiting for it makes a refusal
// an error of Dial, and not of some later read.
const accepted = 1

// Protocol is one kind of stream between nodes.
type Protocol struct {
	host  *Host
	id    protocol.ID
	least Access
}

// Protocol returns the streams called name, such as "raft/1", which only nodes with at least the
// given access may open or be sent.
func (h *Host) Protocol(name string, least Access) *Protocol {
	return &Protocol{host: h, id: protocol.ID("/agentmesh/" + name), least: least}
}

// Listen accepts the protocol's streams. A connection's RemoteAddr is the proven id of its node.
func (p *Protocol) Listen() (net.Listener, error) {
	if slices.Contains(p.host.p2p.Mux().Protocols(), p.id) {
		return nil, fmt.Errorf("mesh: %s already has a listener", p.id)
	}
	l := &listener{protocol: p, streams: make(chan network.Stream)}
	l.ctx, l.cancel = context.WithCancel(p.host.ctx)
	p.host.p2p.SetStreamHandler(p.id, l.handle)
	return l, nil
}

// Dial opens a stream to an admitted node.
func (p *Protocol) Dial(ctx context.Context, id string) (net.Conn, error) {
	target, err := peer.Decode(id)
	if err != nil {
		return nil, fmt.Errorf("%q is not a node id", id)
	}
	if p.host.access(target) < p.least {
		return nil, fmt.Errorf("node %s is not a %s of this cluster", id, p.least)
	}
	return p.open(ctx, target)
}

// DialAt opens a stream to the node at HOST:PORT, whether or not it is admitted. The node must prove its id.
func (p *Protocol) DialAt(ctx context.Context, id, addr string) (net.Conn, error) {
	target, err := peer.Decode(id)
	if err != nil {
		return nil, fmt.Errorf("%q is not a node id", id)
	}
	at, err := dialAddress(addr)
	if err != nil {
		return nil, err
	}
	p.host.p2p.Peerstore().AddAddr(target, at, peerstore.TempAddrTTL)
	return p.open(ctx, target)
}

func (p *Protocol) open(ctx context.Context, target peer.ID) (net.Conn, error) {
	if err := p.host.connect(ctx, target); err != nil {
		return nil, fmt.Errorf("cannot reach node %s: %w", target, dialCause(err))
	}
	stream, err := p.host.p2p.NewStream(network.WithNoDial(ctx, "just connected"), target, p.id)
	if err != nil {
		return nil, fmt.Errorf("open %s to node %s: %w", p.id, target, err)
	}
	stop := context.AfterFunc(ctx, func() { _ = stream.Reset() })
	_, err = io.ReadFull(stream, make([]byte, 1))
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = stream.Reset()
		return nil, fmt.Errorf("node %s did not accept %s: %w", target, p.id, err)
	}
	return conn{stream}, nil
}

// dialCause picks the network's own error out of libp2p's report of several lines.
func dialCause(err error) error {
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return cause
	}
	return err
}

type listener struct {
	protocol *Protocol
	streams  chan network.Stream
	ctx      context.Context
	cancel   context.CancelFunc
}

func (l *listener) handle(stream network.Stream) {
	host, from := l.protocol.host, stream.Conn().RemotePeer()
	if access := host.access(from); access < l.protocol.least {
		host.log.Debug("refused a stream", "protocol", l.protocol.id, "node", from, "access", access)
		_ = stream.ResetWithError(network.StreamGated)
		return
	}
	if _, err := stream.Write([]byte{accepted}); err != nil {
		_ = stream.Reset()
		return
	}
	select {
	case l.streams <- stream:
	case <-l.ctx.Done():
		_ = stream.Reset()
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case stream := <-l.streams:
		return conn{stream}, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	if l.ctx.Err() == nil {
		l.cancel()
		l.protocol.host.p2p.RemoveStreamHandler(l.protocol.id)
	}
	return nil
}

func (l *listener) Addr() net.Addr { return nodeAddr(l.protocol.host.ID()) }

// conn is a stream whose addresses are node ids.
type conn struct{ network.Stream }

func (c conn) LocalAddr() net.Addr  { return nodeAddr(c.Conn().LocalPeer().String()) }
func (c conn) RemoteAddr() net.Addr { return nodeAddr(c.Conn().RemotePeer().String()) }

type nodeAddr string

func (nodeAddr) Network() string  { return "libp2p" }
func (a nodeAddr) String() string { return string(a) }
