// Package badgerdb opens a Badger store, and finds the damage that Badger itself passes over.
//
// Badger cuts a write-ahead log at its first bad entry, and says nothing. It checks no block of a table by default,
// and a compaction then gives the bad bytes a new checksum. With its checks on, a bad block reads as a missing key,
// and a compaction drops the rest of the table. So those stay off, and this package checks the files and each record.
package badgerdb

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/dgraph-io/badger/v4/y"
)

const (
	// markFile holds the version of the last commit that Acknowledge returned from.
	markFile = "ACKNOWLEDGED"
	// witnessKey is part of each such commit. Without it, a compaction could drop every trace of one that only deletes.
	witnessKey = "witness"
)

// ErrDamaged is in every error which means that the disk does not hold what was written to it.
var ErrDamaged = errors.New("is damaged")

// DB is a Badger store that was whole when it was opened.
type DB struct {
	*badger.DB
	acknowledged *Mark
	dir          string
	compactsAt   int
	// Badger fails writes while it flushes on demand, and must not be asked for two compactions at once.
	flushing   sync.RWMutex
	compacting sync.Mutex
	// stopCompacting ends compactWhenRoomy, if that runs.
	stopCompacting func()
}

// Open opens or creates a store. A crash is no damage, and what it leaves behind is cleared up.
func Open(o badger.Options) (*DB, error) {
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, err
	}
	removeEmptyLogs(o.Dir)
	if err := errors.Join(VerifyTables(o.Dir, Unpaced), verifyManifest(o.Dir), verifyFullLogs(o.Dir)); err != nil {
		return nil, err
	}
	compactsAt := o.NumLevelZeroTables
	if checkRoom(o.Dir, compactsAt-1) != nil { // the log that it opens with will be a table too
		if err := checkRoom(o.Dir, never); err != nil {
			return nil, err
		}
		o, compactsAt = withoutCompactors(o), never
	}
	mark, err := OpenMark(filepath.Join(o.Dir, markFile))
	if err != nil {
		return nil, err
	}
	inner, err := openUnchecked(o)
	if err != nil {
		return nil, errors.Join(err, mark.Close())
	}
	db := &DB{DB: inner, acknowledged: mark, dir: o.Dir, compactsAt: compactsAt, stopCompacting: func() {}}
	if held := db.MaxVersion(); held < mark.Value() {
		return nil, errors.Join(fmt.Errorf("%s %w: it ends %d writes before the last that was acknowledged", o.Dir, ErrDamaged, mark.Value()-held), db.Close())
	}
	// A power cut leaves the mark too low, and an idle store would keep it so.
	_ = db.View(func(txn *badger.Txn) error {
		witness, err := txn.Get([]byte(witnessKey))
		if err == nil {
			mark.Raise(witness.Version())
		}
		return err
	})
	awaitFlush(o.Dir)
	if compactsAt == never {
		var compactor sync.WaitGroup
		ended := make(chan struct{})
		compactor.Go(func() { db.compactWhenRoomy(ended) })
		db.stopCompacting = sync.OnceFunc(func() {
			close(ended)
			compactor.Wait()
		})
	}
	return db, nil
}

func openUnchecked(o badger.Options) (*badger.DB, error) {
	removeUnsoundExtras(o.Dir)
	db, err := badger.Open(o.WithChecksumVerificationMode(options.NoVerification).WithVerifyValueChecksum(true))
	// These come from a log's header. Badger keeps only the text of a cause.
	for _, cause := range []error{badger.ErrInvalidDataKeyID, badger.ErrEncryptionKeyMismatch} {
		if err != nil && strings.Contains(err.Error(), cause.Error()) {
			return nil, fmt.Errorf("%s %w: %w", o.Dir, ErrDamaged, err)
		}
	}
	return db, err
}

// Acknowledge is Update for a write that somebody will be told is kept: a store that has lost it does not open.
// It adds one key of its own to the store.
func (db *DB) Acknowledge(write func(*badger.Txn) error) error {
	witness := badger.NewEntry([]byte(witnessKey), nil)
	return db.mark(witness, db.Update(func(txn *badger.Txn) error {
		if err := txn.SetEntry(witness); err != nil {
			return err
		}
		return write(txn)
	}))
}

// AcknowledgeTxn commits as Acknowledge does. The caller has checked for room, and holds Writing.
func (db *DB) AcknowledgeTxn(txn *badger.Txn) error {
	witness := badger.NewEntry([]byte(witnessKey), nil)
	if err := txn.SetEntry(witness); err != nil {
		return err
	}
	return db.mark(witness, txn.Commit())
}

// mark passes on the outcome of the witness's commit.
func (db *DB) mark(witness *badger.Entry, err error) error {
	if err == nil {
		// A commit appends its version to each entry's key, and tells it in no other way.
		db.acknowledged.Raise(y.ParseTs(witness.Key))
	}
	return err
}

// Close flushes the store and releases its folder. With no room for that it leaves the store as a kill would,
// which loses nothing, and finishes by itself if there is room before the process ends.
func (db *DB) Close() error {
	db.stopCompacting()
	if db.CheckRoom() == nil {
		return errors.Join(db.DB.Close(), db.acknowledged.Close())
	}
	folder, err := os.Stat(db.dir)
	if err == nil {
		go db.closeWhenRoomy(folder)
	}
	return errors.Join(err, db.acknowledged.Close())
}

// removeUnsoundExtras deletes two files of Badger's if they are cut or changed. Neither holds data, since nothing is
// encrypted. Badger makes them again, but would refuse to open, or panic later, with a part of one.
func removeUnsoundExtras(dir string) {
	const statisticsSize, randomSize = 1 << 20, 16
	statistics, keys := filepath.Join(dir, "DISCARD"), filepath.Join(dir, badger.KeyRegistryFileName)
	if info, err := os.Stat(statistics); err == nil && info.Size() < statisticsSize {
		_ = os.Remove(statistics)
	}
	if held, err := os.ReadFile(keys); err == nil && !bytes.Equal(held[min(randomSize, len(held)):], []byte("Hello Badger")) {
		_ = os.Remove(keys)
	}
}

// removeEmptyLogs clears up after a process that was killed while Badger made or
// deleted a log file. Such a file has no bytes, and Badger refuses to open past it.
func removeEmptyLogs(dir string) {
	for _, file := range slices.Concat(filesOf(dir, ".mem"), filesOf(dir, ".vlog")) {
		if info, err := os.Stat(file); err == nil && info.Size() == 0 {
			_ = os.Remove(file) // Badger reports a file that is still there
		}
	}
}

// filesOf lists a store's numbered files of one kind, oldest first.
func filesOf(dir, extension string) (files []string) {
	entries, _ := os.ReadDir(dir) // Badger reports a folder that cannot be read
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == extension {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	slices.SortStableFunc(files, func(a, b string) int { return len(a) - len(b) })
	return files
}
