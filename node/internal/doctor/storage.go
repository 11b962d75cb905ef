package doctor

import (
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/scrub"
)

// Storage reports the damage that a running node knows of, and how much it has looked.
func (r *Report) Storage(raft *consensus.Node, last scrub.Pass) {
	const check = "storage"
	switch damage, unmended := raft.Damage(); {
	case unmended != nil:
		r.Problem(check, scrub.WayOut(scrub.State), "%v, and cannot be mended: %v", damage, unmended)
	case damage != nil:
		r.Warn(check, "wait, then run `agentmesh fsck`", "%v, and is being mended", damage)
	}
	progress := raft.Progress()
	if progress.LostLog {
		r.Problem(check, "if there is a leader, wait. "+consensus.LostLogAdvice, "%v", consensus.ErrLostLog)
	}
	if progress.Mends > 0 {
		r.Warn(check, "check the disk: the node's log names what was damaged", "damage was mended since the node started (times: %d)", progress.Mends)
	}
	var read uint64
	for _, f := range last.Findings {
		read += f.Bytes
		if f.Unmended() {
			r.Problem(check, scrub.WayOut(f.Store), "the last reading of the %s found: %v", f.Store, f.Damage)
		}
	}
	if last.Ended.IsZero() {
		r.okIfSilent(check, "no damage is known. The tables were checked at the start; `agentmesh fsck` reads everything")
	}
	r.okIfSilent(check, "the state, the log and the sessions were read back %s ago, %d MiB in all", time.Since(last.Ended).Round(time.Second), read>>20)
}
