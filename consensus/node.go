package consensus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/agentmesh/agentmesh/consensus/internal/calls"
	"github.com/agentmesh/agentmesh/consensus/internal/logstore"
	"github.com/agentmesh/agentmesh/internal/notify"
)

// Node is one member's part in the consensus. It is safe for concurrent use.
type Node struct {
	config Config
	log    *slog.Logger

	ctx     context.Context // ends at Close, or on a failure
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
	failed  chan error
	fail    func(error)
	close   func() error

	store     *logstore.Store
	snapshots snapshotStore
	applier   *applier
	streams   *streamLayer
	transport *transport
	raft      *raft.Raft
	listener  net.Listener
	client    *calls.Client
	handlers  sync.Map // method to Handler

	// snapshotting is held while a snapshot is taken or installed. Together they would deadlock: a restore holds up
	// Raft until the machine's views are released, and a snapshot holds a view while it waits for Raft.
	snapshotting sync.Mutex

	// running is set once there is a Raft.
	running atomic.Bool
	// lostLog is set until the node has back all that it may have acknowledged.
	lostLog atomic.Bool
	// snapshotDamaged is set when the newest snapshot could not be sent, until there is a newer one.
	snapshotDamaged atomic.Bool
	// unmended is why the last try at mending the machine failed.
	unmended     atomic.Pointer[error]
	mends        atomic.Uint64
	stalledUntil atomic.Pointer[time.Time]
	// erasing counts the calls of EraseLog.
	erasing atomic.Int32

	leaderChanges, comparisons, mismatches atomic.Uint64

	leaderChanged  notify.Signal
	membersChanged notify.Signal

	mu      sync.Mutex
	leader  *knownLeader // nil while no leader is known
	term    *Term        // nil unless this node leads
	members []Member
}

// Open starts the node. It does not wait for a leader.
func Open(config Config) (*Node, error) {
	n := newNode(config)
	if err := n.start(); err != nil {
		return nil, errors.Join(err, n.stop())
	}
	return n, nil
}

func newNode(config Config) *Node {
	config.Timeout = cmp.Or(config.Timeout, DefaultTimeout)
	if snapshotBytesVariable != "" {
		config.snapshotBytes, _ = strconv.ParseInt(os.Getenv(snapshotBytesVariable), 10, 64)
	}
	config.compareEvery = cmp.Or(config.compareEvery, compareEvery)
	n := &Node{config: config, log: config.Logger, failed: make(chan error, 1)}
	if n.log == nil {
		n.log = slog.New(slog.DiscardHandler)
	}
	n.ctx, n.cancel = context.WithCancelCause(context.Background())
	var once sync.Once
	n.fail = func(err error) {
		once.Do(func() {
			n.failed <- err
			n.cancel(err)
		})
	}
	n.close = sync.OnceValue(func() error {
		n.handOver()
		return n.stop()
	})
	return n
}

