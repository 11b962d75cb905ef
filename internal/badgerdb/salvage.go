package badgerdb

import (
	"errors"

	"github.com/dgraph-io/badger/v4"
)

// Salvage copies the records of a damaged store that are still sound. Any may be missing, or out of date.
// Badger may end the process on such a store, so the caller must limit its tries across restarts.
func Salvage(damaged badger.Options, into *DB) error {
	if err := VerifyTables(damaged.Dir, Unpaced); errors.Is(err, errIndex) {
		return err
	}
	if err := checkRoom(damaged.Dir, never); err != nil {
		return err
	}
	from, err := openUnchecked(withoutCompactors(damaged))
	if err != nil {
		return err
	}
	defer from.Close()
	txn := from.NewTransaction(false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{})
	defer it.Close()
	batch := into.NewWriteBatch()
	defer batch.Cancel()
	for it.Rewind(); it.Valid(); it.Next() {
		if err := into.CheckRoom(); err != nil {
			return err
		}
		item := it.Item()
		err := Value(item, func(value []byte) error {
			return batch.SetEntry(&badger.Entry{Key: item.KeyCopy(nil), Value: append([]byte{}, value...), UserMeta: item.UserMeta(), ExpiresAt: item.ExpiresAt()})
		})
		if err != nil && !errors.Is(err, ErrDamaged) {
			return err
		}
	}
	return batch.Flush()
}
