package consensus

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"
)

// Badger maps its files into memory, so a full disk kills the process instead of failing a write.
// There are therefore two floors. Below MinFreeBytes a node takes no new proposals, and gives up leadership
// if it can. Below half of that it also stores nothing from the leader, and falls behind until there is room.

// ErrDiskFull means that a call failed for lack of disk space.
var ErrDiskFull = errors.New("writes are refused until disk space is freed")

// hasRoom reports whether the disk has at least so many bytes free.
func (n *Node) hasRoom(bytes int64) bool {
	return n.config.FreeBytes == nil || n.config.FreeBytes() >= bytes
}

// hasRoomForEntries reports whether the disk is above the lower floor.
func (n *Node) hasRoomForEntries() bool { return n.hasRoom(n.config.MinFreeBytes / 2) }

func (n *Node) checkOwnSpace() error {
	if n.hasRoom(n.config.MinFreeBytes) {
		return nil
	}
	return fmt.Errorf("%w: node %s has %d MiB free, and keeps at least %d MiB",
		ErrDiskFull, n.config.ID, n.config.FreeBytes()>>20, n.config.MinFreeBytes>>20)
}

// checkSpace refuses an entry that this node, or a majority of the voters, has no room for.
func (t *Term) checkSpace() error {
	if err := t.node.checkOwnSpace(); err != nil {
		return err
	}
	full := t.pilot.full()
	if len(full) == 0 {
		return nil
	}
	voters := t.node.voters()
	full = slices.DeleteFunc(full, func(id string) bool { return !slices.Contains(voters, id) })
	if len(voters)-len(full) <= len(voters)/2 {
		return fmt.Errorf("%w: too many voters are nearly out of space: %v", ErrDiskFull, full)
	}
	return nil
}

// yieldIfFull passes leadership to a voter with room.
func (t *Term) yieldIfFull() {
	if t.node.checkOwnSpace() == nil {
		return
	}
	if t.TransferLeadership(t.ctx, "") == nil {
		t.node.log.Warn("gave up leadership because the disk is nearly full")
	}
}

// guardedSnapshots abandons a snapshot once there is no room left to restore it.
type guardedSnapshots struct {
	raft.SnapshotStore
	node *Node
}

func (s guardedSnapshots) Create(version raft.SnapshotVersion, index, term uint64, servers raft.Configuration, serversIndex uint64, transport raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(version, index, term, servers, serversIndex, transport)
	if err != nil {
		return nil, err
	}
	return &guardedSink{SnapshotSink: sink, node: s.node}, nil
}

type guardedSink struct {
	raft.SnapshotSink
	node    *Node
	written int64
}

func (s *guardedSink) Write(data []byte) (int, error) {
	s.written += int64(len(data))
	if !s.node.hasRoom(s.node.config.MinFreeBytes/2 + s.written) {
		return 0, ErrDiskFull
	}
	return s.SnapshotSink.Write(data)
}
