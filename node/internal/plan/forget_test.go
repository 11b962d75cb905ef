package plan

import (
	"errors"
	"testing"

	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

func TestAPurgeTakesTranscriptsAndItsPartOfPatches(t *testing.T) {
	s := &Service{boards: map[string]*board{}, files: &files{dir: t.TempDir(), limit: maxKeptBytes}}
	ours, others := Lease{"shop", "w-1", 1}, Lease{"blog", "w-1", 1}
	const kept = "diff --git a/my keys.md b/my keys.md\n+diff --git a/.env b/.env\n"
	const patch = "diff --git a/.env b/moved\n+secret\n" + kept + "diff --git \"a/my keys/\\303\\251\" \"b/my keys/\\303\\251\"\n+secret\n"
	for _, l := range []Lease{ours, others} {
		if err := errors.Join(s.files.putPatch(l, []byte(patch)), s.files.appendTranscript(l, []byte("secret"))); err != nil {
			t.Fatal(err)
		}
	}
	if err := s.Forget("shop", []*record.Purge{{Paths: [][]byte{[]byte(".env"), []byte("my keys")}}}); err != nil {
		t.Fatal(err)
	}
	for l, want := range map[Lease]string{ours: kept, others: "secret" + patch} {
		transcript, _ := s.files.transcript(l)
		if patch, _ := s.files.patch(l); string(transcript)+string(patch) != want {
			t.Errorf("%s has %q and %q", l.Codebase, transcript, patch)
		}
	}
}
