// Package scrub reads back all that a node has stored, so that damage is found and mended while there is still a sound copy.
package scrub

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/disk"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

const (
	// A pass begins this long after the start, and then this long after the last one ended.
	firstPause, laterPause = 10 * time.Minute, 6 * time.Hour
	bytesPerSecond         = 4 << 20
)

// The stores of a node.
const (
	State    = "state"
	Log      = "log"
	Sessions = "sessions"
)

// WayOut is the next step for damage in a store that the node has not mended.
func WayOut(store string) string {
	switch store {
	case State:
		return "free disk space if it is short, and start the node: it mends the state if it can. If not, `agentmesh remove` it and " +
			"join again with an empty data folder or, with no sound member, `agentmesh restore` a backup"
	case Log:
		return "start the node again: it takes the log from the leader or, as the only member, begins a new one from its state"
	}
	return "land or close the sessions that still work, then start the node again: it keeps what can be read, and refuses sessions that may have lost edits"
}

// Finding is what a pass read of one store.
type Finding struct {
	Store string
	Bytes uint64
	// Damage is what was wrong, if anything. If it was Mended, the store has been read again and found sound.
	Damage error
	Mended bool
}

// Unmended reports damage that is still there.
func (f Finding) Unmended() bool { return f.Damage != nil && !f.Mended }

// Pass is one reading of every store.
type Pass struct {
	Ended     time.Time
	Findings  []Finding
	Codebases []state.Checked
}

// Scrubber checks a running node. It is safe for concurrent use.
type Scrubber struct {
	Store  *state.Store
	Raft   *consensus.Node
	Local  *disk.DB
	Logger *slog.Logger

	read atomic.Uint64
	mu   sync.Mutex
	last Pass
}

// Run makes passes at a bounded rate until ctx ends.
func (s *Scrubber) Run(ctx context.Context) {
	for wait := firstPause; notify.Sleep(ctx, wait); wait = laterPause {
		if _, err := s.pass(ctx, paced(ctx, bytesPerSecond, notify.Sleep)); err != nil && ctx.Err() == nil {
			s.Logger.Warn("cannot read back the stores", "error", err)
		}
	}
}

// Now makes a pass at full speed.
func (s *Scrubber) Now(ctx context.Context) (Pass, error) { return s.pass(ctx, unpaced(ctx)) }

// Last returns the latest whole pass, if there has been one, and the bytes that all have read.
func (s *Scrubber) Last() (last Pass, read uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last, s.read.Load()
}

// RequireSoundState reads back the whole state, and fails if it has damage that cannot be mended.
func (s *Scrubber) RequireSoundState(ctx context.Context) error {
	var p Pass
	if err := p.checkState(ctx, s.Store, unpaced(ctx), s.Raft.Mend); err != nil || !p.Findings[0].Unmended() {
		return err
	}
	return fault.New(fault.Precondition, "this node's state has damage that it cannot mend: %v. Use another member, and run `agentmesh doctor` here", p.Findings[0].Damage)
}

func (s *Scrubber) pass(ctx context.Context, pace badgerdb.Pace) (p Pass, err error) {
	counted := func(bytes int) error {
		s.read.Add(uint64(bytes))
		return pace(bytes)
	}
	if err := p.checkState(ctx, s.Store, counted, s.Raft.Mend); err != nil {
		return p, err
	}
	mendLog := s.Raft.MendLog
	if p.Findings[0].Unmended() {
		mendLog = nil // it is mended from the state
	}
	if err := errors.Join(p.check(Log, s.Raft.VerifyLog, counted, mendLog), p.check(Sessions, s.Local.Verify, counted, nil)); err != nil {
		return p, err
	}
	for _, f := range p.Findings {
		if f.Damage != nil {
			s.Logger.Error("a store was found damaged: run `agentmesh doctor`", "store", f.Store, "damage", f.Damage, "mended", f.Mended)
		}
	}
	p.Ended = time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = p
	return p, nil
}

// Stopped makes a pass over a node that is not running, and mends nothing.
func Stopped(ctx context.Context, store *state.Store, verifyLog, verifySessions func(badgerdb.Pace) error) (p Pass, err error) {
	pace := unpaced(ctx)
	err = errors.Join(p.checkState(ctx, store, pace, nil), p.check(Log, verifyLog, pace, nil), p.check(Sessions, verifySessions, pace, nil))
	return p, err
}

func (p *Pass) checkState(ctx context.Context, store *state.Store, pace badgerdb.Pace, mend func() error) error {
	return p.check(State, func(pace badgerdb.Pace) (err error) {
		known, found := store.Damage(), store.Verify(pace)
		p.Codebases, err = store.Check(ctx, pace)
		// The node may have mended it by itself meanwhile, and then only these remember it.
		problems := []error{known, store.Damage(), found, err, state.FirstProblem(p.Codebases)}
		if at := slices.IndexFunc(problems, func(err error) bool { return err != nil }); at >= 0 {
			return problems[at]
		}
		return nil
	}, pace, mend)
}

// check adds one store's finding. It returns only an error that is not damage.
func (p *Pass) check(store string, verify func(badgerdb.Pace) error, pace badgerdb.Pace, mend func() error) error {
	f := Finding{Store: store}
	counted := func(bytes int) error {
		f.Bytes += uint64(bytes)
		return pace(bytes)
	}
	if f.Damage = verify(counted); f.Damage != nil && !errors.Is(f.Damage, badgerdb.ErrDamaged) {
		return f.Damage
	}
	if f.Damage != nil && mend != nil && mend() == nil {
		f.Bytes = 0
		f.Mended = verify(counted) == nil
	}
	p.Findings = append(p.Findings, f)
	return nil
}

func unpaced(ctx context.Context) badgerdb.Pace { return func(int) error { return ctx.Err() } }

// paced sleeps for as long as the bytes take at that rate, in spells that are worth a timer.
func paced(ctx context.Context, bytesPerSecond int, sleep func(context.Context, time.Duration) bool) badgerdb.Pace {
	var owed time.Duration
	return func(bytes int) error {
		owed += time.Duration(float64(bytes) / float64(bytesPerSecond) * float64(time.Second))
		if owed >= 20*time.Millisecond {
			sleep(ctx, owed)
			owed = 0
		}
		return ctx.Err()
	}
}
