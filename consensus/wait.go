package consensus

import (
	"context"
	"time"
)

// pause waits for the duration, or until wake (which may be nil) is ready. It reports whether ctx is still live.
func pause(ctx context.Context, duration time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(duration):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// within returns a context that ends with ctx or with outer.
func within(ctx, outer context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(outer, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// interruptible returns what work returns, or ctx's error if that comes first. It is for work that
// cannot be stopped, such as waiting on one of Raft's futures.
func interruptible[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}
