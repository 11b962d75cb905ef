package client

import (
	"context"
	"errors"
	"io"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// Options describe a session to open.
type Options struct {
	// Codebase may be empty where the cluster has only one.
	Codebase string
	// Agent is the name that commits and conflicts show.
	Agent  string
	Intent string
	// Base is a version or commit to start from, instead of the head.
	Base string
	// Resume is the id of a session whose work to take over.
	Resume string
}

// Session is an agent's private view of a codebase, with its edits.
type Session struct {
	// ID is a secret: whoever has it can act as the session.
	ID string
	// Info is the reply to Connect. It is nil for a session from Attach.
	Info *dkodv1.ConnectResponse

	client *Client
	agent  dkodv1.AgentServiceClient
	extras agentmeshv1.SessionServiceClient
}

// Connect opens or resumes a session.
func (c *Client) Connect(ctx context.Context, opt Options) (*Session, error) {
	workspace := &dkodv1.WorkspaceConfig{}
	if opt.Base != "" {
		workspace.BaseCommit = &opt.Base
	}
	if opt.Resume != "" {
		workspace.ResumeSessionId = &opt.Resume
	}
	info, err := dkodv1.NewAgentServiceClient(c.conn).Connect(ctx, &dkodv1.ConnectRequest{
		AgentId:         opt.Agent,
		AgentName:       opt.Agent,
		Codebase:        opt.Codebase,
		Intent:          opt.Intent,
		WorkspaceConfig: workspace,
	})
	if err != nil {
		return nil, err
	}
	s := c.Attach(info.SessionId)
	s.Info = info
	return s, nil
}

// Attach returns a session that is already open on the node, by its id.
func (c *Client) Attach(id string) *Session {
	return &Session{ID: id, client: c, agent: dkodv1.NewAgentServiceClient(c.conn), extras: agentmeshv1.NewSessionServiceClient(c.conn)}
}

// Client is the connection that the session uses.
func (s *Session) Client() *Client { return s.client }

// Context finds symbols.
func (s *Session) Context(ctx context.Context, req *dkodv1.ContextRequest) (*dkodv1.ContextResponse, error) {
	req = proto.CloneOf(req)
	req.SessionId = s.ID
	return s.agent.Context(ctx, req)
}

// Read returns a file's content, with the session's own edits.
func (s *Session) Read(ctx context.Context, path string) ([]byte, error) {
	reply, err := s.agent.FileRead(ctx, &dkodv1.FileReadRequest{SessionId: s.ID, Path: path})
	return reply.GetContent(), err
}

// Write replaces a file. It counts as an edit of what the session last read or
// wrote there, so it never undoes what others have landed since.
func (s *Session) Write(ctx context.Context, path string, content []byte) (*dkodv1.FileWriteResponse, error) {
	return s.agent.FileWrite(ctx, &dkodv1.FileWriteRequest{SessionId: s.ID, Path: path, Content: content})
}

// Edit writes, edits, renames and deletes several files, all or none.
func (s *Session) Edit(ctx context.Context, edits ...*agentmeshv1.FileEdit) (*agentmeshv1.EditResponse, error) {
	return s.extras.Edit(ctx, &agentmeshv1.EditRequest{SessionId: s.ID, Edits: edits})
}

// List returns the files whose path starts with prefix.
func (s *Session) List(ctx context.Context, prefix string) ([]*dkodv1.FileEntry, error) {
	reply, err := s.agent.FileList(ctx, &dkodv1.FileListRequest{SessionId: s.ID, Prefix: &prefix})
	return reply.GetFiles(), err
}

// Status describes the session's edits.
func (s *Session) Status(ctx context.Context) (*dkodv1.SessionStatusResponse, error) {
	return s.agent.GetSessionStatus(ctx, &dkodv1.SessionStatusRequest{SessionId: s.ID})
}

// Sync moves the session to the head and keeps its edits.
func (s *Session) Sync(ctx context.Context) (*agentmeshv1.SyncResponse, error) {
	return s.extras.Sync(ctx, &agentmeshv1.SyncRequest{SessionId: s.ID})
}

// Revert writes the inverse of a landed version into the session, and returns
// the conflicts with what has changed since.
func (s *Session) Revert(ctx context.Context, version string) ([]*dkodv1.SubmitSymbolConflictDetail, error) {
	reply, err := s.extras.Revert(ctx, &agentmeshv1.RevertRequest{SessionId: s.ID, Version: version})
	return reply.GetConflicts(), err
}

// RevertWith is Revert for a range of versions or an agent's landings, or as a dry run. It also names the later work that depends on them.
func (s *Session) RevertWith(ctx context.Context, req *agentmeshv1.RevertRequest) (*agentmeshv1.RevertResponse, error) {
	return s.extras.Revert(ctx, &agentmeshv1.RevertRequest{SessionId: s.ID, Version: req.Version, Agent: req.Agent, Since: req.Since, DryRun: req.DryRun})
}

// Offer lets the session's identity take its work over by the changeset's id, once no Watch of it is open.
// It returns the work that this identity has left on the node in that way, and its held changes. Options.Resume takes one over.
func (s *Session) Offer(ctx context.Context) (*agentmeshv1.OfferResponse, error) {
	return s.extras.Offer(ctx, &agentmeshv1.OfferRequest{SessionId: s.ID})
}

// Watch returns other sessions' events that match a filter, such as
// "changeset.merged" or "file.*". None that follows its return is missed. The
// sequence ends with an error, at the latest when ctx does.
func (s *Session) Watch(ctx context.Context, filter string) (iter.Seq2[*dkodv1.WatchEvent, error], error) {
	stream, err := s.agent.Watch(ctx, &dkodv1.WatchRequest{SessionId: s.ID, Filter: filter})
	if err != nil {
		return nil, err
	}
	return watching(stream)
}

// watching waits for the headers that the node sends once it is watching. With
// none, the call has failed.
func watching[T any](stream grpc.ServerStreamingClient[T]) (iter.Seq2[*T, error], error) {
	if header, _ := stream.Header(); header == nil {
		_, err := stream.Recv()
		return nil, err
	}
	return received(stream), nil
}

// Abandon discards the work of a session that has lapsed.
func (s *Session) Abandon(ctx context.Context) error {
	_, err := s.agent.Abandon(ctx, &dkodv1.AbandonRequest{SessionId: s.ID})
	return err
}

// Close ends the session and discards what it has not merged.
func (s *Session) Close(ctx context.Context) error {
	_, err := s.agent.Close(ctx, &dkodv1.CloseRequest{SessionId: s.ID})
	return err
}

// received yields a stream's messages, and then its error if it has one.
func received[T any](stream grpc.ServerStreamingClient[T]) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		for {
			message, err := stream.Recv()
			if errors.Is(err, io.EOF) || !yield(message, err) || err != nil {
				return
			}
		}
	}
}
