package landing

import (
	"context"
	"time"
)

const (
	maxGatherTime = 10 * time.Minute
)

// gathering is the wait of the next batch for a free slot.
type gathering struct {
	over <-chan struct{}
	stop context.CancelFunc
}

// gathered reports whether the next batch should start, and otherwise sees that the lane is woken when it should.
//
// While every slot of the cluster is taken, a batch would only stand in line, closed to
// the changes that come meanwhile. It stays open instead, so that one run serves more of them.
func (l *lane) gathered(ctx context.Context) bool {
	t := &l.trials
	patience := min(2*t.lastTook, maxGatherTime) - time.Since(t.waiting[0].since)
	ready := l.Gates.FreeHere() || len(t.waiting) >= maxTrialSize || patience <= 0
	if t.gathering != nil {
		select {
		case <-t.gathering.over:
			ready = true
		default:
		}
		if ready {
			t.gathering.stop()
			t.gathering = nil
		}
	} else if !ready {
		ctx, stop := context.WithTimeout(ctx, patience)
		t.gathering = &gathering{over: ctx.Done(), stop: stop}
		t.runs.Go(func() {
			l.Gates.AwaitFreeSlot(ctx)
			stop()
			l.signal()
		})
	}
	return ready
}
