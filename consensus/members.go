package consensus

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	autopilot "github.com/hashicorp/raft-autopilot"
	"github.com/agentmesh/agentmesh/internal/notify"
)

// maxLag is how many entries a server may lack and still count as caught up.
const maxLag = 16

// SetMembers says which nodes should hold the state. Call it on every node, whenever the list changes.
// The leader adds and removes servers to match, and gives votes to an odd number of them, at most five,
// once they have caught up. An empty list is ignored.
func (n *Node) SetMembers(members []Member) {
	if len(members) == 0 {
		return
	}
	n.mu.Lock()
	n.members = slices.Clone(members)
	n.mu.Unlock()
	n.membersChanged.Raise()
}

// mayVote has an entry for each member.
func (n *Node) mayVote() map[string]bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	members := make(map[string]bool, len(n.members))
	for _, member := range n.members {
		members[member.ID] = member.MayVote
	}
	return members
}

// Servers returns the nodes that the leader replicates to, as far as this node knows.
func (n *Node) Servers() []Server {
	var servers []Server
	for _, server := range n.raft.GetConfiguration().Configuration().Servers {
		servers = append(servers, Server{ID: string(server.ID), Voter: server.Suffrage == raft.Voter})
	}
	return servers
}

func (n *Node) voters() []string {
	var ids []string
	for _, server := range n.Servers() {
		if server.Voter {
			ids = append(ids, server.ID)
		}
	}
	return ids
}

// manageMembers adds and removes servers without a vote. Votes are autopilot's to give and take.
func (t *Term) manageMembers() {
	n := t.node
	autopilot.New(n.raft, t.pilot,
		autopilot.WithPromoter(promoter{node: n, StablePromoter: &autopilot.StablePromoter{}}),
		autopilot.WithLogger(raftLogger(n.log)),
		autopilot.WithUpdateInterval(n.config.Timeout/2),
		autopilot.WithReconcileInterval(n.config.Timeout/5),
	).Start(t.ctx)

	for {
		changed := n.membersChanged.Next()
		if err := n.matchMembers(); err != nil {
			n.log.Debug("cannot change the servers yet", "error", err)
		}
		t.yieldIfFull()
		if !notify.Wait(t.ctx, n.config.Timeout, changed) {
			return
		}
	}
}

func (n *Node) matchMembers() error {
	missing := n.mayVote()
	if len(missing) == 0 {
		return nil
	}
	for _, server := range n.Servers() {
		_, listed := missing[server.ID]
		delete(missing, server.ID)
		if !listed && !server.Voter {
			n.log.Info("removing a server", "node", server.ID)
			if err := n.raft.RemoveServer(raft.ServerID(server.ID), 0, 0).Error(); err != nil {
				return err
			}
		}
	}
	for id := range missing {
		n.log.Info("adding a server", "node", id)
		if err := n.raft.AddNonvoter(raft.ServerID(id), raft.ServerAddress(id), 0, 0).Error(); err != nil {
			return err
		}
	}
	return nil
}

// pilot tells autopilot about the servers.
type pilot struct {
	term *Term

	mu     sync.Mutex
	checks map[raft.ServerID]*check
}

// check is the latest that is known of one server.
type check struct {
	running        bool
	answered       time.Time
	term           uint64
	lag            uint64
	full, refusing bool
}

func (p *pilot) AutopilotConfig() *autopilot.Config {
	timeout := p.term.node.config.Timeout
	return &autopilot.Config{LastContactThreshold: 3 * timeout, MaxTrailingLogs: maxLag, ServerStabilizationTime: timeout / 2}
}

func (p *pilot) KnownServers() map[raft.ServerID]*autopilot.Server {
	known := map[raft.ServerID]*autopilot.Server{}
	for _, server := range p.term.node.Servers() {
		id := raft.ServerID(server.ID)
		known[id] = &autopilot.Server{ID: id, Address: raft.ServerAddress(id), NodeStatus: autopilot.NodeAlive}
	}
	return known
}

// FetchServerStats reports the latest answers. Autopilot allows so little time for a round that a distant
// or busy server would always miss it, so a check may run on into later rounds.
func (p *pilot) FetchServerStats(ctx context.Context, servers map[raft.ServerID]*autopilot.Server) map[raft.ServerID]*autopilot.ServerStats {
	var round sync.WaitGroup
	p.mu.Lock()
	checks := map[raft.ServerID]*check{}
	for id := range servers {
		c := p.checks[id]
		if c == nil {
			c = &check{}
		}
		checks[id] = c
		if !c.running {
			c.running = true
			round.Go(func() { p.run(string(id), c) })
		}
	}
	p.checks = checks
	p.mu.Unlock()
	_, _ = interruptible(ctx, func() (struct{}, error) {
		round.Wait()
		return struct{}{}, nil
	})

	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.term.node.raft.LastIndex()
	stats := map[raft.ServerID]*autopilot.ServerStats{}
	for id, c := range checks {
		stats[id] = &autopilot.ServerStats{LastContact: time.Since(c.answered), LastTerm: c.term, LastIndex: last - min(last, c.lag)}
	}
	return stats
}

func (p *pilot) run(id string, c *check) {
	n := p.term.node
	committed := n.raft.CommitIndex()
	r, err := n.fetchReport(p.term.ctx, id)
	p.mu.Lock()
	defer p.mu.Unlock()
	c.running, c.full, c.refusing = false, r.Full, r.Refusing
	if err == nil && r.Led {
		c.answered, c.term, c.lag = time.Now(), r.Term, committed-min(committed, r.LastIndex)
	}
}

// full returns the servers that last said that they are short of disk space, and those of them that take no entries.
func (p *pilot) full() (ids, refusing []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, c := range p.checks {
		if c.full {
			ids = append(ids, string(id))
		}
		if c.refusing {
			refusing = append(refusing, string(id))
		}
	}
	return ids, refusing
}

func (p *pilot) lags() map[string]uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	lags := map[string]uint64{}
	for id, c := range p.checks {
		if !c.answered.IsZero() {
			lags[string(id)] = c.lag
		}
	}
	return lags
}

func (*pilot) NotifyState(*autopilot.State) {}

// RemoveFailedServer is never called: only an operator removes a member.
func (*pilot) RemoveFailedServer(*autopilot.Server) {}
