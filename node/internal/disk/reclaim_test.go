package disk

import (
	"bytes"
	"errors"
	"log/slog"
	"testing"

	"github.com/dgraph-io/badger/v4"
)

func TestDeletedLargeValuesGiveTheirSpaceBack(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	db, err := Open(t.TempDir(), slog.New(slog.DiscardHandler))
	must(err)
	defer db.Close()
	set := func(key string, value []byte) {
		must(db.Update(func(txn *badger.Txn) error { return txn.Set([]byte(key), value) }))
	}
	kept := bytes.Repeat([]byte("kept"), valueThreshold)
	set("kept", kept)
	for range 9 {
		set("rewritten", make([]byte, valueLogFileSize/8))
	}

	if err := db.RunValueLogGC(0.5); !errors.Is(err, badger.ErrNoRewrite) || !db.isBloated(0) {
		t.Fatalf("Badger now collects these by itself (%v), so Reclaim can go", err)
	}
	must(db.reclaim(t.Context(), 0))
	if db.isBloated(0) {
		t.Error("the dead values are still there")
	}
	if got, err := db.Get("kept"); err != nil || !bytes.Equal(got, kept) {
		t.Errorf("a live value has %d bytes of %d: %v", len(got), len(kept), err)
	}
}
