// Package crew tells people how every node's sessions stand, and where they meet. Nothing of that
// is stored: Assess and Overlaps are pure, and a Roll gathers their facts on whichever node is asked.
package crew

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/landing/schedule"
	"github.com/agentmesh/agentmesh/node/internal/session/presence"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// queuePatience bounds the wait for the leader. Without its answer, no session shows as in the queue.
const queuePatience = time.Second

// Roll lists sessions from this node's copy of the state, and from gossip.
type Roll struct {
	Store    *state.Store
	Presence *presence.Table
	// Places asks the leader for a codebase's queue.
	Places func(ctx context.Context, codebase string) ([]schedule.Place, error)
}

// List puts those that need a person first, and idle ones last. Within a state, the most recently changed come first.
func (r Roll) List(ctx context.Context, codebase string) ([]Member, error) {
	sessions := r.Presence.All(codebase)
	if len(sessions) == 0 {
		return nil, nil
	}
	// The queue is asked first, so that a change which leaves it meanwhile is found to have landed or failed.
	places := r.places(ctx, codebase)
	members, now := make([]Member, 0, len(sessions)), time.Now()
	for _, s := range sessions {
		facts, err := r.gather(s)
		if err != nil {
			return nil, err
		}
		facts.Place = places[s.Changeset]
		// A session that is over stays only for what a person must see to.
		if m := Assess(facts, now); m.State != Idle || !m.Lapsed {
			members = append(members, m)
		}
	}
	slices.SortStableFunc(members, func(a, b Member) int {
		return cmp.Compare(slices.Index(byUrgency, a.State), slices.Index(byUrgency, b.State))
	})
	return members, nil
}

func (r Roll) places(ctx context.Context, codebase string) map[string]schedule.Place {
	ctx, cancel := context.WithTimeout(ctx, queuePatience)
	defer cancel()
	listed, _ := r.Places(ctx, codebase)
	places := map[string]schedule.Place{}
	for _, place := range listed {
		places[place.Changeset] = place
	}
	return places
}

func (r Roll) gather(s presence.Session) (f Facts, err error) {
	// A node of the first release does not name the changeset.
	if f.Session = s; s.Changeset == "" {
		f.Active, f.Changed = time.Now(), len(s.Files)
		return f, nil
	}
	if f.Submission, err = r.Store.Changeset(s.Codebase, s.Changeset); err != nil {
		return f, err
	}
	mandate, err := r.Store.Mandate(s.Codebase, s.Changeset)
	for _, id := range mandate.GetEscalations() {
		e, err := r.Store.Escalation(s.Codebase, id)
		if err != nil {
			return f, err
		}
		f.Escalations = append(f.Escalations, e)
	}
	return f, err
}
