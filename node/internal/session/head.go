package session

import (
	"context"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/search"
)

// Head is a codebase's latest version, for queries that have no session.
type Head struct {
	Codebase string
	Version  uint64
	Tree     gitobj.Tree
	Graph    *graph.Graph
	Search   *search.Index
}

// Codebase finds a codebase by a name as users give it, with all that the
// cluster has acknowledged if the leader can be asked.
func (m *Manager) Codebase(ctx context.Context, name string) (*record.Codebase, error) {
	m.catchUp(ctx)
	return m.Store.FindCodebase(name)
}

// Head finds a codebase as Connect does, and returns what a new session would see.
func (m *Manager) Head(ctx context.Context, name string) (Head, error) {
	codebase, err := m.Codebase(ctx, name)
	if err != nil {
		return Head{}, err
	}
	h := Head{Codebase: codebase.Name, Version: codebase.Version, Tree: m.Store.Head(codebase)}
	h.Graph, h.Search, err = m.Indexes.SearchFrom(h.Codebase, h.Tree, h.Tree)
	return h, err
}
