package disk

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
)

// LossKey is set in a store that was salvaged, and says why. Its owner deletes it once it has drawn the consequences.
const LossKey = "loss"

// OpenOrSalvage is Open for a store that has no other copy. A damaged one is
// moved aside, and a new one gets what can still be read, with LossKey.
func OpenOrSalvage(dir string, logger *slog.Logger) (*DB, error) {
	db, damage := Open(dir, logger)
	if damage == nil {
		if damage = db.verifySmallRecords(); damage == nil {
			return db, nil
		}
		_ = db.Close() // the damage is the error to report
	}
	if !errors.Is(damage, badgerdb.ErrDamaged) {
		return nil, damage
	}
	now := time.Now().UTC()
	aside := fmt.Sprintf("%s.damaged-%d", dir, now.UnixMilli())
	logger.Error("the store of sessions and inboxes is damaged, and is set aside", "damage", damage, "folder", aside)
	if err := os.Rename(dir, aside); err != nil {
		return nil, err
	}
	db, err := Open(dir, logger)
	if err != nil {
		return nil, err
	}
	loss := fmt.Appendf(nil, "at %s the node found its store of sessions damaged", now.Format(time.RFC3339))
	if err := db.Acknowledge(func(txn *badger.Txn) error { return badgerdb.Set(txn, []byte(LossKey), loss) }); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	if err := badgerdb.Salvage(settings(aside, valueThreshold, logger), db.DB); err != nil {
		logger.Error("cannot read the damaged store", "error", err)
	}
	return db, nil
}

// verifySmallRecords finds damage that a compaction has given a new checksum. Large values are left to their readers.
func (db *DB) verifySmallRecords() (err error) {
	txn := db.NewTransaction(false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{})
	defer it.Close()
	for it.Rewind(); it.Valid() && err == nil; it.Next() {
		if it.Item().ValueSize() < valueThreshold/2 {
			err = badgerdb.Value(it.Item(), func([]byte) error { return nil })
		}
	}
	return err
}

// VerifyStopped reads back a store that is not open, if there is one.
func VerifyStopped(dir string, pace badgerdb.Pace) error {
	if _, err := os.Stat(dir); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	db, err := Open(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	return errors.Join(db.Verify(pace), db.Close())
}
