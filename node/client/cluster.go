package client

import (
	"context"
	"errors"
	"io"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// The calls in this file need an operator's token. They name a node by its id,
// the end of its id, or its address.

func (c *Client) cluster() agentmeshv1.ClusterServiceClient {
	return agentmeshv1.NewClusterServiceClient(c.conn)
}

// RemoveMember takes a member or a guest out of the cluster for good, and returns its id.
func (c *Client) RemoveMember(ctx context.Context, node string) (string, error) {
	reply, err := c.cluster().RemoveMember(ctx, &agentmeshv1.RemoveMemberRequest{Node: node})
	return reply.GetNodeId(), err
}

// Leave takes the node out of its cluster for good. The node then stops.
func (c *Client) Leave(ctx context.Context, req *agentmeshv1.LeaveRequest) error {
	_, err := c.cluster().Leave(ctx, req)
	return err
}

// TransferLeader makes a voter the leader, or any other voter if node is "". It returns the new leader's id.
func (c *Client) TransferLeader(ctx context.Context, node string) (string, error) {
	reply, err := c.cluster().TransferLeader(ctx, &agentmeshv1.TransferLeaderRequest{Node: node})
	return reply.GetLeaderId(), err
}

// Backup writes the whole replicated state. It reports whether a leader confirmed
// that the backup has all that was acknowledged before the call.
func (c *Client) Backup(ctx context.Context, to io.Writer) (confirmed bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.cluster().Backup(ctx, &agentmeshv1.BackupRequest{})
	if err != nil {
		return false, err
	}
	for {
		piece, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return confirmed, nil
		}
		if err == nil {
			_, err = to.Write(piece.Data)
		}
		if err != nil {
			return false, err
		}
		confirmed = !piece.Unconfirmed
	}
}

// Check reads back all that the node stores, and compares its state with the other members'.
func (c *Client) Check(ctx context.Context) (*agentmeshv1.CheckResponse, error) {
	return c.cluster().Check(ctx, &agentmeshv1.CheckRequest{})
}

// Diagnose looks for what is wrong with the node, its machine and its cluster.
func (c *Client) Diagnose(ctx context.Context) (*agentmeshv1.DiagnoseResponse, error) {
	return c.cluster().Diagnose(ctx, &agentmeshv1.DiagnoseRequest{})
}

// CollectGarbage frees now, on every member, what would be freed later.
func (c *Client) CollectGarbage(ctx context.Context) (*agentmeshv1.CollectGarbageResponse, error) {
	return c.cluster().CollectGarbage(ctx, &agentmeshv1.CollectGarbageRequest{})
}

// Purge removes paths from every version, or a whole codebase. Only a backup can undo it.
func (c *Client) Purge(ctx context.Context, request *agentmeshv1.PurgeRequest) (*agentmeshv1.PurgeResponse, error) {
	return c.cluster().Purge(ctx, request)
}
