package client

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// Check reports the conflicts that Submit would find, and changes nothing.
func (s *Session) Check(ctx context.Context) (*dkodv1.PreSubmitCheckResponse, error) {
	return s.agent.PreSubmitCheck(ctx, &dkodv1.PreSubmitCheckRequest{SessionId: s.ID})
}

// Submit applies changes, if any, and replicates the session's edits. A
// rejection or a conflict is a reply, not an error: look at its status.
func (s *Session) Submit(ctx context.Context, intent string, changes ...*dkodv1.Change) (*dkodv1.SubmitResponse, error) {
	return s.agent.Submit(ctx, &dkodv1.SubmitRequest{SessionId: s.ID, Intent: intent, Changes: changes})
}

// Steps are the results of one Verify.
type Steps []*dkodv1.VerifyStepResult

// Failed returns the required steps that did not pass.
func (steps Steps) Failed() Steps {
	var failed Steps
	for _, step := range steps {
		if step.Required && step.Status != "passed" {
			failed = append(failed, step)
		}
	}
	return failed
}

// Verify runs the gates on the submission. each, unless nil, hears of every
// step as it ends.
func (s *Session) Verify(ctx context.Context, each func(*dkodv1.VerifyStepResult)) (Steps, error) {
	stream, err := s.agent.Verify(ctx, &dkodv1.VerifyRequest{SessionId: s.ID})
	if err != nil {
		return nil, err
	}
	var steps Steps
	for step, err := range received(stream) {
		if err != nil {
			return steps, err
		}
		if steps = append(steps, step); each != nil {
			each(step)
		}
	}
	return steps, nil
}

// Approve lets the submission go to Merge, which runs the gates that it has not
// passed.
func (s *Session) Approve(ctx context.Context, req *dkodv1.ApproveRequest) (*dkodv1.ApproveResponse, error) {
	req = proto.CloneOf(req)
	req.SessionId = s.ID
	return s.agent.Approve(ctx, req)
}

// Merge lands the verified submission, or replies with its conflicts. It is safe
// to call again after any error: a submission lands once.
func (s *Session) Merge(ctx context.Context, message string) (*dkodv1.MergeResponse, error) {
	return s.agent.Merge(ctx, &dkodv1.MergeRequest{SessionId: s.ID, CommitMessage: message})
}

// Resolve settles conflicts.
func (s *Session) Resolve(ctx context.Context, req *dkodv1.ResolveRequest) (*dkodv1.ResolveResponse, error) {
	req = proto.CloneOf(req)
	req.SessionId = s.ID
	return s.agent.Resolve(ctx, req)
}

// NotLanded is Land's error where the node's answer was no. Exactly one field is
// set, and the work is still in the session.
type NotLanded struct {
	// Submit is a rejection or a conflict.
	Submit *dkodv1.SubmitResponse
	Failed Steps
	// Conflict was found at Merge.
	Conflict *dkodv1.MergeConflict
}

func (e *NotLanded) Error() string {
	var lines []string
	for _, problem := range e.Submit.GetErrors() {
		lines = append(lines, problem.Message)
	}
	if len(e.Failed) > 0 {
		lines = append(lines, e.Failed.Describe())
	}
	for _, conflict := range e.Conflict.GetConflicts() {
		lines = append(lines, conflict.Description)
	}
	return strings.Join(lines, "\n")
}

// Land is Submit, Verify and Merge in one. If the answer is no, the error is a
// *NotLanded.
func (s *Session) Land(ctx context.Context, message string, changes ...*dkodv1.Change) (*dkodv1.MergeSuccess, error) {
	submitted, err := s.Submit(ctx, "", changes...)
	if err != nil {
		return nil, err
	}
	if submitted.Status != dkodv1.SubmitStatus_ACCEPTED {
		return nil, &NotLanded{Submit: submitted}
	}
	steps, err := s.Verify(ctx, nil)
	if err != nil {
		return nil, err
	}
	if failed := steps.Failed(); len(failed) > 0 {
		return nil, &NotLanded{Failed: failed}
	}
	return s.LandSubmitted(ctx, message)
}

// LandSubmitted is Land's last step: Merge, with a conflict as a *NotLanded.
func (s *Session) LandSubmitted(ctx context.Context, message string) (*dkodv1.MergeSuccess, error) {
	merged, err := s.Merge(ctx, message)
	if err != nil {
		return nil, err
	}
	if merged.GetSuccess() == nil {
		return nil, &NotLanded{Conflict: merged.GetConflict()}
	}
	return merged.GetSuccess(), nil
}

// LandAgain is Land for a call that may be a repeat. If the session's edits are
// already submitted and verified it only merges, which keeps an approval.
func (s *Session) LandAgain(ctx context.Context, message string) (*dkodv1.MergeSuccess, error) {
	landed, err := s.LandSubmitted(ctx, message)
	if NeedsGates(err) {
		return s.Land(ctx, message)
	}
	return landed, err
}

// NeedsGates recognises the refusals of Merge that a new Submit and Verify can lift.
func NeedsGates(err error) bool {
	code, _, _ := strings.Cut(status.Convert(err).Message(), ":")
	return status.Code(err) == codes.FailedPrecondition && (code == "not_ready" || code == "validation_failed" || code == "stale_evidence")
}
