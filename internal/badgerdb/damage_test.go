package badgerdb

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func small(dir string) badger.Options {
	return badger.DefaultOptions(dir).WithSyncWrites(true).WithLogger(nil).WithMemTableSize(1 << 20).WithValueThreshold(1 << 10).
		WithValueLogFileSize(1 << 20).WithCompression(options.None).WithBlockCacheSize(0).WithBlockSize(128)
}

func put(db *DB, key, value string) {
	check(db.Acknowledge(func(txn *badger.Txn) error { return Set(txn, []byte(key), []byte(value)) }))
}

func get(db *DB, key string) (string, error) {
	txn := db.NewTransaction(false)
	defer txn.Discard()
	value, err := Get(txn, []byte(key))
	return string(value), err
}

// filled returns an open store with eight acknowledged records.
func filled(t *testing.T) *DB {
	db := must(Open(small(t.TempDir())))
	t.Cleanup(func() { _ = db.Close() })
	for i := range 8 {
		put(db, fmt.Sprint("key", i), fmt.Sprint("value ", i))
	}
	return db
}

// killed returns the folder that a kill would leave now.
func killed(t *testing.T, db *DB) string {
	dir := t.TempDir()
	check(os.CopyFS(dir, os.DirFS(db.Opts().Dir)))
	return dir
}

func flip(file, text string) {
	data := must(os.ReadFile(file))
	data[bytes.Index(data, []byte(text))] ^= 1
	check(os.WriteFile(file, data, 0o600))
}

func cutAt(file, text string) {
	check(os.Truncate(file, int64(bytes.Index(must(os.ReadFile(file)), []byte(text)))))
}

