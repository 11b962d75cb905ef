package client

import (
	"context"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
)

// Follow returns a client for a program that outlives its node's restarts. It asks find before each call,
// so the node may be down at first, or come back on another port. find's error is the call's, as Unavailable.
func Follow(find func() (Config, error)) *Client { return &Client{&follower{find: find}} }

type follower struct {
	find func() (Config, error)

	mu     sync.Mutex
	found  Config
	conn   *grpc.ClientConn
	closed bool
}

func (f *follower) current() (*grpc.ClientConn, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil, status.Error(codes.Canceled, "the client is closed")
	}
	cfg, err := f.find()
	if err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	// A connection that has failed would wait up to two minutes before it tried again.
	if f.conn != nil && cfg == f.found && f.conn.GetState() != connectivity.TransientFailure {
		return f.conn, nil
	}
	conn, err := dial(cfg)
	if err != nil {
		return nil, err
	}
	if f.conn != nil {
		_ = f.conn.Close() // it leads nowhere
	}
	f.found, f.conn = cfg, conn
	return conn, nil
}

func (f *follower) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	conn, err := f.current()
	if err != nil {
		return err
	}
	return conn.Invoke(ctx, method, request, reply, options...)
}

func (f *follower) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	conn, err := f.current()
	if err != nil {
		return nil, err
	}
	return conn.NewStream(ctx, desc, method, options...)
}

func (f *follower) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed = true; f.conn == nil {
		return nil
	}
	return f.conn.Close()
}
