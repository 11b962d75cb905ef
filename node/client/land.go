package client

import (
	"context"
	"strings"

	"google.golang.org/protobuf/proto"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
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

// NotLanded is Land's error where the node's answer was no. One of its first three
// fields is set, and the work is still in the session.
type NotLanded struct {
	// Submit is a rejection or a conflict.
	Submit *dkodv1.SubmitResponse
	Failed Steps
	// Conflict was found at Merge.
	Conflict *dkodv1.MergeConflict
	// Context says what, of all that has landed meanwhile, a failed step may come from.
	Context string
}

func (e *NotLanded) Error() string {
	var lines []string
	for _, problem := range e.Submit.GetErrors() {
		lines = append(lines, problem.Message)
	}
	if len(e.Failed) > 0 {
		lines = append(lines, strings.TrimSpace(e.Failed.Describe()+"\n"+e.Context))
	}
	for _, conflict := range e.Conflict.GetConflicts() {
		lines = append(lines, conflict.Description)
	}
	return strings.Join(lines, "\n")
}

// Land submits the session's edits with any changes, has the queue run the gates, and merges.
// If the answer is no, the error is a *NotLanded. After any other error it is safe
// to call again: a submission lands once, and keeps its approval. A change that
// needs a grant is held, and lands by itself once it has that.
func (s *Session) Land(ctx context.Context, message string, changes ...*dkodv1.Change) (*dkodv1.MergeSuccess, error) {
	result, err := s.LandWith(ctx, &agentmeshv1.LandRequest{Message: message, Changes: changes}, nil)
	return result.GetLanded(), err
}

// LandWith is Land with all that the call takes and gives. A *NotLanded comes with the result.
// waiting, unless nil, hears where in the queue the change is, if it has to wait.
func (s *Session) LandWith(ctx context.Context, req *agentmeshv1.LandRequest, waiting func(string)) (*agentmeshv1.LandResult, error) {
	stream, err := s.extras.Land(ctx, &agentmeshv1.LandRequest{
		SessionId: s.ID, Message: req.Message, AuthorName: req.AuthorName, AuthorEmail: req.AuthorEmail, Edits: req.Edits, Changes: req.Changes, Tree: req.Tree,
	})
	if err != nil {
		return nil, err
	}
	var result *agentmeshv1.LandResult
	for event, err := range received(stream) {
		if err != nil {
			return nil, err
		}
		result = event.GetResult()
		if result == nil && waiting != nil {
			waiting(event.GetWaiting())
		}
	}
	if result.GetLanded() != nil {
		return result, nil
	}
	return result, &NotLanded{
		Submit: result.GetNotSubmitted(), Failed: Steps(result.GetSteps()).Failed(), Conflict: result.GetConflict(), Context: result.GetGatesFailed().GetContext(),
	}
}

// LandSubmitted is Merge, with a conflict as a *NotLanded.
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
