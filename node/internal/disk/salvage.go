package disk

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
)

// LossKey is set in a store that was salvaged, and says why. Its owner deletes it once it has drawn the consequences.
const LossKey = "loss"

// A damaged store has this suffix until its salvage is over, so that a start which is interrupted takes it up again.
const salvagingSuffix = ".damaged-salvaging"

// OpenOrSalvage is Open for a store that has no other copy. A damaged one is
// moved aside, and a new one gets what can still be read, with LossKey.
func OpenOrSalvage(dir string, logger *slog.Logger) (*DB, error) {
	if _, err := os.Stat(dir + salvagingSuffix); err == nil {
		return salvage(dir, logger)
	}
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
	logger.Error("the store of sessions and inboxes is damaged, and is set aside", "damage", damage, "folder", dir+".damaged-*")
	if err := renameDurably(dir, dir+salvagingSuffix); err != nil {
		return nil, err
	}
	return salvage(dir, logger)
}

func salvage(dir string, logger *slog.Logger) (*DB, error) {
	// Only an earlier try has written there.
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	db, err := Open(dir, logger)
	if err != nil {
		return nil, err
	}
	now, damaged := time.Now().UTC(), dir+salvagingSuffix
	loss := fmt.Appendf(nil, "at %s the node found its store of sessions damaged", now.Format(time.RFC3339))
	err = copySound(damaged, db, logger)
	if err == nil {
		err = db.Acknowledge(func(txn *badger.Txn) error { return badgerdb.Set(txn, []byte(LossKey), loss) })
	}
	if err == nil {
		err = renameDurably(damaged, fmt.Sprintf("%s.damaged-%d", dir, now.UnixMilli()))
	}
	if err != nil {
		return nil, errors.Join(err, db.Discard())
	}
	return db, nil
}

// copySound fails only if a later try can do better. It counts those that have ended the process, as Badger may on such a store.
func copySound(damaged string, into *DB, logger *slog.Logger) error {
	const mostTries = 3
	tries, err := badgerdb.OpenMark(filepath.Join(damaged, "TRIES"))
	if err != nil {
		return err
	}
	defer tries.Close()
	before := tries.Value()
	if before >= mostTries {
		logger.Error("cannot read the damaged store: each try has ended the node")
		return nil
	}
	if err := tries.Set(before + 1); err != nil {
		return err
	}
	err = badgerdb.Salvage(settings(damaged, valueThreshold, logger), into.DB)
	if errors.Is(err, badgerdb.ErrNoRoom) {
		return errors.Join(err, tries.Set(before))
	}
	if err != nil {
		logger.Error("cannot read the damaged store", "error", err)
	}
	return nil
}

func renameDurably(from, to string) error {
	folder, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(os.Rename(from, to), folder.Sync(), folder.Close())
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
