package consensus

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/agentmesh/agentmesh/mesh"
)

// puppet is a real follower whose leader is the test, which can so send what only rare faults would.
type puppet struct {
	*member
	t       *testing.T
	cluster *cluster
	leader  *mesh.Host
	wire    *raft.NetworkTransport
	free    atomic.Int64
}

func newPuppet(t *testing.T) *puppet {
	t.Parallel()
	p := &puppet{t: t, leader: must(mesh.Start(mesh.Config{Key: must(mesh.LoadKey(filepath.Join(t.TempDir(), "key")))}))}
	t.Cleanup(func() { _ = p.leader.Close() })
	p.free.Store(1 << 30)
	p.cluster = &cluster{t: t, members: []*member{{id: p.leader.ID(), addr: p.leader.Addr()}}, adjust: func(config *Config) {
		config.FreeBytes, config.MinFreeBytes = p.free.Load, 1<<20
	}}
	p.member = p.cluster.add(false)
	p.leader.SetPeers([]mesh.Peer{{ID: p.id, Addr: p.addr, Access: mesh.Member}})
	streams := must(newStreamLayer(t.Context(), p.leader.ID(), p.leader.Protocol("raft/1", mesh.Member)))
	p.wire = raft.NewNetworkTransport(streams, 0, 0, io.Discard)
	t.Cleanup(func() { _ = p.wire.Close() })
	return p
}

func (p *puppet) header() raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(p.leader.ID()), Addr: []byte(p.leader.ID())}
}

func entriesOf(term, first, last uint64) (entries []*raft.Log) {
	for index := first; index <= last; index++ {
		entries = append(entries, &raft.Log{Index: index, Term: term, Data: fmt.Append(nil, index, term)})
	}
	return entries
}

// send reports whether the entries after previous, up to last, were taken.
func (p *puppet) send(term uint64, previous position, last, committed uint64) bool {
	var resp raft.AppendEntriesResponse
	err := p.wire.AppendEntries("", raft.ServerAddress(p.id), &raft.AppendEntriesRequest{
		RPCHeader: p.header(), Term: term, PrevLogEntry: previous.index, PrevLogTerm: previous.term,
		Entries: entriesOf(term, previous.index+1, last), LeaderCommitIndex: committed,
	}, &resp)
	return err == nil && resp.Success
}

func (p *puppet) mustSend(term uint64, previous position, last, committed uint64) {
	p.t.Helper()
	if !p.send(term, previous, last, committed) {
		p.t.Fatalf("the entries of term %d after %+v were refused", term, previous)
	}
}

// install sends a snapshot that lists the puppet as a replica, and one voter that is not the test.
func (p *puppet) install(end position) {
	p.t.Helper()
	content := bytes.NewBuffer(must(binary.Append(nil, binary.BigEndian, snapshotHeader{snapshotFormat, end.index})))
	must(ledgerState{Applied: end.index, Numbers: map[string]int{}}.WriteTo(content))
	servers := raft.Configuration{Servers: []raft.Server{{ID: "gone", Address: "gone"}, {ID: raft.ServerID(p.id), Suffrage: raft.Nonvoter}}}
	var resp raft.InstallSnapshotResponse
	err := p.wire.InstallSnapshot("", raft.ServerAddress(p.id), &raft.InstallSnapshotRequest{
		RPCHeader: p.header(), SnapshotVersion: raft.SnapshotVersionMax, Term: end.term, LastLogIndex: end.index, LastLogTerm: end.term,
		Configuration: raft.EncodeConfiguration(servers), ConfigurationIndex: 1, Size: int64(content.Len()),
	}, &resp, content)
	if err != nil || !resp.Success {
		p.t.Fatalf("the snapshot was refused: %v", err)
	}
}

func (p *puppet) awaitApplied(index, term uint64) {
	p.t.Helper()
	eventually(p.t, "the entry is applied", func() bool { return p.ledger.number(fmt.Append(nil, index, term)) > 0 })
}

func TestEntriesAfterASnapshotMayComeTwice(t *testing.T) {
	p := newPuppet(t)
	p.install(position{10, 1})
	p.mustSend(1, position{10, 1}, 12, 0)
	p.mustSend(1, position{10, 1}, 13, 0) // as if the answer had been lost
	p.mustSend(1, position{7, 1}, 14, 14)
	p.awaitApplied(14, 1)
}

func TestSnapshotReplacesALongerLogOfADeadTerm(t *testing.T) {
	p := newPuppet(t)
	p.mustSend(1, position{}, 20, 0)
	p.install(position{10, 2})
	if p.logHolds(position{10, 1}) {
		t.Error("an entry that the snapshot replaced is still in the log")
	}
	p.mustSend(2, position{10, 2}, 10, 15)
	p.mustSend(2, position{10, 2}, 12, 12)
	p.awaitApplied(12, 2)
	if got := p.ledger.view().Numbers; len(got) != 2 {
		t.Errorf("applied %v", got)
	}
}

func TestLateSnapshotLeavesAcknowledgedEntries(t *testing.T) {
	p := newPuppet(t)
	p.mustSend(1, position{}, 20, 5)
	p.install(position{10, 1})
	if !p.logHolds(position{20, 1}) || len(p.Servers()) > 0 {
		t.Errorf("the snapshot took the node back, to the servers %v", p.Servers())
	}
	p.mustSend(1, position{20, 1}, 20, 20)
	p.awaitApplied(20, 1)
}

