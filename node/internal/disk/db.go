// Package disk holds a node's synced Badger stores, and watches the space that is left for them.
package disk

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
)

const (
	// One transaction holds 15% of a memtable.
	memTableSize = 32 << 20
	// Larger values go to the value log and count as a pointer in a transaction.
	valueThreshold = 512 << 10
	// A value must fit one value-log file, and a session's file may be 50 MiB.
	valueLogFileSize = 64 << 20
	collectInterval  = 5 * time.Minute
)

// DB is a Badger store whose every commit is synced.
type DB struct {
	*badgerdb.DB
	stop      chan struct{}
	collector sync.WaitGroup
}

// Open opens the store in dir, creating it if needed.
func Open(dir string, logger *slog.Logger) (*DB, error) {
	return open(settings(dir, valueThreshold, logger).WithValueLogMaxEntries(valuesPerFile))
}

// OpenForKeeping opens a store whose large values are seldom deleted. They all go to the value
// log, where no compaction copies them: that would take memory in proportion to a burst of writes.
func OpenForKeeping(dir string, logger *slog.Logger) (*DB, error) {
	return open(settings(dir, 32<<10, logger))
}

func settings(dir string, threshold int64, logger *slog.Logger) badger.Options {
	return badger.DefaultOptions(dir).
		WithSyncWrites(true).
		WithMemTableSize(memTableSize).
		WithNumMemtables(2).
		WithNumCompactors(2).
		WithValueThreshold(threshold).
		WithValueLogFileSize(valueLogFileSize).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithMetricsEnabled(false).
		WithLogger(badgerLog{logger})
}

func open(options badger.Options) (*DB, error) {
	inner, err := badgerdb.Open(options)
	if err != nil {
		return nil, fmt.Errorf("open a store: %w", err)
	}
	db := &DB{DB: inner, stop: make(chan struct{})}
	db.collector.Go(db.collect)
	return db, nil
}

// Close flushes the store and releases its folder.
func (db *DB) Close() error {
	close(db.stop)
	db.collector.Wait()
	return db.DB.Close()
}

// Discard closes the store and deletes it, also on a full disk.
func (db *DB) Discard() error {
	close(db.stop)
	db.collector.Wait()
	return db.DB.Discard()
}

// collect frees dead values, which Badger never does by itself.
func (db *DB) collect() {
	ticker := time.NewTicker(collectInterval)
	defer ticker.Stop()
	for {
		select {
		case <-db.stop:
			return
		case <-ticker.C:
			// Each call rewrites one file, and fails when none is worth it.
			for db.hasRoomToCollect() && db.RunValueLogGC(0.5) == nil {
				continue
			}
		}
	}
}

func (db *DB) hasRoomToCollect() bool { return badgerdb.FreeBytes(db.Opts().Dir) > db.roomToCollect() }

// roomToCollect is for a copy of the largest file, with the ballast that ends one, and the writes that come meanwhile.
func (db *DB) roomToCollect() (bytes int64) {
	for _, file := range db.valueFiles() {
		bytes = max(bytes, badgerdb.Allocated(file))
	}
	return bytes + 3*valuesPerFile*valueThreshold
}

// Get returns a copy of the key's value, or nil if there is no such key.
func (db *DB) Get(key string) ([]byte, error) {
	txn := db.NewTransaction(false)
	defer txn.Discard()
	return badgerdb.Get(txn, []byte(key))
}

// Scan visits the keys with a prefix in order, starting at from if that is
// later. The value is valid only during the visit.
func (db *DB) Scan(prefix, from string, visit func(key string, value []byte) (more bool, err error)) error {
	txn := db.NewTransaction(false)
	defer txn.Discard()
	return ScanTxn(txn, prefix, from, visit)
}

// EachKey visits the keys with a prefix, and reads no value.
func (db *DB) EachKey(prefix string, visit func(key string)) {
	txn := db.NewTransaction(false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix)})
	defer it.Close()
	for it.Rewind(); it.Valid(); it.Next() {
		visit(string(it.Item().Key()))
	}
}

// ScanTxn is Scan within a transaction that the caller holds.
func ScanTxn(txn *badger.Txn, prefix, from string, visit func(key string, value []byte) (more bool, err error)) error {
	it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix)})
	defer it.Close()
	more := true
	for it.Seek([]byte(max(prefix, from))); more && it.Valid(); it.Next() {
		item := it.Item()
		err := badgerdb.Value(item, func(value []byte) (err error) {
			more, err = visit(string(item.Key()), value)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// badgerLog passes on what an operator can act on and drops the chatter.
type badgerLog struct{ logger *slog.Logger }

func (l badgerLog) Errorf(format string, args ...any) {
	l.logger.Error("store: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (l badgerLog) Warningf(format string, args ...any) {
	l.logger.Warn("store: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (badgerLog) Infof(string, ...any)  {}
func (badgerLog) Debugf(string, ...any) {}
