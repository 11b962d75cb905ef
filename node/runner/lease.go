package runner

import (
	"context"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const (
	// maxUnrenewed is long past a lease's end. It lets an agent outlast an election or a restart, which may keep the lease.
	maxUnrenewed    = time.Minute
	releasePatience = 30 * time.Second
	// hurriedPatience is for a user who has pressed Ctrl-C. A lease that is not released runs out by itself.
	hurriedPatience = 5 * time.Second
)

// lease keeps an attempt's claim alive, and the node informed.
type lease struct {
	*client.Lease
	log *transcript
	// lose ends the attempt, and spend its further turns.
	lose, spend context.CancelCauseFunc
	// doubt asks for a renewal at once.
	doubt chan struct{}

	mu             sync.Mutex
	turns          uint32
	cost           float64
	detail, folder string
	// listed is set while the plan's status has this attempt.
	listed bool
}

// heard takes the plan's word on whether the attempt holds its item. That may be older than the claim.
func (l *lease) heard(listed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.listed && !listed {
		select {
		case l.doubt <- struct{}{}:
		default:
		}
	}
	l.listed = listed
}

func (l *lease) progress() *agentmeshv1.AttemptProgress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return &agentmeshv1.AttemptProgress{Turns: l.turns, Cost: l.cost, Detail: l.detail, Folder: l.folder}
}

func (l *lease) renew(ctx context.Context) (*agentmeshv1.RenewLeaseResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	reply, err := l.Renew(ctx, l.progress())
	if client.LeaseEnded(err) {
		l.lose(interrupted("the attempt was ended elsewhere: %s", messageOf(err)))
	} else if err == nil && reply.CostLeft != nil && reply.GetCostLeft() <= 0 {
		l.spend(errItemCost)
	}
	return reply, err
}

var errItemCost = needsPerson("the item passed its limit of cost (--max-cost)")

// keep renews until ctx ends.
func (l *lease) keep(ctx context.Context, each func()) {
	every := max(l.RenewEvery(), time.Second)
	for renewed, wait := time.Now(), every; ; {
		select {
		case <-ctx.Done():
			return
		case <-l.doubt:
		case <-time.After(wait):
		}
		each()
		_, err := l.renew(ctx)
		if wait = time.Second; err == nil {
			renewed, wait = time.Now(), every
			l.sendTranscript(ctx, false)
		} else if time.Since(renewed) > maxUnrenewed {
			l.lose(interrupted("the lease could not be renewed for %s: %s", maxUnrenewed, messageOf(err)))
		}
	}
}

// sendTranscript follows a call that the node has answered. It does not try again, which could double the text.
func (l *lease) sendTranscript(ctx context.Context, all bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hurriedPatience)
	defer cancel()
	if text := l.log.take(all); len(text) > 0 {
		if err := l.AppendTranscript(ctx, []byte(clip(string(text), 900<<10))); err != nil {
			l.log.section("runner", "A part of this transcript is missing: "+messageOf(err))
		}
	}
}
