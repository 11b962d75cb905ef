package consensus

import (
	"context"
	"errors"
	"sync"

	"github.com/hashicorp/raft"
)

// pooledConns is how many idle connections Raft keeps to each node.
const pooledConns = 3

// transport is Raft's own, with every message passing through this package's hands. The library
// mishandles a few that only faults produce: this file mends those that go out, and inbound.go the rest.
type transport struct {
	*raft.NetworkTransport
	node *Node
	// admitted carries requests to Raft's main goroutine. heartbeat is Raft's handler for those that need not wait for it.
	admitted  chan raft.RPC
	heartbeat func(raft.RPC)
	// stragglers has the raft.ServerID of each follower that is catching up from this node's snapshot.
	stragglers sync.Map
	// stride counts the bytes received since keepPaceWithMachine last waited. start was the last committed entry then.
	stride struct {
		start position
		bytes int
	}
}

func newTransport(n *Node) *transport {
	return &transport{node: n, admitted: make(chan raft.RPC), NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:  n.streams,
		Logger:  raftLogger(n.log),
		MaxPool: pooledConns,
		// One request at a time gathers larger batches, and so fewer syncs, than a pipeline does.
		MaxRPCsInFlight: 1,
		// No Timeout: on a slow link a large batch would miss it at every try. The network breaks dead connections.
	})}
}

func (t *transport) Consumer() <-chan raft.RPC { return t.admitted }

func (t *transport) SetHeartbeatHandler(handle func(raft.RPC)) { t.heartbeat = handle }

func (t *transport) RequestVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return pastDeadConns(func() error { return t.NetworkTransport.RequestVote(id, to, req, resp) })
}

func (t *transport) RequestPreVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return pastDeadConns(func() error { return t.NetworkTransport.RequestPreVote(id, to, req, resp) })
}

// TimeoutNow gives up on a node that has just gone, because a leader refuses all entries until it returns.
func (t *transport) TimeoutNow(id raft.ServerID, to raft.ServerAddress, req *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	ctx, cancel := context.WithTimeout(t.node.ctx, 2*t.node.config.Timeout)
	defer cancel()
	_, err := interruptible(ctx, func() (struct{}, error) {
		return struct{}{}, pastDeadConns(func() error { return t.NetworkTransport.TimeoutNow(id, to, req, &raft.TimeoutNowResponse{}) })
	})
	return err
}

// pastDeadConns repeats a request that Raft sends only once. The pool may hold connections from before
// the other node restarted, and each of them would cost a whole round of an election.
func pastDeadConns(send func() error) (err error) {
	for range pooledConns + 1 {
		if err = send(); err == nil || errors.Is(err, errUnreachable) {
			break
		}
	}
	return err
}
