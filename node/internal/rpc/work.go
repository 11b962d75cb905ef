package rpc

import (
	"context"

	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type workService struct {
	agentmeshv1.UnimplementedWorkServiceServer
	*Server
}

func (s workService) CreateWork(ctx context.Context, req *agentmeshv1.CreateWorkRequest) (*agentmeshv1.Work, error) {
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
		})
	})
}

func (s workService) ListWork(ctx context.Context, req *agentmeshv1.ListWorkRequest) (*agentmeshv1.ListWorkResponse, error) {
	codebase, err := s.currentCodebase(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	rules, _, err := s.overseer().HeadRules(codebase)
	if err != nil {
		return nil, err
	}
	items, err := s.Store.WorkItems(codebase)
	reply := &agentmeshv1.ListWorkResponse{}
	for _, work := range items {
		if work.ClosedBy != "" && !req.All {
			continue
		}
		item, err := workOf(codebase, rules, work)
		if err != nil {
			return nil, err
		}
		reply.Items = append(reply.Items, item)
	}
	return reply, err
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

func (s workService) onWork(ctx context.Context, name string, act func(codebase string) (*record.Work, error)) (*agentmeshv1.Work, error) {
	codebase, err := s.currentCodebase(ctx, name)
	if err != nil {
		return nil, err
	}
	work, err := act(codebase)
	if err != nil {
		return nil, err
	}
	rules, _, err := s.overseer().HeadRules(codebase)
	if err != nil {
		return nil, err
	}
	return workOf(codebase, rules, work)
}

func workOf(codebase string, rules oversight.Rules, work *record.Work) (*agentmeshv1.Work, error) {
	receipt, err := oversight.WorkReceipt(rules, work)
	item := &agentmeshv1.Work{
		Id:              work.Id,
		Codebase:        codebase,
		State:           workState(work),
		Title:           work.Title,
		Paths:           work.Paths,
		Symbols:         work.Symbols,
		AgentMode:       work.AgentMode,
		EvidenceProfile: work.EvidenceProfile,
		Link:            work.Link,
		NeedsLink:       work.NeedsLink,
		NeedsReadiness:  work.NeedsReadiness,
		AuthorizedBy:    work.AuthorizedBy,
		CreatedBy:       work.CreatedBy,
		CreatedAt:       timestamp(work.CreatedAt),
		AcceptedBy:      work.AcceptedBy,
		ClosedBy:        work.ClosedBy,
		Receipt:         receipt,
	}
	for _, number := range work.Landings {
		item.Landings = append(item.Landings, state.VersionName(number))
	}
	return item, err
}

func workState(work *record.Work) string {
	switch {
	case work.ClosedBy != "":
		return "closed"
	case work.AcceptedBy != "":
		return "accepted"
	case len(work.Changesets) > 0:
		return "selected"
	}
	return "open"
}
