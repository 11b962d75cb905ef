package rpc

import (
	"context"
	"maps"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// agentService serves dkod.v1.
type agentService struct {
	dkodv1.UnimplementedAgentServiceServer
	*Server
}

func (s agentService) Connect(ctx context.Context, req *dkodv1.ConnectRequest) (*dkodv1.ConnectResponse, error) {
	connected, err := s.Sessions.Connect(ctx, session.Connection{
		Caller:   callerOf(principalOf(ctx)),
		Codebase: req.Codebase,
		Agent:    req.AgentName,
		AgentID:  req.AgentId,
		Intent:   req.Intent,
		Base:     req.WorkspaceConfig.GetBaseCommit(),
		Resume:   req.WorkspaceConfig.GetResumeSessionId(),
	})
	if err != nil {
		return nil, err
	}
	concurrency := &dkodv1.WorkspaceConcurrencyInfo{ActiveSessions: uint32(connected.Active)}
	for _, other := range connected.Others {
		concurrency.OtherSessions = append(concurrency.OtherSessions,
			&dkodv1.ActiveSessionSummary{AgentId: other.Agent, Intent: other.Intent, ActiveFiles: cleanAll(other.Files)})
	}
	codebase := connected.Codebase
	return &dkodv1.ConnectResponse{
		SessionId:       connected.ID,
		CodebaseVersion: state.VersionName(connected.Version),
		ChangesetId:     connected.Changeset,
		WorkspaceId:     connected.Workspace,
		Concurrency:     concurrency,
		Summary: &dkodv1.CodebaseSummary{
			Languages:    slices.Sorted(maps.Keys(codebase.Languages)),
			TotalSymbols: codebase.Symbols,
			TotalFiles:   codebase.Files,
		},
	}, nil
}

func (s agentService) GetSessionStatus(_ context.Context, req *dkodv1.SessionStatusRequest) (*dkodv1.SessionStatusResponse, error) {
	const maxSymbols = 10_000
	status, err := s.Sessions.Status(req.SessionId)
	if err != nil {
		return nil, err
	}
	return &dkodv1.SessionStatusResponse{
		SessionId:           req.SessionId,
		BaseCommit:          status.BaseCommit.String(),
		FilesModified:       cleanAll(status.Files),
		SymbolsModified:     cleanAll(status.Symbols[:min(len(status.Symbols), maxSymbols)]),
		OverlaySizeBytes:    status.OverlayBytes,
		ActiveOtherSessions: uint32(status.OtherSessions),
	}, nil
}

func (s agentService) Close(ctx context.Context, req *dkodv1.CloseRequest) (*dkodv1.CloseResponse, error) {
	if err := s.Sessions.Close(ctx, req.SessionId); err != nil {
		return nil, err
	}
	return &dkodv1.CloseResponse{Success: true, Message: "The session is closed", SessionId: req.SessionId}, nil
}

func (s agentService) Abandon(ctx context.Context, req *dkodv1.AbandonRequest) (*dkodv1.AbandonResponse, error) {
	var by *session.Caller
	if token := bearerToken(ctx); token != "" {
		principal, err := s.Authority.Authenticate(ctx, token)
		if err != nil {
			return nil, err
		}
		by = new(callerOf(principal))
		by.Operator = by.Operator && !principal.Scoped()
	}
	abandoned, err := s.Sessions.Abandon(ctx, req.SessionId, by)
	if err != nil {
		return nil, err
	}
	return &dkodv1.AbandonResponse{Success: true, ChangesetId: abandoned.Changeset, AbandonedReason: abandoned.Reason}, nil
}
