package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/disk"
	"github.com/agentmesh/agentmesh/node/internal/reclaim"
	"github.com/agentmesh/agentmesh/node/internal/session/feed"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// startReclaiming comes before the servers, so that a node which has missed a purge serves none of it.
func (p *parts) startReclaiming(ctx context.Context, local *disk.DB, feeds *feed.Feeds) error {
	p.reclaimer = reclaim.New(reclaim.Config{
		Store: p.store, Raft: p.raft, Local: local, Dir: p.dir.root, Floor: p.floor(), Caches: p.runner,
		Every: min(p.cfg.Retention/4, time.Hour), Logger: p.cfg.Logger,
		Forget: func(ctx context.Context, codebase string, purges []*record.Purge) error {
			// Whatever may be reading the old history ends first.
			p.queue.Restart(codebase)
			err := p.runner.Forget(codebase)
			if slices.ContainsFunc(purges, (*record.Purge).GetWhole) {
				feeds.Forget(codebase)
			}
			return errors.Join(err, p.preflight.Forget(codebase), p.upstream.Forget(ctx, codebase), p.plan.Forget(codebase, purges), p.sessions.FollowPurges())
		},
	})
	p.onClose(p.reclaimer.Close)
	if err := p.reclaimer.BeforeServing(ctx); err != nil {
		return err
	}
	p.loop(p.reclaimer.KeepErasing)
	p.loop(p.reclaimer.KeepCollecting)
	p.loop(p.reclaimer.KeepShrinking)
	return nil
}
