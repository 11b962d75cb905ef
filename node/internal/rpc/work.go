package rpc

import (
	"context"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/state/record"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type workService struct {
	agentmeshv1.UnimplementedWorkServiceServer
	*Server
}

func (s workService) CreateWork(ctx context.Context, req *agentmeshv1.CreateWorkRequest) (*agentmeshv1.Work, error) {
	limits, err := limitsFrom(req.Limits)
	if err != nil {
		return nil, err
	}
	return s.onWork(ctx, req.Codebase, func(codebase string) (*record.Work, error) {
		return s.overseer().CreateWork(ctx, codebase, callerOf(principalOf(ctx)), oversight.WorkSpec{
			Title:           req.Title,
			Link:            req.Link,
			Paths:           req.Paths,
			Symbols:         req.Symbols,
			AgentMode:       req.AgentMode,
			EvidenceProfile: req.EvidenceProfile,
			NeedsLink:       req.NeedsLink,
			NeedsReadiness:  req.NeedsReadiness,
			Body:            req.Body,
			After:           req.After,
			Priority:        req.Priority,
			Needs:           req.Needs,
			Parent:          req.Parent,
			Limits:          limits,
		})
	})
}

func (s workService) ListWork(ctx context.Context, req *agentmeshv1.ListWorkRequest) (*agentmeshv1.ListWorkResponse, error) {
	codebase, err := s.currentCodebase(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	items, err := s.Store.WorkItems(codebase)
	if err != nil {
		return nil, err
	}
	items = slices.DeleteFunc(items, func(work *record.Work) bool { return work.ClosedBy != "" && !req.All })
	listed, err := s.describeWork(codebase, latestAttempt, items...)
	trimBodies(listed)
	return &agentmeshv1.ListWorkResponse{Items: listed}, err
}

func (s workService) AuthorizeWork(ctx context.Context, req *agentmeshv1.AuthorizeWorkRequest) (*agentmeshv1.Work, error) {
	return s.advance(ctx, req.Codebase, oversight.Advance{Work: req.Id, Step: record.WorkStep_WORK_STEP_AUTHORIZE, Link: req.Link})
}

func (s workService) AcceptWork(ctx context.Context, req *agentmeshv1.AcceptWorkRequest) (*agentmeshv1.Work, error) {
	return s.advance(ctx, req.Codebase, oversight.Advance{Work: req.Id, Step: record.WorkStep_WORK_STEP_ACCEPT, Receipt: req.Receipt})
}

func (s workService) CloseWork(ctx context.Context, req *agentmeshv1.CloseWorkRequest) (*agentmeshv1.Work, error) {
	return s.advance(ctx, req.Codebase, oversight.Advance{Work: req.Id, Step: record.WorkStep_WORK_STEP_CLOSE, Receipt: req.Receipt})
}

func (s workService) advance(ctx context.Context, name string, step oversight.Advance) (*agentmeshv1.Work, error) {
	return s.onWork(ctx, name, func(codebase string) (*record.Work, error) {
		return s.overseer().AdvanceWork(ctx, codebase, callerOf(principalOf(ctx)), step)
	})
}

func (s *Server) onWork(ctx context.Context, name string, act func(codebase string) (*record.Work, error)) (*agentmeshv1.Work, error) {
	codebase, err := s.currentCodebase(ctx, name)
	if err != nil {
		return nil, err
	}
	work, err := act(codebase)
	if err != nil {
		return nil, err
	}
	return s.describeOne(codebase, work)
}
