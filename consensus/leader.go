package consensus

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"github.com/agentmesh/agentmesh/internal/notify"
)

// knownLeader is the leader as this node sees it. Its context ends when calls to it are no longer worth waiting for.
type knownLeader struct {
	id   string
	term uint64 // guarded by Node.mu
	ctx  context.Context
	end  context.CancelFunc
}

// LeaderID returns the leader as far as this node knows, or "".
func (n *Node) LeaderID() string {
	_, id := n.raft.LeaderWithID()
	return string(id)
}

// currentLeader returns nil if no leader is known.
func (n *Node) currentLeader() *knownLeader {
	n.mu.Lock()
	defer n.mu.Unlock()
	term, leader := n.raft.CurrentTerm(), n.LeaderID()
	if leader == "" {
		return nil
	}
	if n.leader == nil || n.leader.id != leader {
		if n.leader != nil {
			n.leader.end()
		}
		n.leader = &knownLeader{id: leader}
		n.leader.ctx, n.leader.end = context.WithCancel(n.ctx)
		n.leaderChanges.Add(1)
		n.log.Info("the cluster has a leader", "leader", leader, "term", term)
	}
	n.leader.term = term
	return n.leader
}

// recentLeader is LeaderID, or the leader that this node has only just lost.
// It is "" once an election has begun: starting another would only upset that one.
func (n *Node) recentLeader() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.leader == nil || n.leader.term != n.raft.CurrentTerm() {
		return ""
	}
	return n.leader.id
}

func (n *Node) forgetLeader() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.leader != nil {
		n.log.Warn("the cluster has lost its leader", "leader", n.leader.id)
		n.leader.end()
		n.leader = nil
	}
}

// followLeadership keeps the known leader and the term in step with Raft.
func (n *Node) followLeadership(leading <-chan bool) {
	observations := make(chan raft.Observation, 1)
	n.raft.RegisterObserver(raft.NewObserver(observations, false, func(o *raft.Observation) bool {
		_, ok := o.Data.(raft.LeaderObservation)
		return ok
	}))
	// A follower that misses a few heartbeats forgets the leader. That alone should not abort a long call.
	var graceOver <-chan time.Time
	for {
		if n.currentLeader() != nil {
			graceOver = nil
		} else if graceOver == nil {
			graceOver = time.After(2 * n.config.Timeout)
		}
		n.leaderChanged.Raise()

		select {
		case <-observations:
		case <-graceOver:
			graceOver = nil
			if n.LeaderID() == "" {
				n.forgetLeader()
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
	proposals chan *proposal
}

func (n *Node) switchTerm(leads bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.term != nil {
		n.term.end()
		n.term = nil
	}
	if leads {
		n.term = &Term{node: n, ready: make(chan struct{}), proposals: make(chan *proposal)}
		n.term.pilot = &pilot{term: n.term}
		n.term.ctx, n.term.end = context.WithCancel(n.ctx)
		go n.term.lead()
	}
}

func (t *Term) lead() {
	for t.node.raft.Barrier(0).Error() != nil {
		if !notify.Sleep(t.ctx, retryPause) {
			return
		}
	}
	close(t.ready)
	go t.runRounds()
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
