package state

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

func openStore(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// applyBatch gives the commands to one call of Apply.
func applyBatch(t *testing.T, s *Store, commands ...*record.Command) {
	t.Helper()
	var entries []consensus.Entry
	collect := Log(func(_ context.Context, entry []byte) ([]byte, error) {
		entries = append(entries, consensus.Entry{Index: s.AppliedIndex() + uint64(len(entries)) + 1, Data: entry})
		return nil, nil
	})
	for _, command := range commands {
		if err := collect.Do(t.Context(), command); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := s.Apply(entries); err != nil {
		t.Fatal(err)
	}
}

func TestEveryKindOfCommandBelongsToOneVersion(t *testing.T) {
	// The builds of a released version know these fields of command.proto, and stop at any other.
	released := map[int][]protoreflect.FieldNumber{
		1: {10, 11, 12, 13, 14, 15, 16, 17, 18, 20, 30, 31, 32, 33, 34, 35, 36, 37, 40, 41, 42, 43, 44, 45, 46, 70, 80, 90},
	}
	kinds := (&record.Command{}).ProtoReflect().Descriptor().Oneofs().ByName("action").Fields()
	listed := map[protoreflect.Name]int{}
	for version, step := range steps {
		var numbers []protoreflect.FieldNumber
		for _, name := range step.kinds {
			if listed[name]++; kinds.ByName(name) == nil {
				t.Fatalf("version %d lists %s, which is no command", version, name)
			}
			numbers = append(numbers, kinds.ByName(name).Number())
		}
		slices.Sort(numbers)
		if want, frozen := released[version]; (frozen || version == 0) && !slices.Equal(numbers, want) {
			t.Errorf("version %d has the commands %v, and was released with %v: list a new one under a later version", version, numbers, want)
		}
	}
	for i := range kinds.Len() {
		if name := kinds.Get(i).Name(); listed[name] != 1 {
			t.Errorf("%s is listed %d times in steps: list it once, under a version that is not released", name, listed[name])
		}
	}
}

func TestAMigrationRunsOnceAndSeesEveryEarlierEntry(t *testing.T) {
	s := openStore(t, t.TempDir())
	s.steps = slices.Clone(s.steps)
	s.steps[2].migrate = func(a *applier) error {
		invites, err := a.store.Invites()
		for _, invite := range invites {
			invite.ExpiresAt *= 1000
			if err := a.put(invitePrefix+string(invite.Hash), invite); err != nil {
				return err
			}
		}
		return err
	}
	invite := func(hash string) *record.Command {
		return &record.Command{Action: &record.Command_AddInvite{AddInvite: &record.AddInvite{Invite: &record.Invite{Hash: []byte(hash), ExpiresAt: 7}}}}
	}
	applyBatch(t, s, invite("before"), Raise(2, nil), invite("after"), Raise(2, nil))
	for hash, want := range map[string]int64{"before": 7000, "after": 7} {
		if got, err := s.Invite([]byte(hash)); err != nil || got.GetExpiresAt() != want {
			t.Errorf("the invite from %s the raise is %v (%v), want it to expire at %d", hash, got, err, want)
		}
	}
}

func TestAStateThatIsTooNewDoesNotOpen(t *testing.T) {
	dir := t.TempDir()
	s := openStore(t, dir)
	if err := s.current.commit(map[string][]byte{versionKey: encodeVersion(99)}); err != nil {
		t.Fatal(err)
	}
	_ = s.Close()
	_, err := Open(dir, slog.New(slog.DiscardHandler))
	if err == nil || !strings.Contains(err.Error(), "cluster version 99") || !strings.Contains(err.Error(), "upgrade agentmesh") {
		t.Errorf("got %v", err)
	}
}
