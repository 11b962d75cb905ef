package client

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// Plan has the calls that hand out work items and steer them.
func (c *Client) Plan() agentmeshv1.PlanServiceClient {
	return agentmeshv1.NewPlanServiceClient(c.conn)
}

// Outcome is how a worker ends an attempt. One that has landed ends as landed, whatever the worker says.
type Outcome string

// The outcomes.
const (
	// OutcomeFailed counts towards the item's limit of attempts.
	OutcomeFailed Outcome = "failed"
	// OutcomeWaiting has the item wait for a person.
	OutcomeWaiting Outcome = "waiting"
	// OutcomeInterrupted frees the item, and does not count against it.
	OutcomeInterrupted Outcome = "interrupted"
	// OutcomeSplit leaves all the work to the item's parts.
	OutcomeSplit Outcome = "split"
)

// Lease is a worker's hold on a work item, for one attempt. It is safe for concurrent use.
type Lease struct {
	*agentmeshv1.Claim
	plan agentmeshv1.PlanServiceClient
}

// Claim waits for a ready item and starts an attempt at it. The lease is nil if UntilIdle has ended the wait.
func (c *Client) Claim(ctx context.Context, req *agentmeshv1.ClaimWorkRequest) (*Lease, *agentmeshv1.PlanStatus, error) {
	reply, err := c.Plan().ClaimWork(ctx, req)
	if reply.GetClaim() == nil {
		return nil, reply.GetStatus(), err
	}
	return &Lease{reply.Claim, c.Plan()}, reply.Status, nil
}

// RenewEvery is how often to call Renew.
func (l *Lease) RenewEvery() time.Duration { return time.Duration(l.RenewMillis) * time.Millisecond }

// Renew keeps the attempt alive and reports its progress. Try again after any error but one of LeaseEnded.
func (l *Lease) Renew(ctx context.Context, progress *agentmeshv1.AttemptProgress) (*agentmeshv1.RenewLeaseResponse, error) {
	return l.plan.RenewLease(ctx, &agentmeshv1.RenewLeaseRequest{Codebase: l.Work.Codebase, WorkId: l.Work.Id, Attempt: l.Attempt, Progress: progress})
}

// LeaseEnded reports that an error from Renew means the end of the attempt, or of the worker's own token.
func LeaseEnded(err error) bool {
	code := status.Code(err)
	return code == codes.FailedPrecondition || code == codes.Unauthenticated
}

// Release ends the attempt and its token, and returns the item as that leaves it. It is safe to repeat.
func (l *Lease) Release(ctx context.Context, outcome Outcome, reason string, progress *agentmeshv1.AttemptProgress) (*agentmeshv1.Work, error) {
	return l.ReleaseWithPatch(ctx, outcome, reason, progress, nil)
}

// ReleaseWithPatch is Release that leaves the unlanded work with the node, as a git patch.
func (l *Lease) ReleaseWithPatch(ctx context.Context, outcome Outcome, reason string, progress *agentmeshv1.AttemptProgress, patch []byte) (*agentmeshv1.Work, error) {
	return l.plan.ReleaseWork(ctx, &agentmeshv1.ReleaseWorkRequest{
		Codebase: l.Work.Codebase, WorkId: l.Work.Id, Attempt: l.Attempt, Outcome: string(outcome), Reason: reason, Progress: progress, Patch: patch,
	})
}

// AppendTranscript adds at most 1 MiB of text to the attempt's transcript.
func (l *Lease) AppendTranscript(ctx context.Context, text []byte) error {
	_, err := l.plan.AppendTranscript(ctx, &agentmeshv1.AppendTranscriptRequest{Codebase: l.Work.Codebase, WorkId: l.Work.Id, Attempt: l.Attempt, Text: text})
	return err
}
