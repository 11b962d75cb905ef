package rpc

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/internal/auth"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/session"
)

// recheckEvery is how long a stream can outlive its token.
const recheckEvery = time.Second

// target is the part of a request that names its codebase or session: its
// field "scope", if it has one. Going by the fields' names confines a new
// method without a word from its handler.
func target(request any) protoreflect.Message {
	message := request.(proto.Message).ProtoReflect()
	if scope := message.Descriptor().Fields().ByName("scope"); scope != nil && scope.Message() != nil {
		return message.Mutable(scope).Message()
	}
	return message
}

func sessionIn(request any) string {
	if named, ok := target(request).Interface().(interface{ GetSessionId() string }); ok {
		return named.GetSessionId()
	}
	return ""
}

// confine holds a request to its token's codebases, and fills in the name where
// the token leaves no doubt. A request that names none is about the whole cluster.
func (s *Server) confine(p auth.Principal, method string, request any) error {
	if request == nil || len(p.Codebases) == 0 || confinesItself(method) || sessionIn(request) != "" {
		return nil
	}
	message := target(request)
	field := message.Descriptor().Fields().ByName("codebase")
	if field == nil {
		return fault.New(fault.Denied, "this call is about the whole cluster, and the token covers only some codebases: use one without a scope")
	}
	name, err := s.Authority.Confine(p, message.Get(field).String())
	message.Set(field, protoreflect.ValueOfString(name))
	return err
}

// seesChannel keeps a token for some codebases in their channels.
func seesChannel(p auth.Principal, channel string) bool {
	return len(p.Codebases) == 0 || slices.ContainsFunc(p.Codebases, func(codebase string) bool { return agh.ChannelFor(codebase) == channel })
}

// guardedStream confines a stream's requests, and ends it with its token.
type guardedStream struct {
	grpc.ServerStream
	ctx    context.Context
	end    context.CancelCauseFunc
	server *Server
	method string
	once   sync.Once
}

func (g *guardedStream) Context() context.Context { return g.ctx }

func (g *guardedStream) RecvMsg(request any) error {
	if err := g.ServerStream.RecvMsg(request); err != nil {
		return err
	}
	principal := principalOf(g.ctx)
	if err := g.server.confine(principal, g.method, request); err != nil {
		return err
	}
	g.once.Do(func() {
		if principal.Identity != "" {
			g.follow(callerOf(principal))
		}
		// The handler reports a session that does not exist.
		if caller, err := g.server.Sessions.CallerOf(sessionIn(request)); err == nil {
			g.follow(caller)
		}
	})
	return nil
}

func (g *guardedStream) follow(caller session.Caller) {
	time.AfterFunc(recheckEvery, func() {
		if g.ctx.Err() != nil {
			return
		}
		if _, err := g.server.office().Token(caller); fault.KindOf(err) == fault.Unauthenticated {
			g.end(err)
			return
		}
		g.follow(caller)
	})
}

// outcome is why the stream ended, given its handler's error.
func (g *guardedStream) outcome(err error) error {
	if cause := context.Cause(g.ctx); fault.KindOf(cause) == fault.Unauthenticated {
		return cause
	}
	return err
}
