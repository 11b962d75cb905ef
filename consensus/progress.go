package consensus

// Progress is a node's place in the log, and counts since it started.
type Progress struct {
	Term, LastIndex, CommitIndex, SnapshotIndex uint64
	// LeaderChanges counts the leaders that the node has come to know.
	LeaderChanges uint64
	// Comparisons counts those that the node led, and Mismatches those in which two digests differed.
	Comparisons, Mismatches uint64
	// Mends counts the times that the machine or the log was built anew after damage.
	Mends uint64
	// LostLog is set while the node neither votes nor leads, after damage to its log.
	LostLog bool
	// Lag is how many committed entries each server lacked when it last answered. Only the leader knows it.
	Lag map[string]uint64
}

// Progress waits for neither the disk nor the network.
func (n *Node) Progress() Progress {
	p := Progress{
		Term: n.raft.CurrentTerm(), LastIndex: n.raft.LastIndex(), CommitIndex: n.raft.CommitIndex(),
		SnapshotIndex: n.logEnds().snapshot.index,
		LeaderChanges: n.leaderChanges.Load(), Comparisons: n.comparisons.Load(), Mismatches: n.mismatches.Load(),
		Mends: n.mends.Load(), LostLog: n.lostLog.Load(),
	}
	n.mu.Lock()
	term := n.term
	n.mu.Unlock()
	if term != nil {
		p.Lag = term.pilot.lags()
	}
	return p
}
