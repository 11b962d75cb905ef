package monitor

import (
	"context"
	"errors"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/internal/admin"
	"github.com/agentmesh/agentmesh/node/internal/disk"
	"github.com/agentmesh/agentmesh/node/internal/landing"
	"github.com/agentmesh/agentmesh/node/internal/landing/schedule"
	"github.com/agentmesh/agentmesh/node/internal/scrub"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// Parts are what a node's metrics are read from.
type Parts struct {
	NodeID, Version string
	Store           *state.Store
	Raft            *consensus.Node
	Cluster         *admin.Cluster
	Queue           *landing.Queue
	Runner          *verify.Runner
	Sessions        *session.Manager
	Network         *agh.Node
	Floor           disk.Floor
	Scrubber        *scrub.Scrubber
}

func (p Parts) report(ctx context.Context, out sink) error {
	gauges(out, "build_info", "Always 1.", "version", map[string]int{p.Version: 1})
	p.reportRaft(out)
	p.reportMembers(out)
	p.reportGates(out)
	p.reportSessions(out)
	p.reportNetwork(out)
	p.reportDisk(out)
	p.reportDamage(out)
	return p.reportCodebases(ctx, out)
}

func (p Parts) leads() bool { return p.Raft.LeaderID() == p.NodeID }

func (p Parts) reportRaft(out sink) {
	gauge(out, "raft_has_leader", "Whether this node knows a leader.", oneIf(p.Raft.LeaderID() != ""))
	gauge(out, "raft_is_leader", "Whether this node leads.", oneIf(p.leads()))
	gauge(out, "raft_applied_index", "The last command that this node's state includes.", p.Store.AppliedIndex())
	progress := p.Raft.Progress()
	gauge(out, "raft_term", "The latest term that this node knows.", progress.Term)
	gauge(out, "raft_last_index", "The last entry in this node's log.", progress.LastIndex)
	gauge(out, "raft_commit_index", "The last entry that this node knows to be committed.", progress.CommitIndex)
	gauge(out, "raft_snapshot_index", "The last entry that this node's snapshot covers.", progress.SnapshotIndex)
	counter(out, "raft_leader_changes_total", "Leaders that this node has come to know.", progress.LeaderChanges)
	gauges(out, "raft_member_lag", "Committed entries that a member lacked when it last answered; on the leader only.", "node", progress.Lag)
	counter(out, "state_comparisons_total", "Comparisons of the members' states that this node has led.", progress.Comparisons)
	counter(out, "state_mismatches_total", "Comparisons in which a member's state had diverged.", progress.Mismatches)
}

func (p Parts) reportMembers(out sink) {
	members := p.Cluster.Members()
	all := map[admin.Role]int{admin.Voter: 0, admin.Replica: 0, admin.Guest: 0}
	unreachable := map[admin.Role]int{admin.Voter: 0, admin.Replica: 0, admin.Guest: 0}
	for _, member := range members {
		all[member.Role]++
		unreachable[member.Role] += oneIf(!member.Reachable)
	}
	gauges(out, "members", "Nodes of the cluster.", "role", all)
	gauges(out, "members_unreachable", "Nodes that this one has no connection to.", "role", unreachable)
	gauge(out, "failure_tolerance", "Voters that may still fail before writes stop; negative without a quorum.", admin.Tolerance(members))
}

func (p Parts) reportCodebases(ctx context.Context, out sink) error {
	codebases, err := p.Store.Codebases()
	if err != nil {
		return err
	}
	var landings uint64
	queued := map[schedule.Stage]int{schedule.InBatch: 0, schedule.Solo: 0, schedule.Waiting: 0, schedule.SetAside: 0}
	for _, codebase := range codebases {
		landings += codebase.Version - 1
		if !p.leads() {
			continue
		}
		status, statusErr := p.Queue.Status(ctx, codebase.Name)
		err = errors.Join(err, statusErr)
		for _, entry := range status.Entries {
			queued[entry.Stage]++
		}
	}
	gauge(out, "codebases", "Codebases in the cluster.", len(codebases))
	counter(out, "landings_total", "Versions landed since the codebases were imported; the same on every member.", landings)
	gauges(out, "queue_changesets", "Merges that wait for gates in the landing queue; zero except on the leader.", "stage", queued)
	return err
}

func (p Parts) reportGates(out sink) {
	runs, free := p.Runner.Line()
	waiting := max(0, -free)
	gauges(out, "gate_runs", "Runs of the gates on this node now.", "state", map[string]int{"running": len(runs) - waiting, "waiting": waiting})
	totals := p.Runner.Totals()
	counters(out, "gate_runs_total", "Runs of the gates that have ended on this node.", "result",
		map[string]uint64{"passed": totals.Passed, "failed": totals.Failed, "reused": totals.Reused})
	counter(out, "gate_busy_seconds_total", "The time that those runs took.", totals.Busy.Seconds())
}

func (p Parts) reportSessions(out sink) {
	census := p.Sessions.Census()
	gauges(out, "sessions", "Sessions on this node.", "state",
		map[string]int{"active": census.Active, "stranded": census.Stranded, "abandoned": census.Abandoned})
	gauge(out, "sessions_stranded_with_work", "Stranded sessions whose edits have not landed.", len(census.Unlanded))
	gauge(out, "sessions_limit", "How many sessions this node holds at most.", p.Sessions.MaxSessions)
	gauge(out, "session_bytes", "File content that this node's sessions hold.", census.Bytes)
	gauge(out, "watchers", "Open watches of events.", census.Watches)
}

func (p Parts) reportNetwork(out sink) {
	stats := p.Network.Stats()
	gauges(out, "agh_peers", "AGH peers in sight.", "where", map[string]int{"local": stats.LocalPeers, "remote": stats.RemotePeers})
	gauge(out, "agh_outboxes", "Recipients for whom envelopes are waiting.", stats.Outboxes)
	counters(out, "agh_envelopes_total", "Envelopes from elsewhere, and local peers' broadcasts.", "outcome",
		map[string]uint64{"accepted": stats.Accepted, "ignored": stats.Ignored, "rejected": stats.Rejected})
}

func (p Parts) reportDisk(out sink) {
	gauge(out, "disk_free_bytes", "Free space on the data folder's disk.", p.Floor.Free())
	gauge(out, "disk_floor_bytes", "The free space below which writes are refused.", p.Floor.Bytes)
}

func (p Parts) reportDamage(out sink) {
	last, read := p.Scrubber.Last()
	damaged := map[string]int{scrub.State: 0, scrub.Log: 0, scrub.Sessions: 0}
	for _, f := range last.Findings {
		damaged[f.Store] = oneIf(f.Unmended())
	}
	progress := p.Raft.Progress()
	damaged[scrub.State] |= oneIf(p.Store.Damage() != nil)
	damaged[scrub.Log] |= oneIf(progress.LostLog)
	gauges(out, "store_damaged", "Whether a store has known damage that is not mended.", "store", damaged)
	counter(out, "store_mends_total", "Times that the state or the log was built anew after damage.", progress.Mends)
	counter(out, "scrub_bytes_total", "What the scrub and fsck have read back.", read)
	gauge(out, "scrub_last_pass_timestamp_seconds", "When every store had last been read back; 0 if not since the start.", max(0, last.Ended.Unix()))
}
