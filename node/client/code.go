package client

import (
	"context"
	"iter"

	"google.golang.org/protobuf/proto"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// Code answers questions about one tree.
type Code struct {
	scope   *agentmeshv1.QueryScope
	queries agentmeshv1.QueryServiceClient
}

// Code reads a codebase's head, whatever that is at each call. The name may be
// empty where the cluster has only one.
func (c *Client) Code(codebase string) Code {
	return Code{&agentmeshv1.QueryScope{Codebase: codebase}, agentmeshv1.NewQueryServiceClient(c.conn)}
}

// Code reads the session's version with its own edits.
func (s *Session) Code() Code {
	return Code{&agentmeshv1.QueryScope{SessionId: s.ID}, agentmeshv1.NewQueryServiceClient(s.client.conn)}
}

// Context finds symbols, and describes every symbol that its answer mentions.
func (c Code) Context(ctx context.Context, req *agentmeshv1.FindContextRequest) (*agentmeshv1.FindContextResponse, error) {
	req = proto.CloneOf(req)
	req.Scope = c.scope
	return c.queries.FindContext(ctx, req)
}

// SearchText finds the lines that hold a text or match a regular expression.
func (c Code) SearchText(ctx context.Context, req *agentmeshv1.SearchTextRequest) (*agentmeshv1.SearchTextResponse, error) {
	req = proto.CloneOf(req)
	req.Scope = c.scope
	return c.queries.SearchText(ctx, req)
}

// Outline lists a file's symbols.
func (c Code) Outline(ctx context.Context, path string) (*agentmeshv1.OutlineResponse, error) {
	return c.queries.Outline(ctx, &agentmeshv1.OutlineRequest{Scope: c.scope, Path: path})
}

// Lines reads a file's lines from first to last, counted from 1. A last of 0 means the end.
func (c Code) Lines(ctx context.Context, path string, first, last uint32) (*agentmeshv1.ReadLinesResponse, error) {
	return c.queries.ReadLines(ctx, &agentmeshv1.ReadLinesRequest{Scope: c.scope, Path: path, FirstLine: first, LastLine: last})
}

// History yields the changes to a symbol, newest first, and then its error if it has one.
func (c Code) History(ctx context.Context, symbol string) iter.Seq2[*agentmeshv1.SymbolRevision, error] {
	return func(yield func(*agentmeshv1.SymbolRevision, error) bool) {
		req := &agentmeshv1.SymbolHistoryRequest{Scope: c.scope, Symbol: symbol}
		for {
			page, err := c.queries.SymbolHistory(ctx, req)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, revision := range page.Revisions {
				if !yield(revision, nil) {
					return
				}
			}
			if req.PageToken = page.NextPageToken; req.PageToken == "" {
				return
			}
		}
	}
}

// Impact finds the code and the tests that a change to the targets can reach.
// For a session, no targets means its own changes.
func (c Code) Impact(ctx context.Context, req *agentmeshv1.ImpactRequest) (*agentmeshv1.ImpactResponse, error) {
	req = proto.CloneOf(req)
	req.Scope = c.scope
	return c.queries.Impact(ctx, req)
}

// Map describes a folder, or the root if it is empty. A maxTokens of 0 means the default.
func (c Code) Map(ctx context.Context, folder string, maxTokens uint32) (*agentmeshv1.CodeMapResponse, error) {
	return c.queries.CodeMap(ctx, &agentmeshv1.CodeMapRequest{Scope: c.scope, Folder: folder, MaxTokens: maxTokens})
}

// WatchDependencies is Watch for other sessions' changes to the symbols that
// this session's changes use.
func (s *Session) WatchDependencies(ctx context.Context) (iter.Seq2[*agentmeshv1.WatchDependenciesResponse, error], error) {
	stream, err := s.Code().queries.WatchDependencies(ctx, &agentmeshv1.WatchDependenciesRequest{SessionId: s.ID})
	if err != nil {
		return nil, err
	}
	return watching(stream)
}
