package feed

import (
	"errors"
	"strconv"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
)

func TestAStuckWatcherHoldsUpNobodyAndIsToldWhatItMissed(t *testing.T) {
	store, log := statetest.Open(t)
	statetest.Import(t, store, log, "shop", nil)
	feeds := New(store)
	watch := func(deliver func(Event) error) <-chan error {
		started, ended := make(chan struct{}), make(chan error, 1)
		go func() {
			ended <- feeds.Watch(t.Context(), "shop", nil, func(uint64) error { close(started); return nil }, deliver)
		}()
		<-started
		return ended
	}
	unstick, heard := make(chan struct{}), make(chan string)
	stuck := watch(func(Event) error { <-unstick; return nil })
	watch(func(event Event) error { heard <- event.ID; return nil })

	for i := range 2 * ringSize {
		feeds.Deliver(Event{Codebase: "shop", ID: strconv.Itoa(i)})
		if got := <-heard; got != strconv.Itoa(i) {
			t.Fatalf("event %d came as %s", i, got)
		}
	}
	close(unstick)
	if err := <-stuck; fault.KindOf(err) != fault.Limit {
		t.Errorf("the stuck watch ended with %v", err)
	}
}

func TestAGapInTheLogEndsTheWatch(t *testing.T) {
	delivered := errors.New("delivered")
	w := watcher{cursor: 4, deliver: func(Event) error { return delivered }}
	if err := w.send(Event{Cursor: 5}); !errors.Is(err, delivered) {
		t.Errorf("the next event gave %v", err)
	}
	if err := w.send(Event{Cursor: 7}); fault.KindOf(err) != fault.Precondition {
		t.Errorf("an event past a gap gave %v", err)
	}
}
