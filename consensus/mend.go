package consensus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/internal/notify"
)

// The newest snapshot and the log after it are a second copy of the machine, on the same disk. So either mends the other.

// mendPause follows each try at mending, which holds up Apply: a disk that keeps failing must not stall the node.
const mendPause = 10 * time.Second

var errSnapshotPending = errors.New("a newer snapshot is about to be restored")

func (n *Node) machineDamage() error {
	if machine, ok := n.config.Machine.(Mendable); ok {
		return machine.Damage()
	}
	return nil
}

// Damage returns what is damaged in the machine and, if a try at mending it has failed, why.
func (n *Node) Damage() (damage, unmended error) {
	damage = n.machineDamage()
	if failure := n.unmended.Load(); damage != nil && failure != nil {
		unmended = *failure
	}
	return damage, unmended
}

func (n *Node) keepMending() {
	machine, ok := n.config.Machine.(Mendable)
	if !ok {
		return
	}
	for wait := mendPause; ; {
		found := machine.Damaged()
		if machine.Damage() == nil {
			wait = mendPause
			select {
			case <-found:
			case <-n.ctx.Done():
				return
			}
		}
		_ = n.Mend() // it has logged a failure
		if !notify.Sleep(n.ctx, wait) {
			return
		}
		wait = min(2*wait, time.Hour)
	}
}

// Mend builds the machine anew now, if it is damaged. The node also does that by itself.
func (n *Node) Mend() error {
	n.applier.applying.Lock()
	defer n.applier.applying.Unlock()
	if n.ctx.Err() != nil {
		return ErrClosed
	}
	if n.machineDamage() == nil || n.mendOrGiveUp() {
		return nil
	}
	return *n.unmended.Load()
}

// mendOrGiveUp stops a node that has no sound copy of its own, if another voter can give it one.
func (n *Node) mendOrGiveUp() (mended bool) {
	damage, err := n.machineDamage(), n.mendMachine()
	if err == nil {
		n.unmended.Store(nil)
		return true
	}
	n.unmended.Store(&err)
	n.log.Error("cannot mend the state: run `agentmesh doctor`", "damage", damage, "error", err)
	if errors.Is(err, badgerdb.ErrDamaged) && n.running.Load() && slices.ContainsFunc(n.voters(), func(id string) bool { return id != n.config.ID }) {
		n.fail(errors.Join(
			fmt.Errorf("%w, and so is this node's other copy: %w. Start the node again, and it takes the state from the other members", damage, err),
			os.WriteFile(filepath.Join(n.config.Dir, unmendedFile), nil, 0o600)))
	}
	return false
}

// mendMachine runs while nothing is applied.
func (n *Node) mendMachine() error {
	n.log.Error("the state is damaged, and is built anew from the snapshot and the log", "damage", n.machineDamage())
	for {
		newest, err := n.newestSnapshot()
		if err != nil {
			return err
		}
		if !n.hasRoom(n.config.MinFreeBytes/2 + newest.Size + n.store.SizeAfter(newest.Index)) {
			return ErrDiskFull
		}
		err = n.config.Machine.(Mendable).Mend(func(empty StateMachine, index uint64) error { return n.replay(newest, empty, index) })
		if err == nil {
			n.mends.Add(1)
			n.log.Info("the state is mended", "index", n.config.Machine.AppliedIndex())
			return nil
		}
		// A snapshot that was being written may have replaced this one and cut the log.
		if now, _ := n.newestSnapshot(); now.ID == newest.ID {
			return err
		}
	}
}

func (n *Node) replay(from raft.SnapshotMeta, into StateMachine, index uint64) error {
	last, _ := n.store.LastIndex()
	if from.ID == "" && last == 0 {
		return fmt.Errorf("the Raft log in %s %w: it is empty", n.config.Dir, badgerdb.ErrDamaged)
	}
	if n.config.Alone && !n.running.Load() {
		index = max(index, last) // it is about to commit them all
	}
	if from.ID != "" {
		err := n.readSnapshot(from.ID, func(content io.ReadCloser) error {
			header, err := readSnapshotHeader(content)
			switch {
			case err != nil:
				return err
			case header.Applied > index && n.running.Load():
				return errSnapshotPending
			}
			return into.Restore(content)
		})
		if err != nil {
			return err
		}
	}
	return n.readEntries(max(from.Index, into.AppliedIndex())+1, index, func(entries []*raft.Log) error {
		var commands []Entry
		for _, entry := range entries {
			if isCommand(entry) {
				commands = append(commands, Entry{Index: entry.Index, Data: entry.Data})
			}
		}
		if err := context.Cause(n.ctx); err != nil || len(commands) == 0 {
			return err
		}
		_, err := into.Apply(commands)
		return err
	})
}

// VerifyLog reads back the log and the newest snapshot, and returns any damage.
func (n *Node) VerifyLog(pace badgerdb.Pace) error {
	if err := n.store.Verify(pace); err != nil {
		return err
	}
	newest, err := n.newestSnapshot()
	if err != nil || newest.ID == "" {
		return err
	}
	err = n.readSnapshot(newest.ID, func(io.ReadCloser) error { return pace(int(newest.Size)) })
	if now, _ := n.newestSnapshot(); now.ID != newest.ID {
		return nil // it was being deleted
	}
	return err
}

// MendLog replaces the log and the snapshot by a new snapshot of the machine.
func (n *Node) MendLog() error {
	if err := n.snapshotKeeping(0); err != nil {
		return err
	}
	if err := n.store.Reclaim(); err != nil {
		return err
	}
	err := n.VerifyLog(badgerdb.Unpaced)
	if err == nil {
		n.mends.Add(1)
	}
	return err
}

// MendStopped builds a damaged machine anew from the snapshot and the log in dir, as far as it had got. It sets nothing aside.
func MendStopped(dir string, machine Mendable, logger *slog.Logger) error {
	n := newNode(Config{Dir: dir, Machine: machine, Logger: logger})
	n.applier = newApplier(n.ctx, machine, n.fail)
	err := n.openLog()
	if err == nil {
		err = n.mendMachine()
	}
	return errors.Join(err, n.stop())
}

// VerifyStopped is VerifyLog for a node that is not running. It also finds what the next start would.
// founding is Config.Bootstrap.
func VerifyStopped(dir string, machine StateMachine, founding bool, pace badgerdb.Pace) error {
	n := newNode(Config{Dir: dir, Machine: machine, Bootstrap: founding})
	n.applier = newApplier(n.ctx, machine, n.fail)
	err := n.openLog()
	if err == nil {
		err = n.VerifyLog(pace)
	}
	if err == nil && n.has(damagedDir) {
		err = fmt.Errorf("%s %w: %w", dir, badgerdb.ErrDamaged, ErrLostLog)
	}
	if err == nil {
		err = n.checkLog()
	}
	return errors.Join(err, n.stop())
}
