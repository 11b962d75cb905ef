package runner

import (
	"context"
	"sync"

	"github.com/agentmesh/agentmesh/internal/notify"
)

// pause is on while agents are paused.
type pause struct {
	mu      sync.Mutex
	on      bool
	changed notify.Signal
}

func (p *pause) set(on bool) (changed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	changed, p.on = p.on != on, on
	if changed {
		p.changed.Raise()
	}
	return changed
}

// pass waits until agents may work. The context ends with errPaused when they are paused again.
func (p *pause) pass(ctx context.Context) (context.Context, context.CancelFunc) {
	open, end := context.WithCancelCause(ctx)
	for ctx.Err() == nil {
		p.mu.Lock()
		on, changed := p.on, p.changed.Next()
		p.mu.Unlock()
		await := func() {
			select {
			case <-changed:
			case <-open.Done():
			}
		}
		if !on {
			go func() {
				await()
				end(errPaused)
			}()
			break
		}
		await()
	}
	return open, func() { end(nil) }
}
