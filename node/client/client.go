// Package client is the Go SDK for an agentmesh node. It needs no cgo.
//
//	c, err := client.Open(client.DefaultDataDir(), client.AgentToken)
//	s, err := c.Connect(ctx, client.Options{Agent: "fixer", Intent: "Fix the parser"})
//	text, err := s.Read(ctx, "parse.go")
//	_, err = s.Write(ctx, "parse.go", fixed(text))
//	landed, err := s.Land(ctx, "Fix the parser")
//
// A call that the node refuses returns a gRPC status error, whose message names
// the cause and the next step.
package client

import (
	"context"
	"fmt"
	"io"

	"google.golang.org/grpc"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// maxReply is above the largest file that a codebase holds.
const maxReply = 64 << 20

// Config says where a node is and who is calling.
type Config struct {
	// Addr is the node's gRPC address, as HOST:PORT. With https:// in front, the
	// connection uses TLS and the system's certificate authorities.
	Addr  string
	Token string
	// TLSFingerprint, if set, turns on TLS and accepts only the certificate that
	// has this SHA-256, in hex.
	TLSFingerprint string
}

// Client is a connection to one node. It is safe for concurrent use.
type Client struct {
	conn connection
}

type connection interface {
	grpc.ClientConnInterface
	io.Closer
}

// Dial returns a client that connects at its first call.
func Dial(cfg Config) (*Client, error) {
	conn, err := dial(cfg)
	if err != nil {
		return nil, err
	}
	return &Client{conn}, nil
}

func dial(cfg Config) (*grpc.ClientConn, error) {
	addr, transport := cfg.transport()
	conn, err := grpc.NewClient("passthrough:///"+addr,
		grpc.WithTransportCredentials(transport),
		grpc.WithPerRPCCredentials(bearer(cfg.Token)),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReply)),
		grpc.WithNoProxy(),
	)
	if err != nil {
		return nil, fmt.Errorf("%q is not an address to dial: give HOST:PORT: %w", cfg.Addr, err)
	}
	return conn, nil
}

// Close ends the connection. Sessions live on, on the node.
func (c *Client) Close() error { return c.conn.Close() }

// Conn is the authenticated connection, for the generated clients in node/api.
func (c *Client) Conn() grpc.ClientConnInterface { return c.conn }

// Status describes the node and its cluster, from the node's own state.
func (c *Client) Status(ctx context.Context) (*agentmeshv1.StatusResponse, error) {
	return agentmeshv1.NewNodeServiceClient(c.conn).Status(ctx, &agentmeshv1.StatusRequest{})
}

// Invite makes a single-use invite for another node. It needs an operator's token.
func (c *Client) Invite(ctx context.Context, req *agentmeshv1.InviteRequest) (string, error) {
	reply, err := agentmeshv1.NewNodeServiceClient(c.conn).Invite(ctx, req)
	return reply.GetInvite(), err
}

// Activity lists versions and sessions.
func (c *Client) Activity() agentmeshv1.ActivityServiceClient {
	return agentmeshv1.NewActivityServiceClient(c.conn)
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if b == "" {
		return nil, nil
	}
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

func (bearer) RequireTransportSecurity() bool { return false }
