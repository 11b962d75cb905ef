// Package feed delivers a codebase's events to watchers. Replicated events come
// in the order of the log, the same on every node; the rest come as heard.
//
// Events go into a ring that each watcher reads at its own pace, so a slow one
// holds up nobody. One that falls a whole ring behind is ended, with the cursor
// to resume from.
package feed

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const (
	ringSize  = 8192
	readBatch = 256
)

// Feeds holds the feed of each codebase that has been watched on this node.
type Feeds struct {
	store *state.Store
	turns turns
	// keptAfter is state.EventsKeptAfter, but for tests.
	keptAfter func(cursor uint64, head *record.Codebase) bool

	mu    sync.Mutex
	rings map[string]*ring
}

// An entry is one event as it was logged or heard: a merge with the events that
// follow from it, or any other event alone.
type entry []Event

type ring struct {
	mu      sync.Mutex
	entries [ringSize]entry
	arrived [ringSize]time.Time
	next    uint64 // the position of the next entry
	logged  uint64 // the cursor of the last replicated event
	grown   notify.Signal
}

// New returns feeds that deliver replicated events while Run runs.
func New(store *state.Store) *Feeds {
	return &Feeds{store: store, turns: newTurns(), keptAfter: state.EventsKeptAfter, rings: map[string]*ring{}}
}

