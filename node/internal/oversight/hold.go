package oversight

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// CanHold reports that grants alone can lift an attempt's stops, and that none of them has been denied.
func (o Overseer) CanHold(a Attempt, stops []policy.Stop) (bool, error) {
	version, versionErr := o.Store.ClusterVersion()
	m, err := o.mandate(a.Codebase, a.Changeset)
	final := func(stop policy.Stop) bool { return !stop.Grantable || m.answer(a, stop).GetState() == state.Denied }
	return version >= state.HoldVersion && !slices.ContainsFunc(stops, final), errors.Join(versionErr, err)
}

// Awaited lists the escalations of the stops. The error is why one has none.
func (s *Stopped) Awaited() (ids []string, err error) {
	for i := range s.Stops {
		f := s.filings[i]
		ids, err = append(ids, f.GetId()), errors.Join(err, f.err)
	}
	return ids, err
}

// Final says how a hold ends on these stops, unless people can still lift them all.
func (s *Stopped) Final() (outcome record.HoldState, detail string, final bool) {
	for i, stop := range s.Stops {
		if f := s.filings[i]; f.GetState() == state.Denied {
			return state.HoldDenied, state.DescribeDenial(f.Escalation), true
		} else if !stop.Grantable {
			return state.HoldStopped, stop.String(), true
		}
	}
	return state.HoldWaiting, "", false
}

// Hold has the cluster keep a stopped submission. request is what the leader asks of its queue once the stops are lifted.
func (o Overseer) Hold(ctx context.Context, codebase string, c *record.Changeset, by Actor, request []byte, stopped *Stopped) error {
	awaited, err := stopped.Awaited()
	if err != nil {
		return err
	}
	token, err := o.Token(by)
	if err != nil {
		return err
	}
	isNew := func(id string) bool { return !slices.Contains(c.Hold.GetEscalations(), id) }
	if !state.IsHeld(c) || slices.ContainsFunc(awaited, isNew) || !proto.Equal(c.Hold.Token, token) || !bytes.Equal(c.Hold.Request, request) {
		err = o.do(ctx, codebase, &record.Command{Action: &record.Command_HoldSubmission{HoldSubmission: &record.HoldSubmission{
			ChangesetId: c.Id, Submission: c.Submission, Owner: c.Owner, Hold: &record.Hold{Escalations: awaited, Token: token, Request: request},
		}}})
	}
	stopped.Held = err == nil
	return err
}

// UpdateHold ends a hold or, with the state waiting, says what else it waits for.
func (o Overseer) UpdateHold(ctx context.Context, codebase string, c *record.Changeset, to record.HoldState, detail string, awaited ...string) error {
	return o.do(ctx, codebase, &record.Command{Action: &record.Command_UpdateHold{UpdateHold: &record.UpdateHold{
		ChangesetId: c.Id, Submission: c.Submission, State: to, Detail: cut(strings.TrimSpace(detail), maxText), Escalations: awaited,
	}}})
}

// tokenOf lets a held change outlive its token, which held when it asked, but not that token's revocation.
func (o Overseer) tokenOf(a Attempt) (*record.Token, error) {
	if a.Hold == nil {
		return o.Token(a.By)
	}
	return a.Hold.Token, o.CheckNotRevoked(a.Hold)
}

// CheckNotRevoked gives an Unauthenticated fault if the token of a waiting hold was revoked.
func (o Overseer) CheckNotRevoked(hold *record.Hold) error {
	if len(hold.Token.GetHash()) == 0 {
		return nil
	}
	token, err := o.Store.Token(hold.Token.Hash)
	if token.GetRevokedAt() != 0 {
		return fault.New(fault.Unauthenticated, "the token of %s, which sent it, was revoked", token.Identity)
	}
	return err
}

// HeldLanding is the state of a held change that has all its grants.
const HeldLanding = "landing"

// Held is how a held change stands, for people and agents.
type Held struct {
	*record.Changeset
	// State is a hold's by its name, or HeldLanding.
	State, Detail string
	// WaitsFor lists the escalations that are open.
	WaitsFor []string
}

// Held returns nil unless a changeset's latest submission is or was held.
func (o Overseer) Held(codebase, changeset string) (*Held, error) {
	c, err := o.Store.Changeset(codebase, changeset)
	if c.GetHold() == nil {
		return nil, err
	}
	held := &Held{Changeset: c, State: state.HoldStateName(c.Hold.State), Detail: "It has not landed: " + c.Hold.Detail}
	if c.Hold.State == state.HoldLanded {
		held.Detail = "It was granted, and has landed as " + state.VersionName(c.LandedVersion)
	}
	if !state.IsHeld(c) {
		return held, nil
	}
	m, err := o.mandate(codebase, changeset)
	for _, e := range m.escalations {
		if e.State == state.Asked && slices.Contains(c.Hold.Escalations, e.Id) {
			held.WaitsFor = append(held.WaitsFor, e.Id)
		}
	}
	held.Detail = fmt.Sprintf("It waits for a decision on %s, and lands by itself after the grant", policy.List(held.WaitsFor))
	if len(held.WaitsFor) == 0 {
		held.State, held.Detail = HeldLanding, strings.TrimSuffix("It is granted, and on its way through the gates. "+c.Hold.Detail, ". ")
	}
	return held, err
}
