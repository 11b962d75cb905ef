package client

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func (c *Client) codebases() agentmeshv1.CodebaseServiceClient {
	return agentmeshv1.NewCodebaseServiceClient(c.conn)
}

// Import adds a codebase from a git URL, or from a path on the node's machine.
// each, unless nil, hears of progress and warnings. It needs an operator's token.
func (c *Client) Import(ctx context.Context, req *agentmeshv1.ImportRequest, each func(*agentmeshv1.ImportResponse)) (*agentmeshv1.CodebaseStatus, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.codebases().Import(ctx, req)
	if err != nil {
		return nil, err
	}
	for event, err := range received(stream) {
		if err != nil || event.GetCodebase() != nil {
			return event.GetCodebase(), err
		}
		if each != nil {
			each(event)
		}
	}
	return nil, errors.New("the node ended the import without a result: `agentmesh status` shows whether the codebase exists")
}

// Upstream names the repository that a codebase pushes to and pulls from. Its
// URL is empty if there is none.
func (c *Client) Upstream(ctx context.Context, codebase string) (*agentmeshv1.Upstream, error) {
	return c.codebases().GetUpstream(ctx, &agentmeshv1.GetUpstreamRequest{Codebase: codebase})
}

// SetUpstream changes a codebase's upstream. It needs an operator's token.
func (c *Client) SetUpstream(ctx context.Context, req *agentmeshv1.SetUpstreamRequest) (*agentmeshv1.Upstream, error) {
	return c.codebases().SetUpstream(ctx, req)
}

// Push sends landed work to the upstream. It needs an operator's token.
func (c *Client) Push(ctx context.Context, req *agentmeshv1.PushRequest) (*agentmeshv1.PushResponse, error) {
	var trailer metadata.MD
	pushed, err := c.codebases().Push(ctx, req, grpc.Trailer(&trailer))
	return pushed, pushError(err, trailer)
}

// BranchMoved is the error of a push to a branch with commits that the codebase lacks. Pull that branch, then push again.
type BranchMoved struct{ status *status.Status }

func (e *BranchMoved) Error() string { return e.status.Err().Error() }

// GRPCStatus lets status.Code and status.Convert read the node's refusal.
func (e *BranchMoved) GRPCStatus() *status.Status { return e.status }

func pushError(err error, trailer metadata.MD) error {
	if err != nil && slices.Contains(trailer.Get("agentmesh-push"), "branch_moved") {
		return &BranchMoved{status.Convert(err)}
	}
	return err
}

// Pull merges the upstream's commits. A conflict is a reply, not an error. It
// needs an operator's token.
func (c *Client) Pull(ctx context.Context, req *agentmeshv1.PullRequest) (*agentmeshv1.PullResponse, error) {
	return c.codebases().Pull(ctx, req)
}

// Push sends the codebase's landed work to a branch of the upstream. With a
// title it also opens a pull request, or updates the one that is open.
func (s *Session) Push(ctx context.Context, branch, title, body string) (*dkodv1.PushResponse, error) {
	req := &dkodv1.PushRequest{SessionId: s.ID, Mode: dkodv1.PushMode_PUSH_MODE_BRANCH, BranchName: branch, PrTitle: title, PrBody: body}
	if title != "" {
		req.Mode = dkodv1.PushMode_PUSH_MODE_PR
	}
	var trailer metadata.MD
	pushed, err := s.agent.Push(ctx, req, grpc.Trailer(&trailer))
	return pushed, pushError(err, trailer)
}
