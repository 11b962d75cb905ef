package consensus

import (
	"context"
	"errors"
	"os"

	"github.com/hashicorp/raft"
)

// Recover takes a stopped node out of a cluster that has lost its quorum for good. It applies all that is left
// in the log, since an entry not known to be committed may yet have been acknowledged, and then deletes the log.
// Open with Bootstrap then starts a cluster of one from the machine.
//
// Once Recover has begun, the node must never again reach its old cluster. If it is interrupted, run it again.
func Recover(dir string, machine StateMachine) error {
	n := newNode(Config{Dir: dir, Machine: machine, Alone: true})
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
	newest, err := n.newestSnapshot()
	if err != nil {
		return err
	}
	last, _ := n.store.LastIndex()
	return n.readEntries(max(newest.Index, n.applier.applied.Load())+1, last, func(entries []*raft.Log) error {
		n.applier.ApplyBatch(entries)
		return context.Cause(n.ctx)
	})
}
