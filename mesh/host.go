// Package mesh connects nodes over libp2p. It decides who may talk on which protocol and topic,
// and keeps connections to the admitted nodes up. It knows nothing of what they say.
//
// A node is named by its libp2p peer id, which every connection proves. The host speaks TLS over
// TCP on one address, and uses no relay, discovery or port mapping.
package mesh

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/connmgr"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	rcmgr "github.com/libp2p/go-libp2p/p2p/host/resource-manager"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	libp2ptls "github.com/libp2p/go-libp2p/p2p/security/tls"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	"github.com/libp2p/go-libp2p/x/rate"
	ma "github.com/multiformats/go-multiaddr"

	"github.com/agentmesh/agentmesh/internal/notify"
)

const (
	dialTimeout = 5 * time.Second
	// keepAlive is how often an idle connection is probed. A probe may take ten seconds.
	keepAlive = 5 * time.Second
)

// Config says who a host is and where it listens.
type Config struct {
	Key Key
	// Listen is HOST:PORT. Port 0 picks a free port; empty means a free port on loopback.
	Listen string
	// Advertise is the HOST:PORT that other nodes dial, if that is not Listen.
	Advertise string
	// PortFile, if set, remembers the port that was picked for port 0, to be tried first next time.
	// Without it, nodes that all restart on new ports cannot find each other.
	PortFile string
	Logger   *slog.Logger
}

// Host is one node's end of the mesh.
type Host struct {
	p2p    host.Host
	addr   string
	log    *slog.Logger
	gossip map[Access]*Gossip

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	keepers sync.WaitGroup

	mu      sync.RWMutex
	peers   map[peer.ID]*admitted
	changed notify.Signal // raised when peers or connections change
}

// Start listens for other nodes. Until SetPeers is called, all of them are strangers.
func Start(config Config) (*Host, error) {
	if config.Key.private == nil {
		return nil, errors.New("mesh: the configuration has no key")
	}
	h := &Host{
		log:    config.Logger,
		gossip: map[Access]*Gossip{},
		peers:  map[peer.ID]*admitted{},
	}
	if h.log == nil {
		h.log = slog.New(slog.DiscardHandler)
	}
	var err error
	if h.p2p, err = newLibp2p(config.Key); err != nil {
		return nil, fmt.Errorf("start libp2p: %w", err)
	}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	if err := h.start(config); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func (h *Host) start(config Config) error {
	h.p2p.Network().Notify(&network.NotifyBundle{
		ConnectedF:    func(_ network.Network, conn network.Conn) { h.connected(conn) },
		DisconnectedF: func(_ network.Network, conn network.Conn) { h.disconnected(conn.RemotePeer()) },
	})
	for _, least := range []Access{Guest, Member} {
		gossip, err := newGossip(h, least)
		if err != nil {
			return fmt.Errorf("start gossip: %w", err)
		}
		h.gossip[least] = gossip
	}
	bound, err := h.listen(config)
	if err != nil {
		return err
	}
	h.addr, err = advertised(config.Advertise, bound)
	return err
}

func newLibp2p(key Key) (host.Host, error) {
	resources, err := newResourceManager()
	if err != nil {
		return nil, err
	}
	muxer := *yamux.DefaultTransport
	muxer.KeepAliveInterval = keepAlive
	return libp2p.New(
		libp2p.Identity(key.private),
		libp2p.NoListenAddrs,
		// With SO_REUSEPORT a second node would share a port in use instead of failing.
		libp2p.Transport(tcp.NewTCPTransport, tcp.DisableReuseport()),
		libp2p.Security(libp2ptls.ID, libp2ptls.New),
		libp2p.Muxer(yamux.ID, &muxer),
		libp2p.ResourceManager(resources),
		libp2p.ConnectionManager(connmgr.NullConnMgr{}),
		// Addresses come from SetPeers alone, so nothing that a peer says makes this host dial elsewhere.
		libp2p.AddrsFactory(func([]ma.Multiaddr) []ma.Multiaddr { return nil }),
		libp2p.DisableIdentifyAddressDiscovery(),
		libp2p.WithDialTimeout(dialTimeout),
		libp2p.DisableRelay(),
		libp2p.DisableMetrics(),
		libp2p.Ping(false),
		libp2p.UserAgent("agentmesh"),
	)
}

// newResourceManager bounds what one peer, and all unfinished handshakes, may hold. libp2p's defaults
// suit an open network: they would lock out the ninth node behind one office address.
func newResourceManager() (network.ResourceManager, error) {
	limits := rcmgr.PartialLimitConfig{
		Transient:   rcmgr.ResourceLimits{ConnsInbound: 256, StreamsInbound: 1024},
		PeerDefault: rcmgr.ResourceLimits{ConnsInbound: 8, StreamsInbound: 512, Memory: 256 << 20},
	}
	const connsPerAddress = 256
	return rcmgr.NewResourceManager(
		rcmgr.NewFixedLimiter(limits.Build(rcmgr.InfiniteLimits)),
		rcmgr.WithMetricsDisabled(),
		rcmgr.WithLimitPerSubnet(
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 32, ConnCount: connsPerAddress}},
			[]rcmgr.ConnLimitPerSubnet{{PrefixLength: 56, ConnCount: connsPerAddress}},
		),
		rcmgr.WithConnRateLimiters(&rate.Limiter{GlobalLimit: rate.Limit{RPS: 200, Burst: 400}}),
	)
}

// ID returns this node's id.
func (h *Host) ID() string { return h.p2p.ID().String() }

// Addr returns the HOST:PORT at which other nodes reach this one.
func (h *Host) Addr() string { return h.addr }

// Close ends every connection, listener and subscription.
func (h *Host) Close() error {
	h.mu.Lock()
	h.cancel() // under the lock, so that SetPeers starts no keeper after the Wait
	h.mu.Unlock()
	h.keepers.Wait()
	return h.p2p.Close()
}
