package client

import (
	"context"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// Queue tells which merges wait for gates and why, and where gates are running.
// codebase may be empty when there is only one.
func (c *Client) Queue(ctx context.Context, codebase string) (*agentmeshv1.GetQueueResponse, error) {
	return agentmeshv1.NewQueueServiceClient(c.conn).GetQueue(ctx, &agentmeshv1.GetQueueRequest{Codebase: codebase})
}
