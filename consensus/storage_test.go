package consensus

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"
)

func (m *member) loseLog(t *testing.T) {
	t.Helper()
	if err := os.RemoveAll(filepath.Join(m.dir, "raft", "log")); err != nil {
		t.Fatal(err)
	}
}

// The entry is on two of three disks, and one of them loses it. That node's vote would elect the third.
func TestVoterThatLostItsLogNeitherVotesNorLeadsUntilItHasCaughtUp(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	leader, followers := c.leader(), c.followers()
	behind, damaged := followers[0], followers[1]
	behind.crash()
	leader.propose(t, []byte("acknowledged"))
	c.awaitAgreement(1)
	term := damaged.raft.CurrentTerm()
	leader.crash()
	damaged.crash()
	damaged.loseLog(t)

	c.start(damaged)
	damaged.crash() // a second start finds nothing wrong with the empty log
	c.start(damaged)
	c.start(behind)
	if got := damaged.raft.CurrentTerm(); got < term {
		t.Errorf("it is back in term %d from term %d, and would follow a deposed leader", got, term)
	}
	id, address, header := raft.ServerID(damaged.id), raft.ServerAddress(damaged.id), behind.transport.header()
	for what, ask := range map[string]func() error{
		"a vote": func() error {
			return behind.transport.RequestVote(id, address, &raft.RequestVoteRequest{RPCHeader: header, Term: term + 1, LastLogTerm: term}, &raft.RequestVoteResponse{})
		},
		"a pre-vote": func() error {
			return behind.transport.RequestPreVote(id, address, &raft.RequestPreVoteRequest{RPCHeader: header, Term: term + 1}, &raft.RequestPreVoteResponse{})
		},
		"an election": func() error {
			return damaged.transport.TimeoutNow(id, address, &raft.TimeoutNowRequest{RPCHeader: damaged.transport.header()}, nil)
		},
	} {
		eventually(t, "it refuses "+what, func() bool {
			err := ask()
			if err == nil {
				t.Fatalf("it answers a request for %s", what)
			}
			return err.Error() == ErrLostLog.Error()
		})
	}
	// The first entries that it gets name the founder as the only voter, who needs no votes.
	if timeout := damaged.raft.ReloadableConfig().HeartbeatTimeout; timeout != never {
		t.Errorf("it stands for election after %v", timeout)
	}

	c.start(leader)
	eventually(t, "it has caught up", func() bool { return !damaged.Progress().LostLog })
	c.awaitAgreement(1)
	leader.crash()
	damaged.propose(t, []byte("needs its vote"))
	c.awaitAgreement(2)
}

func TestOnlyMemberThatLostItsLogGoesOnFromItsState(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, nil)
	first := c.members[0]
	first.propose(t, []byte("acknowledged"))
	first.crash()
	first.loseLog(t)
	c.adjust = func(config *Config) { config.Bootstrap, config.Alone = false, len(c.members) == 1 }
	c.start(first)
	first.propose(t, []byte("later"))
	c.add(false)
	c.awaitAgreement(2)
}

func TestDamagedSnapshotIsReplaced(t *testing.T) {
	t.Parallel()
	m := newCluster(t, 1, nil).members[0]
	m.propose(t, []byte("kept"))
	unpaced := func(int) error { return nil }
	if err := errors.Join(m.takeSnapshot(), m.VerifyLog(unpaced)); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(must(filepath.Glob(filepath.Join(m.dir, "raft", "snapshots", "*", "state.bin")))[0], 20); err != nil {
		t.Fatal(err)
	}
	if m.VerifyLog(unpaced) == nil {
		t.Error("a snapshot that was cut short passes")
	}
	if err := errors.Join(m.MendLog(), m.VerifyLog(unpaced)); err != nil {
		t.Error(err)
	}
}

// fragile is a ledger that finds damage in the middle of a batch, once.
type fragile struct {
	*ledger
	struck, damaged atomic.Bool
}

func (f *fragile) Apply(entries []Entry) ([][]byte, error) {
	at := slices.IndexFunc(entries, func(e Entry) bool { return string(e.Data) == "meets damage" })
	if at < 0 || f.struck.Swap(true) {
		return f.ledger.Apply(entries)
	}
	results := must(f.ledger.Apply(entries[:at]))
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.state.Numbers)
	f.damaged.Store(true)
	return results, f.Damage()
}

func (f *fragile) Damage() error {
	if f.damaged.Load() {
		return errors.New("damaged")
	}
	return nil
}

func (f *fragile) Damaged() <-chan struct{} { return nil }

func (f *fragile) SetAside(string) error { return errors.New("the log is sound") }

func (f *fragile) Mend(replay func(StateMachine, uint64) error) error {
	fresh := newLedger()
	err := replay(fresh, f.AppliedIndex())
	f.mu.Lock()
	defer f.mu.Unlock()
	f.state = fresh.state
	f.damaged.Store(false)
	return err
}

func TestApplyGoesOnFromTheSnapshotAndTheLogAfterDamage(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, func(config *Config) { config.Machine = &fragile{ledger: config.Machine.(*ledger)} })
	m := c.members[0]
	m.propose(t, []byte("in the snapshot"))
	if err := m.snapshotKeeping(0); err != nil {
		t.Fatal(err)
	}
	m.propose(t, []byte("in the log"))
	var proposing sync.WaitGroup
	for _, command := range []string{"before", "meets damage", "after"} {
		proposing.Go(func() { m.propose(t, []byte(command)) })
	}
	proposing.Wait()
	c.awaitAgreement(5)
}
