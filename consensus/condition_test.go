package consensus

import (
	"errors"
	"fmt"
	"sync"
	"testing"
)

func TestAConditionSeesTheStateThatItsEntryMeets(t *testing.T) {
	t.Parallel()
	m := newCluster(t, 1, nil).members[0]
	must(m.Propose(t.Context(), []byte("first"))) // waits for the election
	term := must(m.Leadership(t.Context()))
	const rounds = 20
	var others sync.WaitGroup
	defer others.Wait()
	for writer := range 4 {
		others.Go(func() {
			for i := range rounds {
				if _, err := m.Propose(t.Context(), fmt.Append(nil, "other ", writer, " ", i)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for i := range rounds {
		data, seen := fmt.Append(nil, "conditional ", i), 0
		must(term.AppendIf(t.Context(), data, func() error {
			seen = len(m.ledger.view().Numbers)
			return nil
		}))
		if number := m.ledger.number(data); number != seen+1 {
			t.Errorf("the condition saw %d entries, and its own is number %d", seen, number)
		}
	}
	unmet := errors.New("unmet")
	if _, err := term.AppendIf(t.Context(), []byte("refused"), func() error { return unmet }); !errors.Is(err, unmet) || m.ledger.number([]byte("refused")) != 0 {
		t.Errorf("an unmet condition gave %v", err)
	}
}

func TestTheProposerAndTheLeaderEachCheckAnEntry(t *testing.T) {
	t.Parallel()
	// Each node refuses the entry that is its own id.
	c := newCluster(t, 2, func(config *Config) {
		id := config.ID
		config.CheckEntry = func(data []byte) error {
			if string(data) == id {
				return errors.New("refused by " + id)
			}
			return nil
		}
	})
	leader, follower := c.members[0], c.members[1]
	must(follower.Propose(t.Context(), []byte("plain")))
	for _, id := range []string{leader.id, follower.id} {
		if _, err := follower.Propose(t.Context(), []byte(id)); err == nil || err.Error() != "refused by "+id || leader.ledger.number([]byte(id)) != 0 {
			t.Errorf("got %v, want a refusal by %s", err, id)
		}
	}
}
