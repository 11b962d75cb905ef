package consensus

import (
	"io"
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// noticedReader calls notice before each read.
type noticedReader struct {
	source io.Reader
	notice func()
}

func (r noticedReader) Read(p []byte) (int, error) {
	r.notice()
	return r.source.Read(p)
}

func (t *transport) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	// Count the follower as a straggler only once bytes flow. One that cannot be reached must not keep the log from being cut.
	sending := noticedReader{data, sync.OnceFunc(func() { t.stragglers.Store(id, struct{}{}) })}
	err := t.NetworkTransport.InstallSnapshot(id, to, req, resp, sending)
	if err != nil {
		t.stragglers.Delete(id)
	}
	return err
}

func (t *transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	if t.node.stalled() {
		return ErrDiskFull
	}
	err := t.NetworkTransport.AppendEntries(id, to, req, resp)
	end := req.PrevLogEntry + uint64(len(req.Entries))
	if heartbeat := end == 0; !heartbeat && (err != nil || resp.Success && end >= req.LeaderCommitIndex) {
		t.stragglers.Delete(id)
	}
	return err
}

// feedsStraggler reports whether a follower has been sent a snapshot and still lacks committed entries after it.
// If the leader cut its log meanwhile, that one would need another snapshot, and under steady writes for ever.
func (n *Node) feedsStraggler() (found bool) {
	for id := range n.transport.stragglers.Range {
		served := n.raft.State() == raft.Leader &&
			slices.ContainsFunc(n.raft.GetConfiguration().Configuration().Servers, func(s raft.Server) bool { return s.ID == id })
		if served {
			found = true
		} else {
			n.transport.stragglers.Delete(id)
		}
	}
	return found
}
