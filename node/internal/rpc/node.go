package rpc

import (
	"context"
	"encoding/hex"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/admin"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type nodeService struct {
	agentmeshv1.UnimplementedNodeServiceServer
	*Server
}

func (s nodeService) Status(ctx context.Context, _ *agentmeshv1.StatusRequest) (*agentmeshv1.StatusResponse, error) {
	cluster, err := s.Store.Cluster()
	if err != nil {
		return nil, err
	}
	version, err := s.Store.ClusterVersion()
	if err != nil {
		return nil, err
	}
	members := s.Cluster.Members()
	reply := &agentmeshv1.StatusResponse{
		NodeId:           s.NodeID,
		ClusterId:        cluster.GetId(),
		LeaderId:         s.Raft.LeaderID(),
		AppliedIndex:     s.Store.AppliedIndex(),
		FailureTolerance: uint32(max(0, admin.Tolerance(members))),

		ClusterVersion:       version,
		NewestClusterVersion: state.NewestClusterVersion,
	}
	for _, m := range members {
		reply.Members = append(reply.Members, &agentmeshv1.MemberStatus{NodeId: m.ID, Role: string(m.Role), Reachable: m.Reachable, Address: m.Addr})
	}
	codebases, err := s.Store.Codebases()
	for _, codebase := range codebases {
		if principalOf(ctx).Sees(codebase.Name) {
			reply.Codebases = append(reply.Codebases, codebaseStatus(codebase))
		}
	}
	return reply, err
}

func codebaseStatus(c *record.Codebase) *agentmeshv1.CodebaseStatus {
	return &agentmeshv1.CodebaseStatus{
		Name:        c.Name,
		Version:     state.VersionName(c.Version),
		Commit:      gitobj.HashFrom(c.Commit).String(),
		Files:       c.Files,
		Symbols:     c.Symbols,
		GraphDigest: hex.EncodeToString(c.GraphDigest),
	}
}

func (s nodeService) Invite(ctx context.Context, req *agentmeshv1.InviteRequest) (*agentmeshv1.InviteResponse, error) {
	invite, err := s.Cluster.Invite(ctx, req.Guest, time.Duration(req.TtlSeconds)*time.Second)
	if err != nil {
		return nil, err
	}
	return &agentmeshv1.InviteResponse{Invite: invite}, nil
}
