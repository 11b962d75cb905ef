package feed

import (
	"runtime"
	"time"

	"golang.org/x/time/rate"
)

const (
	// processorShare is the part of the machine that delivering may take while it keeps up.
	processorShare = 0.05
	// longestWait is how long an event waits before its watcher stops pausing, which would only build a backlog.
	longestWait = 150 * time.Millisecond
	// writeCost stands for what a turn causes after its end: a write to the watcher's connection.
	writeCost = 50 * time.Microsecond
	// freeTime lets a few dozen watchers hear of an event with no pause.
	freeTime = 4 * time.Millisecond
	// longestTurn is how long a watcher whose reader has stalled can keep the others waiting, once.
	longestTurn = 2 * time.Millisecond
)

// turns lets watchers deliver one at a time, with pauses while they keep up.
// If an event set thousands running, every call would queue behind them. A watcher that
// waits longer delivers more in one write, so the cost of an event falls as the load rises.
type turns struct {
	token  chan struct{}
	budget *rate.Limiter // in microseconds
}

func newTurns() turns {
	perSecond := processorShare * float64(runtime.GOMAXPROCS(0)) * float64(time.Second.Microseconds())
	return turns{make(chan struct{}, 1), rate.NewLimiter(rate.Limit(perSecond), int(freeTime.Microseconds()))}
}

// take waits for the turn of a watcher whose next event arrived at that time.
func (t turns) take(arrived time.Time) (end func()) {
	t.token <- struct{}{}
	// A late turn is not charged, or the turns after a burst would pause to make up for it.
	late := time.Since(arrived) >= longestWait
	if !late {
		time.Sleep(t.charge(writeCost))
	}
	start := time.Now()
	overdue := time.AfterFunc(longestTurn, func() { <-t.token })
	return func() {
		if !late {
			t.charge(min(time.Since(start), longestTurn))
		}
		if overdue.Stop() {
			<-t.token
		}
	}
}

// charge returns how long it will take to make up for all that was spent.
func (t turns) charge(cost time.Duration) time.Duration {
	return t.budget.ReserveN(time.Now(), int(cost.Microseconds())).Delay()
}
