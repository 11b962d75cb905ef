package state

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

func TestCheckFindsEachKindOfDamage(t *testing.T) {
	const source = "package a\n\nfunc A() {}\n"
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	store, err := Open(t.TempDir(), slog.New(slog.DiscardHandler))
	must(err)
	defer store.Close()
	log := Log(func(_ context.Context, entry []byte) ([]byte, error) {
		results, err := store.Apply([]consensus.Entry{{Index: store.AppliedIndex() + 1, Data: entry}})
		must(err)
		return results[0], nil
	})
	tree := gitobj.MemoryTree(map[string]string{"pkg/a.go": source, "README": "hello\n"})
	commit, err := gitobj.Commit{Tree: tree.Hash(), Time: time.Unix(1, 0), Message: "Import\n"}.Encode()
	must(err)
	treeHash, commitHash := tree.Hash(), commit.Hash()
	upload := store.NewUpload(log, "repo")
	must(upload.AddTree(t.Context(), store.EmptyTree("repo"), tree))
	must(upload.AddObject(t.Context(), commitHash, commit))
	must(upload.Flush(t.Context()))
	must(log.Do(t.Context(), &record.Command{Codebase: "repo", Action: &record.Command_CreateCodebase{
		CreateCodebase: &record.CreateCodebase{Commit: commitHash[:], Tree: treeHash[:], Extractor: 1, ImportId: "1"},
	}}))

	write := func(key string, value []byte) {
		must(store.current.db.Update(func(txn *badger.Txn) error {
			if value == nil {
				return txn.Delete([]byte(key))
			}
			return txn.Set([]byte(key), value)
		}))
		store.current.publish(nil) // leaves the caches as they are
	}
	keys := spaceOf("repo")
	blob := keys.part(objectKey(gitobj.BlobHash([]byte(source))))
	facts := keys.part(factsKey("a.go", gitobj.BlobHash([]byte(source)), 1))
	for _, damage := range []struct {
		key   string
		value []byte
		want  string
	}{
		{"unrelated", nil, ""},
		{blob, pack("", gitobj.Object{Type: gitobj.BlobObject, Data: []byte("other")}, compress)[0].Data, "its content has the hash"},
		{blob, []byte{byte(gitobj.BlobObject), storedInline, 0xff}, "is damaged"},
		{blob, nil, "v1: object"},
		{keys.part(objectKey(treeHash)), nil, "is not stored"},
		{keys.part(objectKey(commitHash)), nil, commitHash.String()},
		{keys.version(1), nil, "no version v1"},
		{facts, nil, "symbols for \"pkg/a.go\""},
		{facts, pack("", storedFacts{}.object(), compress)[0].Data, "graph digest"},
	} {
		sound, err := store.get(damage.key)
		must(err)
		write(damage.key, damage.value)
		checked, err := store.Check(t.Context(), badgerdb.Unpaced)
		must(err)
		if got := strings.Join(checked[0].Problems, "\n"); !strings.Contains(got, damage.want) || (got == "") != (damage.want == "") {
			t.Errorf("want %q, got %q", damage.want, got)
		}
		if c := checked[0]; damage.want == "" && (c.Versions != 1 || c.Objects != 5 || c.Files != 2) {
			t.Errorf("counted %+v", c)
		}
		write(damage.key, sound)
	}
}
