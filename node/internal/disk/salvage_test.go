package disk

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/dgraph-io/badger/v4"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestInterruptedSalvageIsTakenUpAgainButNotForEver(t *testing.T) {
	quiet := slog.New(slog.DiscardHandler)
	for tries, want := range map[uint64]string{0: "kept", 2: "kept", 3: ""} {
		dir := filepath.Join(t.TempDir(), "local")
		for folder, key := range map[string]string{dir + salvagingSuffix: "kept", dir: "half copied"} {
			db, err := Open(folder, quiet)
			check(t, err)
			check(t, errors.Join(db.Acknowledge(func(txn *badger.Txn) error { return badgerdb.Set(txn, []byte(key), []byte(key)) }), db.Close()))
		}
		mark, err := badgerdb.OpenMark(filepath.Join(dir+salvagingSuffix, "TRIES"))
		check(t, err)
		check(t, errors.Join(mark.Set(tries), mark.Close()))

		db, err := OpenOrSalvage(dir, quiet)
		check(t, err)
		kept, _ := db.Get("kept")
		stale, _ := db.Get("half copied")
		loss, _ := db.Get(LossKey)
		if _, err := os.Stat(dir + salvagingSuffix); string(kept) != want || stale != nil || loss == nil || err == nil {
			t.Errorf("after %d tries it has %q, %q and %q, and the folder gives %v", tries, kept, stale, loss, err)
		}
		check(t, db.Close())
	}
}
