package consensus

import (
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/hashicorp/raft"
)

// receive admits other nodes' requests to Raft, in order, until the node stops.
func (t *transport) receive() {
	t.NetworkTransport.SetHeartbeatHandler(t.receiveHeartbeat)
	for {
		select {
		case rpc := <-t.NetworkTransport.Consumer():
			if t.node.lostLog.Load() && isElection(rpc) {
				rpc.Respond(nil, ErrLostLog)
				continue
			}
			switch req := rpc.Command.(type) {
			case *raft.AppendEntriesRequest:
				t.receiveEntries(rpc, req)
			case *raft.InstallSnapshotRequest:
				t.receiveSnapshot(rpc, req)
			case *raft.RequestPreVoteRequest:
				t.receivePreVote(rpc, req)
			case *raft.RequestVoteRequest:
				t.receiveVote(rpc, req)
			case *raft.TimeoutNowRequest:
				t.receiveTimeoutNow(rpc, req)
			default:
				t.admit(rpc)
			}
		case <-t.node.ctx.Done():
			return
		}
	}
}

func isElection(rpc raft.RPC) bool {
	switch rpc.Command.(type) {
	case *raft.RequestPreVoteRequest, *raft.RequestVoteRequest, *raft.TimeoutNowRequest:
		return true
	}
	return false
}

func (t *transport) admit(rpc raft.RPC) {
	select {
	case t.admitted <- rpc:
	case <-t.node.ctx.Done():
		rpc.Respond(nil, ErrClosed)
	}
}

// receiveHeartbeat lets a heartbeat pass a slow disk only if it changes neither the term nor the role.
// Raft would change them under its main goroutine, and a deposed leader could then append in its successor's term.
func (t *transport) receiveHeartbeat(rpc raft.RPC) {
	r := t.node.raft
	if rpc.Command.(*raft.AppendEntriesRequest).Term == r.CurrentTerm() && r.State() == raft.Follower {
		t.heartbeat(rpc)
	} else {
		t.admit(rpc)
	}
}

func (t *transport) receiveEntries(rpc raft.RPC, req *raft.AppendEntriesRequest) {
	n := t.node
	// Raft's own small entries pass, so that elections still work.
	if slices.ContainsFunc(req.Entries, isCommand) && !n.hasRoomForEntries() {
		rpc.Respond(nil, ErrDiskFull)
		return
	}
	t.keepPaceWithMachine(req.Entries)
	// What this node holds beyond the request has not been compared with the leader's log.
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))

	// Raft looks for the preceding entry in the log alone, and would refuse the leader for ever if a
	// snapshot has replaced it. What a snapshot holds is committed, so it needs no comparing.
	if first, _ := n.store.FirstIndex(); first == 0 || req.PrevLogEntry < first {
		if covered := n.logEnds().snapshot.index; req.PrevLogEntry <= covered {
			req.Entries = req.Entries[min(covered-req.PrevLogEntry, uint64(len(req.Entries))):]
			req.PrevLogEntry, req.PrevLogTerm = 0, 0
		}
	}
	t.admit(rpc)
}

// keepPaceWithMachine holds entries back while the machine is more than a stride behind. Raft queues
// thousands of entries for it, so a node that stores faster than it applies could hold gigabytes.
func (t *transport) keepPaceWithMachine(entries []*raft.Log) {
	const strideBytes = 16 << 20
	for _, entry := range entries {
		t.stride.bytes += len(entry.Data)
	}
	if t.stride.bytes >= strideBytes {
		_ = t.node.awaitApplied(t.node.ctx, t.stride.start) // it fails only if no entries will follow
		t.stride.bytes, t.stride.start = 0, t.node.lastCommitted()
	}
}

func (t *transport) receiveSnapshot(rpc raft.RPC, req *raft.InstallSnapshotRequest) {
	n := t.node
	n.snapshotting.Lock()
	defer n.snapshotting.Unlock()
	end := position{req.LastLogIndex, req.LastLogTerm}

	// Installing it would take Raft back to an older list of servers, and to entries that may be gone.
	if end.index <= n.logEnds().snapshot.index || n.logHolds(end) {
		_, err := io.Copy(io.Discard, rpc.Reader)
		term := n.raft.CurrentTerm()
		rpc.Respond(&raft.InstallSnapshotResponse{RPCHeader: t.header(), Term: term, Success: req.Term >= term}, err)
		return
	}

	done := make(chan raft.RPCResponse, 1)
	t.admit(raft.RPC{Command: req, Reader: rpc.Reader, RespChan: done})
	select {
	case outcome := <-done:
		if resp, ok := outcome.Response.(*raft.InstallSnapshotResponse); ok && resp.Success {
			n.applier.skipTo(end.index)
			outcome.Error = n.dropEntriesReplacedBy(end)
			n.log.Info("caught up from a snapshot", "index", end.index, "bytes", req.Size)
		}
		rpc.RespChan <- outcome
	case <-n.ctx.Done(): // Raft may still be reading, so the connection must not go on to a next request
	}
}

// receivePreVote and receiveVote judge a candidate by its term and log alone once this node has lost its leader.
// Raft would refuse until its own timer ran out, and for ever if the candidate got its vote while this node was away.
func (t *transport) receivePreVote(rpc raft.RPC, req *raft.RequestPreVoteRequest) {
	n := t.node
	if n.led() {
		t.admit(rpc)
		return
	}
	term, ends := n.raft.CurrentTerm(), n.logEnds()
	theirs := position{req.LastLogIndex, req.LastLogTerm}
	granted := req.Term >= term && !theirs.before(ends.entry) && !theirs.before(ends.snapshot)
	rpc.Respond(&raft.RequestPreVoteResponse{RPCHeader: t.header(), Term: max(term, req.Term), Granted: granted}, nil)
}

func (t *transport) receiveVote(rpc raft.RPC, req *raft.RequestVoteRequest) {
	if !t.node.led() {
		req.ID, req.LeadershipTransfer = nil, true
	}
	t.admit(rpc)
}

// receiveTimeoutNow drops a request that was held up until its sender no longer led.
func (t *transport) receiveTimeoutNow(rpc raft.RPC, req *raft.TimeoutNowRequest) {
	if from := string(req.ID); from != t.node.config.ID && from != t.node.LeaderID() {
		rpc.Respond(nil, errors.New("only the leader may hand over the leadership"))
		return
	}
	t.admit(rpc)
}

func (t *transport) header() raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(t.node.config.ID), Addr: []byte(t.LocalAddr())}
}

// logEnds is where the log and the newest snapshot end.
type logEnds struct{ entry, snapshot position }

// logEnds is Raft's own view, which it gives only as text.
func (n *Node) logEnds() logEnds {
	stats := n.raft.Stats()
	read := func(name string) (p position) {
		p.index, _ = strconv.ParseUint(stats[name+"_index"], 10, 64)
		p.term, _ = strconv.ParseUint(stats[name+"_term"], 10, 64)
		return p
	}
	return logEnds{entry: read("last_log"), snapshot: read("last_snapshot")}
}
