package verify

import (
	"context"
	"slices"
	"sync"
)

// line hands a fixed number of slots to runs, in the order in which they asked.
type line struct {
	mu      sync.Mutex
	free    []int // the last was used last, so its folders are the warmest
	waiting []*Run
	running []*Run
	moved   chan struct{} // closed and replaced at every change
}

// Run is a job that holds a slot or waits for one.
type Run struct {
	Codebase  string `json:"codebase,omitempty"`
	Changeset string `json:"changeset,omitempty"`
	Place     int    `json:"place,omitempty"` // in line, from 1; 0 while it runs
}

func newLine(slots int) *line {
	l := &line{moved: make(chan struct{})}
	for slot := slots - 1; slot >= 0; slot-- {
		l.free = append(l.free, slot)
	}
	return l
}

// enter waits for a slot. The caller gives it back with leave.
func (l *line) enter(ctx context.Context, job Job) (slot int, leave func(), err error) {
	run := &Run{Codebase: job.Codebase, Changeset: job.Changeset}
	isRun := func(other *Run) bool { return other == run }
	l.change(func() { l.waiting = append(l.waiting, run) })
	for {
		slot, moved := l.try(run)
		if moved == nil {
			return slot, func() {
				l.change(func() { l.running, l.free = slices.DeleteFunc(l.running, isRun), append(l.free, slot) })
			}, nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			l.change(func() { l.waiting = slices.DeleteFunc(l.waiting, isRun) })
			return 0, nil, ctx.Err()
		}
	}
}

// try takes a slot if it is run's turn, and otherwise returns a channel to wait on.
func (l *line) try(run *Run) (slot int, moved <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ahead := slices.Index(l.waiting, run)
	if ahead >= len(l.free) {
		return 0, l.moved
	}
	last := len(l.free) - 1
	slot, l.free = l.free[last], l.free[:last]
	l.waiting, l.running = slices.Delete(l.waiting, ahead, ahead+1), append(l.running, run)
	return slot, nil
}

func (l *line) change(apply func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	apply()
	close(l.moved)
	l.moved = make(chan struct{})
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
	return runs, len(l.free) - len(l.waiting)
}
