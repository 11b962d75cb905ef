package reclaim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

const (
	// longestGrace is how long something must stay dead before it is freed unasked.
	longestGrace = 2 * time.Minute
	// discardedBytes of replaced and closed submissions bring the next search forward.
	discardedBytes = 64 << 20
	// wasteAllowed is what the state may take on disk beyond twice its records.
	wasteAllowed = 192 << 20
)

// Collect frees now, on every node, what would be freed later. It returns how many records that were.
func (s *Service) Collect(ctx context.Context) (records int, nodes []Erased, err error) {
	if err := s.requireVersion(); err != nil {
		return 0, nil, err
	}
	collect := func() error {
		reply, err := s.Raft.CallLeader(ctx, methodCollect, []byte("{}"))
		if err == nil {
			_, err = fmt.Sscan(string(reply), &records)
		}
		return err
	}
	err = collect()
	if errors.Is(err, consensus.ErrDiskFull) {
		// Caches and logs can go without a write, and may make room for one.
		if _, err = s.eraseEverywhere(ctx, true); err == nil {
			err = collect()
		}
	}
	if err != nil {
		return 0, nil, err
	}
	nodes, err = s.eraseEverywhere(ctx, true)
	return records, nodes, err
}

func (s *Service) requireVersion() error {
	return s.Store.RequireVersion(state.FirstClusterVersion + 1)
}

func (s *Service) collectNow(ctx context.Context, _ struct{}) (freed int, err error) {
	err = s.eachGarbage(ctx, func(term *consensus.Term, _ string, garbage *state.Garbage) error {
		count, err := garbage.Free(ctx, term.AppendIf)
		freed += count
		return err
	})
	return freed, err
}

// eachGarbage runs on the leader.
func (s *Service) eachGarbage(ctx context.Context, use func(term *consensus.Term, codebase string, garbage *state.Garbage) error) error {
	s.collecting.Lock()
	defer s.collecting.Unlock()
	term, err := s.Raft.Leadership(ctx)
	if err != nil {
		return err
	}
	names, err := s.Store.Spaces()
	for _, name := range names {
		// A purge may come in between.
		err = errors.Join(err, s.Store.DespiteErasures(name, func() error {
			garbage, err := s.Store.FindGarbage(ctx, name, time.Now())
			if err != nil {
				return err
			}
			return use(term, name, garbage)
		}))
	}
	return err
}

func (s *Service) grace() time.Duration { return min(s.Every, longestGrace) }

// KeepCollecting frees the replicated state's garbage, while this node leads, until ctx ends.
func (s *Service) KeepCollecting(ctx context.Context) {
	// The first search comes soon, for a node that never runs long.
	due, discarded := time.Now().Add(min(s.Every, 5*longestGrace)), s.Store.Discarded()
	for notify.Sleep(ctx, s.grace()/4) {
		if time.Now().Before(due) && s.Store.Discarded()-discarded < discardedBytes {
			continue
		}
		due, discarded = time.Now().Add(s.Every), s.Store.Discarded()
		if s.requireVersion() != nil {
			continue
		}
		if err := s.collectWithGrace(ctx); err != nil && !errors.Is(err, consensus.ErrNotLeader) && ctx.Err() == nil {
			s.Logger.Warn("cannot free what is dead yet", "error", err)
		}
	}
}

// collectWithGrace frees what two searches both find.
func (s *Service) collectWithGrace(ctx context.Context) error {
	earlier := map[string]map[string]bool{}
	err := s.eachGarbage(ctx, func(_ *consensus.Term, codebase string, garbage *state.Garbage) error {
		if keys := garbage.Keys(); len(keys) > 0 {
			earlier[codebase] = keys
		}
		return nil
	})
	if len(earlier) == 0 || !notify.Sleep(ctx, s.grace()) {
		return err
	}
	return s.eachGarbage(ctx, func(term *consensus.Term, codebase string, garbage *state.Garbage) error {
		// All of an import is dead until its last entry, and it may take longer than the grace.
		if _, err := s.Store.Codebase(codebase); err != nil && len(garbage.Keys()) != len(earlier[codebase]) {
			return nil
		}
		garbage.Only(earlier[codebase])
		freed, err := garbage.Free(ctx, term.AppendIf)
		if freed > 0 {
			s.Logger.Info("freed what was dead", "codebase", codebase, "records", freed)
		}
		return err
	})
}

// KeepShrinking gives this node's disk space back, once enough is wasted, until ctx ends.
func (s *Service) KeepShrinking(ctx context.Context) {
	var looked uint64
	for wait := longestGrace; notify.Sleep(ctx, wait); {
		wait = longestGrace
		err := s.eachCodebase(func(name string) error { return s.Caches.ExpireCaches(name, time.Now()) })
		if applied := s.Store.AppliedIndex(); applied != looked {
			if err = errors.Join(err, s.shrinkIfWasteful(ctx)); err == nil {
				looked = applied
			}
		}
		if err != nil && ctx.Err() == nil {
			s.Logger.Warn("cannot give disk space back yet", "error", err)
			wait = 10 * longestGrace
		}
	}
}

func (s *Service) shrinkIfWasteful(ctx context.Context) error {
	s.erasing.Lock()
	defer s.erasing.Unlock()
	live, onDisk, err := s.Store.Size()
	if err != nil || onDisk < 2*live+wasteAllowed {
		return err
	}
	if err := s.Store.Compact(ctx); err != nil {
		return err
	}
	return s.Raft.EraseLog(ctx)
}

func (s *Service) eachCodebase(visit func(name string) error) error {
	codebases, err := s.Store.Codebases()
	for _, codebase := range codebases {
		err = errors.Join(err, visit(codebase.Name))
	}
	return err
}
