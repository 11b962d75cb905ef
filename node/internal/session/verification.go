package session

import (
	"context"
	"sync"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/verify"
)

var errVerifyReplaced = fault.New(fault.Precondition,
	"a later Verify of this session, on a newer submission or head, has taken this one's place: use its result")

// question is what a call of Verify asks. Calls that ask the same share a run.
type question struct {
	submission, baseVersion uint64
	tree                    gitobj.Hash
	least                   policy.Profile
}

// verification is one run of a session's gates, which lasts while any caller follows it.
type verification struct {
	asked question
	ctx   context.Context
	stop  context.CancelCauseFunc
	done  chan struct{}
	err   error // set before done closes

	mu      sync.Mutex
	callers int
	steps   []verify.Step
	stepped notify.Signal
}

// joinOrReplace returns v if that is still answering the same question. Otherwise it stops v, which
// may be nil, and returns a run of work that starts once v has ended. The caller must follow the result.
func (v *verification) joinOrReplace(ctx context.Context, asked question, work func(context.Context, func(verify.Step)) error) *verification {
	if v != nil && v.asked == asked && v.join() {
		return v
	}
	next := &verification{asked: asked, callers: 1, done: make(chan struct{})}
	next.ctx, next.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	if v != nil {
		v.stop(errVerifyReplaced)
	}
	go func() {
		if v != nil {
			<-v.done
		}
		if next.err = next.ctx.Err(); next.err == nil {
			next.err = work(next.ctx, next.add)
		}
		if next.err != nil && next.ctx.Err() != nil {
			next.err = context.Cause(next.ctx)
		}
		next.stop(nil)
		close(next.done)
	}()
	return next
}

func (v *verification) join() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.ctx.Err() != nil {
		return false
	}
	v.callers++
	return true
}

// leave stops the run if no other caller is left, and then waits until it has given its slot back.
func (v *verification) leave() {
	v.mu.Lock()
	v.callers--
	last := v.callers == 0
	if last {
		v.stop(nil)
	}
	v.mu.Unlock()
	if last {
		<-v.done
		v.steps = nil // the session keeps v, and nobody can join it any more
	}
}

func (v *verification) add(step verify.Step) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.steps = append(v.steps, step)
	v.stepped.Raise()
}

// follow tells each every step from the first, until the run or ctx ends.
func (v *verification) follow(ctx context.Context, each func(verify.Step)) error {
	defer v.leave()
	told := 0
	catchUp := func() (stepped <-chan struct{}) {
		v.mu.Lock()
		steps, stepped := v.steps[told:], v.stepped.Next()
		v.mu.Unlock()
		for _, step := range steps {
			each(step)
		}
		told += len(steps)
		return stepped
	}
	for {
		select {
		case <-catchUp():
		case <-v.done:
			catchUp()
			return v.err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// isRunning is false for nil.
func (v *verification) isRunning() bool { return v != nil && v.ctx.Err() == nil }
