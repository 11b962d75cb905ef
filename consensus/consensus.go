// Package consensus replicates a state machine with Raft. It keeps the log and its snapshots,
// forwards proposals and calls to the leader, and decides which members vote.
// It knows nothing of what the entries mean.
package consensus

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"time"
)

const (
	// MaxEntrySize is the most that one proposal may hold. Larger entries would delay heartbeats.
	MaxEntrySize = 512 << 10
	// MaxCallSize is the most that a call's request or reply may hold.
	MaxCallSize = 64 << 20
	// DefaultTimeout suits nodes on one network.
	DefaultTimeout = 500 * time.Millisecond

	// quorumPatience is how long a call waits for a working leader.
	quorumPatience = 8 * time.Second
)

var (
	// ErrNoQuorum means that no leader could be reached. A proposal may still be committed later.
	ErrNoQuorum = errors.New("the cluster has no leader: a majority of its voters is down or out of reach")
	// ErrNotLeader means that this node does not lead, or stopped leading before the outcome was known.
	ErrNotLeader = errors.New("this node is not the leader")
	// ErrClosed means that the node is shutting down, or has failed.
	ErrClosed = errors.New("the node is stopping")
)

// Entry is a committed proposal. Indexes rise, with gaps where Raft has entries of its own.
type Entry struct {
	Index uint64
	Data  []byte
}

// StateMachine is the replicated state. No two of its methods are called at once, but a snapshot
// is written out while later entries are applied.
type StateMachine interface {
	// Apply returns one result per entry, once the changes and the last entry's index are on disk.
	// It is never given an index at or below AppliedIndex, and must not change Data. An error stops the node,
	// unless it comes of damage that can be mended. With it come the results of the entries that are on disk.
	Apply([]Entry) ([][]byte, error)
	// AppliedIndex returns the index of the last entry that the state includes.
	AppliedIndex() uint64
	// Snapshot returns a view of the state as it is now, and a function that releases the view.
	// Machines that were given the same entries must write the same bytes: that is how nodes are compared.
	Snapshot() (io.WriterTo, func(), error)
	// Restore replaces the state and its applied index by a snapshot's. If it is interrupted,
	// the applied index must stay below the snapshot's.
	Restore(io.Reader) error
}

// Mendable is a StateMachine that knows when its disk has damaged it. The node then builds it anew from its
// own snapshot and log or, if those are damaged too, from the leader's.
type Mendable interface {
	StateMachine
	// Damage is nil while the state is sound, as far as is known. Damaged closes when it next finds some.
	Damage() error
	Damaged() <-chan struct{}
	// Mend has replay bring an empty machine to an index, and takes that one's state. If it fails, nothing has changed.
	Mend(replay func(empty StateMachine, index uint64) error) error
	// SetAside moves the state into a folder, and leaves the machine empty.
	SetAside(dir string) error
}

// Network carries one kind of connection between members. A connection's RemoteAddr is the proven id
// of its node, and a connection to a node that has gone silent must break by itself.
type Network interface {
	Listen() (net.Listener, error)
	Dial(ctx context.Context, id string) (net.Conn, error)
}

// Config describes one node.
type Config struct {
	// Dir holds the log and the snapshots.
	Dir string
	ID  string
	// Raft carries Raft's own messages, and Calls everything else.
	Raft, Calls Network
	Machine     StateMachine
	// CheckEntry, if set, can keep a proposal out of the log. It is asked on the node that proposes, and again on
	// the leader, from any goroutine.
	CheckEntry func(data []byte) error
	// Bootstrap starts a cluster of this node alone, from whatever Machine holds. It only acts on an empty log.
	Bootstrap bool
	// Alone says that no other node holds the state, so that there is none to wait for if the log is damaged.
	Alone bool
	// Timeout is how long a leader may be silent before it is replaced; zero means DefaultTimeout.
	// A leader whose process ends is replaced at once.
	Timeout time.Duration
	// FreeBytes, if set, says how much space Dir's disk has left. It is called for every entry.
	// Below MinFreeBytes, proposals fail with ErrDiskFull.
	FreeBytes    func() int64
	MinFreeBytes int64
	// Frees, if set, picks the proposals that are still taken then.
	Frees func(data []byte) bool
	// MakeRoom, if set, is called when the log or the machine cannot write at all.
	MakeRoom func()
	Logger   *slog.Logger

	// These replace the rules for snapshots and comparisons, so that tests need not write as much or wait as long.
	snapshotBytes int64
	compareEvery  time.Duration
}

// Handler answers a call from the node named from. Of its error, the text reaches the caller,
// and whether it is one of this package's. Its context ends when the caller gives up.
type Handler func(ctx context.Context, from string, request []byte) ([]byte, error)

// Member is a node that should hold the state.
type Member struct {
	ID      string
	MayVote bool
}

// Server is a node that the leader replicates to.
type Server struct {
	ID    string
	Voter bool
}
