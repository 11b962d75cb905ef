package rpc

import (
	"context"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/query"
	"github.com/agentmesh/agentmesh/node/internal/session"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

type queryService struct {
	agentmeshv1.UnimplementedQueryServiceServer
	*Server
}

// scope is the tree that a query reads.
type scope struct {
	query.View
	versions query.Versions
	session  *session.View // nil for a codebase's head
}

// inScope answers a query from a session's view, or else from a codebase's head.
func inScope[Reply any](ctx context.Context, s *Server, asked *agentmeshv1.QueryScope, answer func(scope) (*Reply, error)) (*Reply, error) {
	if asked.GetSessionId() != "" {
		return inSession(s, asked.SessionId, answer)
	}
	head, err := s.Sessions.Head(ctx, asked.GetCodebase())
	if err != nil {
		return nil, err
	}
	return answer(scope{
		View:     query.View{Tree: head.Tree, Graph: head.Graph, Index: head.Search},
		versions: query.Versions{Store: s.Store, Codebase: head.Codebase, Latest: head.Version},
	})
}

func inSession[Reply any](s *Server, id string, answer func(scope) (*Reply, error)) (reply *Reply, err error) {
	err = s.Sessions.Look(id, func(view session.View) (err error) {
		in := scope{
			View:     query.View{Tree: view.Tree},
			versions: query.Versions{Store: s.Store, Codebase: view.Codebase, Latest: view.BaseVersion},
			session:  &view,
		}
		if in.Graph, in.Index, err = view.Search(); err != nil {
			return err
		}
		reply, err = answer(in)
		return err
	})
	return reply, err
}

// editsOf returns nil where there is no session.
func editsOf(view *session.View) (*query.Edits, error) {
	if view == nil {
		return nil, nil
	}
	base, err := view.BaseGraph()
	if err != nil {
		return nil, err
	}
	changes, err := view.Base.Diff(view.Tree)
	return &query.Edits{Base: base, Paths: gitobj.Paths(changes)}, err
}

// noteShown tells the session which symbols its agent has now seen whole.
func (in scope) noteShown(reply *dkodv1.ContextResponse) error {
	if in.session == nil {
		return nil
	}
	for _, found := range reply.Symbols {
		if found.Source == nil {
			continue
		}
		if err := in.session.Shown(found.Symbol.FilePath, found.Symbol.QualifiedName); err != nil {
			return err
		}
	}
	return nil
}

func (s agentService) Context(ctx context.Context, req *dkodv1.ContextRequest) (*dkodv1.ContextResponse, error) {
	return inSession(s.Server, req.SessionId, func(in scope) (*dkodv1.ContextResponse, error) {
		reply, err := query.Context(ctx, in.View, req)
		if err != nil {
			return nil, err
		}
		return reply, in.noteShown(reply)
	})
}

func (s queryService) FindContext(ctx context.Context, req *agentmeshv1.FindContextRequest) (*agentmeshv1.FindContextResponse, error) {
	return inScope(ctx, s.Server, req.Scope, func(in scope) (*agentmeshv1.FindContextResponse, error) {
		reply, err := query.FindContext(ctx, in.View, req)
		if err != nil {
			return nil, err
		}
		return reply, in.noteShown(reply.Context)
	})
}

func (s queryService) SearchText(ctx context.Context, req *agentmeshv1.SearchTextRequest) (*agentmeshv1.SearchTextResponse, error) {
	return inScope(ctx, s.Server, req.Scope, func(in scope) (*agentmeshv1.SearchTextResponse, error) {
		return query.SearchText(ctx, in.View, req)
	})
}

func (s queryService) Outline(ctx context.Context, req *agentmeshv1.OutlineRequest) (*agentmeshv1.OutlineResponse, error) {
	return inScope(ctx, s.Server, req.Scope, func(in scope) (*agentmeshv1.OutlineResponse, error) {
		return query.Outline(in.View, req)
	})
}

func (s queryService) ReadLines(ctx context.Context, req *agentmeshv1.ReadLinesRequest) (*agentmeshv1.ReadLinesResponse, error) {
	return inScope(ctx, s.Server, req.Scope, func(in scope) (*agentmeshv1.ReadLinesResponse, error) {
		return query.ReadLines(in.View, req)
	})
}

func (s queryService) SymbolHistory(ctx context.Context, req *agentmeshv1.SymbolHistoryRequest) (*agentmeshv1.SymbolHistoryResponse, error) {
	return inScope(ctx, s.Server, req.Scope, func(in scope) (*agentmeshv1.SymbolHistoryResponse, error) {
		return query.SymbolHistory(ctx, in.View, in.versions, req)
	})
}

func (s queryService) Impact(ctx context.Context, req *agentmeshv1.ImpactRequest) (*agentmeshv1.ImpactResponse, error) {
	return inScope(ctx, s.Server, req.Scope, func(in scope) (*agentmeshv1.ImpactResponse, error) {
		edits, err := editsOf(in.session)
		if err != nil {
			return nil, err
		}
		return query.Impact(ctx, in.View, edits, req)
	})
}

func (s queryService) CodeMap(ctx context.Context, req *agentmeshv1.CodeMapRequest) (*agentmeshv1.CodeMapResponse, error) {
	return inScope(ctx, s.Server, req.Scope, func(in scope) (*agentmeshv1.CodeMapResponse, error) {
		return query.CodeMap(ctx, in.View, req)
	})
}
