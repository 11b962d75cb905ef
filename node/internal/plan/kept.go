package plan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
)

// Transcripts and patches are large and of passing use, so one node keeps each, and the others ask it.
const (
	readMethod   = "plan.read"
	readPatience = 15 * time.Second
	maxAppend    = 1 << 20
	maxPatch     = 8 << 20
)

// readRequest crosses the wire between nodes.
type readRequest struct {
	Codebase string `json:"codebase"`
	Work     string `json:"work"`
	Attempt  uint32 `json:"attempt"`
	Patch    bool   `json:"patch,omitempty"`
}

// AppendTranscript adds to the transcript of an attempt that this node handed out.
func (s *Service) AppendTranscript(l Lease, by oversight.Actor, text []byte) error {
	attempt, err := s.held(l, by)
	switch {
	case err != nil:
		return err
	case attempt.NodeId != s.NodeID:
		return fault.New(fault.Precondition, "node %s gave that claim and keeps its transcript: call that one", attempt.NodeId)
	case len(text) > maxAppend:
		return fault.New(fault.Limit, "a transcript takes at most 1 MiB at a time: send it in pieces")
	}
	if err := s.Floor.Check(int64(len(text))); err != nil {
		return err
	}
	return s.files.appendTranscript(l, oversight.HideTokens(text))
}

func (s *Service) keepPatch(l Lease, patch []byte) error {
	if len(patch) > maxPatch {
		return errors.New("the patch is over 8 MiB")
	}
	if err := s.Floor.Check(int64(len(patch))); err != nil {
		return err
	}
	return s.files.putPatch(l, patch)
}

// Transcript reads an attempt's transcript from the node that has it.
func (s *Service) Transcript(ctx context.Context, l Lease) ([]byte, error) {
	attempt, err := s.Store.Attempt(l.Codebase, l.Work, l.Attempt)
	if err != nil {
		return nil, err
	}
	return s.read(ctx, attempt.NodeId, "transcript", readRequest{l.Codebase, l.Work, l.Attempt, false})
}

// Patch reads an attempt's unlanded work from the node that has it.
func (s *Service) Patch(ctx context.Context, l Lease) ([]byte, error) {
	attempt, err := s.Store.Attempt(l.Codebase, l.Work, l.Attempt)
	if err != nil {
		return nil, err
	}
	if attempt.PatchNodeId == "" {
		return nil, fault.New(fault.NotFound, "attempt %d at %s left no patch: `agentmesh items show %[2]s` names its folder", l.Attempt, l.Work)
	}
	return s.read(ctx, attempt.PatchNodeId, "patch", readRequest{l.Codebase, l.Work, l.Attempt, true})
}

func (s *Service) read(ctx context.Context, node, what string, req readRequest) ([]byte, error) {
	encoded, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	content, err := s.Cluster.Call(ctx, node, readMethod, encoded)
	switch {
	case err != nil:
		return nil, fault.New(fault.Unavailable, "node %s keeps that %s, and does not give it: bring it back (%v)", node, what, err)
	case len(content) == 0:
		return nil, fault.New(fault.NotFound, "attempt %d at %s has no %s: none was sent, or it has made way for newer ones", req.Attempt, req.Work, what)
	}
	return content, nil
}

// serveRead gives no bytes for what this node lacks.
func (s *Service) serveRead(_ context.Context, _ string, encoded []byte) ([]byte, error) {
	var req readRequest
	if err := json.Unmarshal(encoded, &req); err != nil {
		return nil, fmt.Errorf("decode a request for what an attempt left: %w", err)
	}
	l := Lease{req.Codebase, req.Work, req.Attempt}
	if req.Patch {
		return s.files.patch(l)
	}
	return s.files.transcript(l)
}
