package consensus

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
)

func smallSnapshots(config *Config) { config.snapshotBytes = 64 << 10 }

// fill proposes until the leader's log no longer starts at its first entry, and returns how many it took.
func (c *cluster) fill(name string) (count int) {
	leader := c.leader()
	last := leader.raft.LastIndex()
	for ; count < 40; count++ {
		leader.propose(c.t, padded(8<<10, name, count))
	}
	eventually(c.t, "the logs are cut", func() bool {
		for _, m := range c.running() {
			if must(m.store.FirstIndex()) <= last+1 {
				return false
			}
		}
		return true
	})
	return count
}

func TestFarBehindNodesCatchUpFromASnapshotUnderLoad(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, smallSnapshots)
	away := c.followers()[0]
	away.crash()
	count := c.fill("first")

	var writer sync.WaitGroup
	steady := c.leader()
	writer.Go(func() {
		for i := range 100 {
			steady.propose(t, padded(1<<10, "meanwhile", i))
		}
	})
	c.start(away)
	fresh := c.add(true)
	fresh.propose(t, []byte("from the new node"))
	writer.Wait()
	c.awaitAgreement(count + 100 + 1)
	for _, m := range []*member{away, fresh} {
		if m.crash(); m.ledger.restores == 0 {
			t.Error("a node caught up without a snapshot")
		}
	}
}

// withStraggler returns a lone voter, and a stopped replica that needs a snapshot.
func withStraggler(t *testing.T) (c *cluster, leader, away *member) {
	c = newCluster(t, 1, smallSnapshots)
	leader, away = c.members[0], c.add(true)
	away.propose(t, []byte("before"))
	away.crash()
	c.fill("first")
	return c, leader, away
}

func TestLogIsKeptForANodeThatRestoresSlowly(t *testing.T) {
	t.Parallel()
	c, leader, away := withStraggler(t)
	// One more snapshot may have been under way when the first was sent.
	const allowed = 2
	var restores atomic.Int32
	away.ledger.restoring = func() {
		if round := restores.Add(1); round <= allowed {
			for i := range 20 {
				leader.propose(t, padded(8<<10, "round ", round, " entry ", i))
			}
			time.Sleep(3 * DefaultTimeout) // a snapshot is due, and the leader looks once per timeout
		}
	}
	c.start(away)
	eventually(t, "the replica has caught up", func() bool { return away.ledger.view().Digest == leader.ledger.view().Digest })
	if got := restores.Load(); got > allowed {
		t.Errorf("it took %d snapshots", got)
	}
	c.fill("once it has caught up")
}

func TestLogIsNotKeptForANodeLostDuringItsRestore(t *testing.T) {
	t.Parallel()
	c, leader, away := withStraggler(t)
	begun := make(chan struct{}, 1)
	away.ledger.restoring = func() {
		begun <- struct{}{}
		<-t.Context().Done()
	}
	c.start(away)
	<-begun
	away.cutOff = true
	c.publish()
	last := leader.raft.LastIndex()
	for i := range 20 {
		leader.propose(t, padded(8<<10, "meanwhile", i))
	}
	eventually(t, "the log is cut", func() bool { return must(leader.store.FirstIndex()) > last })
}

func TestRestartRestoresOnlyAMachineThatIsBehind(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, smallSnapshots)
	m := c.members[0]
	count := c.fill("entry")
	want := m.ledger.view()

	m.crash()
	c.start(m)
	m.crash()
	if m.ledger.restores != 0 {
		t.Error("an up-to-date machine was restored")
	}
	// As after a crash between storing a snapshot and restoring it.
	m.ledger = newLedger()
	c.start(m)
	c.awaitAgreement(count)
	if m.ledger.view().Digest != want.Digest {
		t.Error("the history changed")
	}

	m.crash()
	file := must(filepath.Glob(filepath.Join(m.dir, "raft/snapshots/*/state.bin")))[0]
	if err := os.WriteFile(file, append(must(os.ReadFile(file)), 0), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(Config{Dir: filepath.Join(m.dir, "raft"), Machine: newLedger(), Alone: true}); err == nil || !strings.Contains(err.Error(), "snapshot") {
		t.Errorf("a damaged snapshot: %v", err)
	}
}

func TestNewClusterStartsFromAnExistingState(t *testing.T) {
	t.Parallel()
	earlier := newLedger()
	must(earlier.Apply([]Entry{{Index: 1000, Data: []byte("from a backup")}}))
	c := &cluster{t: t}
	c.adjust = func(config *Config) {
		if config.Bootstrap {
			c.members[0].ledger, config.Machine = earlier, earlier
		}
	}
	for i := range 3 {
		c.add(false).propose(t, fmt.Append(nil, i))
	}
	c.awaitAgreement(4)
}

func (m *member) snapshotFile(name string) string {
	return must(filepath.Glob(filepath.Join(m.dir, "raft", "snapshots", "*[0-9]", name)))[0]
}

func TestLeaderReplacesADamagedSnapshotThatAFollowerNeeds(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, nil)
	leader := c.members[0]
	leader.propose(t, []byte("first"))
	leader.propose(t, []byte("second"))
	if err := errors.Join(leader.snapshotKeeping(1), os.Truncate(leader.snapshotFile("state.bin"), 20)); err != nil {
		t.Fatal(err)
	}
	c.add(true)
	c.awaitAgreement(2)
}

func TestChangedDescriptionOfASnapshotIsFound(t *testing.T) {
	t.Parallel()
	m := newCluster(t, 1, nil).members[0]
	m.propose(t, []byte("kept"))
	if err := m.takeSnapshot(); err != nil {
		t.Fatal(err)
	}
	m.crash()
	file := m.snapshotFile("meta.json")
	sound := string(must(os.ReadFile(file)))
	for _, change := range [][2]string{{"", ""}, {`"Suffrage":0`, `"Suffrage":1`}, {`"Term":`, `"Term":1`}, {`"Size":`, `"Size":1`}, {"{", "z"}} {
		if err := os.WriteFile(file, []byte(strings.Replace(sound, change[0], change[1], 1)), 0o600); err != nil {
			t.Fatal(err)
		}
		err := VerifyStopped(filepath.Join(m.dir, "raft"), m.ledger, false, badgerdb.Unpaced)
		if errors.Is(err, badgerdb.ErrDamaged) != (change[0] != "") {
			t.Errorf("with %q for %q: %v", change[1], change[0], err)
		}
	}
}
