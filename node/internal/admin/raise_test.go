package admin

import (
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/survey"
)

func startFirstRelease(t *testing.T, join string, replica bool) *testNode {
	t.Helper()
	n := newNode(t, join)
	n.build, n.replica = state.FirstClusterVersion, replica
	check(t, n.up())
	return n
}

func (n *testNode) upgrade() {
	n.t.Helper()
	n.down()
	n.build = 0
	check(n.t, n.up())
}

func (n *testNode) awaitLeading() {
	n.t.Helper()
	eventually(n.t, "the node leads", func() bool { return n.raft.LeaderID() == n.id })
}

func (n *testNode) awaitNewestVersion() {
	n.t.Helper()
	eventually(n.t, "the version has risen", func() bool { return must(n.state.ClusterVersion()) == state.NewestClusterVersion })
}

func TestTheVersionRisesOnceEveryMemberRunsANewBuild(t *testing.T) {
	t.Parallel()
	a := startFirstRelease(t, "", false)
	replica := startFirstRelease(t, a.invite(false), true)
	startFirstRelease(t, a.invite(true), false)

	a.upgrade()
	a.awaitLeading()
	eventually(t, "the replica answers", func() bool { return a.answers(t.Context(), replica.id) })
	wantError(t, a.raiseVersion(t.Context()), "the build of node "+replica.id)
	for _, n := range []*testNode{a, replica} {
		if err := n.commit(t.Context(), state.Raise(2, []string{a.id, replica.id})); !state.Refused(err, record.Refusal_REFUSAL_VERSION) {
			t.Errorf("an ordinary proposal of version 2 got %v", err)
		}
	}
	replica.down()
	wantError(t, a.raiseVersion(t.Context()), replica.id+" does not answer")

	replica.upgrade()
	a.awaitNewestVersion()
	replica.awaitNewestVersion()
}

func TestANodeThatJoinsDuringARaiseKeepsItOutOfTheLog(t *testing.T) {
	t.Parallel()
	// It passes for an old build, so that the test alone raises.
	a := startFirstRelease(t, "", false)
	answers := []survey.Answer[Vitals]{{NodeID: a.id, Value: Vitals{NewestClusterVersion: 2}}}
	late := startFirstRelease(t, a.invite(false), true)
	before := a.state.AppliedIndex()
	wantError(t, a.raise(t.Context(), must(a.raft.Leadership(t.Context())), 2, answers), late.id)
	if a.state.AppliedIndex() != before {
		t.Error("the raise is in the log, where an old build would stop at it")
	}
}

func TestRemovingTheLastOldMemberLetsTheVersionRise(t *testing.T) {
	t.Parallel()
	a := startFirstRelease(t, "", false)
	gone := startFirstRelease(t, a.invite(false), true)
	gone.down()
	a.upgrade()
	check(t, a.Remove(t.Context(), gone.id))
	a.awaitNewestVersion()
}

func TestANewClusterRefusesAnOldBuildAndKeepsItsInvite(t *testing.T) {
	t.Parallel()
	a := startNode(t, "")
	old := newNode(t, a.invite(false))
	old.build = state.FirstClusterVersion
	wantError(t, old.up(), "this build knows versions up to 1: upgrade agentmesh")
	old.upgrade()
	old.awaitNewestVersion()
}
