package mcp

import (
	"context"
	"fmt"
	"slices"
	"time"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// job is a call that may outlast an MCP client's deadline. It runs on its own,
// and the tool that started it collects the result, at once or when called again.
type job struct {
	// call is the tool, with the arguments that make it another call.
	call   string
	cancel context.CancelFunc
	done   chan struct{}
	// These are set before done closes.
	text string
	err  error
}

// dropLanding forgets a job that an edit has made pointless. A merge that is under
// way still goes through.
func (s *session) dropLanding() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.landing != nil {
		s.landing.cancel()
	}
	s.landing, s.landed = nil, false
}

func (s *session) isLanding() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.landing != nil
}

// awaitLanding runs a step of the landing as a job, or rejoins it.
func (b *bridge) awaitLanding(ctx context.Context, s *session, tool string, work func(context.Context) (string, error)) (string, error) {
	j, err := b.await(ctx, s, &s.landing, tool, work)
	switch {
	case err != nil:
		return "", err
	case j == nil:
		return notFinished(b.place(ctx, s), tool), nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.landed = j.err == nil && tool != "dk_verify"
	return j.text, j.err
}

func notFinished(why, tool string) string {
	return fmt.Sprintf("Not finished yet: %s. Call %s again to go on waiting; nothing starts twice.", why, tool)
}

// await gives the job in one of a session's slots once it is done, and frees the
// slot. It gives nil if the bridge's patience ends first.
func (b *bridge) await(ctx context.Context, s *session, slot **job, call string, work func(context.Context) (string, error)) (*job, error) {
	j, err := s.join(slot, call, work)
	if err != nil {
		return nil, err
	}
	select {
	case <-j.done:
		s.mu.Lock()
		defer s.mu.Unlock()
		if *slot == j {
			*slot = nil
		}
		return j, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(b.Patience):
		return nil, nil
	}
}

func (s *session) join(slot **job, call string, work func(context.Context) (string, error)) (*job, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j := *slot; j != nil {
		if j.call != call {
			return nil, fmt.Errorf("%s has not given its result yet: call it again first", j.call)
		}
		return j, nil
	}
	ctx, cancel := context.WithCancel(s.life)
	j := &job{call: call, cancel: cancel, done: make(chan struct{})}
	*slot = j
	go func() {
		defer close(j.done)
		defer cancel()
		j.text, j.err = work(ctx)
	}()
	return j, nil
}

// place says where the session's changeset waits.
func (b *bridge) place(ctx context.Context, s *session) string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	queue, _ := b.Client.Queue(ctx, s.codebase) // with no answer, the last line holds
	changeset := s.changeset
	if i := slices.IndexFunc(queue.GetMerges(), func(m *agentmeshv1.QueuedMerge) bool { return m.ChangesetId == changeset }); i >= 0 {
		return fmt.Sprintf("it is number %d of %d in the landing queue, %s (%s)", i+1, len(queue.Merges), queue.Merges[i].Stage, queue.Merges[i].Reason)
	}
	for _, run := range queue.GetRuns() {
		if run.ChangesetId == changeset && run.Place > 0 {
			return fmt.Sprintf("it is number %d in line for the gates", run.Place)
		}
	}
	return "the gates are running"
}
