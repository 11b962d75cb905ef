package consensus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

func TestEveryNodeTakesProposals(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	var writers sync.WaitGroup
	for w := range 12 {
		writers.Go(func() {
			for i := range 20 {
				c.members[w%3].propose(t, fmt.Append(nil, w, i))
			}
		})
	}
	writers.Wait()
	c.awaitAgreement(12 * 20)

	follower := c.followers()[0]
	follower.propose(t, padded(MaxEntrySize, "largest"))
	if _, err := follower.Propose(t.Context(), padded(MaxEntrySize+1, "too large")); err == nil {
		t.Error("an entry over the limit was taken")
	}
	if _, err := follower.Leadership(t.Context()); !errors.Is(err, ErrNotLeader) {
		t.Errorf("a follower's Leadership: %v", err)
	}
}

func TestProposalsOutliveLeaders(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	for round := range 3 {
		leader, followers := c.leader(), c.followers()
		var writers sync.WaitGroup
		for w := range 4 {
			writers.Go(func() {
				for i := range 20 {
					followers[w%2].propose(t, fmt.Append(nil, round, w, i))
				}
			})
		}
		eventually(t, "writing has begun", func() bool { return leader.ledger.number(fmt.Append(nil, round, 0, 2)) > 0 })
		leader.crash()
		writers.Wait()
		c.start(leader)
		c.awaitAgreement((round + 1) * 4 * 20)
	}
}

func TestWholeClusterRestarts(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	c.members[1].propose(t, []byte("before"))
	for _, m := range c.members {
		m.crash()
	}
	c.members[1].ledger = newLedger() // it must come back from the log alone
	for _, m := range c.members {
		c.start(m)
	}
	c.members[2].propose(t, []byte("after"))
	c.awaitAgreement(2)
}

func TestCutOffLeaderCommitsNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	old := c.leader()
	term := must(old.Leadership(t.Context()))
	old.cutOff = true
	c.publish()

	if _, err := term.Append(t.Context(), []byte("lost")); !errors.Is(err, ErrNotLeader) {
		t.Errorf("Append: %v", err)
	}
	<-term.Done()
	c.leader().propose(t, []byte("kept"))
	if err := old.CatchUp(t.Context()); !errors.Is(err, ErrNoQuorum) {
		t.Errorf("CatchUp: %v", err)
	}
	if _, err := old.Propose(t.Context(), []byte("refused")); !errors.Is(err, ErrNoQuorum) {
		t.Errorf("Propose: %v", err)
	}

	old.cutOff = false
	c.publish()
	old.propose(t, []byte("healed"))
	c.awaitAgreement(2)
}

func TestCatchUpSeesEveryAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	c.add(true)
	c.awaitVoters(3)
	for i := range 40 {
		data, reader := fmt.Append(nil, i), c.members[(i+1)%4]
		c.members[i%4].propose(t, data)
		eventually(t, "there is a leader to ask", func() bool { return reader.CatchUp(t.Context()) == nil })
		if reader.ledger.number(data) == 0 {
			t.Fatalf("write %d is missing after CatchUp", i)
		}
	}
}

// Raft is not running here, so only the leader's word can move the machine.
func TestEarlyApplyNeedsTheNamedEntry(t *testing.T) {
	machine := newLedger()
	n := newNode(Config{Dir: t.TempDir(), Machine: machine})
	if err := n.openStorage(); err != nil {
		t.Fatal(err)
	}
	defer n.stop() //nolint:errcheck // nothing is read afterwards
	n.workers.Go(n.applier.applyEarly)
	entry := func(index, term uint64) *raft.Log {
		return &raft.Log{Index: index, Term: term, Data: fmt.Append(nil, index, term)}
	}

	// Entries 2 and 3 are from a leader that never committed them.
	err := n.store.StoreLogs([]*raft.Log{entry(1, 1), entry(2, 1), entry(3, 1)})
	n.applier.learn(position{index: 3, term: 2})
	committed := []*raft.Log{entry(1, 1), entry(2, 2), entry(3, 2), entry(4, 2)}
	if err := errors.Join(err, n.store.DeleteRange(2, 3), n.store.StoreLogs(committed[1:])); err != nil {
		t.Fatal(err)
	}
	n.applier.ApplyBatch(committed[:1])
	n.applier.wake()
	eventually(t, "the named entry is applied", func() bool { return machine.AppliedIndex() >= 3 })
	if got := machine.view(); got.Applied != 3 || got.Numbers["2 2"] != 2 || got.Numbers["3 2"] != 3 {
		t.Errorf("applied %+v", got)
	}
	if responses := n.applier.ApplyBatch(committed[1:]); responses[0] != nil || responses[1] != nil || responses[2] == nil {
		t.Errorf("Raft's later delivery gave %v", responses)
	}
}

func TestFailedMachineStopsItsNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	sick, well := c.leader(), c.followers()[0]
	sick.ledger.mu.Lock()
	sick.ledger.broken = errors.New("disk on fire")
	sick.ledger.mu.Unlock()

	well.propose(t, []byte("kept by the others"))
	if err := <-sick.Failed(); !strings.Contains(err.Error(), "disk on fire") {
		t.Errorf("failed with %v", err)
	}
	if _, err := sick.Propose(t.Context(), []byte("refused")); !errors.Is(err, ErrClosed) {
		t.Errorf("Propose on the failed node: %v", err)
	}
	sick.crash()
	sick.ledger.broken = nil
	c.start(sick)
	c.awaitAgreement(1)
}

// BenchmarkPropose gives the limit that Raft and its log set: 4 KiB entries on three nodes in this process,
// with a machine that keeps its state in memory.
func BenchmarkPropose(b *testing.B) {
	c := newCluster(b, 3, nil)
	for _, from := range []string{"leader", "follower"} {
		for _, writers := range []int{1, 64} {
			b.Run(fmt.Sprintf("%s/writers=%d", from, writers), func(b *testing.B) {
				m, data := c.leader(), padded(4<<10, "entry")
				if from == "follower" {
					m = c.followers()[0]
				}
				var group sync.WaitGroup
				for w := range writers {
					group.Go(func() {
						for i := w; i < b.N; i += writers {
							must(m.Propose(context.Background(), data))
						}
					})
				}
				group.Wait()
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "entries/s")
			})
		}
	}
}

// BenchmarkFailover times the loss of the leader up to the next commit, when its connections close and
// when it falls silent with them open.
func BenchmarkFailover(b *testing.B) {
	for _, how := range []string{"crash", "silence"} {
		b.Run(how, func(b *testing.B) {
			c := newCluster(b, 3, nil)
			var total, worst time.Duration
			for i := range b.N {
				leader, follower := c.leader(), c.followers()[0]
				began := time.Now()
				if how == "crash" {
					_ = leader.host.Close()
				} else {
					leader.mute.Lock()
				}
				follower.propose(b, fmt.Append(nil, i))
				total, worst = total+time.Since(began), max(worst, time.Since(began))
				if how == "silence" {
					leader.mute.Unlock()
				}
				leader.crash()
				c.start(leader)
				c.awaitAgreement(i + 1)
			}
			b.ReportMetric(float64(total)/float64(b.N), "ns/op")
			b.ReportMetric(float64(worst.Milliseconds()), "worst-ms")
		})
	}
}
