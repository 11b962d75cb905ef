package consensus

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/internal/notify"
)

const (
	// States are compared this often while entries arrive, and every idleCompare otherwise. A large
	// state is compared less often, so that it takes up no more than one part in compareShare of the time.
	compareEvery = time.Minute
	idleCompare  = time.Hour
	compareShare = 200
	// digestPatience is how long a node may take to reach a checkpoint and read its state.
	digestPatience = 2 * time.Minute
	keptDigests    = 8

	// divergedFile keeps a node that differs from starting again.
	divergedFile = "DIVERGED"
)

// ErrDiverged is the failure of a node whose state is not the cluster's.
var ErrDiverged = errors.New("this node's state differs from the cluster's")

// Comparison is every server's state at one index of the log.
type Comparison struct {
	Index uint64 `json:"index"`
	// Digests has an entry for each server; it is "" for one that gave no answer.
	Digests map[string]string `json:"digests"`
	// Agreed is the digest of a majority, or "" if there is none. Servers with another have been told to stop.
	Agreed string `json:"agreed"`
}

// digest is a hash of the machine's whole snapshot at a checkpoint. A checkpoint is an entry with no data:
// the machine never sees it, but it has the same place among the commands on every node.
type digest struct {
	index uint64
	done  chan struct{}
	sum   string // "" if the state could not be read
}

// checkpoint runs while applying is held. The hashing goes on beside later entries.
func (a *applier) checkpoint(index uint64) error {
	view, release, err := a.machine.Snapshot()
	if err != nil {
		return err
	}
	d := &digest{index: index, done: make(chan struct{})}
	a.mu.Lock()
	a.digests = append(a.digests[max(0, len(a.digests)-keptDigests+1):], d)
	a.mu.Unlock()
	a.hashing.Go(func() {
		defer close(d.done)
		defer release()
		hash := sha256.New()
		if _, err := view.WriteTo(stoppableWriter{a.ctx, hash}); err == nil {
			d.sum = hex.EncodeToString(hash.Sum(nil))
		}
	})
	return nil
}

// digestAt returns nil if the node passed the checkpoint inside a snapshot, or before a restart.
func (a *applier) digestAt(index uint64) *digest {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, d := range a.digests {
		if d.index == index {
			return d
		}
	}
	return nil
}

// Compare has every server hash its whole state at one index, and stops those that differ from the majority.
// The leader also does this by itself, about once a minute.
func (n *Node) Compare(ctx context.Context) (Comparison, error) {
	var comparison Comparison
	body, err := n.CallLeader(ctx, methodCompare, nil)
	if cause := context.Cause(n.ctx); errors.Is(cause, ErrDiverged) {
		return comparison, cause
	}
	if err != nil {
		return comparison, err
	}
	return comparison, json.Unmarshal(body, &comparison)
}

func (n *Node) handleCompare(ctx context.Context, _ string, _ []byte) ([]byte, error) {
	comparison, err := n.compare(ctx)
	if err != nil {
		return nil, err
	}
	return json.Marshal(comparison)
}

func (t *Term) compareRegularly() {
	n := t.node
	var lastAt position
	last := time.Now()
	for wait := n.config.compareEvery; notify.Sleep(t.ctx, wait); {
		at := n.applier.position()
		if len(n.Servers()) == 1 || at == lastAt && time.Since(last) < idleCompare {
			continue
		}
		lastAt, last = at, time.Now()
		if _, err := n.compare(t.ctx); err != nil {
			n.log.Debug("cannot compare states", "error", err)
		}
		wait = min(idleCompare, max(n.config.compareEvery, compareShare*time.Since(last)))
	}
}

