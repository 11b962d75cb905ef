package node

import (
	"context"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/mesh"
	"github.com/agentmesh/agentmesh/node/internal/alert"
	"github.com/agentmesh/agentmesh/node/internal/crew"
	"github.com/agentmesh/agentmesh/node/internal/landing/schedule"
	"github.com/agentmesh/agentmesh/node/internal/preflight"
)

func (p *parts) crew() crew.Roll {
	return crew.Roll{Store: p.store, Presence: p.sessions.Presence, Places: func(ctx context.Context, codebase string) ([]schedule.Place, error) {
		status, err := p.queue.Status(ctx, codebase)
		return status.Entries, err
	}}
}

// members is the cluster as package alert needs it.
type members struct {
	*consensus.Node
	host *mesh.Host
}

func (m members) Reachable(id string) bool { return id == m.host.ID() || m.host.Reachable(id) }

// startAlerts also runs on a node with no command, which answers those that have one.
func (p *parts) startAlerts(context.Context) error {
	cluster := members{p.raft, p.host}
	ledger, health := alert.NewLedger(p.host.ID(), cluster, p.sessions.Local), alert.NewHealth(cluster, p.troubles, p.cfg.NotifyAfter)
	if p.cfg.NotifyCommand == "" {
		return nil
	}
	work := alert.Work{Store: p.store, Crew: p.crew(), Plan: p.plan, StuckAfter: p.cfg.NotifyAfter}
	p.loop(alert.Notifier{
		Command: p.cfg.NotifyCommand, Timeout: alert.DefaultTimeout, Ledger: ledger, Dashboard: p.dashboard, Logger: p.cfg.Logger,
		Sources: []func(context.Context) ([]alert.Need, error){health.Needs, work.Needs},
	}.Run)
	return nil
}

func (p *parts) troubles() alert.Troubles {
	_, unmended := p.raft.Damage()
	t := alert.Troubles{DiskFull: p.floor().Free() < p.floor().Bytes, Damaged: unmended != nil}
	codebases, _ := p.store.Codebases() // a store that cannot be read is damaged
	for _, c := range codebases {
		if tried := p.preflight.Trouble(c.Name); tried != nil {
			t.Heads = append(t.Heads, alert.HeadTrouble{Codebase: c.Name, Version: tried.Version, CannotRun: tried.Outcome == preflight.CannotRun})
		} else if p.sessions.Gates.FoundRed(c.Name, c.Version) {
			t.Heads = append(t.Heads, alert.HeadTrouble{Codebase: c.Name, Version: c.Version})
		}
	}
	return t
}
