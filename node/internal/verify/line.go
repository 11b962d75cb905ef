package verify

import (
	"context"
	"slices"
	"sync"

	"github.com/agentmesh/agentmesh/internal/notify"
)

// overduePerSlot bounds the overdue runs that go on beside the line.
const overduePerSlot = 2

// line hands a fixed number of slots to runs, in the order in which they asked.
// A run that is overdue, and so probably hangs, gives its slot to the next while it goes on.
type line struct {
	slots int

	mu      sync.Mutex
	unused  []int // numbers of folders; the last was used last, so it is the warmest
	waiting []*Run
	running []*Run
	moved   notify.Signal // raised at every change
}

// Run is a job that holds a slot or waits for one.
type Run struct {
	Codebase  string `json:"codebase,omitempty"`
	Changeset string `json:"changeset,omitempty"`
	Place     int    `json:"place,omitempty"` // in line, from 1; 0 while it runs
	Overdue   bool   `json:"overdue,omitempty"`
	slot      int
}

func newLine(slots int) *line {
	l := &line{slots: slots}
	for slot := slots*(1+overduePerSlot) - 1; slot >= 0; slot-- {
		l.unused = append(l.unused, slot)
	}
	return l
}

// enter waits for a slot. The caller gives it back with leave.
func (l *line) enter(ctx context.Context, job Job) (run *Run, leave func(), err error) {
	run = &Run{Codebase: job.Codebase, Changeset: job.Changeset}
	l.change(func() { l.waiting = append(l.waiting, run) })
	for {
		moved := l.try(run)
		if moved == nil {
			return run, func() { l.leave(run) }, nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			l.change(func() { l.waiting = without(l.waiting, run) })
			return nil, nil, ctx.Err()
		}
	}
}

func (l *line) leave(run *Run) {
	l.change(func() { l.running, l.unused = without(l.running, run), append(l.unused, run.slot) })
}

func (l *line) markOverdue(run *Run) {
	l.change(func() { run.Overdue = true })
}

func without(runs []*Run, run *Run) []*Run {
	return slices.DeleteFunc(runs, func(other *Run) bool { return other == run })
}

// free counts the runs that could start now. The caller holds the lock.
func (l *line) free() int {
	free := l.slots
	for _, run := range l.running {
		if !run.Overdue {
			free--
		}
	}
	return min(free, len(l.unused))
}

// try takes a slot if it is run's turn, and otherwise returns a channel to wait on.
func (l *line) try(run *Run) (moved <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.Index(l.waiting, run) >= l.free() {
		return l.moved.Next()
	}
	last := len(l.unused) - 1
	run.slot, l.unused = l.unused[last], l.unused[:last]
	l.waiting, l.running = without(l.waiting, run), append(l.running, run)
	return nil
}

func (l *line) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	l.moved.Raise()
}

func (l *line) snapshot() (runs []Run, free int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, run := range l.running {
		runs = append(runs, *run)
	}
	for i, run := range l.waiting {
		runs = append(runs, Run{Codebase: run.Codebase, Changeset: run.Changeset, Place: i + 1})
	}
	return runs, l.free() - len(l.waiting)
}
