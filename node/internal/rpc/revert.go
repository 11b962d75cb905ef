package rpc

import (
	"context"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/undo"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func landingsOf(agent, since string) (filter state.Landings, err error) {
	if filter.Agent = agent; since != "" {
		if filter.Since, err = time.Parse(time.RFC3339, since); err != nil {
			return filter, fault.New(fault.Invalid, "%.80q is not a time in RFC 3339, such as 2026-03-01T14:00:00Z", since)
		}
	}
	return filter, nil
}

func (s sessionService) Revert(ctx context.Context, req *agentmeshv1.RevertRequest) (*agentmeshv1.RevertResponse, error) {
	filter, err := landingsOf(req.Agent, req.Since)
	if err != nil {
		return nil, err
	}
	revert := s.Sessions.Revert
	if req.DryRun {
		revert = s.Sessions.PreviewRevert
	}
	result, err := revert(ctx, req.SessionId, undo.Request{Versions: req.Version, Landings: filter})
	if err != nil {
		return nil, err
	}
	describe := func(v *record.Version) (info *agentmeshv1.VersionInfo) {
		if v != nil && err == nil {
			info, _, err = activityService{Server: s.Server}.describeVersion(result.Codebase, v)
		}
		return info
	}
	reply := &agentmeshv1.RevertResponse{Conflicts: symbolConflicts(result.Conflicts)}
	for _, l := range result.Landings {
		reply.Landings = append(reply.Landings, &agentmeshv1.RevertedLanding{Info: describe(l.Version), Skipped: l.Skipped})
	}
	for _, d := range result.Dependents {
		reply.Dependents = append(reply.Dependents, &agentmeshv1.DependentWork{Info: describe(d.By), Path: clean(d.Path), Symbol: clean(d.Symbol), Reason: clean(d.Reason)})
	}
	if err == nil && req.DryRun && len(result.Dependents) == 0 {
		reply.Patch, reply.PatchTruncated, err = patchBetween(ctx, result.From, result.Tree)
	}
	return reply, err
}
