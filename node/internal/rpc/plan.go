package rpc

import (
	"cmp"
	"context"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/plan"
	"github.com/agentmesh/agentmesh/node/internal/state/record"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// planService has a person's calls in this file, and a worker's in plan_worker.go.
type planService struct {
	agentmeshv1.UnimplementedPlanServiceServer
	*Server
}

// steer returns an item as a step leaves it.
func (s planService) steer(ctx context.Context, name, id string, step func(codebase string) error) (*agentmeshv1.Work, error) {
	return s.onWork(ctx, name, func(codebase string) (*record.Work, error) {
		if err := step(codebase); err != nil {
			return nil, err
		}
		return s.Store.Work(codebase, id)
	})
}

func (s planService) GetWork(ctx context.Context, req *agentmeshv1.GetWorkRequest) (*agentmeshv1.Work, error) {
	return s.steer(ctx, req.Codebase, req.Id, func(string) error { return nil })
}

func (s planService) EditWork(ctx context.Context, req *agentmeshv1.EditWorkRequest) (*agentmeshv1.Work, error) {
	edit := &record.EditWork{
		WorkId: req.Id, Body: req.Body, Priority: req.Priority, Needs: req.Needs, AddAfter: req.AddAfter, RemoveAfter: req.RemoveAfter, MaxAttempts: req.MaxAttempts,
	}
	if req.MaxCost != nil {
		cost, err := costFrom(*req.MaxCost)
		if err != nil {
			return nil, err
		}
		edit.MaxCost = &cost
	}
	return s.steer(ctx, req.Codebase, req.Id, func(codebase string) error { return s.Plan.Edit(ctx, codebase, callerOf(principalOf(ctx)), edit) })
}

func (s planService) RetryWork(ctx context.Context, req *agentmeshv1.RetryWorkRequest) (*agentmeshv1.Work, error) {
	return s.steer(ctx, req.Codebase, req.Id, func(codebase string) error {
		return s.Plan.Retry(ctx, codebase, callerOf(principalOf(ctx)), req.Id, req.Note)
	})
}

func (s planService) CancelWork(ctx context.Context, req *agentmeshv1.CancelWorkRequest) (*agentmeshv1.Work, error) {
	return s.steer(ctx, req.Codebase, req.Id, func(codebase string) error { return s.Plan.Cancel(ctx, codebase, callerOf(principalOf(ctx)), req.Id) })
}

func (s planService) SetPaused(ctx context.Context, req *agentmeshv1.SetPausedRequest) (*agentmeshv1.SetPausedResponse, error) {
	if err := s.Plan.SetPaused(ctx, callerOf(principalOf(ctx)), req.Paused, req.Reason); err != nil {
		return nil, err
	}
	pause, err := s.Store.Pause()
	return &agentmeshv1.SetPausedResponse{Pause: pauseOf(pause)}, err
}

func (s planService) ImportWork(ctx context.Context, req *agentmeshv1.ImportWorkRequest) (*agentmeshv1.ImportWorkResponse, error) {
	codebase, err := s.currentCodebase(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	imported, err := s.Plan.Import(ctx, codebase, callerOf(principalOf(ctx)), plan.Import{Checklist: req.Checklist, InOrder: req.InOrder, DryRun: req.DryRun})
	if err != nil {
		return nil, err
	}
	reply := &agentmeshv1.ImportWorkResponse{Existing: uint32(imported.Existing), Ticked: uint32(imported.Ticked)}
	reply.Created, err = s.describeAmong(codebase, imported.Items, latestAttempt, imported.Created...)
	return reply, err
}

func (s planService) GetBoard(ctx context.Context, req *agentmeshv1.GetBoardRequest) (*agentmeshv1.Board, error) {
	codebase, err := s.currentCodebase(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	board := &agentmeshv1.Board{}
	if board.Status, err = s.planStatus(codebase); err != nil {
		return nil, err
	}
	shown, err := s.Plan.Overview(codebase)
	if err != nil {
		return nil, err
	}
	board.Items, err = s.describeWork(codebase, latestAttempt, shown...)
	for _, item := range board.Items {
		item.Body = ""
	}
	return board, err
}

func (s planService) GetTranscript(ctx context.Context, req *agentmeshv1.GetTranscriptRequest) (*agentmeshv1.Transcript, error) {
	work, err := s.GetWork(ctx, &agentmeshv1.GetWorkRequest{Codebase: req.Codebase, Id: req.WorkId})
	if err != nil {
		return nil, err
	}
	if len(work.Attempts) == 0 {
		return nil, fault.New(fault.NotFound, "no agent has tried the work item %s yet: `agentmesh run` starts some", work.Id)
	}
	number := cmp.Or(req.Attempt, work.Attempts[len(work.Attempts)-1].Number)
	transcript, err := s.Plan.Transcript(ctx, plan.Lease{Codebase: work.Codebase, Work: work.Id, Attempt: number})
	return &agentmeshv1.Transcript{Attempt: number, Text: clean(string(transcript))}, err
}

func (s planService) GetPatch(ctx context.Context, req *agentmeshv1.GetPatchRequest) (*agentmeshv1.Patch, error) {
	work, err := s.GetWork(ctx, &agentmeshv1.GetWorkRequest{Codebase: req.Codebase, Id: req.WorkId})
	if err != nil {
		return nil, err
	}
	if caller := principalOf(ctx); caller.ForAttempt {
		token, err := s.Store.Token(caller.TokenHash)
		if err != nil {
			return nil, err
		}
		if token.GetWorkId() != work.Id {
			return nil, fault.New(fault.Denied, "an attempt's token reads only its own item's patches: ask a person for those of %s", work.Id)
		}
	}
	number := req.Attempt
	for _, attempt := range work.Attempts {
		if req.Attempt == 0 && attempt.HasPatch {
			number = attempt.Number
		}
	}
	if number == 0 {
		return nil, fault.New(fault.NotFound, "no attempt at %s has left a patch: `agentmesh items show %[1]s` names their folders", work.Id)
	}
	patch, err := s.Plan.Patch(ctx, plan.Lease{Codebase: work.Codebase, Work: work.Id, Attempt: number})
	return &agentmeshv1.Patch{Attempt: number, Patch: patch}, err
}

func pauseOf(pause *record.Pause) *agentmeshv1.Pause {
	if pause == nil {
		return nil
	}
	return &agentmeshv1.Pause{By: pause.Identity, At: timestamp(pause.Time), Reason: pause.Reason}
}
