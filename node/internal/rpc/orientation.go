package rpc

import (
	"context"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

const howToEscalate = "A stop that needs a person files its own escalation, and its message names it. Your work stays in the session. " +
	"A grant covers only the very change that was stopped. " +
	"Wait on Watch for escalation.granted or escalation.denied, then repeat the call, unless the change is held: that lands by itself. For files outside your scope, call RecordDeviation."

type orientationService struct {
	agentmeshv1.UnimplementedOrientationServiceServer
	*Server
}

func (s orientationService) Orient(ctx context.Context, req *agentmeshv1.OrientRequest) (*agentmeshv1.Orientation, error) {
	return s.orientation(s.Sessions.Orient(ctx, req.SessionId, req.AgentMode))
}

func (s orientationService) SelectWork(ctx context.Context, req *agentmeshv1.SelectWorkRequest) (*agentmeshv1.Orientation, error) {
	return s.orientation(s.Sessions.SelectWork(ctx, req.SessionId, req.WorkId))
}

func (s orientationService) RecordDeviation(ctx context.Context, req *agentmeshv1.RecordDeviationRequest) (*agentmeshv1.Escalation, error) {
	codebase, escalation, err := s.Sessions.RecordDeviation(ctx, req.SessionId, req.Reason, req.Paths)
	if err != nil {
		return nil, err
	}
	return escalationOf(codebase, escalation), nil
}

func (s oversightService) GetOrientation(ctx context.Context, req *agentmeshv1.GetOrientationRequest) (*agentmeshv1.Orientation, error) {
	codebase, err := s.currentCodebase(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	attempt := oversight.Attempt{Codebase: codebase, By: callerOf(principalOf(ctx))}
	if attempt.Rules, attempt.Version, err = s.overseer().HeadRules(codebase); err != nil {
		return nil, err
	}
	return s.orientation(s.overseer().Orient(attempt, ""))
}

func (s *Server) orientation(o oversight.Orientation, err error) (*agentmeshv1.Orientation, error) {
	if err != nil {
		return nil, err
	}
	head, err := s.Store.Codebase(o.Codebase)
	if err != nil {
		return nil, err
	}
	reply := &agentmeshv1.Orientation{
		Codebase:              o.Codebase,
		Revision:              state.VersionName(o.Version),
		Head:                  state.VersionName(head.Version),
		ChangesetId:           o.Changeset,
		Intent:                o.Intent,
		Identity:              o.Token.Identity,
		Role:                  state.RoleName(o.Token.Role),
		DeclaredAgentMode:     string(o.Mode),
		EffectiveAgentMode:    string(o.Mode),
		AgentModeSource:       string(o.ModeSource),
		EvidenceProfile:       string(o.Profile),
		EvidenceProfileSource: string(o.ProfileSource),
		Scope:                 &agentmeshv1.Scope{Paths: o.Work.GetPaths(), Symbols: o.Work.GetSymbols(), TokenPaths: o.Token.Paths},
		ProtectedPaths:        slices.Concat(policy.AlwaysProtected(), o.Rules.Policy.ProtectedPaths, o.Rules.Policy.AgentSettings()),
		HowToEscalate:         howToEscalate,
		Held:                  heldOf(o.Held),
	}
	if o.Rules.Broken == nil {
		describePolicy(reply, o.Rules.Policy, o.Profile)
	}
	for _, c := range policy.Conditions() {
		reply.StopConditions = append(reply.StopConditions, &agentmeshv1.StopCondition{Code: string(c.Code), When: c.When, LiftedBy: c.LiftedBy})
	}
	for _, escalation := range o.Escalations {
		escalation.Patch = ""
		described := escalationOf(o.Codebase, escalation)
		if o.Held != nil && slices.Contains(o.Held.Hold.Escalations, escalation.Id) {
			described.Held = reply.Held
		}
		reply.Escalations = append(reply.Escalations, described)
	}
	for _, stop := range o.Stops {
		reply.Stops = append(reply.Stops, clean(stop.String()))
	}
	if o.Work != nil {
		reply.Work, err = workOf(o.Codebase, o.Rules, o.Work)
	}
	return reply, err
}

func describePolicy(reply *agentmeshv1.Orientation, p policy.Policy, profile policy.Profile) {
	reply.ApprovalPaths, reply.CredentialPaths, reply.EvidenceRequired = p.ApprovalPaths, p.CredentialPaths, cleanAll(p.EvidenceRequired(profile))
	reply.SameSymbol, reply.AgentPush = string(p.SameSymbol), policy.PushNewBranches
	if p.PushNeedsGrant {
		reply.AgentPush = policy.PushByGrant
	}
}
