package consensus

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	"github.com/agentmesh/agentmesh/internal/notify"
)

// erasingRoom is what the snapshot of EraseLog leaves free. It may go below the floors, since it gives back more than it takes.
const erasingRoom = 16 << 20

// AwaitApplied returns once this node's machine includes an index.
func (n *Node) AwaitApplied(ctx context.Context, index uint64) error {
	return n.awaitApplied(ctx, position{index: index})
}

// EraseLog replaces the entries before the machine's latest one by a snapshot, and takes them and the
// earlier snapshot off the disk. A follower that still needs them gets the snapshot.
func (n *Node) EraseLog(ctx context.Context) error {
	ctx, cancel := within(ctx, n.ctx)
	defer cancel()
	n.erasing.Add(1)
	defer n.erasing.Add(-1)
	newest, err := n.snapshotThrough(ctx, n.config.Machine.AppliedIndex())
	if err != nil {
		return err
	}
	// The last entry stays, as after any snapshot, unless it is from a dead term.
	end := position{newest.Index, newest.Term}
	if err := n.dropEntriesReplacedBy(end); err != nil {
		return err
	}
	if err := n.store.DeleteRange(1, max(end.index, 1)-1); err != nil {
		return err
	}
	// The folder itself says that the node may not vote yet.
	aside := filepath.Join(n.config.Dir, damagedDir)
	entries, _ := os.ReadDir(aside) // there is seldom one
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(aside, entry.Name())))
	}
	return errors.Join(err, n.store.Expunge(ctx))
}

// snapshotThrough waits for Raft, which may hand over an entry some time after the machine has applied it.
// Raft also takes no snapshot while the members change.
func (n *Node) snapshotThrough(ctx context.Context, index uint64) (raft.SnapshotMeta, error) {
	const tries = 3
	giveUp := time.Now().Add(quorumPatience)
	for failures := 0; ; {
		newest, err := n.newestSnapshot()
		switch {
		case err != nil || newest.Index >= index:
			return newest, err
		case n.raft.AppliedIndex() >= index:
			if err = n.snapshotKeeping(0); err == nil {
				continue
			}
			if n.config.MakeRoom != nil && !n.hasRoom(n.config.MinFreeBytes) {
				n.config.MakeRoom()
			}
			if failures++; failures == tries {
				return newest, fmt.Errorf("take a snapshot: %w", err)
			}
		case time.Now().After(giveUp):
			return newest, ErrNoQuorum
		}
		if !notify.Sleep(ctx, 5*retryPause) {
			return newest, ctx.Err()
		}
	}
}
