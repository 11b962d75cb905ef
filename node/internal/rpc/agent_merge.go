package rpc

import (
	"context"

	"google.golang.org/grpc"

	"github.com/agentmesh/agentmesh/node/internal/excerpt"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/session"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/verify"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

func (s agentService) Verify(req *dkodv1.VerifyRequest, stream grpc.ServerStreamingServer[dkodv1.VerifyStepResult]) error {
	// A send fails only once the caller has gone, which also ends the context.
	// Headers go first, since clients allow only 30 s for a reply to begin.
	started := func() { _ = stream.SendHeader(nil) }
	var order int32
	return s.Sessions.Verify(stream.Context(), req.SessionId, req.ChangesetId, started, func(step verify.Step) {
		order++
		_ = stream.Send(stepResult(order, step))
	})
}

func stepResult(order int32, step verify.Step) *dkodv1.VerifyStepResult {
	const maxFindings = 200
	result := &dkodv1.VerifyStepResult{
		StepOrder: order,
		StepName:  clean(step.Name),
		Status:    string(step.Status),
		Output:    text(step.Output, maxQuotedText),
		Required:  step.Required,
	}
	for i, f := range step.Findings[:min(len(step.Findings), maxFindings)] {
		result.Findings = append(result.Findings, &dkodv1.Finding{
			Severity:  f.Severity,
			CheckName: clean(f.Check),
			Message:   text(f.Message, maxMessageText),
			FilePath:  optional(clean(f.Path)),
			Line:      optional(uint32(f.Line)),
			Symbol:    optional(clean(f.Symbol)),
		})
		if f.Suggestion != "" {
			result.Suggestions = append(result.Suggestions,
				&dkodv1.Suggestion{FindingIndex: uint32(i), Description: text(f.Suggestion, maxMessageText), FilePath: clean(f.Path)})
		}
	}
	if step.Status == verify.Failed && step.Log != "" {
		result.Findings = append(result.Findings,
			&dkodv1.Finding{Severity: "info", CheckName: excerpt.LogCheck, Message: excerpt.WithLog("", step.Log), Symbol: &step.Log})
	}
	return result
}

func (s agentService) Approve(ctx context.Context, req *dkodv1.ApproveRequest) (*dkodv1.ApproveResponse, error) {
	if err := s.approveAsReviewer(ctx, req); err != nil {
		return nil, err
	}
	changeset, err := s.Sessions.Approve(ctx, req.SessionId)
	if reason := req.GetOverrideReason(); err == nil && reason != "" {
		err = s.Sessions.NoteOverride(ctx, req.SessionId, reason)
	}
	if err != nil {
		return nil, err
	}
	return &dkodv1.ApproveResponse{Success: true, ChangesetId: changeset, NewState: "approved", Message: "Merge runs any gate that has not passed yet"}, nil
}

// Merge ignores force: it skips only a warning that is never given.
func (s agentService) Merge(ctx context.Context, req *dkodv1.MergeRequest) (*dkodv1.MergeResponse, error) {
	result, err := s.Sessions.Merge(ctx, req.SessionId, session.MergeRequest{
		Changeset:   req.ChangesetId,
		Message:     req.CommitMessage,
		AuthorName:  req.AuthorName,
		AuthorEmail: req.AuthorEmail,
	})
	if err != nil {
		return nil, err
	}
	if result.Version == nil {
		return &dkodv1.MergeResponse{Result: &dkodv1.MergeResponse_Conflict{Conflict: mergeConflict(result)}}, nil
	}
	return &dkodv1.MergeResponse{Result: &dkodv1.MergeResponse_Success{Success: mergeSuccess(result.Version)}}, nil
}

func mergeSuccess(version *record.Version) *dkodv1.MergeSuccess {
	success := &dkodv1.MergeSuccess{
		CommitHash:    gitobj.HashFrom(version.Commit).String(),
		MergedVersion: state.VersionName(version.Number),
		AutoRebased:   version.Rebased,
	}
	for _, path := range version.RebasedPaths {
		success.AutoRebasedFiles = append(success.AutoRebasedFiles, clean(string(path)))
	}
	return success
}

func (s agentService) Resolve(ctx context.Context, req *dkodv1.ResolveRequest) (*dkodv1.ResolveResponse, error) {
	resolution, err := resolutionOf(req)
	if err != nil {
		return nil, err
	}
	result, err := s.Sessions.Resolve(ctx, req.SessionId, resolution)
	if err != nil {
		return nil, err
	}
	reply := &dkodv1.ResolveResponse{
		Success:            true,
		ChangesetId:        result.Changeset,
		NewState:           "submitted",
		Message:            "No conflict is left. Merge runs the gates and lands the result",
		ConflictsResolved:  int32(result.Settled),
		ConflictsRemaining: int32(len(result.Remaining)),
	}
	if len(result.Remaining) > 0 {
		reply.Success, reply.NewState, reply.Message = false, "conflicted", summarise(result.Remaining)
	}
	return reply, nil
}

func resolutionOf(req *dkodv1.ResolveRequest) (session.Resolution, error) {
	r := session.Resolution{Conflict: req.GetConflictId()}
	switch req.Resolution {
	case dkodv1.ResolutionMode_RESOLUTION_MODE_PROCEED:
		return session.Resolution{Choice: rebase.Choice{Side: rebase.Ours}}, nil
	case dkodv1.ResolutionMode_RESOLUTION_MODE_KEEP_YOURS:
		r.Side = rebase.Ours
	case dkodv1.ResolutionMode_RESOLUTION_MODE_KEEP_THEIRS:
		r.Side = rebase.Theirs
	case dkodv1.ResolutionMode_RESOLUTION_MODE_MANUAL:
		if r.Side, r.Text = rebase.Manual, []byte(req.GetManualContent()); req.ManualContent == nil {
			r.Side = rebase.Proposal
			return r, nil
		}
	default:
		return r, fault.New(fault.Invalid, "the resolution is not set: choose PROCEED, KEEP_YOURS, KEEP_THEIRS or MANUAL")
	}
	if r.Conflict == "" {
		return r, fault.New(fault.Invalid, "%s needs conflict_id, as FILE::SYMBOL from the conflict's text", req.Resolution)
	}
	return r, nil
}
