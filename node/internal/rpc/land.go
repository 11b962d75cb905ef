package rpc

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc"

	"github.com/agentmesh/agentmesh/node/internal/landing/schedule"
	"github.com/agentmesh/agentmesh/node/internal/session"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

type landStream = grpc.ServerStreamingServer[agentmeshv1.LandResponse]

func (s sessionService) Land(req *agentmeshv1.LandRequest, stream landStream) error {
	tree, err := hashOf(req.Tree)
	if err != nil {
		return err
	}
	changes, err := changesOf(req.Changes)
	if err == nil && len(req.Edits) > 0 {
		_, err = s.write(req.SessionId, req.Edits)
	}
	if err != nil {
		return err
	}
	stopTelling := s.tellPlace(req.SessionId, stream)
	landed, err := s.Sessions.Land(stream.Context(), req.SessionId, session.LandRequest{
		MergeRequest: session.MergeRequest{Message: req.Message, AuthorName: req.AuthorName, AuthorEmail: req.AuthorEmail},
		Changes:      changes,
		Tree:         tree,
	})
	stopTelling()
	if err != nil {
		return err
	}
	return stream.Send(&agentmeshv1.LandResponse{Event: &agentmeshv1.LandResponse_Result{Result: landResult(landed)}})
}

// tellPlace sends the change's place in the queue, from a second on. Nothing is sent after stop has returned.
func (s sessionService) tellPlace(id string, stream landStream) (stop func()) {
	ctx, cancel := context.WithCancel(stream.Context())
	done := make(chan struct{})
	start := time.AfterFunc(time.Second, func() {
		defer close(done)
		s.Sessions.FollowPlace(ctx, id, func(place schedule.Place) {
			// A send fails only once the caller has gone, which also ends the context.
			_ = stream.Send(&agentmeshv1.LandResponse{Event: &agentmeshv1.LandResponse_Waiting{Waiting: clean(fmt.Sprintf("%s: %s", place.Stage, place.Reason))}})
		})
	})
	return func() {
		cancel()
		if !start.Stop() {
			<-done
		}
	}
}

func landResult(landed session.Landed) *agentmeshv1.LandResult {
	result := &agentmeshv1.LandResult{LandedEarlier: landed.Earlier}
	failed := false
	for i, step := range landed.Steps {
		result.Steps = append(result.Steps, stepResult(int32(i+1), step))
		failed = failed || step.Blocks()
	}
	switch {
	case landed.Version != nil:
		result.Outcome = &agentmeshv1.LandResult_Landed{Landed: mergeSuccess(landed.Version)}
		result.WhyUnverified = whyUnverified(landed.Version)
	case landed.NotSubmitted != nil:
		result.Outcome = &agentmeshv1.LandResult_NotSubmitted{NotSubmitted: submitResponse(*landed.NotSubmitted)}
	case failed:
		result.Outcome = &agentmeshv1.LandResult_GatesFailed{GatesFailed: &agentmeshv1.GatesFailed{Context: clean(landed.Rivals)}}
	default:
		result.Outcome = &agentmeshv1.LandResult_Conflict{Conflict: mergeConflict(landed.Merged)}
	}
	return result
}
