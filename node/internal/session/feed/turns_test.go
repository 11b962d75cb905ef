package feed

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// On a simulated clock, the watchers need half a processor: far more than their share.
func TestWatchersThatOutgrowTheirShareKeepUp(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // the share follows it
	synctest.Test(t, func(t *testing.T) {
		const watchers, events, gap, cost = 50, 500, 10 * time.Millisecond, 100 * time.Microsecond
		r, turns, start := &ring{}, newTurns(), time.Now()
		heardAll, delays := errors.New("heard all"), make([]time.Duration, watchers)
		var watching sync.WaitGroup
		for i := range watchers {
			heard := 0
			w := watcher{Watch: Watch{Wants: everything, Deliver: func(Event, uint64) error {
				time.Sleep(cost)
				delays[i] = max(delays[i], time.Since(start)-time.Duration(heard)*gap)
				heard++
				if heard == events {
					return heardAll
				}
				return nil
			}}}
			watching.Go(func() {
				if err := w.follow(t.Context(), r, turns); !errors.Is(err, heardAll) {
					t.Errorf("a watch ended with %v", err)
				}
			})
		}
		for range events {
			r.append([]entry{{{}}}, 0)
			time.Sleep(gap)
		}
		watching.Wait()
		if worst := slices.Max(delays); worst > 3*longestWait {
			t.Errorf("an event came %s late", worst)
		}
	})
}
