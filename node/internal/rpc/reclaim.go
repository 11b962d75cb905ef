package rpc

import (
	"context"

	"github.com/agentmesh/agentmesh/node/internal/reclaim"
	"github.com/agentmesh/agentmesh/node/internal/state"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func (s clusterService) CollectGarbage(ctx context.Context, _ *agentmeshv1.CollectGarbageRequest) (*agentmeshv1.CollectGarbageResponse, error) {
	records, nodes, err := s.Reclaimer.Collect(ctx)
	return &agentmeshv1.CollectGarbageResponse{Records: uint64(records), Nodes: erasuresOf(nodes)}, err
}

func (s clusterService) Purge(ctx context.Context, req *agentmeshv1.PurgeRequest) (*agentmeshv1.PurgeResponse, error) {
	request := reclaim.Request{Codebase: req.Codebase, Identity: principalOf(ctx).Identity, Whole: req.WholeCodebase}
	for _, path := range req.Paths {
		request.Paths = append(request.Paths, string(path))
	}
	purged, err := s.Reclaimer.Purge(ctx, request)
	if err != nil {
		return nil, err
	}
	reply := &agentmeshv1.PurgeResponse{
		Codebase: purged.Codebase.Name, Paths: purged.GetPaths(), Copies: purged.GetCopies(), Upstream: purged.Codebase.Upstream.GetUrl(), Nodes: erasuresOf(purged.Nodes),
	}
	if first := purged.GetFirstVersion(); first != 0 {
		reply.FirstVersion = state.VersionName(first)
	}
	return reply, nil
}

func erasuresOf(nodes []reclaim.Erased) (erasures []*agentmeshv1.NodeErasure) {
	for _, node := range nodes {
		erasures = append(erasures, &agentmeshv1.NodeErasure{
			NodeId: node.NodeID, BytesBefore: uint64(max(0, node.Before)), BytesAfter: uint64(max(0, node.After)), Away: node.Away, Failure: text(node.Failure, maxMessageText),
		})
	}
	return erasures
}
