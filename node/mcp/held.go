package mcp

import (
	"context"
	"slices"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// addHeld tells how a change stands that was stopped at its landing. held may be nil.
func (r *report) addHeld(held *agentmeshv1.HeldChange) {
	if held != nil && held.State != client.HeldWithdrawn {
		r.add("Your change that needed a decision (%s): %s", held.State, clip(inToolWordsAtEnd(held.Detail), mostQuoted))
	}
}

func (s *session) addHeld(ctx context.Context, r *report) {
	o, _ := s.Orient(ctx, "") // the tool's own call says what is wrong
	r.addHeld(o.GetHeld())
}

// addEarlierHolds tells a returning agent, once, what has become of the changes that it left held.
func (b *bridge) addEarlierHolds(r *report, offer *agentmeshv1.OfferResponse) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, held := range offer.GetHeld() {
		if b.toldHolds[held.ChangesetId] == held.State {
			continue
		}
		b.toldHolds[held.ChangesetId] = held.State
		r.add("An earlier session of yours left a change for a decision, %.120q (%s): %s", held.Intent, held.State, clip(inToolWordsAtEnd(held.Detail), mostQuoted))
		offered := slices.ContainsFunc(offer.Left, func(work *agentmeshv1.LeftWork) bool { return work.ChangesetId == held.ChangesetId })
		if !offered && !slices.Contains([]string{client.HeldWaiting, client.HeldLanding, client.HeldLanded}, held.State) {
			r.add("To go on with it, call dk_connect with the resume_session_id %s.", held.ChangesetId)
		}
	}
}
