package landing

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

const statusMethod = "landing.status"

// Stage says where in the queue a changeset is.
type Stage string

// The stages of a changeset that needs the gates run before it can land.
const (
	InBatch Stage = "verifying"
	Probing Stage = "verifying alone"
	Waiting Stage = "waiting"
	Aside   Stage = "set aside"
)

// Entry is a changeset in the queue.
type Entry struct {
	Changeset string    `json:"changeset"`
	Stage     Stage     `json:"stage"`
	Reason    string    `json:"reason"`
	Since     time.Time `json:"since"`
}

// Counts tells what the queue has done since the leader's term began.
type Counts struct {
	Runs     int `json:"runs"`
	Rejected int `json:"rejected"`
	Flakes   int `json:"flakes"`
}

// Status is a codebase's queue, in the order in which its entries will be decided.
type Status struct {
	Entries []Entry `json:"entries,omitempty"`
	Counts  Counts  `json:"counts"`
}

func reasonForTrial(cand *candidate) string {
	evidence := cand.changeset.Evidence
	switch {
	case !evidence.GetPassed():
		return "its gates have not run yet"
	case cand.policy.EvidenceProfile == policy.Strict:
		return "the evidence profile is strict, and the tree that would land has not been verified"
	case evidence.BaseVersion == cand.onto.number:
		return "it may interact with the batch that was being verified"
	}
	return "it passed on " + state.VersionName(evidence.BaseVersion) + ", and may interact with what has landed since"
}

// publish copies the trials' state for other goroutines.
func (l *lane) publish() {
	t := &l.trials
	status := Status{Counts: t.counts}
	add := func(stage Stage, tickets []*ticket) {
		for _, ticket := range tickets {
			status.Entries = append(status.Entries, Entry{Changeset: ticket.Changeset, Stage: stage, Reason: ticket.reason, Since: ticket.since})
		}
	}
	if t.batch != nil {
		add(InBatch, t.batch.tickets())
	}
	for _, probe := range t.probes {
		add(Probing, probe.tickets())
	}
	add(Waiting, t.rest)
	add(Aside, t.due)
	add(Aside, t.suspects)
	add(Waiting, t.waiting)
	l.status.Store(&status)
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
