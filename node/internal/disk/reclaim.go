package disk

import (
	"context"
	"errors"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/agentmesh/agentmesh/internal/badgerdb"
)

// Badger learns that a large value is dead only when it compacts the value's key, and compacts
// only when enough small values have been written. A store that takes mostly large files would
// therefore keep every one of them. Writing ballast makes it compact and, unlike its other ways
// to ask for that, fails no write that comes meanwhile.

const (
	// deadAllowance is how much of the value log may be dead, beyond as much as is live.
	deadAllowance = 4 * valueLogFileSize
	reclaimEvery  = 15 * time.Second
	ballastKey    = "ballast"
)

// Reclaim bounds the space that deleted large values take, until ctx ends. It is not for the
// replicated state, which must hold no key of one node's own.
func (db *DB) Reclaim(ctx context.Context) {
	for wait := reclaimEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		wait = reclaimEvery
		if err := db.reclaim(ctx, deadAllowance); err != nil && ctx.Err() == nil {
			db.Opts().Logger.Warningf("cannot free the space of deleted files yet: %v", err)
			wait = time.Hour
		}
	}
}

func (db *DB) reclaim(ctx context.Context, allowance int64) error {
	options := db.Opts()
	// A new store compacts only once it has this many tables.
	for round := 0; db.isBloated(allowance); round++ {
		if round > options.NumLevelZeroTables+1 {
			return errors.New("compaction frees nothing")
		}
		if err := errors.Join(ctx.Err(), Floor{Dir: options.Dir}.Check(4*options.MemTableSize)); err != nil {
			return err
		}
		if err := db.fillMemtable(); err != nil {
			return err
		}
		if err := db.Flatten(); err != nil {
			return err
		}
		for ctx.Err() == nil && db.hasRoomToCollect() && db.RunValueLogGC(0.5) == nil {
			continue
		}
	}
	return nil
}

func (db *DB) isBloated(allowance int64) bool {
	var stored, newest, live int64
	// The newest file is never collected.
	for _, file := range db.valueFiles() {
		stored, newest = stored+newest, badgerdb.Allocated(file)
	}
	if stored <= allowance {
		return false
	}
	txn := db.NewTransaction(false)
	defer txn.Discard()
	keys := txn.NewIterator(badger.IteratorOptions{})
	defer keys.Close()
	for keys.Rewind(); keys.Valid(); keys.Next() {
		if size := keys.Item().ValueSize(); size >= valueThreshold {
			live += size
		}
	}
	return stored > 2*live+allowance
}

func (db *DB) fillMemtable() error {
	ballast := make([]byte, valueThreshold-1)
	for written := int64(0); written <= db.Opts().MemTableSize; written += int64(len(ballast)) {
		if err := db.Update(func(txn *badger.Txn) error { return txn.Set([]byte(ballastKey), ballast) }); err != nil {
			return err
		}
	}
	return db.Update(func(txn *badger.Txn) error { return txn.Delete([]byte(ballastKey)) })
}
