package rpc

import (
	"context"
	"time"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type queueService struct {
	agentmeshv1.UnimplementedQueueServiceServer
	*Server
}

func (s queueService) GetQueue(ctx context.Context, req *agentmeshv1.GetQueueRequest) (*agentmeshv1.GetQueueResponse, error) {
	codebase, err := s.Store.FindCodebase(req.Codebase)
	if err != nil {
		return nil, err
	}
	status, err := s.Sessions.Queue.Status(ctx, codebase.Name)
	if err != nil {
		return nil, err
	}
	reply := &agentmeshv1.GetQueueResponse{
		Codebase:      codebase.Name,
		TotalRuns:     uint64(status.Counts.Runs),
		TotalRejected: uint64(status.Counts.Rejected),
		TotalFlakes:   uint64(status.Counts.Flakes),
	}
	for _, entry := range status.Entries {
		changeset, err := s.Store.Changeset(codebase.Name, entry.Changeset)
		if err != nil {
			return nil, err
		}
		reply.Merges = append(reply.Merges, &agentmeshv1.QueuedMerge{
			ChangesetId: entry.Changeset, Agent: changeset.GetAgent(), Intent: changeset.GetIntent(),
			Stage: string(entry.Stage), Reason: entry.Reason, WaitedMs: uint64(max(0, time.Since(entry.Since).Milliseconds())),
		})
	}
	for _, load := range s.Sessions.Gates.Loads(ctx) {
		for _, run := range load.Runs {
			if run.Codebase != codebase.Name {
				continue
			}
			changeset, err := s.Store.Changeset(codebase.Name, run.Changeset)
			if err != nil {
				return nil, err
			}
			reply.Runs = append(reply.Runs, &agentmeshv1.GateRun{
				NodeId: load.NodeID, ChangesetId: run.Changeset, Agent: changeset.GetAgent(), Place: uint32(run.Place),
			})
		}
	}
	return reply, nil
}
