package session

import (
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/search"
)

// View is a session's version with its own edits, and nobody else's. It is
// valid only during the call that received it.
type View struct {
	Codebase    string
	BaseVersion uint64
	Base, Tree  gitobj.Tree
	s           *session
}

// Look runs a query on a session's view.
func (m *Manager) Look(id string, query func(View) error) error {
	return m.with(id, reading, func(s *session) error {
		base, tree, err := s.work.Trees()
		if err != nil {
			return err
		}
		return query(View{s.Codebase, s.work.Base, base, tree, s})
	})
}

// Graph is the view's symbol graph.
func (v View) Graph() (*graph.Graph, error) {
	return v.s.m.Indexes.GraphFrom(v.Codebase, v.Base, v.Tree)
}

// Search is the view's search index, with its graph.
func (v View) Search() (*graph.Graph, *search.Index, error) {
	return v.s.m.Indexes.SearchFrom(v.Codebase, v.Base, v.Tree)
}

// Shown notes that the agent was given a symbol's whole text, so that it may replace that symbol.
func (v View) Shown(path, symbol string) error { return v.s.work.Quote(path, symbol) }

// BaseGraph is the symbol graph of the view's version, without the session's edits.
func (v View) BaseGraph() (*graph.Graph, error) {
	return v.s.m.Indexes.Graph(v.Codebase, v.Base)
}
