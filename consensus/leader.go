package consensus

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// reign lasts for as long as calls to one leader are worth waiting for.
type reign struct {
	leader string
	term   uint64 // guarded by Node.mu
	ctx    context.Context
	end    context.CancelFunc
}

// LeaderID returns the leader as far as this node knows, or "".
func (n *Node) LeaderID() string {
	_, id := n.raft.LeaderWithID()
	return string(id)
}

// currentReign returns nil if no leader is known.
func (n *Node) currentReign() *reign {
	n.mu.Lock()
	defer n.mu.Unlock()
	term, leader := n.raft.CurrentTerm(), n.LeaderID()
	if leader == "" {
		return nil
	}
	if n.reign == nil || n.reign.leader != leader {
		if n.reign != nil {
			n.reign.end()
		}
		n.reign = &reign{leader: leader}
		n.reign.ctx, n.reign.end = context.WithCancel(n.ctx)
		n.leaderChanges.Add(1)
		n.log.Info("the cluster has a leader", "leader", leader, "term", term)
	}
	n.reign.term = term
	return n.reign
}

// recentLeader is LeaderID, or the leader that this node has only just lost.
// It is "" once an election has begun: starting another would only upset that one.
func (n *Node) recentLeader() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.reign == nil || n.reign.term != n.raft.CurrentTerm() {
		return ""
	}
	return n.reign.leader
}

func (n *Node) endReign() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.reign != nil {
		n.log.Warn("the cluster has lost its leader", "leader", n.reign.leader)
		n.reign.end()
		n.reign = nil
	}
}

// followLeadership keeps the reign and the term in step with Raft.
func (n *Node) followLeadership(leading <-chan bool) {
	observations := make(chan raft.Observation, 1)
	n.raft.RegisterObserver(raft.NewObserver(observations, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	}))
	// A follower that misses a few heartbeats forgets the leader. That alone should not abort a long call.
	var graceOver <-chan time.Time
	for {
		if n.currentReign() != nil {
			graceOver = nil
		} else if graceOver == nil {
			graceOver = time.After(2 * n.config.Timeout)
		}
		n.leaderChanged.Raise()

		select {
		case <-observations:
		case <-graceOver:
			if graceOver = nil; n.LeaderID() == "" {
				n.endReign()
			}
		case leads := <-leading:
			n.switchTerm(leads)
		case <-n.ctx.Done():
			return
		}
	}
}

// Term is one unbroken spell of this node's leadership.
type Term struct {
	node  *Node
	ctx   context.Context
	end   context.CancelFunc
	pilot *pilot
	ready chan struct{} // the machine includes every entry of earlier terms
	// appending is shared by appends until their entries are applied, and held alone by AppendIf.
	appending sync.RWMutex
}

func (n *Node) switchTerm(leads bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.term != nil {
		n.term.end()
		n.term = nil
	}
	if leads {
		n.term = &Term{node: n, ready: make(chan struct{})}
		n.term.pilot = &pilot{term: n.term}
		n.term.ctx, n.term.end = context.WithCancel(n.ctx)
		go n.term.lead()
	}
}

func (t *Term) lead() {
	for t.node.raft.Barrier(0).Error() != nil {
		if !pause(t.ctx, retryPause, nil) {
			return
		}
	}
	close(t.ready)
	go t.announceCommits()
	go t.compareRegularly()
	t.manageMembers()
}

// Leadership returns this node's term as leader, once its state includes everything that earlier
// leaders committed. If it does not lead, the error is ErrNotLeader.
func (n *Node) Leadership(ctx context.Context) (*Term, error) {
	for {
		changed := n.leaderChanged.Next()
		if n.raft.State() != raft.Leader {
			return nil, ErrNotLeader
		}
		n.mu.Lock()
		term := n.term
		n.mu.Unlock()
		var ready <-chan struct{}
		if term != nil && term.ctx.Err() == nil {
			ready = term.ready
		}
		select {
		case <-ready:
			return term, nil
		case <-changed:
		case <-n.ctx.Done():
			return nil, ErrNotLeader
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Done is closed when the term is over.
func (t *Term) Done() <-chan struct{} { return t.ctx.Done() }

// run does work under a context that also ends with the term. A failure after that is ErrNotLeader.
func (t *Term) run(ctx context.Context, work func(context.Context) ([]byte, error)) ([]byte, error) {
	if t.ctx.Err() != nil {
		return nil, ErrNotLeader
	}
	ctx, cancel := within(ctx, t.ctx)
	defer cancel()
	result, err := interruptible(ctx, func() ([]byte, error) { return work(ctx) })
	if err != nil && t.ctx.Err() != nil {
		return nil, ErrNotLeader
	}
	return result, err
}
