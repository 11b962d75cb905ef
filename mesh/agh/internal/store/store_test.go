package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/agentmesh/agentmesh/internal/badgerdb"
)

// One change here is several times what a transaction of this database holds.
func TestLongChangesAreCommittedInParts(t *testing.T) {
	db, err := badger.Open(badger.DefaultOptions(t.TempDir()).WithMemTableSize(8 << 20).WithValueThreshold(512 << 10).WithLogger(nil))
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	s, err := Open(db, Hooks{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()

	const count = 5000
	q, content := Queue{Kind: "inbox", Name: "a"}, bytes.Repeat([]byte("line\n"), 200)
	err = s.Update(func(tx *Tx) {
		for i := range count {
			tx.Push(q, i, content)
			tx.Checkpoint()
		}
		tx.Trim(q, count-1)
	})
	if err != nil {
		t.Fatal(err)
	}
	err = s.Update(func(tx *Tx) {
		var number int
		extent := tx.Extent(q)
		if last := tx.Entry(q, extent.Head, &number); extent.Len() != 1 || number != count-1 || !bytes.Equal(last, content) || tx.Usage(q.Kind) != extent.Bytes {
			t.Errorf("left %+v, starting with number %d", extent, number)
		}
		tx.Drop(q)
		if keys := tx.Keys("entry/"); len(keys) > 0 || len(tx.Queues(q.Kind)) > 0 || tx.Usage(q.Kind) != 0 {
			t.Errorf("%d entries and %d bytes outlive their queue", len(keys), tx.Usage(q.Kind))
		}
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestChangedRecordIsNotRead(t *testing.T) {
	options := badger.DefaultOptions(t.TempDir()).WithMemTableSize(8 << 20).WithValueThreshold(512 << 10).WithLogger(nil).WithCompression(0)
	use := func(work func(*Store)) {
		db, err := badger.Open(options)
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		s, err := Open(db, Hooks{})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		work(s)
	}
	lifetimes := map[string]time.Duration{"lasting": 0, "expiring": time.Hour}
	use(func(s *Store) {
		for key, lifetime := range lifetimes {
			if err := s.Update(func(tx *Tx) { tx.Save(key, "pay 100", lifetime) }); err != nil {
				t.Fatal(err)
			}
		}
	})
	table := filepath.Join(options.Dir, "000001.sst")
	data, err := os.ReadFile(table)
	if err := errors.Join(err, os.WriteFile(table, bytes.ReplaceAll(data, []byte("pay 100"), []byte("pay 900")), 0o600)); err != nil {
		t.Fatal(err)
	}
	use(func(s *Store) {
		for key := range lifetimes {
			var text string
			if err := s.View(func(tx *Tx) { tx.Load(key, &text) }); !errors.Is(err, badgerdb.ErrDamaged) {
				t.Errorf("%s reads as %q: %v", key, text, err)
			}
		}
	})
}
