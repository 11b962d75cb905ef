package consensus

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/raft"
	"github.com/agentmesh/agentmesh/internal/notify"
)

const (
	// A snapshot is due once the log has grown by half the last snapshot's size, and at least by this.
	// The work of snapshots then stays in proportion to the writes, however large the state.
	minSnapshotBytes = 16 << 20
	// busyFactor is how far past due a snapshot waits for a quiet moment.
	busyFactor = 4
	// stragglerFactor is how far it waits for a follower that is catching up from the last one.
	stragglerFactor = 2 * busyFactor

	snapshotFormat = 1
)

// snapshotBytesVariable names an environment variable that holds Config.snapshotBytes.
// Only the end-to-end tests' linker sets it.
var snapshotBytesVariable string

// snapshotHeader opens a snapshot; the machine's own bytes follow.
type snapshotHeader struct {
	Format uint32
	// Applied is the machine's index. Raft's index for the snapshot can be higher, by entries of its own,
	// or lower, by entries that were applied early. Replaying those does no harm: they are skipped.
	Applied uint64
}

type snapshot struct {
	ctx     context.Context
	header  snapshotHeader
	view    io.WriterTo
	release func()
}

func (a *applier) Snapshot() (raft.FSMSnapshot, error) {
	a.applying.Lock()
	defer a.applying.Unlock()
	// After a failure the machine lacks entries that Raft would go on to delete.
	if a.ctx.Err() != nil {
		return nil, ErrClosed
	}
	view, release, err := a.machine.Snapshot()
	if err != nil {
		return nil, err
	}
	header := snapshotHeader{Format: snapshotFormat, Applied: a.machine.AppliedIndex()}
	return &snapshot{ctx: a.ctx, header: header, view: view, release: release}, nil
}

// Persist leaves it to the caller to close or cancel the sink.
func (s *snapshot) Persist(sink raft.SnapshotSink) error {
	if err := binary.Write(sink, binary.BigEndian, s.header); err != nil {
		return err
	}
	_, err := s.view.WriteTo(stoppableWriter{s.ctx, sink})
	return err
}

func (s *snapshot) Release() { s.release() }

// stoppableWriter keeps a large snapshot from holding up Close.
type stoppableWriter struct {
	ctx context.Context
	to  io.Writer
}

func (w stoppableWriter) Write(data []byte) (int, error) {
	if w.ctx.Err() != nil {
		return 0, ErrClosed
	}
	return w.to.Write(data)
}

func (a *applier) Restore(from io.ReadCloser) error {
	a.applying.Lock()
	defer a.applying.Unlock()
	if err := a.restore(from); err != nil {
		err = fmt.Errorf("restore a snapshot: %w", err)
		a.fail(err)
		return err
	}
	return nil
}

func (a *applier) restore(from io.Reader) error {
	header, err := readSnapshotHeader(from)
	if err != nil {
		return err
	}
	// The state never moves back: callers have been told that it includes their entries.
	if header.Applied <= a.applied.Load() {
		return nil
	}
	a.setNewest(position{index: header.Applied})
	if err := a.machine.Restore(from); err != nil {
		return err
	}
	if got := a.machine.AppliedIndex(); got != header.Applied {
		return fmt.Errorf("it was taken at index %d, but restored to index %d", header.Applied, got)
	}
	a.applied.Store(header.Applied)
	a.advanced.Raise()
	return nil
}

func readSnapshotHeader(from io.Reader) (header snapshotHeader, err error) {
	err = binary.Read(from, binary.BigEndian, &header)
	if err == nil && header.Format != snapshotFormat {
		err = fmt.Errorf("its format is version %d, and this build reads only version %d", header.Format, snapshotFormat)
	}
	return header, err
}

func (n *Node) openSnapshots() (err error) {
	folder := filepath.Join(n.config.Dir, "snapshots")
	n.snapshots.dir = folder
	n.snapshots.FileSnapshotStore, err = raft.NewFileSnapshotStoreWithLogger(n.config.Dir, 1, raftLogger(n.log))
	if err != nil {
		return err
	}
	files, err := os.ReadDir(folder)
	for _, file := range files {
		if filepath.Ext(file.Name()) == ".tmp" { // cut short by a crash
			err = errors.Join(err, os.RemoveAll(filepath.Join(folder, file.Name())))
		}
	}
	if err = errors.Join(err, n.snapshots.checkAll()); err != nil {
		return err
	}

	newest, err := n.newestSnapshot()
	if err != nil {
		return err
	}
	return n.dropEntriesReplacedBy(position{newest.Index, newest.Term})
}

