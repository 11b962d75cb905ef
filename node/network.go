package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/mesh"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/mesh/natsbridge"
	"github.com/agentmesh/agentmesh/node/internal/disk"
)

const maxPeerRate = 10_000_000

// Network holds a node's settings for AGH Network. All are optional.
type Network struct {
	// RefuseCredentials turns on AGH Runtime's credential filter, which also refuses much source code.
	RefuseCredentials bool
	// VerifiedChannels take only signed envelopes. Give every node the same list.
	VerifiedChannels []string
	// PeerRate is how many envelopes a second one peer may send.
	PeerRate int
	// NATS, if it has a URL, is a broker to bridge the channels to.
	NATS NATS
}

// NATS says how to reach a broker.
type NATS struct {
	// URL is nats://HOST:PORT or tls://HOST:PORT. It may hold user:password@ or token@.
	URL string
	// CredentialsFile holds a user's JWT and seed.
	CredentialsFile string
	// CAFile replaces the system's certificate authorities.
	CAFile string
	// CertFile and KeyFile are a client certificate.
	CertFile, KeyFile string
}

func (n Network) check() error {
	for _, channel := range n.VerifiedChannels {
		if !envelope.ValidChannel(channel) {
			return fmt.Errorf("--require-verified %q is not a channel: that codebase's would be %s", channel, agh.ChannelFor(channel))
		}
	}
	switch {
	case n.PeerRate < 0 || n.PeerRate > maxPeerRate:
		return fmt.Errorf("--peer-rate %d is out of range: give 1 to %d envelopes a second", n.PeerRate, maxPeerRate)
	case n.NATS.URL == "" && n.NATS != NATS{}:
		return errors.New("there are NATS credentials but no broker: give its URL with --nats")
	}
	return nil
}

func (p *parts) startNetwork(local *disk.DB) (err error) {
	settings := p.cfg.Network
	p.network, err = agh.Open(agh.Config{
		DB:                local.DB.DB,
		Writing:           local.Writing(),
		CheckRoom:         func() error { return p.floor().WithRoom(local.CheckRoom) },
		Commit:            local.AcknowledgeTxn,
		Host:              p.host,
		Channels:          p.host.Gossip(mesh.Guest),
		Members:           p.host.Gossip(mesh.Member),
		Streams:           p.host.Protocol(agh.StreamProtocol, mesh.Guest),
		RefuseCredentials: settings.RefuseCredentials,
		VerifiedChannels:  settings.VerifiedChannels,
		PeerRate:          settings.PeerRate,
		Logger:            p.cfg.Logger,
	})
	if err != nil {
		return err
	}
	p.onClose(func() error { p.network.Close(); return nil })
	p.run(p.followCodebases)
	return nil
}

// startBridge comes late in a start, so that the broker's clients find the node's peers in place.
func (p *parts) startBridge(context.Context) error {
	nats := p.cfg.Network.NATS
	if nats.URL == "" {
		return nil
	}
	if err := p.followEach(); err != nil {
		return err
	}
	conn, err := natsbridge.Dial(natsbridge.Config{
		URL:             nats.URL,
		CredentialsFile: nats.CredentialsFile,
		CAFile:          nats.CAFile,
		CertFile:        nats.CertFile,
		KeyFile:         nats.KeyFile,
		Logger:          p.cfg.Logger,
	})
	if err != nil {
		return err
	}
	p.onClose(func() error { conn.Close(); return nil })
	bridge, err := p.network.Bridge(conn)
	if err != nil {
		return err
	}
	return conn.Attach(bridge)
}

// followCodebases keeps the node in each codebase's channel, so that it sees the
// peers there with no session of its own.
func (p *parts) followCodebases(ctx context.Context) error {
	const pause = 100 * time.Millisecond // so that a busy log is not scanned per entry
	for ctx.Err() == nil {
		changed := p.store.Changed()
		// Damage is being mended, and the state changes when that is done.
		if err := p.followEach(); err != nil && !errors.Is(err, badgerdb.ErrDamaged) {
			return err
		}
		select {
		case <-ctx.Done():
		case <-changed:
			time.Sleep(pause)
		}
	}
	return nil
}

func (p *parts) followEach() error {
	codebases, err := p.store.Codebases()
	if err != nil {
		return err
	}
	for _, codebase := range codebases {
		if err := p.network.Follow(agh.ChannelFor(codebase.Name)); err != nil {
			p.cfg.Logger.Warn("cannot follow a codebase's channel", "codebase", codebase.Name, "error", err)
		}
	}
	return nil
}
