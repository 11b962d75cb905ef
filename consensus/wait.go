package consensus

import (
	"context"
)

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
