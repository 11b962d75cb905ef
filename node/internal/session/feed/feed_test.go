package feed

import (
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
)

func everything(Event) (bool, error) { return true, nil }

func TestAStuckWatcherHoldsUpNobodyAndIsToldWhatItMissed(t *testing.T) {
	store, log := statetest.Open(t)
	statetest.Import(t, store, log, "shop", nil)
	feeds := New(store)
	watch := func(deliver func(Event) error) <-chan error {
		started, ended := make(chan struct{}), make(chan error, 1)
		go func() {
			ended <- feeds.Watch(t.Context(), "shop", Watch{
				Started: func(uint64) error { close(started); return nil },
				Wants:   everything,
				Deliver: func(event Event, _ uint64) error { return deliver(event) },
			})
		}()
		<-started
		return ended
	}
	unstick, heard := make(chan struct{}), make(chan string)
	stuck := watch(func(Event) error { <-unstick; return nil })
	watch(func(event Event) error { heard <- event.ID; return nil })

	const burst = 2 * readBatch
	for first := 0; first < 2*ringSize; first += burst {
		for i := range burst {
			feeds.Deliver(Event{Codebase: "shop", ID: strconv.Itoa(first + i)})
		}
		for i := range burst {
			if got := <-heard; got != strconv.Itoa(first+i) {
				t.Fatalf("event %d came as %s", first+i, got)
			}
		}
	}
	close(unstick)
	if err := <-stuck; fault.KindOf(err) != fault.Limit {
		t.Errorf("the stuck watch ended with %v", err)
	}
}

func TestAWatchNeverPassesOverEventsThatAreNoLongerKept(t *testing.T) {
	head := &record.Codebase{LastEvent: 100_005}
	if !state.EventsKeptAfter(5, head) || state.EventsKeptAfter(4, head) {
		t.Error("the last 100,000 events are the ones that are kept")
	}
	store, log := statetest.Open(t)
	statetest.Import(t, store, log, "shop", map[string]string{"key": "x"})
	feeds := New(store)
	feeds.keptAfter = func(cursor uint64, head *record.Codebase) bool { return cursor+2 >= head.LastEvent }
	delivered := errors.New("delivered")
	watch := func(after *uint64, started func(uint64) error) error {
		return feeds.Watch(t.Context(), "shop", Watch{After: after, Started: started, Wants: everything, Deliver: func(Event, uint64) error { return delivered }})
	}

	var cursor uint64
	err := watch(nil, func(at uint64) (err error) {
		cursor = at
		for i := range 3 {
			purge := &record.Purge{Id: fmt.Sprint(i), Paths: [][]byte{[]byte("key")}}
			err = errors.Join(err, log.Do(t.Context(), &record.Command{Codebase: "shop", Action: &record.Command_Purge{Purge: purge}}))
		}
		return errors.Join(err, feeds.pump("shop"))
	})
	if fault.KindOf(err) != fault.Limit {
		t.Errorf("a watch that fell behind them ended with %v", err)
	}
	begin := func(uint64) error { return nil }
	if err := watch(&cursor, begin); fault.KindOf(err) != fault.Precondition {
		t.Errorf("resuming before them gave %v", err)
	}
	if err := watch(new(cursor+1), begin); !errors.Is(err, delivered) {
		t.Errorf("resuming at the first that is kept gave %v", err)
	}
}

func TestTheCursorPassesAMergeWithTheLastEventThatIsWanted(t *testing.T) {
	merge := expand("shop", &record.Event{
		Sequence: 5,
		Type:     state.EventMerged,
		Edits:    []*record.Edit{{Path: []byte("a.go")}, {Path: []byte("b.go")}},
		Symbols:  []*record.SymbolChange{{Path: []byte("a.go"), Name: "A"}, {Path: []byte("b.go"), Name: "B"}},
	})
	for filter, want := range map[string]string{
		"*":           "changeset.merged@4 symbol.lock.released@4 symbol.lock.released@5 file.added@5 ",
		"changeset.*": "changeset.merged@5 ",
		"symbol.*":    "symbol.lock.released@4 symbol.lock.released@5 ",
		"files":       "file.added@5 ",
	} {
		got := ""
		w := watcher{cursor: 4, Watch: Watch{
			Wants: func(event Event) (bool, error) { return event.Matches(filter), nil },
			Deliver: func(event Event, cursor uint64) error {
				got += fmt.Sprintf("%s@%d ", event.Type, cursor)
				return nil
			},
		}}
		if err := errors.Join(w.send(merge), w.send(entry{{Type: "file.added"}})); err != nil || got != want {
			t.Errorf("the filter %s gave %q, %v; want %q", filter, got, err, want)
		}
	}
}
