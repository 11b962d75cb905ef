package state_test

import (
	"bytes"
	"context"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/state/statetest"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const name = "acme/shop"

// machine is a store whose log remembers its entries.
type machine struct {
	*state.Store
	t       testing.TB
	log     state.Log
	entries []consensus.Entry
}

func newMachine(t testing.TB, files map[string]string) *machine {
	store, apply := statetest.OpenFirst(t)
	m := &machine{Store: store, t: t}
	m.log = func(ctx context.Context, entry []byte) ([]byte, error) {
		if len(entry) > consensus.MaxEntrySize {
			t.Errorf("an entry has %d bytes", len(entry))
		}
		m.entries = append(m.entries, consensus.Entry{Index: uint64(len(m.entries) + 1), Data: entry})
		return apply(ctx, entry)
	}
	statetest.Import(t, store, m.log, name, files)
	return m
}

func (m *machine) head() *record.Codebase {
	codebase, err := m.Codebase(name)
	check(m.t, err)
	return codebase
}

// submit submits puts as a changeset, and returns the command that would land it.
func (m *machine) submit(id string, puts ...gitobj.Put) *record.Command {
	ctx, head := m.t.Context(), m.head()
	tree, err := m.Head(head).With(puts)
	check(m.t, err)
	commit, err := gitobj.Commit{Tree: tree.Hash(), Parents: []gitobj.Hash{gitobj.HashFrom(head.Commit)}, Time: time.Unix(2, 0), Message: id}.Encode()
	check(m.t, err)
	treeHash, commitHash, upload := tree.Hash(), commit.Hash(), m.NewUpload(m.log, name)
	check(m.t, upload.AddTree(ctx, m.Head(head), tree))
	check(m.t, upload.AddObject(ctx, commitHash, commit))
	parts, err := upload.Finish(ctx)
	check(m.t, err)
	check(m.t, upload.Do(ctx, &record.Command{Action: &record.Command_Submit{Submit: &record.Submit{
		Parts: parts, Changeset: &record.Changeset{Id: id, Submission: 1, Owner: []byte(id), BaseVersion: head.Version, Tree: treeHash[:]},
	}}}))
	return &record.Command{Codebase: name, Epoch: m.epoch(), Action: &record.Command_Land{Land: &record.Land{
		Parent:            head.Commit,
		AuthorityRevision: m.authorityRevision(),
		Versions:          []*record.Version{{Number: head.Version + 1, Commit: commitHash[:], Tree: treeHash[:], ChangesetId: id, Submission: 1}},
	}}}
}

func (m *machine) authorityRevision() uint64 {
	cluster, err := m.Cluster()
	check(m.t, err)
	return cluster.GetAuthorityRevision()
}

func (m *machine) wantRefused(command *record.Command, reason record.Refusal) {
	m.t.Helper()
	before := m.head()
	if err := m.log.Do(m.t.Context(), command); !state.Refused(err, reason) || !proto.Equal(before, m.head()) {
		m.t.Errorf("got %v and the head %v, want %v and no change", err, m.head(), reason)
	}
}

func dump(t testing.TB, store *state.Store) []byte {
	snapshot, release, err := store.Snapshot()
	check(t, err)
	defer release()
	var out bytes.Buffer
	_, err = snapshot.WriteTo(&out)
	check(t, err)
	return out.Bytes()
}

func goFile(path, body string) gitobj.Put {
	return gitobj.PutFile(path, gitobj.ModeFile, []byte("package p\n"+body))
}

func TestASubmissionLandsOnce(t *testing.T) {
	m := newMachine(t, map[string]string{"a.go": "package p\n"})
	first, rival := m.submit("first", goFile("a.go", "func A() {}\n")), m.submit("rival", goFile("b.go", ""))
	check(t, m.log.Do(t.Context(), first))
	m.wantRefused(first, record.Refusal_REFUSAL_STALE)
	m.wantRefused(rival, record.Refusal_REFUSAL_STALE)

	// A new leader that merges it again, onto the right parent, is refused too.
	first.GetLand().Parent, first.GetLand().Versions[0].Number = m.head().Commit, 3
	m.wantRefused(first, record.Refusal_REFUSAL_STALE)
}

func TestARefusedBatchChangesNothing(t *testing.T) {
	m := newMachine(t, nil)
	land := m.submit("sound", goFile("a.go", "func A() {}\n"))
	versions := &land.GetLand().Versions
	*versions = append(*versions, &record.Version{Number: 3, ChangesetId: "unknown", Submission: 1})
	m.wantRefused(land, record.Refusal_REFUSAL_NOT_FOUND)
	*versions = (*versions)[:1]

	sound := (*versions)[0].Tree
	(*versions)[0].Tree = bytes.Repeat([]byte{7}, 20)
	m.wantRefused(land, record.Refusal_REFUSAL_INVALID)
	(*versions)[0].Tree = sound
	check(t, m.log.Do(t.Context(), land))
}

func TestTheDigestDependsOnContentAloneNotOnHistory(t *testing.T) {
	m := newMachine(t, map[string]string{"a.go": "package p\nfunc Old() {}\n", "gone.py": "def f(): pass\n"})
	imported := m.head()
	check(t, m.log.Do(t.Context(), m.submit("one", goFile("a.go", "func A() {}\nfunc B() {}\n"), gitobj.Put{Path: "gone.py"})))
	check(t, m.log.Do(t.Context(), m.submit("two", gitobj.PutFile("dir/notes", gitobj.ModeFile, nil))))
	got, want := m.head(), newMachine(t, map[string]string{"a.go": "package p\nfunc A() {}\nfunc B() {}\n", "dir/notes": ""}).head()
	if !bytes.Equal(got.GraphDigest, want.GraphDigest) || bytes.Equal(got.GraphDigest, imported.GraphDigest) ||
		got.Files != 2 || got.Symbols != want.Symbols || len(got.Languages) != 1 {
		t.Errorf("step by step gave %v, and at once %v", got, want)
	}
}

func TestReplayAndRestoreGiveTheSameBytes(t *testing.T) {
	noise := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	m := newMachine(t, map[string]string{"a.go": "package p\n", "noise": string(noise)})
	check(t, m.log.Do(t.Context(), m.submit("one", goFile("a.go", "func A() {}\n"))))
	want := dump(t, m.Store)

	replayed, _ := statetest.OpenFirst(t)
	_, err := replayed.Apply(m.entries)
	check(t, err)
	if !bytes.Equal(dump(t, replayed), want) {
		t.Error("applying the log in one batch gave other state than entry by entry")
	}

	dir := t.TempDir()
	restored, err := state.Open(dir, slog.New(slog.DiscardHandler))
	check(t, err)
	check(t, restored.Restore(bytes.NewReader(want)))
	flipped := bytes.Clone(want)
	flipped[len(flipped)/2] ^= 1
	for _, damaged := range [][]byte{want[:len(want)-1], want[:len(want)/2], flipped, nil} {
		if restored.Restore(bytes.NewReader(damaged)) == nil {
			t.Errorf("a damaged snapshot of %d bytes was taken", len(damaged))
		}
	}
	check(t, restored.Close())
	restored, err = state.Open(dir, slog.New(slog.DiscardHandler))
	check(t, err)
	defer restored.Close()
	content, err := restored.Head(m.head()).Read("noise")
	if err != nil || !bytes.Equal(content, noise) || restored.AppliedIndex() != m.AppliedIndex() || !bytes.Equal(dump(t, restored), want) {
		t.Errorf("the restored state differs: %v", err)
	}
}

func TestUnknownFormatsAreRefusedByName(t *testing.T) {
	store, log := statetest.OpenFirst(t)
	_, commandErr := log(t.Context(), []byte{9, 1, 2})
	snapshot := dump(t, store)
	snapshot[bytes.IndexByte(snapshot, '\n')+1] = 9
	for _, err := range []error{commandErr, store.Restore(bytes.NewReader(snapshot))} {
		if err == nil || !strings.Contains(err.Error(), "cluster version 9") {
			t.Errorf("got %v", err)
		}
	}
	if _, err := log(t.Context(), []byte{1}); err == nil || store.AppliedIndex() != 0 {
		t.Errorf("a command of an unknown kind gave %v, and the applied index %d", err, store.AppliedIndex())
	}
}

func FuzzReadSnapshot(f *testing.F) {
	f.Add([]byte("agentmesh state\n\x01\x01a\x01b\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		read := 0
		_ = state.ReadSnapshot(bytes.NewReader(data), func(key, value []byte) error {
			read += len(key) + len(value)
			return nil
		})
		if read > len(data) {
			t.Errorf("read %d bytes out of %d", read, len(data))
		}
	})
}
