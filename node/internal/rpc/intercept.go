package rpc

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

func (s *Server) interceptUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	counted := s.calls.begin(info.FullMethod)
	defer func() {
		err = s.conclude(ctx, info.FullMethod, err, recover())
		counted(err)
	}()
	authorised, err := s.authorise(ctx, info.FullMethod, request)
	if err != nil {
		return nil, err
	}
	if err := s.charge(s.callersOf(authorised, request)); err != nil {
		return nil, err
	}
	err = s.despitePurges(func() (err error) {
		reply, err = handler(authorised, request)
		return err
	})
	return reply, err
}

func (s *Server) interceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	counted := s.calls.begin(info.FullMethod)
	defer func() {
		err = s.conclude(stream.Context(), info.FullMethod, err, recover())
		counted(err)
	}()
	ctx, err := s.authorise(stream.Context(), info.FullMethod, nil)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer context.AfterFunc(s.stopping, func() { end(nil) })()
	guarded := &guardedStream{ServerStream: stream, ctx: ctx, end: end, server: s, method: info.FullMethod}
	return guarded.outcome(s.unlessPurged(func() error { return handler(service, guarded) }))
}

var faultCodes = map[fault.Kind]codes.Code{
	fault.Internal:        codes.Internal,
	fault.Invalid:         codes.InvalidArgument,
	fault.NotFound:        codes.NotFound,
	fault.Exists:          codes.AlreadyExists,
	fault.Precondition:    codes.FailedPrecondition,
	fault.Unauthenticated: codes.Unauthenticated,
	fault.Denied:          codes.PermissionDenied,
	fault.Limit:           codes.ResourceExhausted,
	fault.Unavailable:     codes.Unavailable,
}

func withCode(plain *status.Status, code string) error {
	if code == "" {
		return plain.Err()
	}
	coded, err := plain.WithDetails(&errdetails.ErrorInfo{Domain: "agentmesh", Reason: code})
	if err != nil {
		return err
	}
	return coded.Err()
}

// conclude turns a handler's error, or its panic, into a gRPC status. One call's
// bug must not take every other session down with it.
func (s *Server) conclude(ctx context.Context, method string, err error, panicked any) error {
	if panicked != nil {
		s.Logger.Error("a call panicked", "method", method, "panic", panicked, "stack", string(debug.Stack()))
		return status.Error(codes.Internal, "the node hit a bug in this call: its log has the details")
	}
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	err = networkFault(err)
	if refusal, ok := errors.AsType[*fault.Error](err); ok {
		// This fails only if the call is over, and then nobody reads it.
		_ = grpc.SetTrailer(ctx, metadata.New(refusal.Details))
		return withCode(status.New(faultCodes[refusal.Kind], text(err.Error(), maxMessageText)), refusal.Code)
	}
	switch {
	case ctx.Err() != nil:
		return status.FromContextError(ctx.Err()).Err()
	case errors.Is(err, consensus.ErrDiskFull):
		return status.Error(codes.ResourceExhausted, text(err.Error(), maxMessageText))
	case errors.Is(err, consensus.ErrNoQuorum):
		return status.Error(codes.Unavailable,
			"the cluster has no quorum: your work is kept, with any edits that this call brought. Try again once a majority of voters is up (`agentmesh status`)")
	case s.stopping.Err() != nil || errors.Is(err, consensus.ErrClosed) || errors.Is(err, state.ErrClosed):
		return status.Error(codes.Unavailable, "the node is stopping: sessions are kept, so try again when it is back")
	}
	s.Logger.Error("a call failed", "method", method, "error", err)
	return status.Error(codes.Internal, text(fmt.Sprint(err), maxMessageText))
}
