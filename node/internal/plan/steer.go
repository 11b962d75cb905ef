package plan

import (
	"context"
	"errors"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// steerable finds an item for a reviewer, whose token must hold all that the item may change.
func (s *Service) steerable(codebase, id string, by oversight.Actor) (*record.Work, error) {
	token, err := s.token(by)
	if err != nil {
		return nil, err
	}
	work, err := s.Store.Work(codebase, id)
	if err != nil || len(token.Paths) == 0 {
		return work, err
	}
	if len(work.Paths)+len(work.Symbols) == 0 || len(policy.Work{Paths: token.Paths}.Outside(policy.Work{Paths: work.Paths, Symbols: work.Symbols})) > 0 {
		return nil, fault.New(fault.Denied, "the work item %s reaches beyond the token's paths: ask a reviewer whose token covers it", work.Id)
	}
	return work, nil
}

// Edit changes an item that has not landed.
func (s *Service) Edit(ctx context.Context, codebase string, by oversight.Actor, edit *record.EditWork) error {
	_, err := s.steerable(codebase, edit.WorkId, by)
	if err != nil {
		return err
	}
	var addErr, removeErr, needsErr error
	edit.AddAfter, addErr = oversight.CleanIDs(edit.AddAfter)
	edit.RemoveAfter, removeErr = oversight.CleanIDs(edit.RemoveAfter)
	if edit.Needs != nil {
		*edit.Needs, needsErr = oversight.CleanCapability(*edit.Needs)
	}
	if err := errors.Join(addErr, removeErr, needsErr, oversight.CheckBody(edit.GetBody())); err != nil {
		return err
	}
	for _, id := range edit.RemoveAfter {
		if _, err := s.Store.Work(codebase, id); err != nil {
			return err
		}
	}
	edit.Identity = by.Identity
	return s.do(ctx, codebase, &record.Command{Action: &record.Command_EditWork{EditWork: edit}})
}

// Retry has an item that waits for a person tried again.
func (s *Service) Retry(ctx context.Context, codebase string, by oversight.Actor, id, note string) error {
	work, err := s.steerable(codebase, id, by)
	if err != nil {
		return err
	}
	standing, err := s.Store.Items(codebase).Standing(work)
	if err = errors.Join(err, oversight.CheckText("note", note)); err != nil {
		return err
	}
	if standing.Stage != state.StageWaiting {
		return fault.New(fault.Precondition, "the work item %s is %s, and only one that waits for a person can be retried", work.Id, standing.Stage)
	}
	retry := &record.RetryWork{WorkId: work.Id, Identity: by.Identity, Note: note, Attempts: work.Attempts}
	return s.do(ctx, codebase, &record.Command{Action: &record.Command_RetryWork{RetryWork: retry}})
}

// Cancel closes an item that has not landed, and then its parts. Those count as cancelled from the first step on.
func (s *Service) Cancel(ctx context.Context, codebase string, by oversight.Actor, id string) error {
	work, err := s.steerable(codebase, id, by)
	if err != nil {
		return err
	}
	if err := s.cancel(ctx, codebase, by, work.Id); err != nil {
		return err
	}
	for queue := work.Parts; len(queue) > 0; queue = queue[1:] {
		part, err := s.Store.Work(codebase, queue[0])
		if err == nil && !state.Landed(part) && len(part.Landings) == 0 {
			err = s.cancel(ctx, codebase, by, part.Id)
		}
		if err != nil {
			return err
		}
		queue = append(queue, part.Parts...)
	}
	return nil
}

func (s *Service) cancel(ctx context.Context, codebase string, by oversight.Actor, id string) error {
	return s.do(ctx, codebase, &record.Command{Action: &record.Command_CancelWork{CancelWork: &record.CancelWork{WorkId: id, Identity: by.Identity}}})
}

// SetPaused stops the agents of every codebase, or lets them go on.
func (s *Service) SetPaused(ctx context.Context, by oversight.Actor, paused bool, reason string) error {
	token, err := s.token(by)
	if err = errors.Join(err, oversight.CheckText("reason", reason)); err != nil {
		return err
	}
	if len(token.Paths) > 0 {
		return fault.New(fault.Denied, "this is about all agents, and the token covers only some paths: use one without a scope")
	}
	pause := &record.SetPause{Paused: paused, Identity: by.Identity, Reason: reason}
	return s.do(ctx, "", &record.Command{Action: &record.Command_SetPause{SetPause: pause}})
}
