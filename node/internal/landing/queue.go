// Package landing is the leader's queue: changesets in, commits out.
//
// Any node may ask for a merge. The leader has one lane for each codebase. A
// lane merges the waiting changesets one onto the other and proposes them as
// one Raft entry, so that one fsync serves many merges. A changeset whose
// evidence no longer covers the head needs a run of the gates first. Package
// schedule decides on those runs, and the lane carries them out.
package landing

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/attributes"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

const mergeMethod = "landing.merge"

// Config holds a queue's parts.
type Config struct {
	Store      *state.Store
	Cluster    *consensus.Node
	Indexes    *index.Indexes
	Attributes *attributes.Reader
	Gates      *gates.Pool
	Logger     *slog.Logger
}

// Request asks for one submission to land. It crosses the wire as JSON.
type Request struct {
	Codebase   string `json:"codebase"`
	Changeset  string `json:"changeset"`
	Submission uint64 `json:"submission"`
	// By is whose token asks.
	By oversight.Actor `json:"by"`
	// These three default to the changeset's intent and agent.
	Message     string `json:"message,omitempty"`
	AuthorName  string `json:"author_name,omitempty"`
	AuthorEmail string `json:"author_email,omitempty"`
	// Pushed is set for a submission that came by git push.
	Pushed Pushed `json:"pushed,omitzero"`
	// Parses says that the asking node found no syntax error in the submission's files. That node has just
	// parsed them, which spares the lane from doing so again.
	Parses bool `json:"parses,omitempty"`
	// Combined lists the symbols in which the session has already merged its edits with others'.
	Combined []rebase.Place `json:"combined,omitempty"`
	// Held says that the leader asks, for a held submission. A hold stores its request in this form.
	Held bool `json:"held,omitempty"`
}

// Outcome is the leader's answer.
type Outcome struct {
	// Version is what the submission landed as, now or earlier.
	Version uint64 `json:"version,omitempty"`
	// Conflict means that it does not merge onto the head. The asking node has
	// that head by the time it hears this, and works out the details itself.
	Conflict bool `json:"conflict,omitempty"`
	// Steps are what the queue itself has run on it, if that decided. A failed one comes with an error.
	Steps []verify.Step `json:"steps,omitempty"`
	// Rivals names, in a failure, the landed changes that it may come from.
	Rivals string `json:"rivals,omitempty"`
}

type reply struct {
	Outcome
	Fault *fault.Error  `json:"fault,omitempty"`
	Stops []policy.Stop `json:"stops,omitempty"`
}

// Queue takes merges on every node, and lands them while its node leads.
type Queue struct {
	Config
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	lanes map[string]*lane
}

// New starts a queue and registers it with the cluster.
func New(cfg Config) *Queue {
	q := &Queue{Config: cfg, lanes: map[string]*lane{}}
	q.ctx, q.stop = context.WithCancel(context.Background())
	cfg.Cluster.Handle(mergeMethod, q.handle)
	cfg.Cluster.Handle(statusMethod, q.handleStatus)
	return q
}

// Close ends the lanes. Those who wait are sent to the next leader.
func (q *Queue) Close() error {
	q.mu.Lock()
	q.stop()
	q.mu.Unlock()
	q.running.Wait()
	return nil
}

// Merge lands a submission, once however often it is asked. A caller that gives
// up does not cancel the landing, and asking again tells the outcome. Only a merge
// that is slow enough to have gone aside stops without a caller, until it is asked for again.
func (q *Queue) Merge(ctx context.Context, req Request) (Outcome, error) {
	encoded, err := json.Marshal(req)
	if err != nil {
		return Outcome{}, err
	}
	if encoded, err = q.Cluster.CallLeader(ctx, mergeMethod, encoded); err != nil {
		return Outcome{}, err
	}
	var r reply
	if err := json.Unmarshal(encoded, &r); err != nil {
		return Outcome{}, fmt.Errorf("decode the leader's reply: %w", err)
	}
	if len(r.Stops) > 0 {
		return Outcome{}, &oversight.Stopped{Stops: r.Stops}
	}
	if r.Fault != nil {
		return r.Outcome, r.Fault
	}
	return r.Outcome, nil
}

func (q *Queue) handle(ctx context.Context, _ string, encoded []byte) ([]byte, error) {
	var req Request
	if err := json.Unmarshal(encoded, &req); err != nil {
		return nil, fmt.Errorf("decode a merge request: %w", err)
	}
	term, err := q.Cluster.Leadership(ctx)
	if err != nil {
		return nil, err
	}
	l, err := q.lane(req.Codebase, term)
	if err != nil {
		return nil, err
	}
	purges := q.Store.Purges(req.Codebase)
	t := l.enqueue(req)
	t.callers.Add(1)
	defer t.callers.Add(-1)
	select {
	case <-t.done:
		// A purge deletes trees from under the lane.
		if t.interrupted || t.reply.Fault != nil && q.Store.Purges(req.Codebase) != purges {
			return nil, consensus.ErrNotLeader
		}
		return json.Marshal(t.reply)
	case <-l.ended:
		return nil, consensus.ErrNotLeader
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// lane returns the codebase's lane for this term. A new term starts a new one,
// since nothing that the old one had pending can be assumed.
func (q *Queue) lane(codebase string, term *consensus.Term) (*lane, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ctx.Err() != nil {
		return nil, consensus.ErrNotLeader
	}
	if l := q.lanes[codebase]; l != nil && l.term == term {
		return l, nil
	}
	l := newLane(q.Config, codebase, term)
	q.lanes[codebase] = l
	ctx, stop := context.WithCancel(q.ctx)
	l.stop = stop
	q.running.Go(func() {
		defer stop()
		l.run(ctx)
	})
	return l, nil
}

// Restart ends a codebase's lane with its runs, as a new term would. Those who wait ask again.
func (q *Queue) Restart(codebase string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l := q.lanes[codebase]; l != nil {
		delete(q.lanes, codebase)
		l.stop()
	}
}
