package consensus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/agentmesh/agentmesh/consensus/internal/logstore"
	"github.com/agentmesh/agentmesh/internal/notify"
)

// position names an entry. Its term is 0 where that is not known.
type position struct{ index, term uint64 }

// before orders logs by their last entries, as a voter does.
func (p position) before(q position) bool {
	return p.term < q.term || p.term == q.term && p.index < q.index
}

// applier hands each committed entry to the machine once, in order.
//
// Entries reach it in two ways. Raft delivers them, but tells a follower of a commit only with the next
// append, which on a quiet cluster is up to 100 ms later. So when the leader names a committed position,
// applyEarly takes the entries up to it straight from the log, and Raft's delivery is skipped.
type applier struct {
	ctx     context.Context
	machine StateMachine
	store   *logstore.Store
	fail    func(error)
	// mend runs while applying is held, and reports whether the machine was damaged and is now sound.
	mend      func() bool
	awaitRoom func() bool

	applying sync.Mutex    // held around every call to the machine
	applied  atomic.Uint64 // the machine includes every entry up to here
	advanced notify.Signal
	hashing  sync.WaitGroup

	mu      sync.Mutex
	newest  position  // the last entry handed to the machine
	named   position  // the highest position that a leader has named
	digests []*digest // of the latest checkpoints
	wakeups chan struct{}
}

var _ raft.BatchingFSM = (*applier)(nil)

func newApplier(ctx context.Context, machine StateMachine, fail func(error)) *applier {
	a := &applier{ctx: ctx, machine: machine, fail: fail, wakeups: make(chan struct{}, 1)}
	a.resume()
	return a
}

// resume goes on from where the machine is. It is for before Raft starts.
func (a *applier) resume() {
	a.newest = position{index: a.machine.AppliedIndex()}
	a.applied.Store(a.newest.index)
}

func (a *applier) Apply(entry *raft.Log) any { return a.ApplyBatch([]*raft.Log{entry})[0] }

// ApplyBatch answers with a []byte for each command that it applied, and nil for the rest.
func (a *applier) ApplyBatch(entries []*raft.Log) []any {
	a.applying.Lock()
	defer a.applying.Unlock()
	return a.apply(entries)
}

func (a *applier) apply(entries []*raft.Log) []any {
	responses := make([]any, len(entries))
	for start := 0; start < len(entries) && a.ctx.Err() == nil; {
		end := len(entries)
		if at := slices.IndexFunc(entries[start:], isCheckpoint); at >= 0 {
			end = start + at + 1
		}
		if err := a.applyRun(entries[start:end], responses[start:end]); err != nil && a.ctx.Err() == nil {
			a.fail(fmt.Errorf("apply entries %d to %d: %w", entries[start].Index, entries[end-1].Index, err))
		}
		start = end
	}
	return responses
}

func isCheckpoint(entry *raft.Log) bool { return entry.Type == raft.LogCommand && len(entry.Data) == 0 }

func isCommand(entry *raft.Log) bool { return entry.Type == raft.LogCommand && len(entry.Data) > 0 }

// applyRun takes entries of which only the last may be a checkpoint.
func (a *applier) applyRun(entries []*raft.Log, responses []any) error {
	applied, last := a.applied.Load(), entries[len(entries)-1]
	if last.Index <= applied {
		return nil
	}
	var commands []Entry
	var places []int
	for i, entry := range entries {
		if isCommand(entry) && entry.Index > applied {
			commands = append(commands, Entry{Index: entry.Index, Data: entry.Data})
			places = append(places, i)
		}
	}
	if len(commands) > 0 {
		// Record the position before Apply: readers may see a change before Apply returns, and position must cover it.
		newest := entries[places[len(places)-1]]
		a.setNewest(position{newest.Index, newest.Term})
		results, err := a.applyCommands(commands)
		if err != nil {
			return err
		}
		if len(results) != len(commands) {
			return fmt.Errorf("%d results for %d entries", len(results), len(commands))
		}
		for i, place := range places {
			responses[place] = results[i]
		}
	}
	if isCheckpoint(last) {
		if err := a.checkpoint(last.Index); err != nil {
			return err
		}
	}
	a.applied.Store(last.Index)
	a.advanced.Raise()
	return nil
}

// applyCommands waits out a full disk, and mends damage once.
func (a *applier) applyCommands(commands []Entry) (results [][]byte, err error) {
	for mended := false; ; {
		more, err := a.machine.Apply(commands[len(results):])
		results = append(results, more...)
		switch {
		case err == nil:
			return results, nil
		case errors.Is(err, ErrDiskFull) && a.awaitRoom():
		case !mended && a.mend():
			mended = true
		default:
			return nil, err
		}
	}
}

// skipTo passes the entries at a snapshot's end that were not the machine's, for those who wait on a checkpoint.
func (a *applier) skipTo(index uint64) {
	a.applying.Lock()
	defer a.applying.Unlock()
	a.applied.Store(max(index, a.applied.Load()))
	a.advanced.Raise()
}

// idle reports whether the machine has nothing in hand just now.
func (a *applier) idle() bool {
	if !a.applying.TryLock() {
		return false
	}
	a.applying.Unlock()
	return true
}

func (a *applier) setNewest(p position) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.newest = p
}

// position returns a committed position that covers all that the machine shows.
func (a *applier) position() position {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.newest
}

// learn notes that a leader has called p committed.
func (a *applier) learn(p position) {
	a.mu.Lock()
	if p.index > a.named.index {
		a.named = p
	}
	a.mu.Unlock()
	a.wake()
}

func (a *applier) target() position {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.named
}

func (a *applier) wake() {
	if a.target().index <= a.applied.Load() {
		return
	}
	select {
	case a.wakeups <- struct{}{}:
	default:
	}
}

// applyEarly is one goroutine for all callers, so that their entries share a sync.
func (a *applier) applyEarly() {
	for {
		select {
		case <-a.wakeups:
		case <-a.ctx.Done():
			return
		}
		a.applying.Lock()
		target := a.target()
		if entries := a.store.Through(a.applied.Load(), target.index, target.term); len(entries) > 0 {
			a.apply(entries)
		}
		a.applying.Unlock()
	}
}
