package rpc

import (
	"google.golang.org/grpc"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/query"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/session/feed"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// dependenciesFilter gives clients that know only Watch what WatchDependencies does.
const dependenciesFilter = "dependencies"

// eventFilter returns the test for one watch's events.
func (s *Server) eventFilter(sessionID, filter string) func(feed.Event) (bool, error) {
	if filter != dependenciesFilter {
		return func(event feed.Event) (bool, error) { return event.Matches(filter), nil }
	}
	watch := dependencyWatch{sessions: s.Sessions, sessionID: sessionID}
	return func(event feed.Event) (bool, error) {
		changes, err := watch.touchedBy(event)
		return len(changes) > 0, err
	}
}

func (s queryService) WatchDependencies(req *agentmeshv1.WatchDependenciesRequest, stream grpc.ServerStreamingServer[agentmeshv1.WatchDependenciesResponse]) error {
	watch := dependencyWatch{sessions: s.Sessions, sessionID: req.SessionId}
	return s.Sessions.Watch(stream.Context(), req.SessionId, "", feed.Watch{
		Started: func(uint64) error { return stream.SendHeader(nil) },
		Wants:   func(feed.Event) (bool, error) { return true, nil },
		Deliver: func(event feed.Event, _ uint64) error {
			changes, err := watch.touchedBy(event)
			if len(changes) == 0 {
				return err
			}
			return stream.Send(&agentmeshv1.WatchDependenciesResponse{Event: watchEvent(event), Changes: changes})
		},
	})
}

// dependencyWatch keeps what a session's edits depend on until they change.
type dependencyWatch struct {
	sessions   *session.Manager
	sessionID  string
	base, tree gitobj.Hash
	reliance   query.Reliance
}

func (w *dependencyWatch) touchedBy(event feed.Event) ([]*agentmeshv1.DependencyChange, error) {
	// A released claim names its symbols too, but changes none.
	if len(event.Symbols) == 0 || event.Matches("symbol.lock.*") {
		return nil, nil
	}
	if err := w.sessions.Look(w.sessionID, w.refresh); err != nil {
		return nil, err
	}
	return w.reliance.Touched(watchEvent(event)), nil
}

func (w *dependencyWatch) refresh(view session.View) error {
	if view.Base.Hash() == w.base && view.Tree.Hash() == w.tree {
		return nil
	}
	edits, err := editsOf(&view)
	if err != nil {
		return err
	}
	edited, err := view.Graph()
	if err != nil {
		return err
	}
	w.base, w.tree, w.reliance = view.Base.Hash(), view.Tree.Hash(), query.RelianceOf(edited, *edits)
	return nil
}
