package rpc

import (
	"context"
	"fmt"

	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream"
)

// pushAs pushes under the policy, and puts the push on record. The record is
// written first, so that no push can happen without one.
func (s *Server) pushAs(ctx context.Context, attempt oversight.Attempt, request upstream.PushRequest) (upstream.PushResult, error) {
	overseer := s.overseer()
	push := policy.Push{Branch: request.Branch, PullRequest: request.PullRequest}
	granted, err := overseer.GrantedVersion(attempt, push)
	if err != nil {
		return upstream.PushResult{}, err
	}
	if granted != 0 {
		request.Version = state.VersionName(granted)
	}
	if err := oversight.ScreenText("pull request", request.Title+"\n"+request.Body); err != nil {
		return upstream.PushResult{}, err
	}
	var outcome *record.Note
	note := func(action string, version uint64) *record.Note {
		return &record.Note{Entry: &record.AuditEntry{
			Action: action, Identity: attempt.By.Identity, Agent: attempt.Agent, ChangesetId: attempt.Changeset, Version: version, Detail: push.Subject(),
		}}
	}
	request.Allow = func(target upstream.PushTarget) error {
		ours, err := s.Store.CreatedBranch(target.Codebase, target.Branch)
		if err != nil {
			return err
		}
		attempt.Codebase, attempt.Version = target.Codebase, target.Version
		push.Branch, push.Default, push.Foreign = target.Branch, target.Default, target.Exists && !ours
		grants, err := overseer.AllowPush(ctx, attempt, push)
		if err != nil {
			return err
		}
		started := note("push_started", target.Version)
		if !target.Exists && attempt.Changeset != "" {
			started.CreatedBranch = target.Branch
		}
		outcome = note(state.AuditPushed, target.Version)
		outcome.Entry.Escalations = grants
		return overseer.Note(ctx, attempt.Codebase, started)
	}
	result, err := s.Upstream.Push(ctx, request)
	if err != nil || outcome == nil {
		return result, err
	}
	if err := overseer.Note(context.WithoutCancel(ctx), attempt.Codebase, outcome); err != nil {
		return result, fmt.Errorf("the branch is pushed, but the audit record has only the start of that: %w", err)
	}
	return result, nil
}
