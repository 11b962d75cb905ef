package rpc

import agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"

type planService struct {
	agentmeshv1.UnimplementedPlanServiceServer
	*Server
}
