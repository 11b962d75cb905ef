package consensus

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/hashicorp/raft"
)

// CatchUp returns once this node's state includes everything that any node acknowledged before the call.
// It costs one round trip. It does not wait out an election: with no leader it fails at once.
func (n *Node) CatchUp(ctx context.Context) error { return n.catchUp(ctx, methodCatchUp) }

// Refresh is CatchUp for a caller that would go on without a quorum. It takes the leader's word that it
// leads, which spares that one a round trip to the voters.
func (n *Node) Refresh(ctx context.Context) error { return n.catchUp(ctx, methodRefresh) }

func (n *Node) handleRefresh(context.Context, string, []byte) ([]byte, error) {
	return n.lastCommitted().appendTo(nil), nil
}

func (n *Node) catchUp(ctx context.Context, method string) error {
	leader := n.currentLeader()
	if leader == nil {
		return ErrNoQuorum
	}
	answer, err := n.askLeader(ctx, leader, request{method: method, leaderOnly: true, body: n.encodedTerm()})
	switch {
	case worthRetrying(err):
		return ErrNoQuorum
	case err != nil || answer.err != nil:
		return errors.Join(err, answer.err)
	case len(answer.body) != positionSize:
		return errMalformed
	}
	committed := decodePosition(answer.body)
	if leader.id != n.config.ID {
		n.applier.learn(committed)
	}
	return n.awaitApplied(ctx, committed)
}

// handleCatchUp makes sure that no newer leader exists, and answers with the last committed command.
func (n *Node) handleCatchUp(ctx context.Context, from string, callerTerm []byte) ([]byte, error) {
	term := n.encodedTerm()
	if n.raft.State() != raft.Leader {
		return nil, ErrNotLeader
	}
	committed := n.lastCommitted()
	voters := n.voters()
	needed := len(voters)/2 + 1
	// With three voters, the caller and the leader are already a majority.
	unheard := slices.DeleteFunc(slices.Clone(voters), func(id string) bool {
		return id == n.config.ID || id == from && slices.Equal(callerTerm, term)
	})
	if !n.inTerm(ctx, term, unheard, needed-len(voters)+len(unheard)) {
		return nil, ErrNotLeader
	}
	return committed.appendTo(nil), nil
}

// lastCommitted can be ahead of the leader's own state: a follower may apply an entry first, and show it.
func (n *Node) lastCommitted() position {
	for index := n.raft.CommitIndex(); index > n.applier.applied.Load(); index-- {
		var entry raft.Log
		if n.store.GetLog(index, &entry) == nil && isCommand(&entry) {
			return position{entry.Index, entry.Term}
		}
	}
	return n.applier.position()
}

// inTerm reports whether so many of the voters are still in the term. Raft's VerifyLeader will not do:
// it counts replicas, and answers to heartbeats that were sent before the question.
func (n *Node) inTerm(ctx context.Context, term []byte, voters []string, needed int) bool {
	if needed <= 0 {
		return true
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan bool, len(voters))
	for _, id := range voters {
		go func() {
			theirs, err := n.Call(ctx, id, methodTerm, nil)
			answers <- err == nil && slices.Equal(theirs, term)
		}()
	}
	for range voters {
		if <-answers {
			needed--
			if needed == 0 {
				return true
			}
		}
	}
	return false
}

func (n *Node) handleTerm(context.Context, string, []byte) ([]byte, error) {
	return n.encodedTerm(), nil
}

func (n *Node) encodedTerm() []byte { return binary.BigEndian.AppendUint64(nil, n.raft.CurrentTerm()) }
