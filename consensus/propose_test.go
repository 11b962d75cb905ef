package consensus

import (
	"errors"
	"fmt"
	"sync"
	"testing"
)

func TestEveryNodeTakesProposals(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	var writers sync.WaitGroup
	for w := range 12 {
		writers.Go(func() {
			for i := range 20 {
				c.members[w%3].propose(t, fmt.Append(nil, w, i))
			}
		})
	}
	writers.Wait()
	c.awaitAgreement(12 * 20)

	follower := c.followers()[0]
	follower.propose(t, padded(MaxEntrySize, "largest"))
	if _, err := follower.Propose(t.Context(), padded(MaxEntrySize+1, "too large")); err == nil {
		t.Error("an entry over the limit was taken")
	}
	if _, err := follower.Leadership(t.Context()); !errors.Is(err, ErrNotLeader) {
		t.Errorf("a follower's Leadership: %v", err)
	}
}

func TestProposalsOutliveLeaders(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, nil)
	for round := range 3 {
		leader, followers := c.leader(), c.followers()
		var writers sync.WaitGroup
		for w := range 4 {
			writers.Go(func() {
				for i := range 20 {
					followers[w%2].propose(t, fmt.Append(nil, round, w, i))
				}
			})
		}
		eventually(t, "writing has begun", func() bool { return leader.ledger.number(fmt.Append(nil, round, 0, 2)) > 0 })
		leader.crash()
		writers.Wait()
		c.start(leader)
		c.awaitAgreement((round + 1) * 4 * 20)
	}
}
