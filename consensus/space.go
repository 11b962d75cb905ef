package consensus

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/internal/notify"
)

// Badger maps its files into memory, so a full disk stops the process instead of failing a write.
// There are therefore two floors. Below MinFreeBytes a node takes no new proposals, and gives up leadership
// if it can. Below half of that it also stores nothing from the leader, and falls behind until there is room.
// If another program takes even that, the stores refuse to write, and Raft and Apply wait as for a slow disk.

// ErrDiskFull means that a call failed for lack of disk space.
var ErrDiskFull = badgerdb.ErrNoRoom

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

// checkOwnSpaceFor lets an entry that frees something go below the floor.
func (n *Node) checkOwnSpaceFor(data []byte) error {
	err := n.checkOwnSpace()
	if err != nil && n.frees(data) {
		return n.checkLogRoom()
	}
	return err
}

func (n *Node) frees(data []byte) bool { return n.config.Frees != nil && n.config.Frees(data) }

// checkLogRoom fails if an append would have to wait.
func (n *Node) checkLogRoom() error {
	if n.store.CheckRoom() != nil && n.config.MakeRoom != nil {
		n.config.MakeRoom()
	}
	return n.store.CheckRoom()
}

// awaitRoom comes between tries at a write that must not fail. It reports false once the node is stopping.
func (n *Node) awaitRoom() bool {
	if n.config.MakeRoom != nil {
		n.config.MakeRoom()
	}
	const wait = 5 * retryPause
	n.stalledUntil.Store(new(time.Now().Add(2 * wait)))
	return n.running.Load() && notify.Sleep(n.ctx, wait)
}

// stalled is true of a leader that waits for room, and so can neither commit nor hand over. It must
// fall silent, since its heartbeats come from other goroutines and would keep the voters from replacing it.
func (n *Node) stalled() bool {
	until := n.stalledUntil.Load()
	return until != nil && time.Now().Before(*until) && n.running.Load() && len(n.voters()) > 1
}

// checkSpace refuses an entry that this node, or a majority of the voters, has no room for.
func (t *Term) checkSpace(data []byte) error {
	if err := t.node.checkOwnSpaceFor(data); err != nil {
		return err
	}
	full, refusing := t.pilot.full()
	if len(full) == 0 {
		return nil
	}
	if t.node.frees(data) {
		full = slices.DeleteFunc(refusing, func(id string) bool { return id == t.node.config.ID })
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

// Open has a damaged snapshot replaced now. A follower that needs it would otherwise wait for the scrub.
func (s guardedSnapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, content, err := s.SnapshotStore.Open(id)
	if errors.Is(err, badgerdb.ErrDamaged) {
		if newest, _ := s.node.newestSnapshot(); newest.ID == id { // or else it was being deleted
			s.node.snapshotDamaged.Store(true)
		}
	}
	return meta, content, err
}

type guardedSink struct {
	raft.SnapshotSink
	node    *Node
	written int64
}

func (s *guardedSink) Write(data []byte) (int, error) {
	s.written += int64(len(data))
	needed := s.node.config.MinFreeBytes/2 + s.written
	if s.node.erasing.Load() > 0 {
		needed = erasingRoom
	}
	if !s.node.hasRoom(needed) {
		return 0, ErrDiskFull
	}
	return s.SnapshotSink.Write(data)
}

// stableStore ends Raft's goroutine if the node stops while a new term waits for room. Raft panics at
// an error there, and must not go on as if the term were stored.
type stableStore struct {
	raft.StableStore
	node *Node
}

func (s stableStore) SetUint64(key []byte, value uint64) error {
	err := s.StableStore.SetUint64(key, value)
	if errors.Is(err, ErrDiskFull) && s.node.running.Load() {
		runtime.Goexit()
	}
	return err
}
