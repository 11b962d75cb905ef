package consensus

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

func (l *ledger) tamper() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.Digest[0]++
}

func TestEqualStatesCompareEqualUnderLoad(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	var writers sync.WaitGroup
	for w := range 6 {
		writers.Go(func() {
			for i := range 30 {
				c.members[w%3].propose(t, fmt.Append(nil, w, i))
			}
		})
	}
	for i := range 6 {
		comparison := must(c.members[i%3].Compare(t.Context()))
		for _, m := range c.members {
			if sum := comparison.Digests[m.id]; sum != "" && sum != comparison.Agreed {
				t.Errorf("got %+v", comparison)
			}
		}
	}
	writers.Wait()
	c.awaitAgreement(6 * 30)
	eventually(t, "a majority gives its digest", func() bool { return must(c.members[0].Compare(t.Context())).Agreed != "" })
}

func TestNodeThatDiffersStopsAndStaysStopped(t *testing.T) {
	for _, role := range []string{"leader", "follower"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 3, func(config *Config) { config.compareEvery = 50 * time.Millisecond })
			odd, sound := c.leader(), c.followers()[0]
			if role == "follower" {
				odd = c.followers()[1]
			}
			odd.ledger.tamper()
			written := 0
			eventually(t, "the node stops", func() bool {
				sound.propose(t, fmt.Append(nil, written))
				written++
				return len(odd.Failed()) > 0
			})
			if err := <-odd.Failed(); !errors.Is(err, ErrDiverged) {
				t.Errorf("failed with %v", err)
			}
			odd.crash()
			if _, err := Open(odd.config); !errors.Is(err, ErrDiverged) {
				t.Errorf("a restart gave %v", err)
			}
			sound.propose(t, []byte("the rest go on"))
			c.awaitAgreement(written + 1)
		})
	}
}

func TestMajorityDecidesWhichDigestIsRight(t *testing.T) {
	for _, c := range []struct {
		voters     int
		sums, want string // a letter for each server, voters first; a space for no answer
	}{{3, "aab", "a"}, {3, "ab ", ""}, {3, "a  ", ""}, {1, "abb", "b"}, {1, "ab", "a"}, {3, "aab    ", "a"}, {3, "abc", ""}} {
		var servers []Server
		digests := map[string]string{}
		for i, sum := range c.sums {
			servers = append(servers, Server{ID: fmt.Sprint(i), Voter: i < c.voters})
			if sum != ' ' {
				digests[fmt.Sprint(i)] = string(sum)
			}
		}
		if got := agreedDigest(servers, digests); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestRecoverKeepsWhatOnlyTheLogHolds(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	survivor := c.followers()[0]
	survivor.propose(t, []byte("applied"))
	for _, m := range c.members {
		m.crash()
	}
	// The leader acknowledged one more, and died before this node heard that it was committed.
	stopped := newNode(survivor.config)
	err := stopped.openStorage()
	entry := &raft.Log{Index: must(stopped.store.LastIndex()) + 1, Term: 99, Data: []byte("only in the log")}
	if err := errors.Join(err, stopped.store.StoreLog(entry), stopped.stop()); err != nil {
		t.Fatal(err)
	}

	if err := Recover(filepath.Join(survivor.dir, "raft"), survivor.ledger); err != nil {
		t.Fatal(err)
	}
	c.members = []*member{survivor}
	c.start(survivor)
	c.add(false).propose(t, []byte("afterwards"))
	c.awaitAgreement(3)
}

func TestFullDisksRefuseWritesUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	const floor, plenty = 100 << 20, 1 << 30
	var disks sync.Map
	c := newCluster(t, 3, func(config *Config) {
		free := &atomic.Int64{}
		free.Store(plenty)
		disks.Store(config.ID, free)
		config.FreeBytes, config.MinFreeBytes = free.Load, floor
	})
	setFree := func(m *member, bytes int64) {
		free, _ := disks.Load(m.id)
		free.(*atomic.Int64).Store(bytes)
	}

	first := c.leader()
	setFree(first, floor/4)
	if _, err := first.Propose(t.Context(), []byte("refused")); !errors.Is(err, ErrDiskFull) {
		t.Errorf("on the full node: %v", err)
	}
	eventually(t, "a node with room leads", func() bool { return c.leader() != first })
	leader := c.leader()
	leader.propose(t, []byte("kept by two"))

	for _, m := range c.followers() {
		setFree(m, floor-1)
	}
	eventually(t, "the leader knows that a majority is full", func() bool {
		_, err := leader.Propose(t.Context(), []byte("kept by two"))
		return errors.Is(err, ErrDiskFull)
	})
	for _, m := range c.members {
		setFree(m, plenty)
	}
	eventually(t, "writes work again", func() bool {
		_, err := first.Propose(t.Context(), []byte("with room"))
		return err == nil
	})
	c.awaitAgreement(2)
}

func TestALeaderThatWaitsForRoomIsReplaced(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	full, other := c.leader(), c.followers()[0]
	setBroken := func(err error) {
		full.ledger.mu.Lock()
		defer full.ledger.mu.Unlock()
		full.ledger.broken = err
	}
	setBroken(ErrDiskFull)
	other.propose(t, []byte("while it waits"))
	setBroken(nil)
	c.awaitAgreement(1)
}