func TestCrashDuringAnInstallLeavesNoEntryOfADeadTerm(t *testing.T) {
	p := newPuppet(t)
	p.install(position{10, 2})
	if err := p.store.StoreLogs(entriesOf(1, 1, 5)); err != nil { // as if they had not been deleted yet
		t.Fatal(err)
	}
	p.crash()
	p.cluster.start(p.member)
	if p.logHolds(position{5, 1}) {
		t.Error("as leader, the node would hand out an entry that was never committed")
	}
}

func TestFullDiskDoesNotLeaveHalfAnOverwrite(t *testing.T) {
	p := newPuppet(t)
	p.mustSend(1, position{}, 5, 2)
	p.free.Store(0)
	if p.send(2, position{2, 1}, 4, 4) {
		t.Error("a full disk took entries")
	}
	p.free.Store(1 << 30)
	p.mustSend(2, position{2, 1}, 4, 4)
	p.awaitApplied(4, 2)
}

func TestNodeWithNoLeaderJudgesAnUnknownCandidateByItsLog(t *testing.T) {
	p := newPuppet(t)
	p.install(position{10, 1})
	eventually(t, "the node has lost its leader", func() bool { return p.patienceLeft() <= 0 })
	for i, c := range []struct {
		log  position
		want bool
	}{{position{9, 1}, false}, {position{10, 1}, true}} {
		var pre raft.RequestPreVoteResponse
		var vote raft.RequestVoteResponse
		term, to := uint64(2+i), raft.ServerAddress(p.id)
		_ = p.wire.RequestPreVote("", to, &raft.RequestPreVoteRequest{RPCHeader: p.header(), Term: term, LastLogIndex: c.log.index, LastLogTerm: c.log.term}, &pre)
		_ = p.wire.RequestVote("", to, &raft.RequestVoteRequest{RPCHeader: p.header(), Term: term, LastLogIndex: c.log.index, LastLogTerm: c.log.term}, &vote)
		if pre.Granted != c.want || vote.Granted != c.want {
			t.Errorf("a log that ends at %+v got the pre-vote: %v, and the vote: %v", c.log, pre.Granted, vote.Granted)
		}
	}
}

func TestOnlyTheMainGoroutineChangesTheTerm(t *testing.T) {
	p := newPuppet(t)
	p.mustSend(1, position{}, 1, 0)
	// A restore that waits for the machine keeps the main goroutine busy.
	p.applier.applying.Lock()
	unlock := sync.OnceFunc(p.applier.applying.Unlock)
	defer unlock()
	installed, answered := make(chan struct{}), make(chan bool, 1)
	go func() {
		defer close(installed)
		p.install(position{10, 1})
	}()
	eventually(t, "the snapshot is stored", func() bool { return must(p.newestSnapshot()).Index == 10 })
	p.mustSend(1, position{}, 0, 0)
	go func() { answered <- p.send(2, position{}, 0, 0) }()
	time.Sleep(100 * time.Millisecond)
	if term := p.raft.CurrentTerm(); term != 1 {
		t.Errorf("a heartbeat moved the term to %d under the main goroutine", term)
	}
	unlock()
	if <-installed; !<-answered {
		t.Error("the new leader's heartbeat was refused")
	}
}

func TestEntriesWaitForASlowMachine(t *testing.T) {
	p := newPuppet(t)
	p.applier.applying.Lock()
	unlock := sync.OnceFunc(p.applier.applying.Unlock)
	defer unlock()
	const batch, batches = 32, 3 // of 16 MiB each
	var taken atomic.Int64
	go func() {
		for first := uint64(1); first < batch*batches; first += batch {
			req := &raft.AppendEntriesRequest{
				RPCHeader: p.header(), Term: 1, PrevLogEntry: first - 1, PrevLogTerm: 1,
				Entries: entriesOf(1, first, first+batch-1), LeaderCommitIndex: batch * batches,
			}
			for _, entry := range req.Entries {
				entry.Data = padded(MaxEntrySize, entry.Index)
			}
			if p.wire.AppendEntries("", raft.ServerAddress(p.id), req, &raft.AppendEntriesResponse{}) == nil {
				taken.Add(1)
			}
		}
	}()
	eventually(t, "two strides are in", func() bool { return taken.Load() >= 2 })
	time.Sleep(time.Second)
	if taken.Load() > 2 {
		t.Error("entries pile up in front of the machine")
	}
	unlock()
	eventually(t, "all are applied", func() bool { return p.ledger.AppliedIndex() == batch*batches })
}

func TestVoteIsAskedPastConnectionsFromBeforeARestart(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	asker, voter := c.followers()[0], c.followers()[1]
	ask := func() error {
		request := &raft.RequestPreVoteRequest{RPCHeader: asker.transport.header()}
		return asker.transport.RequestPreVote("", raft.ServerAddress(voter.id), request, &raft.RequestPreVoteResponse{})
	}
	for range 2 {
		if err := ask(); err != nil {
			t.Fatal(err)
		}
		voter.crash()
		c.start(voter)
	}
}

func TestReplicaCannotVouchForALeader(t *testing.T) {
	t.Parallel()
	// The lease is long, so that the leader is cut off for a while before it knows.
	c := newCluster(t, 3, func(config *Config) { config.Timeout = time.Second })
	leader, laptop := c.leader(), c.add(true)
	laptop.propose(t, []byte("caught up"))
	leader.cutOff, laptop.cutOff = true, true
	c.publish()
	for _, m := range []*member{leader, laptop} {
		if m.CatchUp(t.Context()) == nil {
			t.Error("a node with no majority took itself to be up to date")
		}
	}
}