func TestAStoreThatLostAnAcknowledgedWriteDoesNotOpen(t *testing.T) {
	db := filled(t)
	for name, harm := range map[string]func(log string){
		"a flip in the middle":     func(log string) { flip(log, "value 3") },
		"a flip in the last write": func(log string) { flip(log, "value 7") },
		"a flip in the header":     func(log string) { flip(log, "\x00") },
		"a cut":                    func(log string) { cutAt(log, "value 5") },
		"no log":                   func(log string) { check(os.Remove(log)) },
		"a hole before a later log": func(log string) {
			check(os.WriteFile(filepath.Join(filepath.Dir(log), "00002.mem"), must(os.ReadFile(log)), 0o600))
			flip(log, "value 3")
		},
	} {
		dir := killed(t, db)
		harm(filesOf(dir, ".mem")[0])
		for range 2 { // the first try must not cover it up
			if _, err := Open(small(dir)); !errors.Is(err, ErrDamaged) {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestACrashIsNoDamage(t *testing.T) {
	db := filled(t)
	check(db.Update(func(txn *badger.Txn) error { return Set(txn, []byte("late"), []byte("never acknowledged")) }))
	for name, leave := range map[string]func(dir string){
		"nothing":      func(string) {},
		"a torn write": func(dir string) { flip(filesOf(dir, ".mem")[0], "never") },
		"a torn mark":  func(dir string) { flip(filepath.Join(dir, markFile), "\x00") },
		"no mark":      func(dir string) { check(os.Remove(filepath.Join(dir, markFile))) },
		"half a table": func(dir string) { check(os.WriteFile(filepath.Join(dir, "000001.sst"), make([]byte, 99), 0o600)) },
		"an empty log": func(dir string) { check(os.WriteFile(filepath.Join(dir, "00002.mem"), nil, 0o600)) },
		"a new log":    func(dir string) { check(os.WriteFile(filepath.Join(dir, "00002.mem"), make([]byte, 99), 0o600)) },
	} {
		dir := killed(t, db)
		leave(dir)
		again, err := Open(small(dir))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if value, err := get(again, "key7"); value != "value 7" {
			t.Errorf("%s: the last write is %q: %v", name, value, err)
		}
		check(again.Close())
	}
}

func TestDeletingEverythingIsNoDamage(t *testing.T) {
	db := must(Open(small(t.TempDir()).WithCompactL0OnClose(true)))
	put(db, "key", "value")
	check(db.Acknowledge(func(txn *badger.Txn) error { return txn.Delete([]byte("key")) }))
	check(db.View(func(*badger.Txn) error { return nil }))
	check(db.Close())
	check(must(Open(db.Opts())).Close())
}

func TestEveryFlipAndCutOfATableIsFound(t *testing.T) {
	db := filled(t)
	check(db.Close())
	dir := db.Opts().Dir
	file := filesOf(dir, ".sst")[0]
	data := must(os.ReadFile(file))
	check(verifyTable(data, options.None))
	for at := range data {
		if verifyTable(data[:at], options.None) == nil {
			t.Errorf("a cut at byte %d of %d passes", at, len(data))
		}
		data[at] ^= 1
		if verifyTable(data, options.None) == nil {
			t.Errorf("a flip at byte %d of %d passes", at, len(data))
		}
		data[at] ^= 1
	}

	flip(file, "value 3")
	if _, err := Open(small(dir)); !errors.Is(err, ErrDamaged) {
		t.Errorf("the store opens: %v", err)
	}
	saved := must(Open(small(t.TempDir())))
	defer saved.Close()
	check(Salvage(small(dir), saved))
	if lost, kept := must(get(saved, "key3")), must(get(saved, "key4")); lost != "" || kept != "value 4" {
		t.Errorf("salvaged %q and %q", lost, kept)
	}
	check(os.Remove(filepath.Join(dir, badger.ManifestFilename)))
	if _, err := Open(small(dir)); !errors.Is(err, ErrDamaged) {
		t.Errorf("the store opens without its list of tables: %v", err)
	}
}

func TestDamageThatBadgerHidesIsFoundAtTheRead(t *testing.T) {
	db := filled(t)
	large := bytes.Repeat([]byte("large "), 1000)
	put(db, "large", string(large))
	check(db.Update(func(txn *badger.Txn) error { return txn.Set([]byte("from an earlier build"), large) }))
	check(db.Verify(Unpaced))
	check(db.Close())
	dir := db.Opts().Dir
	flip(filesOf(dir, ".vlog")[0], "large large") // Badger cuts the value log there
	flip(filesOf(dir, ".sst")[0], "value 3")
	compacting := must(badger.Open(small(dir).WithCompactL0OnClose(true)))
	check(compacting.Close())

	db = must(Open(small(dir)))
	defer db.Close()
	for _, key := range []string{"key3", "large", "from an earlier build"} {
		if value, err := get(db, key); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s reads as %.20q: %v", key, value, err)
		}
	}
	if err := db.Verify(Unpaced); !errors.Is(err, ErrDamaged) {
		t.Errorf("the store passes: %v", err)
	}
}

func TestCutManifestIsFoundBehindLaterWrites(t *testing.T) {
	db := filled(t)
	flushing := killed(t, db)
	check(db.Close())
	db = must(Open(db.Opts()))
	defer db.Close()
	put(db, "later", "write")
	dir := killed(t, db)
	manifest := filepath.Join(dir, badger.ManifestFilename)
	for size := must(os.Stat(manifest)).Size() - 1; size >= 0; size-- {
		check(os.Truncate(manifest, size))
		if _, err := Open(small(dir)); !errors.Is(err, ErrDamaged) {
			t.Fatalf("cut to %d bytes: %v", size, err)
		}
	}

	// A crash can come between a table and its line in the manifest.
	check(os.WriteFile(filepath.Join(flushing, "000001.sst"), must(os.ReadFile(filesOf(dir, ".sst")[0])), 0o600))
	check(must(Open(small(flushing))).Close())
}

func TestFilesThatHoldNoDataAreMadeAgain(t *testing.T) {
	db := filled(t)
	dir := killed(t, db)
	check(errors.Join(os.Truncate(filepath.Join(dir, "DISCARD"), 9), os.Truncate(filepath.Join(dir, badger.KeyRegistryFileName), 9), os.Remove(filepath.Join(dir, markFile))))
	again := must(Open(small(dir)))
	defer again.Close()
	if value, mark := must(get(again, "key7")), ReadMark(filepath.Join(dir, markFile)); value != "value 7" || mark != db.acknowledged.Value() {
		t.Errorf("the last write is %q, and the mark %d", value, mark)
	}
}

func TestValueThatACollectionHasMovedIsNotDamaged(t *testing.T) {
	o, large := small(t.TempDir()).WithCompactL0OnClose(true), string(bytes.Repeat([]byte("large "), 1000))
	db := must(Open(o))
	put(db, "kept", large)
	for range 5 {
		put(db, "dead", large)
	}
	put(db, "dead", "small")
	check(db.View(func(*badger.Txn) error { return nil }))
	put(db, "later", "so that no reader is thought to need the dead values")
	check(db.Close())

	db = must(Open(o))
	defer db.Close()
	txn := db.NewTransaction(false)
	defer txn.Discard()
	item := must(txn.Get([]byte("kept")))
	check(db.RunValueLogGC(0.01))
	if value, err := copyValue(txn, item); string(value) != large {
		t.Errorf("it reads as %.20q: %v", value, err)
	}
}

func TestTableThatACompactionHasDroppedIsNoDamage(t *testing.T) {
	db := must(Open(small(t.TempDir())))
	check(db.Update(func(txn *badger.Txn) error { return txn.Set([]byte(flushKey), nil) }))
	check(db.Close())
	table := filesOf(db.dir, ".sst")[0]
	content := must(os.ReadFile(table))
	db = must(Open(db.Opts()))
	check(errors.Join(db.Flush(), db.Close(), os.WriteFile(table, content, 0o600)))
	check(must(Open(db.Opts())).Close())
}