func (n *Node) compare(ctx context.Context) (Comparison, error) {
	if err := n.checkLogRoom(); err != nil {
		return Comparison{}, err
	}
	future := n.raft.Apply(nil, 0)
	if future.Error() != nil {
		return Comparison{}, ErrNotLeader
	}
	servers := n.Servers()
	c := Comparison{Index: future.Index(), Digests: n.collectDigests(ctx, servers, future.Index())}
	c.Agreed = agreedDigest(servers, c.Digests)
	n.comparisons.Add(1)
	if sums := slices.Compact(slices.Sorted(maps.Values(c.Digests))); len(slices.DeleteFunc(sums, func(sum string) bool { return sum == "" })) > 1 {
		n.mismatches.Add(1)
	}

	own := c.Digests[n.config.ID]
	verdict := binary.BigEndian.AppendUint64(nil, c.Index)
	for id, sum := range c.Digests {
		switch {
		case sum == "" || sum == c.Agreed || id == n.config.ID:
		case c.Agreed != "":
			n.log.Error("a node's state differs from the majority's, and it is told to stop", "node", id, "index", c.Index)
			telling, cancel := context.WithTimeout(ctx, 2*n.config.Timeout)
			_, _ = n.Call(telling, id, methodDiverged, verdict) // if it misses this, the next comparison tells it again
			cancel()
		case own != "" && sum != own:
			n.log.Error("two nodes' states differ, and no majority says which is right: run `agentmesh fsck` on both", "node", id, "index", c.Index)
		}
	}
	if own != "" && c.Agreed != "" && own != c.Agreed {
		n.diverge(c.Index)
		return c, ErrNotLeader
	}
	return c, nil
}

func (n *Node) collectDigests(ctx context.Context, servers []Server, index uint64) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, digestPatience)
	defer cancel()
	sums := make([]string, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() {
			// A node that is paused or has stopped taking entries should not hold up the rest.
			if r, err := n.fetchReport(ctx, server.ID); err != nil || r.Full {
				return
			}
			if sum, err := n.Call(ctx, server.ID, methodDigest, binary.BigEndian.AppendUint64(nil, index)); err == nil {
				sums[i] = string(sum)
			}
		})
	}
	asking.Wait()
	digests := map[string]string{}
	for i, server := range servers {
		digests[server.ID] = sums[i]
	}
	return digests
}

// agreedDigest returns the digest of most servers or, failing that, of most voters.
func agreedDigest(servers []Server, digests map[string]string) string {
	for _, votersOnly := range []bool{false, true} {
		counts, total := map[string]int{}, 0
		for _, server := range servers {
			if server.Voter || !votersOnly {
				counts[digests[server.ID]]++
				total++
			}
		}
		for sum, count := range counts {
			if sum != "" && count > total/2 {
				return sum
			}
		}
	}
	return ""
}

func (n *Node) handleDigest(ctx context.Context, _ string, body []byte) ([]byte, error) {
	if len(body) != 8 {
		return nil, errMalformed
	}
	index := binary.BigEndian.Uint64(body)
	if err := n.awaitApplied(ctx, position{index: index}); err != nil {
		return nil, err
	}
	d := n.applier.digestAt(index)
	if d == nil {
		return nil, nil
	}
	select {
	case <-d.done:
		return []byte(d.sum), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (n *Node) handleDiverged(_ context.Context, _ string, body []byte) ([]byte, error) {
	if len(body) != 8 {
		return nil, errMalformed
	}
	n.diverge(binary.BigEndian.Uint64(body))
	return nil, nil
}

func (n *Node) diverge(index uint64) {
	err := os.WriteFile(filepath.Join(n.config.Dir, divergedFile), fmt.Appendln(nil, index), 0o600)
	n.fail(errors.Join(n.divergence(), err))
}

func (n *Node) divergence() error {
	return fmt.Errorf("%w, so it has stopped serving. To rebuild it, run `agentmesh remove %s` on another member, "+
		"then join again with a new invite and an empty data folder", ErrDiverged, n.config.ID)
}

func (n *Node) refuseIfDiverged() error {
	_, err := os.Stat(filepath.Join(n.config.Dir, divergedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return n.divergence()
}
