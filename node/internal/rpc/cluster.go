package rpc

import (
	"context"
	"errors"
	"slices"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/scrub"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type clusterService struct {
	agentmeshv1.UnimplementedClusterServiceServer
	*Server
}

func (s clusterService) RemoveMember(ctx context.Context, req *agentmeshv1.RemoveMemberRequest) (*agentmeshv1.RemoveMemberResponse, error) {
	member, err := s.Cluster.Find(req.Node)
	if err != nil {
		return nil, err
	}
	if member.ID == s.NodeID {
		_, err = s.Leave(ctx, &agentmeshv1.LeaveRequest{})
	} else {
		err = s.Cluster.Remove(ctx, member.ID)
	}
	return &agentmeshv1.RemoveMemberResponse{NodeId: member.ID}, err
}

func (s clusterService) Leave(ctx context.Context, req *agentmeshv1.LeaveRequest) (*agentmeshv1.LeaveResponse, error) {
	if busy := s.Sessions.WithEdits(); busy > 0 && !req.DiscardSessions {
		return nil, fault.New(fault.Precondition,
			"that would lose work: edits that have not landed are held in %d of this node's sessions. "+
				"Land or abandon them, or run `agentmesh leave --discard-sessions`", busy)
	}
	return &agentmeshv1.LeaveResponse{}, s.Cluster.Leave(ctx)
}

func (s clusterService) TransferLeader(ctx context.Context, req *agentmeshv1.TransferLeaderRequest) (*agentmeshv1.TransferLeaderResponse, error) {
	var wanted string
	if req.Node != "" {
		member, err := s.Cluster.Find(req.Node)
		if err != nil {
			return nil, err
		}
		wanted = member.ID
	}
	leader, err := s.Cluster.TransferLeadership(ctx, wanted)
	return &agentmeshv1.TransferLeaderResponse{LeaderId: leader}, err
}

func (s clusterService) Backup(_ *agentmeshv1.BackupRequest, stream agentmeshv1.ClusterService_BackupServer) error {
	if err := s.Scrubber.RequireSoundState(stream.Context()); err != nil {
		return err
	}
	current, err := s.Cluster.Backup(stream.Context(), backupWriter{stream})
	if err != nil {
		return err
	}
	return stream.Send(&agentmeshv1.BackupResponse{Unconfirmed: !current})
}

type backupWriter struct {
	stream agentmeshv1.ClusterService_BackupServer
}

func (w backupWriter) Write(data []byte) (int, error) {
	const piece = 1 << 20 // within any client's default limit
	for part := range slices.Chunk(data, piece) {
		// gRPC may read a message after Send returns, and the caller reuses data.
		if err := w.stream.Send(&agentmeshv1.BackupResponse{Data: slices.Clone(part)}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (s clusterService) Check(ctx context.Context, _ *agentmeshv1.CheckRequest) (*agentmeshv1.CheckResponse, error) {
	pass, err := s.Scrubber.Now(ctx)
	if err != nil {
		return nil, err
	}
	reply := CheckOf(pass)
	switch c, err := s.Raft.Compare(ctx); {
	case err == nil:
		reply.Comparison = &agentmeshv1.StateComparison{Index: c.Index, Digests: c.Digests, Agreed: c.Agreed}
	case errors.Is(err, consensus.ErrDiverged):
		// The node is stopping, and has no comparison to show but its own part in it.
		reply.Diverged, reply.NotCompared = true, err.Error()
	default:
		reply.NotCompared = err.Error()
	}
	return reply, nil
}

func (s clusterService) Diagnose(ctx context.Context, _ *agentmeshv1.DiagnoseRequest) (*agentmeshv1.DiagnoseResponse, error) {
	reply := &agentmeshv1.DiagnoseResponse{Findings: s.Config.Diagnose(ctx)}
	for _, finding := range reply.Findings {
		finding.Message, finding.NextStep = text(finding.Message, maxMessageText), text(finding.NextStep, maxMessageText)
	}
	return reply, nil
}

// CheckOf is the part of Check's reply that needs no running node.
func CheckOf(pass scrub.Pass) *agentmeshv1.CheckResponse {
	reply := &agentmeshv1.CheckResponse{}
	for _, f := range pass.Findings {
		store := &agentmeshv1.StoreCheck{Name: f.Store, Bytes: f.Bytes, Mended: f.Mended}
		if f.Damage != nil {
			store.Damage = text(f.Damage.Error(), maxMessageText)
		}
		if f.Unmended() {
			store.NextStep = scrub.WayOut(f.Store)
		}
		reply.Stores = append(reply.Stores, store)
	}
	for _, c := range pass.Codebases {
		codebase := &agentmeshv1.CodebaseCheck{Name: c.Codebase, Versions: c.Versions, Objects: c.Objects, Files: c.Files}
		for _, problem := range c.Problems {
			codebase.Problems = append(codebase.Problems, text(problem, maxMessageText))
		}
		reply.Codebases = append(reply.Codebases, codebase)
	}
	return reply
}
