package node

import (
	"context"
	"time"

	"github.com/agentmesh/agentmesh/mesh"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/internal/disk"
)

func (p *parts) startNetwork(local *disk.DB) (err error) {
	p.network, err = agh.Open(agh.Config{
		DB:       local.DB,
		Host:     p.host,
		Channels: p.host.Gossip(mesh.Guest),
		Members:  p.host.Gossip(mesh.Member),
		Streams:  p.host.Protocol(agh.StreamProtocol, mesh.Guest),
		Logger:   p.cfg.Logger,
	})
	if err != nil {
		return err
	}
	p.onClose(func() error { p.network.Close(); return nil })
	p.run(p.followCodebases)
	return nil
}

// followCodebases keeps the node in each codebase's channel, so that it sees the
// peers there with no session of its own.
func (p *parts) followCodebases(ctx context.Context) error {
	const pause = 100 * time.Millisecond // so that a busy log is not scanned per entry
	for ctx.Err() == nil {
		changed := p.store.Changed()
		codebases, err := p.store.Codebases()
		if err != nil {
			return err
		}
		for _, codebase := range codebases {
			if err := p.network.Follow(agh.ChannelFor(codebase.Name)); err != nil {
				p.cfg.Logger.Warn("cannot follow a codebase's channel", "codebase", codebase.Name, "error", err)
			}
		}
		select {
		case <-ctx.Done():
		case <-changed:
			time.Sleep(pause)
		}
	}
	return nil
}
