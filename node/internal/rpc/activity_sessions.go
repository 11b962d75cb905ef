package rpc

import (
	"context"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/crew"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func (s activityService) ListSessions(ctx context.Context, req *agentmeshv1.ListSessionsRequest) (*agentmeshv1.ListSessionsResponse, error) {
	const mostSessions, mostOverlaps = 1000, 200
	codebase, err := s.Sessions.Codebase(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	members, err := s.Crew.List(ctx, codebase.Name)
	if err != nil {
		return nil, err
	}
	overlaps := crew.Overlaps(members)
	reply := &agentmeshv1.ListSessionsResponse{Total: uint32(len(members)), TotalOverlaps: uint32(len(overlaps)), States: map[string]uint32{}}
	for i, m := range members {
		if reply.States[string(m.State)]++; i < mostSessions {
			reply.Sessions = append(reply.Sessions, sessionInfo(m))
		}
	}
	for _, o := range overlaps[:min(len(overlaps), mostOverlaps)] {
		reply.Overlaps = append(reply.Overlaps, overlapInfo(o))
	}
	return reply, nil
}

func sessionInfo(m crew.Member) *agentmeshv1.SessionInfo {
	const mostSymbols = 100
	changing := m.Changing()
	return &agentmeshv1.SessionInfo{
		Alias: m.Alias, Agent: m.Agent, Intent: m.Intent, NodeId: m.Node, Changing: cleanAll(changing[:min(len(changing), mostSymbols)]),
		State: string(m.State), Detail: clean(m.Detail), LastActive: m.Active.UTC().Format(time.RFC3339),
		ChangesetId: m.Changeset, Log: m.Log, Escalation: m.Escalation,
	}
}

func overlapInfo(o crew.Overlap) *agentmeshv1.Overlap {
	const mostSides, maxIntent = 10, 500
	info := &agentmeshv1.Overlap{Symbol: clean(o.Symbol), Conflict: o.Conflict, TotalSides: uint32(len(o.Sides))}
	for _, side := range o.Sides[:min(len(o.Sides), mostSides)] {
		info.Sides = append(info.Sides, &agentmeshv1.OverlapSide{Alias: side.Alias, Agent: clean(side.Agent), Intent: text(side.Intent, maxIntent), Landed: side.Landed})
	}
	return info
}
