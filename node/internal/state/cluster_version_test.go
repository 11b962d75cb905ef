package state_test

import (
	"bytes"
	"math"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
)

func wantClusterVersion(t *testing.T, store *state.Store, want uint32) {
	t.Helper()
	if got, err := store.ClusterVersion(); err != nil || got != want {
		t.Fatalf("the cluster version is %d (%v), want %d", got, err, want)
	}
}

// admit spends the node's own invite, and issues it if need be.
func (m *machine) admit(id string, role record.NodeRole, newest uint32) error {
	invite := &record.Invite{Hash: []byte(id), Guest: role == record.NodeRole_NODE_ROLE_GUEST, ExpiresAt: math.MaxInt64}
	check(m.t, m.log.Do(m.t.Context(), &record.Command{Action: &record.Command_AddInvite{AddInvite: &record.AddInvite{Invite: invite}}}))
	return m.log.Do(m.t.Context(), &record.Command{Action: &record.Command_Admit{
		Admit: &record.Admit{InviteHash: invite.Hash, Member: &record.Member{NodeId: id, Role: role}, NewestVersion: newest},
	}})
}

func TestARaiseNeedsEveryMemberAndNoGuest(t *testing.T) {
	m := newMachine(t, nil)
	check(t, m.admit("voter", record.NodeRole_NODE_ROLE_VOTER, 0))
	check(t, m.admit("replica", record.NodeRole_NODE_ROLE_REPLICA, 0))
	check(t, m.admit("guest", record.NodeRole_NODE_ROLE_GUEST, 0))
	m.wantRefused(state.Raise(2, []string{"voter"}), record.Refusal_REFUSAL_STALE)
	wantClusterVersion(t, m.Store, 1)
	check(t, m.log.Do(t.Context(), state.Raise(2, []string{"voter", "replica"})))
	wantClusterVersion(t, m.Store, 2)
	check(t, m.log.Do(t.Context(), state.Raise(1, nil)))
	wantClusterVersion(t, m.Store, 2)
}

func TestABuildThatIsTooOldJoinsOnlyAsAGuest(t *testing.T) {
	m := newMachine(t, nil)
	check(t, m.log.Do(t.Context(), state.Raise(2, nil)))
	for _, newest := range []uint32{0, 1} {
		if err := m.admit("late", record.NodeRole_NODE_ROLE_REPLICA, newest); !state.Refused(err, record.Refusal_REFUSAL_VERSION) {
			t.Errorf("a build that says %d got %v", newest, err)
		}
	}
	check(t, m.admit("late", record.NodeRole_NODE_ROLE_REPLICA, 2))
	check(t, m.admit("guest", record.NodeRole_NODE_ROLE_GUEST, 0))
}

func TestAnEntryIsProposedOnlyFromItsVersionOn(t *testing.T) {
	m := newMachine(t, nil)
	first, _ := statetest.OpenFirst(t)
	// The first release reads only entries that begin with 1.
	for _, entry := range m.entries {
		if err := first.CheckEntry(entry.Data); err != nil || entry.Data[0] != 1 {
			t.Errorf("an import's entry is of version %d: %v", entry.Data[0], err)
		}
	}
	check(t, m.log.Do(t.Context(), state.Raise(2, nil)))
	second := m.entries[len(m.entries)-1].Data
	if err := first.CheckEntry(second); !state.Refused(err, record.Refusal_REFUSAL_VERSION) {
		t.Errorf("at version 1, an entry of version %d got %v", second[0], err)
	}
	check(t, m.CheckEntry(second))
}

func TestASnapshotCarriesTheVersionOfItsState(t *testing.T) {
	m := newMachine(t, nil)
	before := dump(t, m.Store)
	check(t, m.log.Do(t.Context(), state.Raise(2, nil)))
	for version, snapshot := range map[uint32][]byte{1: before, 2: dump(t, m.Store)} {
		if header := append([]byte("agentmesh state\n"), byte(version)); !bytes.HasPrefix(snapshot, header) {
			t.Errorf("a snapshot at version %d begins with %q", version, snapshot[:len(header)])
		}
		restored, _ := statetest.OpenFirst(t)
		check(t, restored.Restore(bytes.NewReader(snapshot)))
		wantClusterVersion(t, restored, version)
	}
}
