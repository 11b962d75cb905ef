package gates

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/verify"
)

const (
	// A node that is slow to say how busy it is gets no work, unless no other can take it.
	quickAnswer = time.Second
	slowAnswer  = 10 * time.Second

	freeSlotPoll = 200 * time.Millisecond
)

// Load is what a node's verify runner is doing.
type Load struct {
	NodeID string `json:"node_id"`
	// Sandbox says that the node takes other nodes' jobs.
	Sandbox bool `json:"sandbox"`
	// Free slots; negative when jobs wait.
	Free int          `json:"free"`
	Runs []verify.Run `json:"runs,omitempty"`
	// IdleCore says that its machine has one.
	IdleCore bool `json:"idle_core,omitempty"`
}

// Loads asks every node what it is running.
func (p *Pool) Loads(ctx context.Context) []Load { return p.survey(ctx, 3*quickAnswer) }

// FreeHere reports whether this node could start a run at once.
func (p *Pool) FreeHere() bool {
	_, free := p.runner.Line()
	return free > 0
}

// AwaitFreeSlot returns when some node could start a run at once, or ctx ends.
func (p *Pool) AwaitFreeSlot(ctx context.Context) {
	for !slices.ContainsFunc(p.survey(ctx, quickAnswer), func(load Load) bool { return load.Sandbox && load.Free > 0 }) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(freeSlotPoll):
		}
	}
}

func (p *Pool) handleLoad(context.Context, string, []byte) ([]byte, error) {
	runs, free := p.runner.Line()
	return json.Marshal(Load{NodeID: p.nodeID, Sandbox: p.runner.Isolated(), Free: free, Runs: runs, IdleCore: p.cpu.read()})
}

// survey returns the load of each node that answers in time, the least busy first.
func (p *Pool) survey(ctx context.Context, patience time.Duration) []Load {
	servers := p.cluster.Servers()
	loads := make([]Load, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() { loads[i], _ = p.loadOf(ctx, server.ID, patience) })
	}
	asking.Wait()
	loads = slices.DeleteFunc(loads, func(load Load) bool { return load.NodeID == "" })
	slices.SortStableFunc(loads, func(a, b Load) int { return b.Free - a.Free })
	return loads
}

func (p *Pool) loadOf(ctx context.Context, node string, patience time.Duration) (Load, bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var load Load
	answer, err := p.cluster.Call(ctx, node, loadMethod, nil)
	if err != nil || json.Unmarshal(answer, &load) != nil {
		return Load{}, false
	}
	return load, true
}
