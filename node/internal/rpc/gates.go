package rpc

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc"

	"github.com/agentmesh/agentmesh/node/internal/preflight"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/verify"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type gatesService struct {
	agentmeshv1.UnimplementedGatesServiceServer
	*Server
}

func (s gatesService) GetGates(ctx context.Context, req *agentmeshv1.GetGatesRequest) (*agentmeshv1.GetGatesResponse, error) {
	codebase, err := s.Sessions.Codebase(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	head, err := s.Preflight.Head(codebase.Name)
	if err != nil {
		return nil, err
	}
	reply := &agentmeshv1.GetGatesResponse{
		Codebase:           head.Codebase,
		Version:            state.VersionName(head.Version),
		EvidenceProfile:    string(head.Profile),
		Setup:              listedGates(head.Setup),
		Gates:              listedGates(head.Gates),
		Problems:           cleanAll(head.Problems),
		Policy:             clean(head.Policy()),
		Trying:             head.Trying,
		LastResultOutdated: head.Outdated(),
	}
	if head.Last != nil {
		reply.LastResult = gatesResult(*head.Last)
	}
	return reply, nil
}

func listedGates(listed []verify.Listed) (gates []*agentmeshv1.ListedGate) {
	for _, l := range listed {
		gates = append(gates, &agentmeshv1.ListedGate{
			Name: clean(l.Name), Run: clean(l.Run), From: clean(l.From), Required: l.Required, Network: l.Network, TimeoutMs: milliseconds(l.Timeout),
		})
	}
	return gates
}

func gatesResult(r preflight.Result) *agentmeshv1.GatesResult {
	return &agentmeshv1.GatesResult{
		Outcome: string(r.Outcome), Summary: clean(r.Summary), Detail: clean(r.Detail),
		Version: state.VersionName(r.Version), Time: r.Time.Format(time.RFC3339), TookMs: milliseconds(r.Took),
	}
}

func milliseconds(d time.Duration) uint32 { return uint32(min(d.Milliseconds(), math.MaxUint32)) }

func (s gatesService) RunGates(req *agentmeshv1.RunGatesRequest, stream grpc.ServerStreamingServer[agentmeshv1.RunGatesResponse]) error {
	codebase, err := s.Sessions.Codebase(stream.Context(), req.Codebase)
	if err != nil {
		return err
	}
	var order int32
	result, err := s.Preflight.Run(stream.Context(), codebase.Name, func(step verify.Step) {
		order++
		// A send fails only once the caller has gone, which also ends the context.
		_ = stream.Send(&agentmeshv1.RunGatesResponse{Event: &agentmeshv1.RunGatesResponse_Step{Step: stepResult(order, step)}})
	})
	if err != nil {
		return err
	}
	return stream.Send(&agentmeshv1.RunGatesResponse{Event: &agentmeshv1.RunGatesResponse_Result{Result: gatesResult(result)}})
}

func (s gatesService) GetGateLog(ctx context.Context, req *agentmeshv1.GetGateLogRequest) (*agentmeshv1.GetGateLogResponse, error) {
	codebases, err := s.namedOrAll(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	log, err := s.Logs.Read(ctx, codebases, req.Id)
	return &agentmeshv1.GetGateLogResponse{Text: log}, err
}

// namedOrAll relies on confine, after which only a token for all codebases can have named none.
func (s *Server) namedOrAll(ctx context.Context, name string) (names []string, err error) {
	if name != "" {
		codebase, err := s.Sessions.Codebase(ctx, name)
		return []string{codebase.GetName()}, err
	}
	codebases, err := s.Store.Codebases()
	for _, codebase := range codebases {
		names = append(names, codebase.Name)
	}
	return names, err
}
