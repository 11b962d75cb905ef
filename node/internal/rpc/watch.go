package rpc

import (
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/session/feed"
	"github.com/agentmesh/agentmesh/node/internal/state"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func (s agentService) Watch(req *dkodv1.WatchRequest, stream grpc.ServerStreamingServer[dkodv1.WatchEvent]) error {
	return s.Sessions.Watch(stream.Context(), req.SessionId, req.RepoId, feed.Watch{
		Started: func(uint64) error { return stream.SendHeader(nil) },
		Wants:   s.eventFilter(req.SessionId, req.Filter),
		Deliver: func(event feed.Event, _ uint64) error {
			message, err := s.preparedEvent(stream, event)
			if err != nil {
				return err
			}
			return stream.SendMsg(message)
		},
	})
}

func (s sessionService) Events(req *agentmeshv1.EventsRequest, stream grpc.ServerStreamingServer[agentmeshv1.EventsResponse]) error {
	return s.Sessions.Watch(stream.Context(), req.SessionId, "", feed.Watch{
		After:   req.After,
		Started: func(cursor uint64) error { return stream.Send(&agentmeshv1.EventsResponse{Cursor: cursor}) },
		Wants:   s.eventFilter(req.SessionId, req.Filter),
		Deliver: func(event feed.Event, cursor uint64) error {
			reply := &agentmeshv1.EventsResponse{Event: s.encodedEvent(event), Cursor: cursor}
			if event.Version != 0 {
				reply.Version = state.VersionName(event.Version)
			}
			return stream.Send(reply)
		},
	})
}

// preparedEvent is an event as gRPC frames it. Every stream of Watch sends the same bytes, since the server compresses nothing.
func (s *Server) preparedEvent(stream grpc.ServerStream, event feed.Event) (*grpc.PreparedMsg, error) {
	if known, ok := s.framedEvents.Get(event.ID); ok {
		return known, nil
	}
	message, encoded := &grpc.PreparedMsg{}, s.encodedEvent(event)
	if err := message.Encode(stream, encoded); err != nil {
		return nil, err
	}
	s.framedEvents.Set(event.ID, message, proto.Size(encoded))
	return message, nil
}

// encodedEvent is watchEvent for sending only. It is encoded once for all watchers, and holds
// those bytes as unknown fields, which a marshaller copies as they are.
func (s *Server) encodedEvent(event feed.Event) *dkodv1.WatchEvent {
	if known, ok := s.events.Get(event.ID); ok {
		return known
	}
	whole := watchEvent(event)
	encoded, err := proto.Marshal(whole)
	if err != nil {
		return whole // for gRPC to report
	}
	message := &dkodv1.WatchEvent{}
	message.ProtoReflect().SetUnknown(encoded)
	s.events.Set(event.ID, message, 2*len(encoded))
	return message
}

func watchEvent(event feed.Event) *dkodv1.WatchEvent {
	reply := &dkodv1.WatchEvent{
		EventType:   event.Type,
		EventId:     event.ID,
		ChangesetId: event.Changeset,
		AgentId:     event.Agent,
		SessionId:   event.Alias,
		RepoId:      event.Codebase,
		Details:     clean(event.Details),
	}
	for _, file := range event.Files {
		reply.AffectedFiles = append(reply.AffectedFiles, &dkodv1.FileChange{Path: clean(file.Path), Operation: string(file.Operation)})
	}
	for _, symbol := range event.Symbols {
		name := clean(symbol.Name)
		reply.AffectedSymbols = append(reply.AffectedSymbols, name)
		reply.SymbolChanges = append(reply.SymbolChanges,
			&dkodv1.SymbolChangeDetail{SymbolName: name, FilePath: clean(symbol.Path), ChangeType: symbol.Change, Kind: symbol.Kind})
	}
	return reply
}
