package consensus

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/raft"
	autopilot "github.com/hashicorp/raft-autopilot"
)

const (
	maxVoters = 5
	// replaceAfter is how long a voter may be unwell before a spare member takes its vote.
	replaceAfter = 15 * time.Second
)

// promoter is autopilot's policy: an odd number of voters, at most five.
type promoter struct {
	*autopilot.StablePromoter
	node *Node
}

func (p promoter) CalculatePromotionsAndDemotions(config *autopilot.Config, state *autopilot.State) autopilot.RaftChanges {
	mayVote := p.node.mayVote()
	var servers []serverStatus
	// Autopilot's own view of who votes can be a round old.
	for _, server := range p.node.Servers() {
		s := serverStatus{id: raft.ServerID(server.ID), voter: server.Voter, mayVote: mayVote[server.ID], leader: server.ID == p.node.config.ID}
		if seen := state.Servers[s.id]; seen != nil {
			s.healthy = seen.Health.Healthy || s.leader
			s.ready = seen.Health.IsStable(time.Now(), config.ServerStabilizationTime)
			s.failed = !s.healthy && time.Since(seen.Health.StableSince) > replaceAfter
		}
		servers = append(servers, s)
	}
	if changes := planVotes(servers); len(changes.Promotions)+len(changes.Demotions) == 0 && changes.Leader == "" {
		return changes
	}

	// Health lags by a second or two. A step that counted on a server which has just died could cost
	// the quorum, so ask them all once more.
	ids := make([]string, len(servers))
	for i, s := range servers {
		ids[i] = string(s.id)
	}
	reports := p.node.poll(p.node.ctx, ids)
	for i, id := range ids {
		if r := reports[id]; !r.Led || r.LostLog {
			servers[i].healthy, servers[i].ready = false, false
		}
	}
	return planVotes(servers)
}

// serverStatus is all that decides whether a server should vote.
type serverStatus struct {
	id                     raft.ServerID
	leader, voter, mayVote bool
	// healthy is caught up and answering; ready is healthy for a while; failed is unhealthy for long.
	healthy, ready, failed bool
}

// claim ranks the servers for a vote, best first. Sitting voters come before others, so that votes move only for a reason.
func (s serverStatus) claim() int {
	switch {
	case s.leader:
		return 0
	case s.voter && s.healthy && s.mayVote:
		return 1
	case s.voter && s.healthy:
		return 2
	case s.voter && !s.failed:
		return 3
	case !s.voter:
		return 4
	default:
		return 5
	}
}

// planVotes returns the next step towards the best set of voters. No step leaves the healthy voters in a minority.
func planVotes(servers []serverStatus) autopilot.RaftChanges {
	servers = slices.SortedFunc(slices.Values(servers), func(a, b serverStatus) int {
		return cmp.Or(cmp.Compare(a.claim(), b.claim()), cmp.Compare(a.id, b.id))
	})
	chosen := slices.DeleteFunc(slices.Clone(servers), func(s serverStatus) bool { return !s.mayVote || !s.voter && !s.ready })
	if len(chosen) == 0 {
		return autopilot.RaftChanges{}
	}
	chosen = chosen[:min(maxVoters, len(chosen)-1+len(chosen)%2)]

	var changes autopilot.RaftChanges
	for _, s := range chosen {
		if !s.voter {
			changes.Promotions = append(changes.Promotions, s.id)
		}
	}
	if len(changes.Promotions) > 0 {
		return changes
	}

	voters := slices.DeleteFunc(slices.Clone(servers), func(s serverStatus) bool { return !s.voter })
	healthy := len(slices.DeleteFunc(slices.Clone(voters), func(s serverStatus) bool { return !s.healthy }))
	for _, s := range slices.Backward(voters) {
		switch {
		case slices.Contains(chosen, s):
		case s.leader && chosen[0].healthy:
			return autopilot.RaftChanges{Leader: chosen[0].id}
		case s.leader:
		case !s.healthy || healthy-1 > (len(voters)-1)/2:
			return autopilot.RaftChanges{Demotions: []raft.ServerID{s.id}}
		}
	}
	return autopilot.RaftChanges{}
}
