package consensus

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/hashicorp/raft"
	"pgregory.net/rapid"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/mesh"
)

func TestClusterGrowsAndShrinksUnderLoad(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, nil)
	founder, stayer := c.members[0], c.members[1]
	var writer sync.WaitGroup
	done, written := make(chan struct{}), 0
	writer.Go(func() {
		for ; notify.Wait(t.Context(), retryPause, done) && !isClosed(done); written++ {
			stayer.propose(t, fmt.Append(nil, written))
		}
	})
	laptop := c.add(true)
	for range 4 {
		c.add(false)
	}
	c.awaitVoters(5)
	if slices.Contains(founder.voters(), laptop.id) {
		t.Error("a replica votes")
	}

	// The founder, which has led so far, is the last to go.
	for _, leaver := range append(slices.Clone(c.members[4:]), founder) {
		leaver.replica = true
		c.publish()
		eventually(t, "the leaver has no vote", func() bool { return !slices.Contains(stayer.voters(), leaver.id) })
		c.members = slices.DeleteFunc(c.members, func(m *member) bool { return m == leaver })
		c.publish()
		leaver.crash()
	}
	c.awaitVoters(1)
	close(done)
	writer.Wait()
	c.awaitAgreement(written)
}

func TestVoterThatHasJustDiedIsNotCountedOn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	dead, leaver := c.followers()[0], c.followers()[1]
	dead.crash()
	leaver.replica = true
	c.publish()
	c.awaitVoters(1)
	leaver.propose(t, []byte("the quorum held"))
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

func TestLeadershipIsHandedOver(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	laptop, heir := c.add(true), c.followers()[0]
	if err := must(c.leader().Leadership(t.Context())).TransferLeadership(t.Context(), laptop.id); err == nil {
		t.Error("a replica was made leader")
	}
	eventually(t, "the heir leads", func() bool {
		if term, err := c.leader().Leadership(t.Context()); err == nil {
			_ = term.TransferLeadership(t.Context(), heir.id)
		}
		return heir.LeaderID() == heir.id
	})
	if err := heir.Close(); err != nil {
		t.Fatal(err)
	}
	laptop.propose(t, []byte("after the handover"))
}

func TestStrangerCannotUseRaftsStream(t *testing.T) {
	t.Parallel()
	c, other := newCluster(t, 1, nil), newCluster(t, 1, nil)
	target, intruder := c.members[0], other.members[0]
	target.propose(t, []byte("ours"))
	// The other cluster takes the target for one of its own, and tries to replicate to it.
	intruder.host.SetPeers([]mesh.Peer{{ID: target.id, Addr: target.addr, Access: mesh.Member}})
	intruder.SetMembers([]Member{{ID: intruder.id, MayVote: true}, {ID: target.id}})
	eventually(t, "the intruder lists the target", func() bool { return len(intruder.Servers()) == 2 })
	intruder.propose(t, []byte("theirs"))

	if _, err := intruder.config.Raft.Dial(t.Context(), target.id); err == nil {
		t.Error("the Raft stream was accepted")
	}
	if _, err := intruder.Call(t.Context(), target.id, methodPropose, []byte("theirs")); err == nil {
		t.Error("the proposal was accepted")
	}
	target.propose(t, []byte("still ours"))
	c.awaitAgreement(2)
}

func TestVotesSettleWithoutLosingTheQuorum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		servers := make([]serverStatus, rapid.IntRange(1, 9).Draw(t, "servers"))
		for i := range servers {
			healthy := i == 0 || rapid.Bool().Draw(t, "healthy")
			servers[i] = serverStatus{
				id: raft.ServerID(fmt.Sprint(i)), leader: i == 0, healthy: healthy, ready: healthy,
				voter:   i == 0 || rapid.Bool().Draw(t, "voter"),
				mayVote: rapid.Bool().Draw(t, "may vote"),
				failed:  !healthy && rapid.Bool().Draw(t, "failed"),
			}
		}
		count := func(is func(serverStatus) bool) int {
			return len(slices.DeleteFunc(slices.Clone(servers), func(s serverStatus) bool { return !is(s) }))
		}
		voters := func() int { return count(func(s serverStatus) bool { return s.voter }) }
		quorate := func() bool { return count(func(s serverStatus) bool { return s.voter && s.healthy }) > voters()/2 }
		if !quorate() {
			t.Skip("no leader without a quorum")
		}

		for step := 0; ; step++ {
			changes := planVotes(servers)
			if len(changes.Promotions)+len(changes.Demotions) == 0 && changes.Leader == "" {
				break
			}
			for i := range servers {
				s := &servers[i]
				s.voter = (s.voter || slices.Contains(changes.Promotions, s.id)) && !slices.Contains(changes.Demotions, s.id)
				if changes.Leader != "" {
					s.leader = s.id == changes.Leader
				}
			}
			if !quorate() || step > 2*len(servers) || count(func(s serverStatus) bool { return s.leader && s.voter && s.healthy }) != 1 {
				t.Fatalf("step %d, %+v, gives %+v", step, changes, servers)
			}
		}

		able := count(func(s serverStatus) bool { return s.mayVote && s.healthy })
		if able > 0 && count(func(s serverStatus) bool { return s.mayVote && s.voter && !s.healthy }) == 0 {
			if want := min(maxVoters, able-1+able%2); voters() != want || count(func(s serverStatus) bool { return s.voter && !s.mayVote }) > 0 {
				t.Fatalf("want %d voters, settled on %+v", want, servers)
			}
		}
	})
}
