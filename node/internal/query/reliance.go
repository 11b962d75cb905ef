package query

import (
	"slices"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
	"github.com/agentmesh/agentmesh/semantic/graph"
)

// mostUsers bounds the names that one DependencyChange lists.
const mostUsers = 20

// Reliance holds the symbols that a session's changed symbols use directly, by
// id, each with the labels of its users.
type Reliance map[string][]string

// RelianceOf finds what the edits depend on, in the graph that has them.
func RelianceOf(edited *graph.Graph, edits Edits) Reliance {
	reliance := make(Reliance)
	for _, s := range edits.symbols(edited) {
		if s.graph != edited {
			continue // deleted code depends on nothing
		}
		user := label(s.Symbol)
		for _, edge := range edited.Outgoing(s.Symbol) {
			if users := reliance[edge.To.ID]; len(users) < mostUsers && !slices.Contains(users, user) {
				reliance[edge.To.ID] = append(users, user)
			}
		}
	}
	return reliance
}

// Touched returns the changes of an event that the session depends on.
func (r Reliance) Touched(event *dkodv1.WatchEvent) []*agentmeshv1.DependencyChange {
	var changes []*agentmeshv1.DependencyChange
	for _, change := range event.GetSymbolChanges() {
		if users := r[graph.SymbolID(change.GetFilePath(), change.GetSymbolName())]; len(users) > 0 {
			changes = append(changes, &agentmeshv1.DependencyChange{Symbol: change, UsedBy: users})
		}
	}
	return changes
}