// readSnapshot passes on a snapshot once the whole file has been checked.
func (n *Node) readSnapshot(id string, read func(io.ReadCloser) error) error {
	_, content, err := n.snapshots.Open(id)
	if err != nil {
		return err
	}
	defer content.Close()
	return read(content)
}

// restoreNewest acts if the machine is behind the newest snapshot: Raft stores a snapshot
// that it receives before it restores it, and the node may have stopped in between.
func (n *Node) restoreNewest() error {
	newest, err := n.newestSnapshot()
	if err != nil || newest.Index <= n.applier.applied.Load() {
		return err
	}
	return n.readSnapshot(newest.ID, n.applier.Restore)
}

// dropEntriesReplacedBy deletes the entries up to a snapshot's end, unless they are the ones that it was made from.
// They may be from a dead term, and as leader this node would hand them out as committed.
// Later entries stay for the leader to overwrite: Raft remembers where the log ends, and looks for them.
func (n *Node) dropEntriesReplacedBy(snapshot position) error {
	if n.logHolds(snapshot) {
		return nil
	}
	return n.store.DeleteRange(1, snapshot.index)
}

func (n *Node) logHolds(p position) bool {
	var entry raft.Log
	return n.store.GetLog(p.index, &entry) == nil && entry.Term == p.term
}

// newestSnapshot returns a zero value if there is none.
func (n *Node) newestSnapshot() (raft.SnapshotMeta, error) {
	all, err := n.snapshots.List()
	if err != nil || len(all) == 0 {
		return raft.SnapshotMeta{}, err
	}
	return *all[0], nil
}

// seedSnapshot starts a log after a state that came from elsewhere, such as a backup.
func (n *Node) seedSnapshot(servers raft.Configuration) error {
	content, err := n.applier.Snapshot()
	if err != nil {
		return err
	}
	defer content.Release()
	index := n.applier.applied.Load()
	sink, err := n.snapshots.Create(raft.SnapshotVersionMax, index, 1, servers, index, n.transport)
	if err != nil {
		return err
	}
	if err := content.Persist(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

// takeSnapshots keeps the log short. Raft's own trigger counts entries, and would let a large import sit there.
func (n *Node) takeSnapshots() {
	newest, _ := n.newestSnapshot()
	covered := -n.store.SizeAfter(newest.Index) // on the scale of Written
	previous, reclaimed := int64(0), true
	for wait := n.config.Timeout; notify.Sleep(n.ctx, wait); {
		wait = n.config.Timeout
		written := n.store.Written()
		quiet := written == previous && n.applier.idle()
		previous = written
		if n.logEnds().snapshot.index > newest.Index { // the leader has sent one
			newest, _ = n.newestSnapshot()
			covered, reclaimed = written-n.store.SizeAfter(newest.Index), false
		}

		var err error
		if n.snapshotDamaged.Swap(false) || written-covered >= n.snapshotDueAt(newest.Size, quiet) {
			if err = n.takeSnapshot(); err == nil {
				covered, reclaimed = written, false
				newest, err = n.newestSnapshot()
				first, _ := n.store.FirstIndex()
				n.log.Info("took a snapshot", "index", newest.Index, "bytes", newest.Size, "log_starts_at", first)
			}
		} else if quiet && !reclaimed && n.hasRoomForEntries() {
			reclaimed, err = true, n.store.Reclaim()
		}
		if err != nil && n.ctx.Err() == nil && !errors.Is(err, raft.ErrNothingNewToSnapshot) {
			n.log.Warn("cannot shorten the Raft log", "error", err)
			wait = 10 * time.Second
		}
	}
}

// snapshotDueAt is how many bytes the log may gain after a snapshot of the given size.
func (n *Node) snapshotDueAt(size int64, quiet bool) int64 {
	due := max(minSnapshotBytes, size/2)
	if n.feedsStraggler() {
		return due * stragglerFactor
	}
	if !quiet {
		due *= busyFactor
	}
	return cmp.Or(n.config.snapshotBytes, due)
}

// takeSnapshot keeps enough of the log that a follower just behind needs no snapshot.
func (n *Node) takeSnapshot() error {
	return n.snapshotKeeping(n.store.CountNewest(cmp.Or(n.config.snapshotBytes, minSnapshotBytes) / 2))
}

func (n *Node) snapshotKeeping(entries uint64) error {
	n.snapshotting.Lock()
	defer n.snapshotting.Unlock()
	config := n.raft.ReloadableConfig()
	config.TrailingLogs = max(1, entries)
	if err := n.raft.ReloadConfig(config); err != nil {
		return err
	}
	return n.raft.Snapshot().Error()
}
