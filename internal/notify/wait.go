package notify

import (
	"context"
	"time"
)

// Wait returns after a duration, or sooner if wake is ready or ctx ends. It reports whether ctx goes on.
func Wait(ctx context.Context, duration time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(duration):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Sleep is Wait with nothing to wake it.
func Sleep(ctx context.Context, duration time.Duration) bool { return Wait(ctx, duration, nil) }
