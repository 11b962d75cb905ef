package admin

import (
	"errors"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/mesh"
)

// awaitRemoval also checks that the node cannot come back.
func (n *testNode) awaitRemoval() {
	n.t.Helper()
	select {
	case err := <-n.Failed():
		if !errors.Is(err, ErrRemoved) {
			n.t.Errorf("stopped with %v", err)
		}
	case <-time.After(time.Minute):
		n.t.Fatal("the node never learned of its removal")
	}
	n.down()
	if err := n.up(); !errors.Is(err, ErrRemoved) {
		n.t.Errorf("a restart gave %v", err)
	}
}

func TestLeaderLeavesAndASpareTakesItsVote(t *testing.T) {
	t.Parallel()
	a, b, _ := startCluster(t)
	spare, guest := startNode(t, a.invite(false)), startNode(t, a.invite(true))
	check(t, a.Leave(t.Context()))
	a.awaitRemoval()
	spare.awaitRoles(Guest, Voter, Voter, Voter)

	check(t, guest.Leave(t.Context()))
	guest.awaitRemoval()
	b.awaitRoles(Voter, Voter, Voter)
}

func TestRemovalKeepsTheQuorumAndLocksOut(t *testing.T) {
	t.Parallel()
	a, b, c := startCluster(t)
	c.down()
	wantError(t, a.Remove(t.Context(), b.id), "only 1 of 2 voters would be running. First start or remove "+c.id)
	wantError(t, b.Leave(t.Context()), "would lose the quorum")

	check(t, a.Remove(t.Context(), must(a.Find(c.id[len(c.id)-8:])).ID))
	b.awaitRoles(Replica, Voter)
	check(t, c.up()) // it was down, and has not heard
	if _, err := c.host.Protocol("raft/1", mesh.Member).Dial(t.Context(), a.id); err == nil {
		t.Error("the removed node opened a Raft stream")
	}
	c.awaitRemoval()

	check(t, a.Remove(t.Context(), b.id))
	b.awaitRemoval()
	wantError(t, a.Leave(t.Context()), "only running member that may vote")
	_, err := a.Find(b.id)
	wantError(t, err, "there is no node")
}

func TestLeadershipMovesOnRequestOnlyToAVoter(t *testing.T) {
	t.Parallel()
	a, b, c := startCluster(t)
	if leader := must(c.TransferLeadership(t.Context(), b.id)); leader != b.id {
		t.Errorf("%s leads", leader)
	}
	if leader := must(c.TransferLeadership(t.Context(), "")); leader == b.id {
		t.Error("the leadership stayed")
	}

	c.down()
	c.replica = true
	check(t, c.up())
	a.awaitRoles(Replica, Replica, Voter)
	_, err := a.TransferLeadership(t.Context(), c.id)
	wantError(t, err, "not a voter")
}
