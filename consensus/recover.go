package consensus

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/hashicorp/raft"
)

// Recover takes a stopped node out of a cluster that has lost its quorum for good. It applies all that is left
// in the log, since an entry not known to be committed may yet have been acknowledged, and then deletes the log.
// Open with Bootstrap then starts a cluster of one from the machine.
//
// Once Recover has begun, the node must never again reach its old cluster. If it is interrupted, run it again.
func Recover(dir string, machine StateMachine) error {
	n := newNode(Config{Dir: dir, Machine: machine})
	err := n.openStorage()
	if err == nil {
		err = n.applyWholeLog()
	}
	if err := errors.Join(err, n.stop()); err != nil {
		return err
	}
	// Renamed first, because half a log would be worse than none.
	discarded := dir + ".discarded"
	if err := errors.Join(os.RemoveAll(discarded), os.Rename(dir, discarded)); err != nil {
		return err
	}
	return os.RemoveAll(discarded)
}

func (n *Node) applyWholeLog() error {
	const batchSize = 64
	newest, err := n.newestSnapshot()
	if err != nil {
		return err
	}
	last, _ := n.store.LastIndex()
	var batch []*raft.Log
	for index := max(newest.Index, n.applier.applied.Load()) + 1; index <= last; index++ {
		entry := &raft.Log{}
		if err := n.store.GetLog(index, entry); err != nil {
			return fmt.Errorf("read entry %d: %w", index, err)
		}
		batch = append(batch, entry)
		if len(batch) == batchSize || index == last {
			n.applier.ApplyBatch(batch)
			batch = nil
		}
	}
	return context.Cause(n.ctx)
}
