package consensus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"
	"github.com/agentmesh/agentmesh/internal/notify"
)

// announceAfter is how long the leader waits for another entry to carry news of a commit to the followers.
const announceAfter = 5 * time.Millisecond

// Propose commits data from any node, and returns Apply's result once this node's state includes it.
// Concurrent proposals share syncs. It waits out elections, and may then commit data twice,
// so commands must be idempotent. The caller must not change data afterwards.
func (n *Node) Propose(ctx context.Context, data []byte) ([]byte, error) {
	if err := checkEntrySize(data); err != nil {
		return nil, err
	}
	// The leader may run a build that does not check.
	if err := n.checkEntry(data); err != nil {
		return nil, err
	}
	if err := n.checkOwnSpaceFor(data); err != nil {
		return nil, err
	}
	return n.CallLeader(ctx, methodPropose, data)
}

func (n *Node) handlePropose(ctx context.Context, _ string, data []byte) ([]byte, error) {
	term, err := n.Leadership(ctx)
	if err != nil {
		return nil, err
	}
	return term.append(ctx, data)
}

// Append commits data in this term, and returns Apply's result. It is never forwarded or repeated.
// After ErrNotLeader, data may or may not be committed. The caller must not change data afterwards.
func (t *Term) Append(ctx context.Context, data []byte) ([]byte, error) {
	return t.run(ctx, func(ctx context.Context) ([]byte, error) { return t.append(ctx, data) })
}

// AppendIf is Append for an entry that must not even be in the log unless a condition holds. The condition takes
// the place of Config.CheckEntry, and sees the very state that the entry will be applied to: other proposals wait.
func (t *Term) AppendIf(ctx context.Context, data []byte, condition func() error) ([]byte, error) {
	return t.run(ctx, func(ctx context.Context) ([]byte, error) {
		t.appending.Lock()
		defer t.appending.Unlock()
		if err := cmp.Or(ctx.Err(), condition()); err != nil {
			return nil, err
		}
		return t.commit(ctx, data)
	})
}

func (t *Term) append(ctx context.Context, data []byte) ([]byte, error) {
	t.appending.RLock()
	defer t.appending.RUnlock()
	// The term may have ended during the wait for the lock, and the entry must not go into the next.
	if t.ctx.Err() != nil {
		return nil, ErrNotLeader
	}
	if err := t.node.checkEntry(data); err != nil {
		return nil, err
	}
	return t.commit(ctx, data)
}

func (n *Node) checkEntry(data []byte) error {
	if n.config.CheckEntry == nil {
		return nil
	}
	return n.config.CheckEntry(data)
}

func (t *Term) commit(ctx context.Context, data []byte) ([]byte, error) {
	if err := checkEntrySize(data); err != nil {
		return nil, err
	}
	if err := t.checkSpace(data); err != nil {
		return nil, err
	}
	for {
		response, err := t.appendInRound(data)
		// A transfer refuses entries before it has succeeded, and the term goes on if it fails.
		if errors.Is(err, raft.ErrLeadershipTransferInProgress) && notify.Sleep(ctx, retryPause) {
			continue
		}
		if result, ok := response.([]byte); ok {
			return result, nil
		}
		// Whatever went wrong ends the term. Waiting for that lets callers rely on Done.
		notify.Wait(ctx, t.node.config.Timeout, t.Done())
		return nil, ErrNotLeader
	}
}

func checkEntrySize(data []byte) error {
	if len(data) == 0 || len(data) > MaxEntrySize {
		return fmt.Errorf("an entry must have 1 to %d bytes, and this one has %d", MaxEntrySize, len(data))
	}
	return nil
}

// awaitApplied returns once the machine includes p. It waits for as long as a leader may yet send it.
func (n *Node) awaitApplied(ctx context.Context, p position) error {
	for lastLed := time.Now(); ; {
		advanced := n.applier.advanced.Next()
		switch {
		case n.applier.applied.Load() >= p.index:
			return nil
		case n.ctx.Err() != nil:
			return ErrClosed
		case !n.hasRoomForEntries():
			return fmt.Errorf("this node has stopped following the cluster: %w", n.checkOwnSpace())
		case n.LeaderID() != "":
			lastLed = time.Now()
		case time.Since(lastLed) > quorumPatience:
			return ErrNoQuorum
		}
		if !notify.Wait(ctx, n.config.Timeout, advanced) {
			return ctx.Err()
		}
	}
}

// announceCommits tells the followers of the last commit before a lull, which Raft would leave them to
// learn much later. Their watchers then see a change within milliseconds.
func (t *Term) announceCommits() {
	n := t.node
	var announced position
	for t.ctx.Err() == nil {
		advanced := n.applier.advanced.Next()
		newest := n.applier.position()
		if newest == announced {
			notify.Wait(t.ctx, time.Hour, advanced)
		} else if notify.Sleep(t.ctx, announceAfter) && n.applier.position() == newest {
			announced = newest
			for _, server := range n.Servers() {
				if server.ID != n.config.ID {
					go t.announce(server.ID, newest)
				}
			}
		}
	}
}

func (t *Term) announce(id string, p position) {
	ctx, cancel := context.WithTimeout(t.ctx, t.node.config.Timeout)
	defer cancel()
	_, _ = t.node.Call(ctx, id, methodCommitted, p.appendTo(nil)) // Raft makes up for a loss
}

func (n *Node) handleCommitted(_ context.Context, _ string, body []byte) ([]byte, error) {
	if len(body) != positionSize {
		return nil, errMalformed
	}
	n.applier.learn(decodePosition(body))
	return nil, nil
}