// Run moves events from the replicated log to the rings until ctx ends.
func (f *Feeds) Run(ctx context.Context, logger *slog.Logger) {
	for {
		changed := f.store.Changed()
		f.mu.Lock()
		var codebases []string
		for codebase := range f.rings {
			codebases = append(codebases, codebase)
		}
		f.mu.Unlock()
		for _, codebase := range codebases {
			if err := f.pump(codebase); err != nil && !errors.Is(err, state.ErrClosed) && fault.KindOf(err) != fault.NotFound {
				logger.Error("cannot read the event log", "codebase", codebase, "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
	}
}

// pump is the only writer of a ring's logged cursor.
func (f *Feeds) pump(codebase string) error {
	r := f.existing(codebase)
	head, err := f.store.Codebase(codebase)
	if r == nil || err != nil {
		return err
	}
	if !f.keptAfter(r.logged, head) {
		r.overrun(head.LastEvent)
	}
	for err == nil && r.logged < head.LastEvent {
		var entries []entry
		var last uint64
		if entries, last, err = f.read(codebase, r.logged); err == nil {
			r.append(entries, last)
		}
	}
	return err
}

// read returns the next batch of logged events, and the cursor to go on from. Events that have been freed leave gaps.
func (f *Feeds) read(codebase string, after uint64) (entries []entry, last uint64, err error) {
	before, beforeErr := f.store.Codebase(codebase)
	logged, err := f.store.Events(codebase, after, readBatch)
	head, headErr := f.store.Codebase(codebase)
	if err := errors.Join(beforeErr, err, headErr); err != nil {
		return nil, 0, err
	}
	if !f.keptAfter(after, head) {
		return nil, 0, fault.New(fault.Precondition, "the events after %d are no longer kept: read the current state, then watch without a cursor", after)
	}
	last = before.LastEvent
	for _, event := range logged {
		entries = append(entries, expand(codebase, event))
		last = event.Sequence
	}
	return entries, last, nil
}

// Forget ends the watches of a codebase that has been removed.
func (f *Feeds) Forget(codebase string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r := f.rings[codebase]; r != nil {
		delete(f.rings, codebase)
		r.overrun(0)
	}
}

// Deliver passes on an event that is not replicated.
func (f *Feeds) Deliver(event Event) {
	if r := f.existing(event.Codebase); r != nil {
		r.append([]entry{{event}}, 0)
	}
}

func (f *Feeds) existing(codebase string) *ring {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.rings[codebase]
}

// open returns a codebase's ring, the position from which it has every later
// event, and the cursor of the latest event now.
func (f *Feeds) open(codebase string) (r *ring, position, cursor uint64, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r = f.rings[codebase]; r != nil {
		r.mu.Lock()
		position = r.next
		r.mu.Unlock()
	}
	head, err := f.store.Codebase(codebase)
	if err != nil {
		return nil, 0, 0, err
	}
	if r == nil {
		r = &ring{logged: head.LastEvent}
		f.rings[codebase] = r
	}
	return r, position, head.LastEvent, nil
}

// Watch says what a watcher is to be given.
type Watch struct {
	// After, if set, is a cursor. The replicated events that follow it come first.
	After *uint64
	// Started is called once no later event can be missed.
	Started func(cursor uint64) error
	// Wants selects the events to deliver.
	Wants func(Event) (bool, error)
	// Deliver also gets the cursor to resume from once the event is handled.
	Deliver func(event Event, cursor uint64) error
}

// Watch delivers events until ctx ends, and returns its cause.
func (f *Feeds) Watch(ctx context.Context, codebase string, watch Watch) error {
	r, position, latest, err := f.open(codebase)
	if err != nil {
		return err
	}
	w := watcher{Watch: watch, cursor: latest}
	if w.After != nil {
		w.cursor = *w.After
	}
	if err := w.Started(w.cursor); err != nil {
		return err
	}
	for w.cursor < latest {
		entries, last, err := f.read(codebase, w.cursor)
		for i := 0; err == nil && i < len(entries); i++ {
			err = w.send(entries[i])
		}
		if err != nil {
			return err
		}
		w.cursor = max(w.cursor, last)
	}
	w.replayed, w.position = w.cursor, position
	return w.follow(ctx, r, f.turns)
}

// follow delivers from the ring until ctx ends.
func (w *watcher) follow(ctx context.Context, r *ring, turns turns) error {
	for {
		endTurn := turns.take(r.arrivalAt(w.position))
		more, err := w.sendBatch(r)
		endTurn()
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-more:
		}
	}
}

type watcher struct {
	Watch
	cursor uint64
	// replayed is the cursor up to which events came from the log, and position the next place in the ring.
	replayed, position uint64
}

// sendBatch returns a channel that is closed once the ring has more.
func (w *watcher) sendBatch(r *ring) (more <-chan struct{}, err error) {
	entries, more, ok := r.from(w.position)
	if !ok {
		return nil, fault.New(fault.Limit, "the watch fell %d events behind: read faster, and resume after cursor %d with agentmesh.v1's Events", ringSize, w.cursor)
	}
	w.position += uint64(len(entries))
	for _, e := range entries {
		if cursor := e[0].Cursor; cursor == 0 || cursor > w.replayed {
			if err := w.send(e); err != nil {
				return nil, err
			}
		}
	}
	return more, nil
}

// send moves the cursor past an entry only with the last of its events that the
// watcher wants, so that a resume from any earlier one loses none.
func (w *watcher) send(e entry) error {
	cursor := e[0].Cursor
	var held *Event // wanted, and not yet known to be the last
	for i := range e {
		wanted, err := w.Wants(e[i])
		if err != nil {
			return err
		}
		if !wanted {
			continue
		}
		if held != nil {
			if err := w.Deliver(*held, w.cursor); err != nil {
				return err
			}
		}
		held = &e[i]
	}
	w.cursor = max(w.cursor, cursor)
	if held == nil {
		return nil
	}
	return w.Deliver(*held, w.cursor)
}

func (r *ring) append(entries []entry, logged uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for _, e := range entries {
		r.entries[r.next%ringSize] = e
		r.arrived[r.next%ringSize] = now
		r.next++
	}
	if logged != 0 {
		r.logged = logged
	}
	r.grown.Raise()
}

// overrun ends every watch of the ring as one that has fallen behind. Asking again tells the cause.
func (r *ring) overrun(logged uint64) {
	r.append(make([]entry, ringSize+1), logged)
}

// arrivalAt is when the entry at a position arrived, or now if there is none yet.
func (r *ring) arrivalAt(position uint64) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	if position >= r.next {
		return time.Now()
	}
	return r.arrived[position%ringSize]
}

// from returns a batch of entries from a position on, and a channel that closes
// when there are more. ok is false if they have been overwritten.
func (r *ring) from(position uint64) (entries []entry, grown <-chan struct{}, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next-position > ringSize {
		return nil, nil, false
	}
	for ; position < r.next && len(entries) < readBatch; position++ {
		entries = append(entries, r.entries[position%ringSize])
	}
	if position < r.next {
		now := make(chan struct{})
		close(now)
		return entries, now, true
	}
	return entries, r.grown.Next(), true
}
