package plan

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// A lease has no time in it. Every node counts the ticks of its own for which a lease's renewals have stood still, and
// the leader ends it. So no two clocks are compared, a node that was suspended has counted nothing meanwhile, and a new
// leader need not start again from zero.
const (
	// RenewEvery is how often a worker should renew.
	RenewEvery = 5 * time.Second
	tick       = time.Second
	leaseTicks = 20
	// graceTicks gives every worker a turn to renew under a new leader, since none could without one.
	graceTicks = 7
)

// Lease names an attempt.
type Lease struct {
	Codebase, Work string
	Attempt        uint32
}

// Release is how a worker ends an attempt.
type Release struct {
	Outcome  string
	Reason   string
	Progress *record.Progress
	Patch    []byte
}

// held finds an attempt for the worker that made it.
func (s *Service) held(l Lease, by oversight.Actor) (*record.Attempt, error) {
	token, err := s.token(by)
	if err != nil {
		return nil, err
	}
	if token.Attempt != 0 {
		return nil, errAttemptsToken
	}
	attempt, err := s.Store.Attempt(l.Codebase, l.Work, l.Attempt)
	if err == nil && attempt.Identity != token.Identity {
		return nil, fault.New(fault.Denied, "that attempt was claimed by %s: use a token of that identity", attempt.Identity)
	}
	return attempt, err
}

// Renew keeps an attempt alive, and records its progress.
func (s *Service) Renew(ctx context.Context, l Lease, by oversight.Actor, progress *record.Progress) error {
	if _, err := s.held(l, by); err != nil {
		return err
	}
	renew := &record.RenewAttempt{WorkId: l.Work, Attempt: l.Attempt, Progress: printable(progress)}
	return s.do(ctx, l.Codebase, &record.Command{Action: &record.Command_RenewAttempt{RenewAttempt: renew}})
}

var workersOutcomes = map[string]record.Outcome{
	"":            record.Outcome_OUTCOME_FAILED,
	"failed":      record.Outcome_OUTCOME_FAILED,
	"waiting":     record.Outcome_OUTCOME_WAITING,
	"interrupted": record.Outcome_OUTCOME_INTERRUPTED,
	"split":       record.Outcome_OUTCOME_SPLIT,
}

// Release ends an attempt. A patch that cannot be kept does not keep it from ending: the reason then says so.
func (s *Service) Release(ctx context.Context, l Lease, by oversight.Actor, r Release) error {
	const maxReason = 4 << 10
	outcome, known := workersOutcomes[r.Outcome]
	if !known {
		return fault.New(fault.Invalid, "%.40q is not an outcome: use failed, waiting, interrupted or split", r.Outcome)
	}
	if _, err := s.held(l, by); err != nil {
		return err
	}
	end := &record.EndAttempt{WorkId: l.Work, Attempt: l.Attempt, Outcome: outcome, Reason: oversight.Printable(r.Reason, maxReason), Progress: printable(r.Progress)}
	if len(r.Patch) > 0 {
		if err := s.keepPatch(l, r.Patch); err != nil {
			end.Reason = strings.TrimSpace(end.Reason + " (Its work is only in its folder: " + err.Error() + ")")
		} else {
			end.PatchNodeId = s.NodeID
		}
	}
	return s.end(ctx, l.Codebase, end)
}

func (s *Service) end(ctx context.Context, codebase string, end *record.EndAttempt) error {
	return s.do(ctx, codebase, &record.Command{Action: &record.Command_EndAttempt{EndAttempt: end}})
}

func printable(p *record.Progress) *record.Progress {
	const maxDetail, maxFolder = 300, 1 << 10
	if p == nil {
		return nil
	}
	detail := oversight.Printable(strings.Join(strings.Fields(p.Detail), " "), maxDetail)
	return &record.Progress{Turns: p.Turns, Cost: p.Cost, Detail: detail, Folder: oversight.Printable(p.Folder, maxFolder)}
}

// ExpireLeases ends the attempts whose workers have gone silent, until ctx ends. Every member must run it.
func (s *Service) ExpireLeases(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var watch leaseWatch
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := s.expire(ctx, &watch); err != nil && ctx.Err() == nil && !errors.Is(err, state.ErrClosed) {
			s.Logger.Info("the end of leases is put off", "reason", err)
		}
	}
}

// expire is one tick.
func (s *Service) expire(ctx context.Context, watch *leaseWatch) error {
	renewals, err := s.renewals()
	if err != nil {
		return err
	}
	var term *consensus.Term
	if len(renewals) > 0 {
		asking, cancel := context.WithTimeout(ctx, tick)
		defer cancel()
		term, _ = s.Cluster.Leadership(asking) // nil unless this node leads
	}
	lapsed := watch.tick(renewals, term)
	failures := make([]error, len(lapsed))
	var ending sync.WaitGroup
	for i, l := range lapsed {
		ending.Go(func() {
			end := &record.EndAttempt{WorkId: l.Work, Attempt: l.Attempt, Outcome: record.Outcome_OUTCOME_LOST, Renewals: renewals[l], Reason: "its worker went silent"}
			failures[i] = s.end(ctx, l.Codebase, end)
		})
	}
	ending.Wait()
	return errors.Join(failures...)
}

// renewals counts those of every lease that is held.
func (s *Service) renewals() (map[Lease]uint64, error) {
	codebases, err := s.Store.Codebases()
	if err != nil {
		return nil, err
	}
	renewals := map[Lease]uint64{}
	for _, codebase := range codebases {
		if revision, err := s.Store.PlanRevision(codebase.Name); err != nil {
			return nil, err
		} else if revision == 0 {
			continue
		}
		status, err := s.Status(codebase.Name)
		if err != nil {
			return nil, err
		}
		for work, number := range status.Leases {
			attempt, err := s.Store.Attempt(codebase.Name, work, number)
			if err != nil {
				return nil, err
			}
			renewals[Lease{codebase.Name, work, number}] = attempt.Renewals
		}
	}
	return renewals, nil
}

// leaseWatch counts ticks. It has no clock of its own.
type leaseWatch struct {
	silent map[Lease]silence
	term   *consensus.Term
	led    int
}

type silence struct {
	renewals uint64
	ticks    int
}

// tick returns the leases to end. term is nil unless this node leads.
func (w *leaseWatch) tick(renewals map[Lease]uint64, term *consensus.Term) (lapsed []Lease) {
	if w.led++; term == nil || term != w.term {
		w.term, w.led = term, 0
	}
	before := w.silent
	w.silent = make(map[Lease]silence, len(renewals))
	for lease, count := range renewals {
		now := silence{renewals: count}
		if last, known := before[lease]; known && last.renewals == count {
			now.ticks = last.ticks + 1
		}
		if w.silent[lease] = now; now.ticks >= leaseTicks && w.led >= graceTicks {
			lapsed = append(lapsed, lease)
		}
	}
	return lapsed
}
