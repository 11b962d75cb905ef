package rpc

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/session"
)

// recheckEvery is how long a stream can outlive its token.
const recheckEvery = time.Second

// guardedStream confines a stream's requests, and ends it with its token.
type guardedStream struct {
	grpc.ServerStream
	ctx    context.Context
	end    context.CancelCauseFunc
	server *Server
	method string
	begun  bool
}

func (g *guardedStream) Context() context.Context { return g.ctx }

func (g *guardedStream) RecvMsg(request any) error {
	if err := g.ServerStream.RecvMsg(request); err != nil {
		return err
	}
	if err := g.server.confine(principalOf(g.ctx), g.method, request); err != nil || g.begun {
		return err
	}
	g.begun = true
	callers := g.server.callersOf(g.ctx, request)
	for _, caller := range callers {
		g.server.streams.add(g, caller)
	}
	return g.server.charge(callers)
}

// outcome is why the stream ended, given its handler's error.
func (g *guardedStream) outcome(err error) error {
	if cause := context.Cause(g.ctx); fault.KindOf(cause) == fault.Unauthenticated {
		return cause
	}
	return err
}

// openStreams groups the streams by token, so that a token is checked once however many it has.
type openStreams struct {
	mu      sync.Mutex
	byToken map[tokenLife]*streamGroup
}

// tokenLife also tells apart the JWTs of one identity.
type tokenLife struct {
	tokenKey
	expires int64
}

type streamGroup struct {
	caller  session.Caller
	streams map[*guardedStream]bool
}

// add lists a stream until it ends.
func (o *openStreams) add(g *guardedStream, caller session.Caller) {
	key := tokenLife{keyOf(caller), caller.Expires}
	o.mu.Lock()
	defer o.mu.Unlock()
	group := o.byToken[key]
	if group == nil {
		group = &streamGroup{caller, map[*guardedStream]bool{}}
		o.byToken[key] = group
	}
	if group.streams[g] {
		return
	}
	group.streams[g] = true
	context.AfterFunc(g.ctx, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if delete(group.streams, g); len(group.streams) == 0 {
			delete(o.byToken, key)
		}
	})
}

// endRevokedStreams runs until the server stops.
func (s *Server) endRevokedStreams() {
	ticker := time.NewTicker(recheckEvery)
	defer ticker.Stop()
	for o := &s.streams; ; {
		select {
		case <-s.stopping.Done():
			return
		case <-ticker.C:
		}
		o.mu.Lock()
		groups := slices.Collect(maps.Values(o.byToken))
		o.mu.Unlock()
		for _, group := range groups {
			if _, err := s.overseer().Token(group.caller); fault.KindOf(err) == fault.Unauthenticated {
				o.end(group, err)
			}
		}
	}
}

func (o *openStreams) end(group *streamGroup, cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for g := range group.streams {
		g.end(cause)
	}
}
