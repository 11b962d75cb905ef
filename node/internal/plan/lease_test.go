package plan

import (
	"testing"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

func TestASilentLeaseEndsWithinThirtyTicksWhenEverTheLeaderChanges(t *testing.T) {
	lease := Lease{"shop", "w", 1}
	for elected := range 40 {
		var watch leaseWatch
		var term *consensus.Term
		ended := 0
		for ; len(watch.tick(map[Lease]uint64{lease: 3}, term)) == 0; ended++ {
			if ended == elected {
				term = new(consensus.Term)
			}
		}
		// Up to the lease's end there was another leader. After it, there was none.
		if ended < leaseTicks || ended <= elected+graceTicks || elected <= leaseTicks && ended >= 30 {
			t.Errorf("with a new leader at tick %d, the lease ended at tick %d", elected, ended)
		}
	}
}

func TestARenewedLeaseOutlastsAnyTimeWithoutALeader(t *testing.T) {
	const renewEvery = int(RenewEvery / tick)
	var watch leaseWatch
	var renewals uint64
	term := new(consensus.Term)
	for now := range 200 {
		switch {
		case now == 40:
			term = nil
		case now == 141:
			term = new(consensus.Term)
		case term != nil && now%renewEvery == 0:
			renewals++
		}
		if lapsed := watch.tick(map[Lease]uint64{{"shop", "w", 1}: renewals}, term); len(lapsed) > 0 {
			t.Fatalf("it ended at tick %d", now)
		}
	}
}

func TestAnItemWhoseWorkersKeepDyingWaitsForAPerson(t *testing.T) {
	r := newRig(t)
	id := r.add(&record.Work{})
	var watch leaseWatch
	for attempt := range 5 {
		claim := r.claim()
		for ticks := 0; r.stage(id) == state.StageWorking; ticks++ {
			if check(t, r.expire(t.Context(), &watch)); ticks > leaseTicks {
				t.Fatalf("attempt %d outlived its lease", attempt+1)
			}
		}
		if err := r.Renew(t.Context(), Lease{codebase, id, claim.Attempt}, worker.By, nil); !state.Refused(err, record.Refusal_REFUSAL_FENCED) {
			t.Fatalf("a late renewal gave %v", err)
		}
	}
	if tokens, err := r.Store.Tokens(); err != nil || len(tokens) > 0 || r.stage(id) != state.StageWaiting {
		t.Errorf("the item is %s, and these tokens are left: %v, %v", r.stage(id), tokens, err)
	}
}
