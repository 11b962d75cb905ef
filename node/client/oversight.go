package client

import (
	"context"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// Orient tells the session's work, policy, scope, stops and escalations. A mode,
// unless empty, is what the session declares from now on.
func (s *Session) Orient(ctx context.Context, mode string) (*agentmeshv1.Orientation, error) {
	return s.orientation().Orient(ctx, &agentmeshv1.OrientRequest{SessionId: s.ID, AgentMode: mode})
}

// SelectWork ties the session to a work item, or with no id to the one that fits.
func (s *Session) SelectWork(ctx context.Context, id string) (*agentmeshv1.Orientation, error) {
	return s.orientation().SelectWork(ctx, &agentmeshv1.SelectWorkRequest{SessionId: s.ID, WorkId: id})
}

// RecordDeviation says why the work needs files outside its scope: those given,
// or else those that it has changed. Merge waits for a reviewer's grant.
func (s *Session) RecordDeviation(ctx context.Context, reason string, paths ...string) (*agentmeshv1.Escalation, error) {
	return s.orientation().RecordDeviation(ctx, &agentmeshv1.RecordDeviationRequest{SessionId: s.ID, Reason: reason, Paths: paths})
}

// The states of a held change that has not ended, and two of its ends.
const (
	HeldWaiting   = "waiting"
	HeldLanding   = "landing"
	HeldLanded    = "landed"
	HeldWithdrawn = "withdrawn"
)

// Withdraw takes back a change that was stopped at Land, which would otherwise land once it is granted, even after Close.
// It returns how that change stands then, or nil if none was held.
func (s *Session) Withdraw(ctx context.Context) (*agentmeshv1.HeldChange, error) {
	reply, err := s.extras.Withdraw(ctx, &agentmeshv1.WithdrawRequest{SessionId: s.ID})
	return reply.GetHeld(), err
}

func (s *Session) orientation() agentmeshv1.OrientationServiceClient {
	return agentmeshv1.NewOrientationServiceClient(s.client.conn)
}

// Oversight has the calls for escalations, approvals and the audit record.
func (c *Client) Oversight() agentmeshv1.OversightServiceClient {
	return agentmeshv1.NewOversightServiceClient(c.conn)
}

// Work has the calls for work items.
func (c *Client) Work() agentmeshv1.WorkServiceClient {
	return agentmeshv1.NewWorkServiceClient(c.conn)
}

// Tokens has the calls that issue and revoke tokens.
func (c *Client) Tokens() agentmeshv1.TokenServiceClient {
	return agentmeshv1.NewTokenServiceClient(c.conn)
}
