package rpc

import (
	"context"

	"github.com/agentmesh/agentmesh/node/internal/state/record"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type gatesService struct {
	agentmeshv1.UnimplementedGatesServiceServer
	*Server
}

func (s gatesService) GetGateLog(ctx context.Context, req *agentmeshv1.GetGateLogRequest) (*agentmeshv1.GetGateLogResponse, error) {
	codebases, err := s.namedOrAll(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, codebase := range codebases {
		names = append(names, codebase.Name)
	}
	log, err := s.Logs.Read(ctx, names, req.Id)
	return &agentmeshv1.GetGateLogResponse{Text: log}, err
}

// namedOrAll relies on confine, after which only a token for all codebases can have named none.
func (s gatesService) namedOrAll(ctx context.Context, name string) ([]*record.Codebase, error) {
	if name == "" {
		return s.Store.Codebases()
	}
	codebase, err := s.Sessions.Codebase(ctx, name)
	return []*record.Codebase{codebase}, err
}
