package badgerdb

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// flushKey is set only to be dropped: that is Badger's one way to flush its memory table and compact on demand.
const flushKey = "reclaim"

// Writing must be held around each write that does not go through Update. Flush would otherwise make it fail.
func (db *DB) Writing() sync.Locker { return db.flushing.RLocker() }

// Batch makes writes that need not be one transaction.
func (db *DB) Batch(write func(*badger.WriteBatch) error) error {
	if err := db.CheckRoom(); err != nil {
		return err
	}
	db.flushing.RLock()
	defer db.flushing.RUnlock()
	batch := db.NewWriteBatch()
	defer batch.Cancel()
	return errors.Join(write(batch), batch.Flush())
}

// Flush turns the write-ahead logs into tables, and compacts the first level. Writes wait meanwhile.
func (db *DB) Flush() error {
	db.compacting.Lock()
	defer db.compacting.Unlock()
	if err := db.Update(func(txn *badger.Txn) error { return txn.Set([]byte(flushKey), nil) }); err != nil {
		return err
	}
	db.flushing.Lock()
	defer db.flushing.Unlock()
	return db.DropPrefix([]byte(flushKey))
}

// Flatten compacts all tables into one level.
func (db *DB) Flatten() error {
	db.compacting.Lock()
	defer db.compacting.Unlock()
	return db.DB.Flatten(1)
}

// Expunge takes what has been deleted or replaced so far out of the tables and write-ahead logs.
func (db *DB) Expunge(ctx context.Context) error {
	const rounds = 10
	// MaxVersion would race with writes.
	now := db.NewTransaction(false)
	upTo := now.ReadTs()
	now.Discard()
	for round := range rounds {
		if err := errors.Join(ctx.Err(), db.Flush(), db.Flatten()); err != nil || !db.holdsStale(upTo) {
			return err
		}
		// A compaction keeps what a reader might still ask for. A table that spans all keys makes the next one look again.
		time.Sleep(time.Duration(round) * 50 * time.Millisecond)
		err := db.Update(func(txn *badger.Txn) error { return errors.Join(txn.Delete([]byte{0}), txn.Delete([]byte{0xff})) })
		if err != nil {
			return err
		}
	}
	return fmt.Errorf("%s still holds deleted records, since it is being read", db.dir)
}

// holdsStale reports a value that had been deleted or replaced by that version.
func (db *DB) holdsStale(upTo uint64) bool {
	txn := db.NewTransaction(false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{AllVersions: true})
	defer it.Close()
	var newer []byte
	for it.Rewind(); it.Valid(); it.Next() {
		switch item := it.Item(); {
		case item.Version() > upTo:
		case !bytes.Equal(item.Key(), newer):
			newer = item.KeyCopy(newer)
		case item.ValueSize() > 0:
			return true
		}
	}
	return false
}

// AllocatedBelow returns the space that a folder's files take.
func AllocatedBelow(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			total += Allocated(file)
		}
		return nil // files come and go
	})
	return total
}