func (n *Node) start() (err error) {
	if err := n.refuseIfDiverged(); err != nil {
		return err
	}
	if err := n.openStorage(); err != nil {
		return err
	}
	n.streams, err = newStreamLayer(n.ctx, n.config.ID, n.config.Raft)
	if err != nil {
		return err
	}
	n.transport = newTransport(n)
	leading := make(chan bool, 16)
	config := n.raftConfig(leading)
	if n.config.Bootstrap {
		if err := n.bootstrap(config); err != nil {
			return fmt.Errorf("start a new cluster: %w", err)
		}
	}
	if n.config.Alone {
		if err := n.logRegained(); err != nil {
			return err
		}
	}
	if n.lostLog.Load() {
		// Raft has no other way to keep a voter from standing.
		config.HeartbeatTimeout, config.ElectionTimeout = never, never
	}
	// Raft stores its term as it starts, and panics if it cannot. An open store can need more room than it took to open it.
	if err := n.checkLogRoom(); err != nil {
		return fmt.Errorf("start Raft: %w", err)
	}
	n.raft, err = raft.NewRaft(config, n.applier, n.store, stableStore{n.store, n}, guardedSnapshots{n.snapshots, n}, n.transport)
	if err != nil {
		return fmt.Errorf("start Raft: %w", err)
	}

	n.running.Store(true)

	n.listener, err = n.config.Calls.Listen()
	if err != nil {
		return err
	}
	n.client = calls.NewClient(n.ctx, n.config.Calls.Dial)
	n.Handle(methodPropose, n.handlePropose)
	n.Handle(methodCatchUp, n.handleCatchUp)
	n.Handle(methodRefresh, n.handleRefresh)
	n.Handle(methodTerm, n.handleTerm)
	n.Handle(methodReport, n.handleReport)
	n.Handle(methodCommitted, n.handleCommitted)
	n.Handle(methodCompare, n.handleCompare)
	n.Handle(methodDigest, n.handleDigest)
	n.Handle(methodDiverged, n.handleDiverged)

	n.workers.Go(n.transport.receive)
	n.workers.Go(func() { calls.Serve(n.ctx, n.listener, n.serve) })
	n.workers.Go(func() { n.followLeadership(leading) })
	n.workers.Go(n.applier.applyEarly)
	n.workers.Go(n.takeSnapshots)
	n.workers.Go(n.replaceLostLeaders)
	n.workers.Go(n.regainLog)
	n.workers.Go(n.keepMending)
	return nil
}

func (n *Node) raftConfig(leading chan<- bool) *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(n.config.ID)
	config.Logger = raftLogger(n.log)
	config.NotifyCh = leading
	config.HeartbeatTimeout = n.config.Timeout
	config.ElectionTimeout = n.electionTimeout()
	config.LeaderLeaseTimeout = n.config.Timeout
	config.BatchApplyCh = true
	config.MaxAppendEntries = maxRound
	config.ShutdownOnRemove = false
	config.NoLegacyTelemetry = true
	// The machine is durable, and takeSnapshots decides by size when one is due.
	config.NoSnapshotRestoreOnStart = true
	config.SnapshotThreshold = 1 << 62
	return config
}

// electionTimeout allows for eight syncs in a row. On a busy disk, a shorter time would restart an election for ever.
func (n *Node) electionTimeout() time.Duration { return 3 * n.config.Timeout }

func (n *Node) bootstrap(config *raft.Config) error {
	newest, err := n.newestSnapshot()
	if last, _ := n.store.LastIndex(); err != nil || last > 0 || newest.Index > 0 {
		return err
	}
	alone := raft.Configuration{Servers: []raft.Server{{ID: config.LocalID, Address: n.transport.LocalAddr()}}}
	// raft.BootstrapCluster would refuse to finish after a crash between its own two writes.
	if err := n.store.StartTerms(); err != nil {
		return err
	}
	if n.config.Machine.AppliedIndex() > 0 {
		return n.seedSnapshot(alone)
	}
	return n.store.StoreLog(&raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(alone)})
}

// Failed delivers the error if the state machine or the log fails, or the state has diverged.
// The node then takes no further part in the cluster, and should be closed.
func (n *Node) Failed() <-chan error { return n.failed }

// Close hands leadership to another voter if this node has it, and stops. The machine is not used after it returns.
func (n *Node) Close() error { return n.close() }

// stop releases whatever start got as far as opening.
func (n *Node) stop() error {
	n.cancel(ErrClosed)
	if n.listener != nil {
		_ = n.listener.Close()
	}
	var err error
	if n.raft != nil {
		err = n.raft.Shutdown().Error()
	}
	if n.transport != nil {
		_ = n.transport.Close()
		n.streams.awaitHandlers()
	}
	n.workers.Wait()
	if n.store != nil {
		n.applier.hashing.Wait()
		err = errors.Join(err, n.store.Close())
	}
	return err
}
