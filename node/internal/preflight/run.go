package preflight

import (
	"context"
	"errors"
	"time"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

type runKey struct {
	codebase string
	tree     gitobj.Hash
}

// run is one run of a head's gates, shared by all who ask meanwhile. The service's lock guards it.
type run struct {
	cancel    context.CancelFunc
	followers int
	steps     []verify.Step
	moved     notify.Signal // raised at each step, and at the end
	ended     bool
	result    Result
	err       error
}

// Run runs the gates on the head, or joins the run that is under way, and hands each step to each.
// A run ends once nobody waits for it. An error means that the gates gave no verdict.
func (s *Service) Run(ctx context.Context, codebase string, each func(verify.Step)) (Result, error) {
	h, err := s.Head(codebase)
	if err != nil {
		return Result{}, err
	}
	return s.follow(ctx, h, each)
}

func (s *Service) follow(ctx context.Context, h Head, each func(verify.Step)) (Result, error) {
	key := runKey{h.Codebase, h.tree.Hash()}
	r, err := s.join(key, h)
	if err != nil {
		return Result{}, err
	}
	defer s.leave(key, r)
	for told := 0; ; {
		s.mu.Lock()
		steps, ended, moved := r.steps, r.ended, r.moved.Next()
		s.mu.Unlock()
		for ; told < len(steps) && each != nil; told++ {
			each(steps[told])
		}
		if ended {
			return r.result, r.err
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return Result{}, ctx.Err()
		}
	}
}

func (s *Service) join(key runKey, h Head) (*run, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return nil, fault.New(fault.Unavailable, "the node is stopping: run the gates again when it is back")
	}
	r := s.runs[key]
	if r == nil || r.ended {
		ctx, cancel := context.WithCancel(s.life)
		r = &run{cancel: cancel}
		s.runs[key] = r
		s.running.Go(func() { s.execute(ctx, h, r) })
	}
	r.followers++
	return r, nil
}

func (s *Service) leave(key runKey, r *run) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.followers--; r.followers > 0 {
		return
	}
	r.cancel()
	if s.runs[key] == r {
		delete(s.runs, key)
	}
}

func (s *Service) execute(ctx context.Context, h Head, r *run) {
	update := func(change func()) {
		s.mu.Lock()
		defer s.mu.Unlock()
		change()
		r.moved.Raise()
	}
	began := time.Now()
	subject := gates.Subject{Codebase: h.Codebase, BaseVersion: h.Version, Base: h.tree, Tree: h.tree}
	evidence, err := s.config.Run(ctx, subject, func(step verify.Step) {
		update(func() { r.steps = append(r.steps, step) })
	})
	update(func() {
		r.ended, r.err = true, err
		if errors.Is(err, context.Canceled) || err != nil && ctx.Err() != nil {
			return
		}
		r.result = s.keep(h.Codebase, judge(h, attempt{r.steps, evidence, err, began, time.Since(began), s.config.NodeID}))
	})
}
