// Package statetest gives tests a real state store with a log that applies
// each command at once, as a cluster of one would.
package statetest

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Open returns an empty store at the newest cluster version that closes with the test, and its log.
func Open(t testing.TB) (*state.Store, state.Log) {
	t.Helper()
	store, log := OpenFirst(t)
	for to := state.FirstClusterVersion + 1; to <= state.NewestClusterVersion; to++ {
		check(t, log.Do(t.Context(), state.Raise(to, nil)))
	}
	return store, log
}

// OpenFirst is Open for a store that has applied nothing, and so is at the first cluster version.
func OpenFirst(t testing.TB) (*state.Store, state.Log) {
	t.Helper()
	store, err := state.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	var mu sync.Mutex
	return store, func(_ context.Context, entry []byte) ([]byte, error) {
		mu.Lock()
		defer mu.Unlock()
		results, err := store.Apply([]consensus.Entry{{Index: store.AppliedIndex() + 1, Data: entry}})
		if err != nil {
			return nil, err
		}
		return results[0], nil
	}
}

// Import creates a codebase of ordinary files.
func Import(t testing.TB, store *state.Store, log state.Log, name string, files map[string]string) {
	t.Helper()
	tree := gitobj.MemoryTree(files)
	treeHash := tree.Hash()
	commit, err := gitobj.Commit{Tree: treeHash, Name: "test", Time: time.Unix(1, 0), Message: "Import\n"}.Encode()
	check(t, err)
	commitHash := commit.Hash()
	upload := store.NewUpload(log, name)
	check(t, upload.AddTree(t.Context(), store.EmptyTree(name), tree))
	check(t, upload.AddObject(t.Context(), commitHash, commit))
	check(t, upload.Flush(t.Context()))
	extractor, err := upload.Extractor()
	check(t, err)
	check(t, upload.Do(t.Context(), &record.Command{Action: &record.Command_CreateCodebase{
		CreateCodebase: &record.CreateCodebase{Commit: commitHash[:], Tree: treeHash[:], Extractor: extractor, ImportId: name},
	}}))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
