package rpc

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/auth"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

type oversightService struct {
	agentmeshv1.UnimplementedOversightServiceServer
	*Server
}

func (s *Server) overseer() oversight.Overseer {
	return oversight.Overseer{Store: s.Store, Log: s.Raft.Propose}
}

// currentCodebase finds a codebase's full name, once this node has what the
// others have acknowledged. Without a quorum it goes on from local state.
func (s *Server) currentCodebase(ctx context.Context, name string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_ = s.Raft.CatchUp(ctx)
	codebase, err := s.Store.FindCodebase(name)
	return codebase.GetName(), err
}

func (s oversightService) ListEscalations(ctx context.Context, req *agentmeshv1.ListEscalationsRequest) (*agentmeshv1.ListEscalationsResponse, error) {
	const maxListing = 32 << 20
	codebase, err := s.currentCodebase(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	found, err := s.overseer().Escalations(codebase, req.All)
	reply, size := &agentmeshv1.ListEscalationsResponse{}, 0
	for _, escalation := range found {
		if size += proto.Size(escalation); size <= maxListing && err == nil {
			var described *agentmeshv1.Escalation
			described, err = s.describeEscalation(codebase, escalation)
			reply.Escalations = append(reply.Escalations, described)
		}
	}
	return reply, err
}

func (s oversightService) GetEscalation(ctx context.Context, req *agentmeshv1.GetEscalationRequest) (*agentmeshv1.Escalation, error) {
	return s.onEscalation(ctx, req.Codebase, func(codebase string) (*record.Escalation, error) { return s.Store.Escalation(codebase, req.Id) })
}

func (s oversightService) Decide(ctx context.Context, req *agentmeshv1.DecideRequest) (*agentmeshv1.Escalation, error) {
	return s.onEscalation(ctx, req.Codebase, func(codebase string) (*record.Escalation, error) {
		decision := oversight.Decision{Escalation: req.Id, Grant: req.Grant, Note: req.Note, Work: req.WorkId}
		return s.overseer().Decide(ctx, codebase, callerOf(principalOf(ctx)), decision)
	})
}

func (s oversightService) ApproveSubmission(ctx context.Context, req *agentmeshv1.ApproveSubmissionRequest) (*agentmeshv1.Escalation, error) {
	return s.onEscalation(ctx, req.Codebase, func(codebase string) (*record.Escalation, error) {
		submitted, err := s.Sessions.Submission(codebase, req.ChangesetId)
		if err != nil {
			return nil, err
		}
		return s.overseer().Approve(ctx, callerOf(principalOf(ctx)), submitted, req.Receipt, req.Note)
	})
}

func (s *Server) onEscalation(ctx context.Context, name string, act func(codebase string) (*record.Escalation, error)) (*agentmeshv1.Escalation, error) {
	codebase, err := s.currentCodebase(ctx, name)
	if err != nil {
		return nil, err
	}
	escalation, err := act(codebase)
	if err != nil {
		return nil, err
	}
	described, err := s.describeEscalation(codebase, escalation)
	patch := s.overseer().Show(codebase, escalation, maxReplyText)
	described.Patch, described.Unshown = patch.Text, patch.Unshown
	return described, err
}

// describeEscalation adds what has become of its change.
func (s *Server) describeEscalation(codebase string, e *record.Escalation) (*agentmeshv1.Escalation, error) {
	described := escalationOf(codebase, e)
	held, heldErr := s.overseer().Held(codebase, e.ChangesetId)
	if held != nil && slices.Contains(held.Hold.Escalations, e.Id) {
		described.Held = heldOf(held)
	}
	var err error
	described.ReplacedBy, err = s.overseer().Successor(codebase, e)
	return described, errors.Join(heldErr, err)
}

func heldOf(held *oversight.Held) *agentmeshv1.HeldChange {
	if held == nil {
		return nil
	}
	described := &agentmeshv1.HeldChange{State: held.State, Detail: held.Detail, ChangesetId: held.Id, Intent: held.Intent, WaitsFor: held.WaitsFor}
	if held.Hold.State == state.HoldLanded {
		described.Version = state.VersionName(held.LandedVersion)
	}
	return described
}

// approveAsReviewer counts dkod's Approve as a reviewer's, if a reviewer's token
// comes with it. Any other token adds nothing to the session's id.
func (s *Server) approveAsReviewer(ctx context.Context, req *dkodv1.ApproveRequest) error {
	token := bearerToken(ctx)
	if token == "" {
		return nil
	}
	principal, err := s.Authority.Authenticate(ctx, token)
	if err != nil || principal.Role < auth.Reviewer {
		return err
	}
	attempt, err := s.Sessions.Attempt(ctx, req.SessionId)
	if err != nil {
		return err
	}
	if _, err := s.Authority.Confine(principal, attempt.Codebase); err != nil {
		return err
	}
	return s.Sessions.ApproveAs(ctx, req.SessionId, callerOf(principal), req.GetOverrideReason())
}

func (s oversightService) GetSubmission(ctx context.Context, req *agentmeshv1.GetSubmissionRequest) (*agentmeshv1.Submission, error) {
	codebase, err := s.currentCodebase(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	submitted, err := s.Sessions.Submission(codebase, req.ChangesetId)
	if err != nil {
		return nil, err
	}
	return &agentmeshv1.Submission{
		ChangesetId: submitted.Changeset,
		Number:      uint32(submitted.Record.Submission),
		Agent:       submitted.Agent,
		Identity:    submitted.By.Identity,
		Intent:      submitted.Intent,
		Base:        state.VersionName(submitted.Version),
		Patch:       submitted.Patch(maxReplyText),
		Evidence:    evidenceOf(submitted.Record.Evidence),
		Receipt:     submitted.Receipt,
	}, nil
}

func (s oversightService) Audit(ctx context.Context, req *agentmeshv1.AuditRequest) (*agentmeshv1.AuditResponse, error) {
	const page = 500
	codebase, err := s.currentCodebase(ctx, req.Codebase)
	if principal := principalOf(ctx); req.Cluster && (principal.Role != auth.Operator || principal.Scoped()) {
		return nil, fault.New(fault.Denied, "only an operator may read the cluster's own record")
	}
	if req.Cluster {
		codebase = ""
	} else if err != nil {
		return nil, err
	}
	entries, err := s.Store.Audit(codebase, uint64(req.After), page)
	if err != nil {
		return nil, err
	}
	reply := &agentmeshv1.AuditResponse{}
	for _, entry := range entries {
		described := &agentmeshv1.AuditEntry{
			Sequence:    uint32(entry.Sequence),
			Time:        timestamp(entry.Time),
			Action:      entry.Action,
			Identity:    entry.Identity,
			Agent:       entry.Agent,
			ChangesetId: entry.ChangesetId,
			Detail:      entry.Detail,
			Escalations: entry.Escalations,
		}
		if entry.Version != 0 {
			version, err := s.Store.Version(codebase, entry.Version)
			if err != nil {
				return nil, err
			}
			described.Version, described.Commit = state.VersionName(version.Number), gitobj.HashFrom(version.Commit).String()
			if described.Evidence = evidenceOf(version.Evidence); described.Detail == "" {
				described.Detail = text(version.Intent, 500)
			}
		}
		reply.Entries = append(reply.Entries, described)
	}
	return reply, nil
}

func evidenceOf(evidence *record.Evidence) *agentmeshv1.EvidenceSummary {
	if evidence == nil {
		return nil
	}
	summary := &agentmeshv1.EvidenceSummary{
		Passed: evidence.Passed, Verified: evidence.Verified(), Profile: evidence.Profile, NodeId: evidence.NodeId, Tree: gitobj.HashFrom(evidence.Tree).String(),
	}
	for _, step := range evidence.Steps {
		summary.Steps = append(summary.Steps, step.Name+":"+step.Status)
	}
	return summary
}

func escalationOf(codebase string, e *record.Escalation) *agentmeshv1.Escalation {
	return &agentmeshv1.Escalation{
		Id:            e.Id,
		Codebase:      codebase,
		State:         state.EscalationStateName(e.State),
		Code:          e.Code,
		CreatedAt:     timestamp(e.CreatedAt),
		ChangesetId:   e.ChangesetId,
		Revision:      state.VersionName(e.Version),
		WorkId:        e.WorkId,
		Agent:         e.Agent,
		Identity:      e.Identity,
		Intent:        e.Intent,
		BlockedAction: e.BlockedAction,
		Conflict:      e.Conflict,
		SafeWork:      e.SafeWork,
		Needed:        e.Needed,
		Paths:         e.Paths,
		Choices:       e.Choices,
		Decider:       state.RoleName(e.Decider),
		Grantable:     e.Grantable,
		Deviation:     e.Deviation,
		Patch:         e.Patch,
		DecidedBy:     e.DecidedBy,
		DecidedAt:     timestamp(e.DecidedAt),
		Note:          e.Note,
	}
}
