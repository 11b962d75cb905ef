package landing

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/agentmesh/agentmesh/node/internal/landing/schedule"
)

const statusMethod = "landing.status"

// Counts tells what the queue has done since the leader's term began.
type Counts struct {
	Runs     int `json:"runs"`
	Rejected int `json:"rejected"`
	Flakes   int `json:"flakes"`
}

// Status is a codebase's queue, in the order in which its entries will be decided.
type Status struct {
	Entries []schedule.Place `json:"entries,omitempty"`
	Counts  Counts           `json:"counts"`
}

// Status asks the leader what waits to land on a codebase.
func (q *Queue) Status(ctx context.Context, codebase string) (Status, error) {
	var status Status
	answer, err := q.Cluster.CallLeader(ctx, statusMethod, []byte(codebase))
	if err != nil {
		return status, err
	}
	if err := json.Unmarshal(answer, &status); err != nil {
		return status, fmt.Errorf("decode the leader's queue: %w", err)
	}
	return status, nil
}

func (q *Queue) handleStatus(ctx context.Context, _ string, codebase []byte) ([]byte, error) {
	term, err := q.Cluster.Leadership(ctx)
	if err != nil {
		return nil, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if l := q.lanes[string(codebase)]; l != nil && l.term == term {
		return json.Marshal(l.status.Load())
	}
	return json.Marshal(Status{})
}
