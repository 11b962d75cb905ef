package session

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/agentmesh/agentmesh/node/internal/verify"
)

// hungGates stands for one session's gates, which pass a first step and then wait.
type hungGates struct {
	t             *testing.T
	latest        *verification
	runs, running int
	finish        chan struct{}
}

type verifyCall struct {
	hangUp context.CancelFunc
	steps  []string
	err    error
}

var errStillWaiting = errors.New("the call has not returned")

func (g *hungGates) call(submission uint64) *verifyCall {
	ctx, cancel := context.WithCancel(g.t.Context())
	c := &verifyCall{hangUp: cancel, err: errStillWaiting}
	run := g.latest.joinOrReplace(ctx, question{submission: submission}, func(ctx context.Context, each func(verify.Step)) error {
		if g.runs, g.running = g.runs+1, g.running+1; g.running > 1 {
			g.t.Error("the session holds two slots")
		}
		defer func() { g.running-- }()
		each(verify.Step{Name: "lint"})
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-g.finish:
			each(verify.Step{Name: "tests"})
			return nil
		}
	})
	g.latest = run
	go func() { c.err = run.follow(ctx, func(step verify.Step) { c.steps = append(c.steps, step.Name) }) }()
	synctest.Wait()
	return c
}

func (g *hungGates) want(runs, running int, c *verifyCall, err error) {
	g.t.Helper()
	if synctest.Wait(); g.runs != runs || g.running != running || !errors.Is(c.err, err) {
		g.t.Fatalf("%d runs, %d running, and the call gave %v; want %d, %d and %v", g.runs, g.running, c.err, runs, running, err)
	}
}

func TestASessionHasOneRunOfTheGates(t *testing.T) {
	for name, story := range map[string]func(g *hungGates){
		"a second call joins, and outlives the first": func(g *hungGates) {
			first, second := g.call(1), g.call(1)
			first.hangUp()
			g.want(1, 1, first, context.Canceled)
			close(g.finish)
			if g.want(1, 0, second, nil); !slices.Equal(second.steps, []string{"lint", "tests"}) {
				g.t.Errorf("the second call heard of %v", second.steps)
			}
			g.want(2, 0, g.call(1), nil)
		},
		"the last caller to go stops the run": func(g *hungGates) {
			first := g.call(1)
			first.hangUp()
			g.want(1, 0, first, context.Canceled)
			g.want(2, 1, g.call(1), errStillWaiting)
		},
		"a newer submission replaces the run": func(g *hungGates) {
			first, second := g.call(1), g.call(2)
			g.want(2, 1, first, errVerifyReplaced)
			g.want(2, 1, second, errStillWaiting)
		},
		"every caller hears why it was stopped": func(g *hungGates) {
			first, second := g.call(1), g.call(1)
			g.latest.stop(errClosed)
			g.want(1, 0, first, errClosed)
			g.want(1, 0, second, errClosed)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { story(&hungGates{t: t, finish: make(chan struct{})}) })
		})
	}
}
