package client

import (
	"context"

	"google.golang.org/protobuf/proto"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// Reviews returns the reviews of a changeset's latest submission: those that
// were recorded, newest first, then the node's own. An empty changeset means the session's.
func (s *Session) Reviews(ctx context.Context, changeset string) ([]*dkodv1.ReviewResultProto, error) {
	reply, err := s.agent.Review(ctx, &dkodv1.ReviewRequest{SessionId: s.ID, ChangesetId: changeset})
	return reply.GetReviews(), err
}

// RecordReview stores a review and returns its id.
func (s *Session) RecordReview(ctx context.Context, req *dkodv1.RecordReviewRequest) (string, error) {
	req = proto.CloneOf(req)
	req.SessionId = s.ID
	reply, err := s.agent.RecordReview(ctx, req)
	return reply.GetReviewId(), err
}
