package alert

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/state"
)

const (
	troublesMethod = "alert.troubles"
	// askEvery is how often a node with a command asks the others for their troubles.
	askEvery = 5 * time.Second
)

// Troubles is what only a node itself knows to be wrong. It crosses the wire as JSON.
type Troubles struct {
	DiskFull bool          `json:"disk_full,omitempty"`
	Damaged  bool          `json:"damaged,omitempty"`
	Heads    []HeadTrouble `json:"heads,omitempty"`
}

// HeadTrouble is a head on which the gates fail, or cannot run.
type HeadTrouble struct {
	Codebase  string `json:"codebase"`
	Version   uint64 `json:"version"`
	CannotRun bool   `json:"cannot_run,omitempty"`
}

// Health finds the needs of the cluster and of its heads. It is for one goroutine.
type Health struct {
	cluster Cluster
	// after is how long a voter or a leader may be missing.
	after time.Duration
	// missing has, for each voter that does not answer, since when. The key "" stands for the leader.
	missing map[string]time.Time
	asked   time.Time
}

// NewHealth must be called on every member, since it answers the others.
func NewHealth(cluster Cluster, own func() Troubles, after time.Duration) *Health {
	cluster.Handle(troublesMethod, func(context.Context, string, []byte) ([]byte, error) { return json.Marshal(own()) })
	return &Health{cluster: cluster, after: after}
}

// Needs returns none unless it is time to ask the members again.
func (h *Health) Needs(ctx context.Context) (needs []Need, _ error) {
	if time.Since(h.asked) < askEvery {
		return nil, nil
	}
	h.asked = time.Now()
	servers := h.cluster.Servers()
	troubles, silent := make([]Troubles, len(servers)), make([]bool, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, callPatience)
			defer cancel()
			if answer, err := h.cluster.Call(ctx, server.ID, troublesMethod, nil); err == nil {
				_ = json.Unmarshal(answer, &troubles[i]) // what cannot be read names no trouble
			} else {
				silent[i] = !h.cluster.Reachable(server.ID)
			}
		})
	}
	asking.Wait()
	var missing []string
	if h.cluster.LeaderID() == "" {
		missing = append(missing, "")
	}
	for i, server := range servers {
		// A replica is often a laptop. And a node with no leader cannot tell who has been cut off.
		if silent[i] && server.Voter && h.cluster.LeaderID() != "" {
			missing = append(missing, server.ID)
		}
		needs = append(needs, troubles[i].needs(server.ID)...)
	}
	return append(needs, h.overdue(missing, h.asked)...), nil
}

func (h *Health) overdue(missing []string, now time.Time) (needs []Need) {
	earlier := h.missing
	h.missing = map[string]time.Time{}
	for _, node := range missing {
		since, known := earlier[node]
		if !known {
			since = now
		}
		switch h.missing[node] = since; {
		case now.Sub(since) < h.after:
		case node == "":
			needs = append(needs, nodeNeed(NoQuorum, "", "A node has no leader, so nothing lands through it", "agentmesh status"))
		default:
			needs = append(needs, nodeNeed(NodeDown, node, "The voter "+shortName(node)+" does not answer", "agentmesh members"))
		}
	}
	return needs
}

func (t Troubles) needs(node string) (needs []Need) {
	if t.DiskFull {
		needs = append(needs, nodeNeed(DiskFull, node, "Node "+shortName(node)+" refuses writes, since its disk is nearly full", "agentmesh doctor"))
	}
	if t.Damaged {
		needs = append(needs, nodeNeed(Damage, node, "Node "+shortName(node)+" has damaged data that it could not mend", "agentmesh doctor"))
	}
	for _, head := range t.Heads {
		kind, text := RedHead, "The head of %s, %s, fails its own gates"
		if head.CannotRun {
			kind, text = NoGates, "The gates of %s cannot run at %s, so no change can land"
		}
		n := newNeed(kind, head.Codebase, head.Version)
		n.Text, n.Next = fmt.Sprintf(text, head.Codebase, state.VersionName(head.Version)), "agentmesh gates --run"
		needs = append(needs, n)
	}
	return needs
}

func nodeNeed(kind Kind, node, text, next string) Need {
	n := newNeed(kind, "", node)
	n.Node, n.Text, n.Next = node, text, next
	return n
}

// shortName is the end of an id, which commands take for the whole.
func shortName(node string) string { return node[max(0, len(node)-6):] }
