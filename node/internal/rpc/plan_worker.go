package rpc

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/plan"
	"github.com/agentmesh/agentmesh/node/internal/state"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// planGap lets one status stand for a burst of changes.
const planGap = 50 * time.Millisecond

func (s planService) ClaimWork(ctx context.Context, req *agentmeshv1.ClaimWorkRequest) (*agentmeshv1.ClaimWorkResponse, error) {
	limits, err := limitsFrom(req.DefaultLimits)
	if err != nil {
		return nil, err
	}
	codebase, err := s.currentCodebase(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	// A wait must not hold up the node's stop.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	worker := plan.Worker{By: callerOf(principalOf(ctx)), Agent: req.Agent, Capabilities: req.Capabilities, Limits: limits, UntilIdle: req.UntilIdle}
	claim, err := s.Plan.Claim(ctx, codebase, worker)
	if err != nil {
		return nil, err
	}
	reply := &agentmeshv1.ClaimWorkResponse{}
	if claim != nil {
		if reply.Claim, err = s.describeClaim(codebase, claim); err != nil {
			return nil, err
		}
	}
	reply.Status, err = s.planStatus(codebase)
	return reply, err
}

func (s planService) describeClaim(codebase string, claim *plan.Claim) (*agentmeshv1.Claim, error) {
	work, err := s.Store.Work(codebase, claim.Work)
	if err != nil {
		return nil, err
	}
	lineage, err := s.Store.Items(codebase).Lineage(work)
	if err != nil {
		return nil, err
	}
	items, err := s.describeWork(codebase, allAttempts, lineage...)
	if err != nil {
		return nil, err
	}
	return &agentmeshv1.Claim{
		Work: items[0], Parents: items[1:], Attempt: claim.Attempt, Token: claim.Secret,
		RenewMillis: uint32(plan.RenewEvery.Milliseconds()), CostLeft: dollarsLeft(state.CostLeft(lineage)),
	}, nil
}

func dollarsLeft(cost int64, limited bool) *float64 {
	if !limited {
		return nil
	}
	return new(dollars(cost))
}

// leaseOf needs no round trip to the leader on the node that gave the claim.
func (s planService) leaseOf(ctx context.Context, name, work string, attempt uint32) (plan.Lease, error) {
	if _, err := s.Store.Attempt(name, work, attempt); err == nil {
		return plan.Lease{Codebase: name, Work: work, Attempt: attempt}, nil
	}
	codebase, err := s.currentCodebase(ctx, name)
	return plan.Lease{Codebase: codebase, Work: work, Attempt: attempt}, err
}

func (s planService) RenewLease(ctx context.Context, req *agentmeshv1.RenewLeaseRequest) (*agentmeshv1.RenewLeaseResponse, error) {
	lease, err := s.leaseOf(ctx, req.Codebase, req.WorkId, req.Attempt)
	if err != nil {
		return nil, err
	}
	if err := s.Plan.Renew(ctx, lease, callerOf(principalOf(ctx)), progressFrom(req.Progress)); err != nil {
		return nil, err
	}
	work, err := s.Store.Work(lease.Codebase, lease.Work)
	if err != nil {
		return nil, err
	}
	lineage, err := s.Store.Items(lease.Codebase).Lineage(work)
	if err != nil {
		return nil, err
	}
	pause, err := s.Store.Pause()
	reply := &agentmeshv1.RenewLeaseResponse{CostLeft: dollarsLeft(state.CostLeft(lineage)), Paused: pause != nil}
	if len(work.Landings) > 0 {
		reply.Landed = state.VersionName(work.Landings[0])
	}
	return reply, err
}

func (s planService) ReleaseWork(ctx context.Context, req *agentmeshv1.ReleaseWorkRequest) (*agentmeshv1.Work, error) {
	lease, err := s.leaseOf(ctx, req.Codebase, req.WorkId, req.Attempt)
	if err != nil {
		return nil, err
	}
	release := plan.Release{Outcome: req.Outcome, Reason: req.Reason, Progress: progressFrom(req.Progress), Patch: req.Patch}
	if err := s.Plan.Release(ctx, lease, callerOf(principalOf(ctx)), release); err != nil {
		return nil, err
	}
	work, err := s.Store.Work(lease.Codebase, lease.Work)
	if err != nil {
		return nil, err
	}
	return s.describeOne(lease.Codebase, work)
}

func (s planService) AppendTranscript(ctx context.Context, req *agentmeshv1.AppendTranscriptRequest) (*agentmeshv1.AppendTranscriptResponse, error) {
	lease, err := s.leaseOf(ctx, req.Codebase, req.WorkId, req.Attempt)
	if err != nil {
		return nil, err
	}
	return &agentmeshv1.AppendTranscriptResponse{}, s.Plan.AppendTranscript(lease, callerOf(principalOf(ctx)), req.Text)
}

func (s planService) WatchPlan(req *agentmeshv1.WatchPlanRequest, stream grpc.ServerStreamingServer[agentmeshv1.PlanStatus]) error {
	ctx := stream.Context()
	codebase, err := s.currentCodebase(ctx, req.Codebase)
	if err != nil {
		return err
	}
	for told := (*agentmeshv1.PlanStatus)(nil); ctx.Err() == nil; {
		changed := s.Store.Changed()
		status, err := s.planStatus(codebase)
		if err != nil {
			return err
		}
		if !proto.Equal(status, told) {
			if err := stream.Send(status); err != nil {
				return err
			}
			told = status
		}
		time.Sleep(planGap)
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (s planService) planStatus(codebase string) (*agentmeshv1.PlanStatus, error) {
	status, err := s.Plan.Status(codebase)
	count := func(stage state.Stage) uint32 { return uint32(status.Counts[stage]) }
	return &agentmeshv1.PlanStatus{
		Pause: pauseOf(status.Pause), Leases: status.Leases,
		Ready: count(state.StageReady), Blocked: count(state.StageBlocked), Working: count(state.StageWorking),
		Waiting: count(state.StageWaiting), Landed: count(state.StageLanded), Cancelled: count(state.StageCancelled),
	}, err
}
