package rpc

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/semantic/review"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// maxListedFindings keeps a reply small. The most severe come first.
const maxListedFindings = 200

// confidences are ranks for a client to sort by, not measured rates.
var confidences = map[review.Severity]float32{review.Error: 1, review.Warning: 0.8, review.Info: 0.5}

func reviewSummary(local *session.LocalReview) *dkodv1.ReviewSummary {
	if local == nil {
		return nil
	}
	return &dkodv1.ReviewSummary{
		Tier:          session.LocalTier,
		Score:         new(int32(local.Report.Score())),
		FindingsCount: int32(len(local.Report)),
		TopSeverity:   string(local.Report.TopSeverity()),
	}
}

func (s agentService) Review(ctx context.Context, req *dkodv1.ReviewRequest) (*dkodv1.ReviewResponse, error) {
	reviews, err := s.Sessions.Reviews(ctx, req.SessionId, req.ChangesetId)
	if err != nil {
		return nil, err
	}
	reply := &dkodv1.ReviewResponse{}
	for _, r := range reviews.Recorded {
		reply.Reviews = append(reply.Reviews, recordedReview(r))
	}
	if reviews.Local != nil {
		reply.Reviews = append(reply.Reviews, localReview(reviews.Local))
	}
	return reply, nil
}

func localReview(local *session.LocalReview) *dkodv1.ReviewResultProto {
	summary := local.Report.Summary()
	if len(local.Report) > maxListedFindings {
		summary += fmt.Sprintf(" The %d most severe are listed.", maxListedFindings)
	}
	result := &dkodv1.ReviewResultProto{
		Id:        local.ID.String(),
		Tier:      session.LocalTier,
		Score:     new(int32(local.Report.Score())),
		Summary:   &summary,
		CreatedAt: local.Submitted.UTC().Format(time.RFC3339),
	}
	for i, f := range local.Report[:min(len(local.Report), maxListedFindings)] {
		result.Findings = append(result.Findings, &dkodv1.ReviewFindingProto{
			Id:         uuid.NewSHA1(local.ID, []byte(strconv.Itoa(i))).String(),
			FilePath:   clean(f.Path),
			LineStart:  new(int32(f.Line)),
			LineEnd:    new(int32(f.EndLine)),
			Severity:   string(f.Severity),
			Category:   string(f.Category),
			Message:    text(f.Message, maxMessageText),
			Suggestion: new(text(f.Suggestion, maxMessageText)),
			Confidence: confidences[f.Severity],
		})
	}
	return result
}

func recordedReview(r *record.Review) *dkodv1.ReviewResultProto {
	result := &dkodv1.ReviewResultProto{
		Id: r.Id, Tier: r.Tier, Score: r.Score, Summary: r.Summary, CreatedAt: time.UnixMilli(r.Time).UTC().Format(time.RFC3339),
	}
	for _, f := range r.Findings {
		result.Findings = append(result.Findings, &dkodv1.ReviewFindingProto{
			Id: f.Id, FilePath: f.Path, LineStart: f.Line, LineEnd: f.EndLine, Severity: f.Severity, Category: f.Category,
			Message: f.Message, Suggestion: f.Suggestion, Confidence: f.Confidence, Dismissed: f.Dismissed,
		})
	}
	return result
}

func (s agentService) RecordReview(ctx context.Context, req *dkodv1.RecordReviewRequest) (*dkodv1.RecordReviewResponse, error) {
	r := &record.Review{Tier: req.Tier, Score: req.Score, Summary: req.Summary, Provider: req.Provider, Model: req.Model, DurationMs: req.DurationMs}
	for _, f := range req.Findings {
		r.Findings = append(r.Findings, &record.ReviewFinding{
			Id: f.Id, Path: f.FilePath, Line: f.LineStart, EndLine: f.LineEnd, Severity: f.Severity, Category: f.Category,
			Message: f.Message, Suggestion: f.Suggestion, Confidence: f.Confidence, Dismissed: f.Dismissed,
		})
	}
	id, err := s.Sessions.RecordReview(ctx, req.SessionId, req.ChangesetId, r)
	if err != nil {
		return nil, err
	}
	return &dkodv1.RecordReviewResponse{ReviewId: id, Accepted: true}, nil
}
