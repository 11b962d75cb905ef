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
	tool   string
	cancel context.CancelFunc
	done   chan struct{}
	// These are set before done closes.
	text string
	err  error
	// collected is guarded by the session's lock.
	collected bool
}

// landed reports that the job was a merge, and that the agent has heard of it.
func (j *job) landed() bool { return j.collected && j.err == nil && j.tool != "dk_verify" }

// dropJob forgets a job that an edit has made pointless. A landing that is under
// way still goes through.
func (s *session) dropJob() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.job != nil {
		s.job.cancel()
		s.job = nil
	}
}

// await runs work as a tool's job, or rejoins the one that is running.
func (b *bridge) await(ctx context.Context, s *session, tool string, work func(context.Context) (string, error)) (string, error) {
	j, err := s.join(tool, work)
	if err != nil {
		return "", err
	}
	select {
	case <-j.done:
		s.mu.Lock()
		defer s.mu.Unlock()
		j.collected = true
		return j.text, j.err
	case <-ctx.Done():
		return "", ctx.Err()
	case <-time.After(b.Patience):
		return fmt.Sprintf("Not finished yet: %s. Call %s again to go on waiting; nothing starts twice.", b.place(ctx, s), tool), nil
	}
}

func (s *session) join(tool string, work func(context.Context) (string, error)) (*job, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j := s.job; j != nil && !j.collected {
		if j.tool != tool {
			return nil, fmt.Errorf("%s has not given its result yet: call it again first", j.tool)
		}
		return j, nil
	}
	ctx, cancel := context.WithCancel(s.life)
	j := &job{tool: tool, cancel: cancel, done: make(chan struct{})}
	s.job = j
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
	changeset := s.Info.ChangesetId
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
