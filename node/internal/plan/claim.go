package plan

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/auth"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const (
	// window is how many items of the highest priority are weighed against the work under way.
	window = 32
	// othersTurn is how long a worker that would stop waits for another kind to take what it cannot.
	othersTurn   = 3 * time.Second
	maxAgentName = 200
)

// Worker is who asks for an item.
type Worker struct {
	By           oversight.Actor
	Agent        string
	Capabilities []string
	// Limits hold for an item that has none.
	Limits oversight.Limits
	// UntilIdle gives up once nothing is being worked on, and no ready item fits.
	UntilIdle bool
}

// Claim is an attempt that has begun.
type Claim struct {
	Work    string
	Attempt uint32
	Secret  string
}

// Claim waits for a ready item that fits a worker, and starts an attempt at it. It returns nil if UntilIdle ends the wait.
func (s *Service) Claim(ctx context.Context, codebase string, w Worker) (*Claim, error) {
	w, err := s.checkWorker(w)
	if err != nil {
		return nil, err
	}
	b := s.board(codebase)
	var othersHadTurn <-chan time.Time
	for {
		changed, freed := s.Store.Changed(), b.freed.Next()
		token, err := s.token(w.By)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		o, err := b.offer(func(work *record.Work) bool { return fits(work, w.Capabilities, token) })
		switch {
		case err != nil:
			return nil, err
		case len(o.candidates) > 0:
			chosen := b.reserve(s.rank(ctx, codebase, o))
			if chosen == nil {
				continue
			}
			claim, err := s.start(ctx, codebase, chosen.Work, w, token)
			b.free(chosen)
			// A refusal means that another node was faster. This node's state now shows that.
			if !state.Refused(err, record.Refusal_REFUSAL_STALE) {
				return claim, err
			}
			continue
		case !w.UntilIdle || o.paused || len(o.underWay) > 0:
			othersHadTurn = nil
		case o.ready == 0:
			return nil, nil
		case othersHadTurn == nil:
			othersHadTurn = time.After(othersTurn)
		}
		select {
		case <-changed:
		case <-freed:
		case <-ctx.Done():
		case <-othersHadTurn:
			return nil, nil
		}
	}
}

func (s *Service) checkWorker(w Worker) (Worker, error) {
	token, err := s.token(w.By)
	if err != nil {
		return w, err
	}
	if token.Attempt != 0 {
		return w, errAttemptsToken
	}
	if err := s.Store.RequireVersion(state.PlanVersion); err != nil {
		return w, err
	}
	w.Agent, w.Capabilities = oversight.Printable(w.Agent, maxAgentName), slices.Clone(w.Capabilities)
	for i, text := range w.Capabilities {
		if w.Capabilities[i], err = oversight.CleanCapability(text); err != nil {
			return w, err
		}
	}
	return w, nil
}

var errAttemptsToken = fault.New(fault.Denied, "an attempt's token is for its agent: make this call with the worker's own")

func fits(work *record.Work, capabilities []string, token *record.Token) bool {
	if work.Needs != "" && !slices.Contains(capabilities, work.Needs) {
		return false
	}
	if len(token.Paths) == 0 {
		return true
	}
	paths, ok := policy.Intersect(work.Bounds, token.Paths)
	return ok && policy.MayOverlap(work.Paths, paths)
}

// offer is what a board has for one worker.
type offer struct {
	// candidates are the first ready items that fit it, all of one priority.
	candidates []*item
	underWay   []*item
	// ready counts those that do not fit it, too.
	ready  int
	paused bool
}

func (b *board) offer(fits func(*record.Work) bool) (offer, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.refresh(); err != nil {
		return offer{}, err
	}
	pause, err := b.store.Pause()
	ready := b.staged[state.StageReady]
	o := offer{underWay: slices.Clip(b.staged[state.StageWorking]), ready: len(ready)}
	o.paused = pause != nil && len(ready) > 0
	if pause != nil || err != nil {
		return o, err
	}
	for _, it := range ready {
		switch {
		case len(o.candidates) == window || len(o.candidates) > 0 && it.Priority < o.candidates[0].Priority:
			return o, nil
		case b.reserved[it.Id]:
			o.underWay = append(o.underWay, it)
		case fits(it.Work):
			o.candidates = append(o.candidates, it)
		}
	}
	return o, nil
}

// reserve takes the first of the items that is still as it was offered, or nil.
func (b *board) reserve(ranked func(taken []*item) []*item) *item {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refresh() != nil {
		return nil // the next offer reports it
	}
	taken := slices.Clip(b.staged[state.StageWorking])
	for id := range b.reserved {
		if it := b.open[id]; it != nil {
			taken = append(taken, it)
		}
	}
	for _, it := range ranked(taken) {
		if b.open[it.Id] == it && !b.reserved[it.Id] {
			b.reserved[it.Id] = true
			return it
		}
	}
	return nil
}

func (b *board) free(it *item) {
	b.mu.Lock()
	delete(b.reserved, it.Id)
	b.mu.Unlock()
	b.freed.Raise()
}

func (s *Service) start(ctx context.Context, codebase string, work *record.Work, w Worker, workers *record.Token) (*Claim, error) {
	secret, hash := auth.Mint()
	token := &record.Token{
		Hash: hash, Identity: workers.Identity, Role: auth.Agent, CreatedBy: workers.Identity, CreatedAt: time.Now().UnixMilli(), ExpiresAt: workers.ExpiresAt,
		Codebases: []string{codebase}, WorkId: work.Id, Attempt: work.Attempts + 1,
	}
	token.Paths, _ = policy.Intersect(work.Bounds, workers.Paths)
	start := &record.StartAttempt{Token: token, Agent: w.Agent, NodeId: s.NodeID, MaxAttempts: w.Limits.Attempts, MaxCost: w.Limits.Cost}
	// A proposal gives up by itself. Seeing it through spares the item a lease that nobody holds.
	patient := context.WithoutCancel(ctx)
	if err := s.do(patient, codebase, &record.Command{Action: &record.Command_StartAttempt{StartAttempt: start}}); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		end := &record.EndAttempt{WorkId: work.Id, Attempt: token.Attempt, Outcome: record.Outcome_OUTCOME_INTERRUPTED, Reason: "its worker left before it began"}
		return nil, errors.Join(ctx.Err(), s.end(patient, codebase, end))
	}
	return &Claim{work.Id, token.Attempt, secret}, nil
}
