package disk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
)

// valuesPerFile is how many large values end a file of the value log. Only one that has ended can be collected.
const valuesPerFile = 16

// Expunge takes what has been deleted or replaced so far off the disk, while the store is in use.
func (db *DB) Expunge(ctx context.Context) error {
	// This is also how Badger learns which large values are dead.
	if err := db.DB.Expunge(ctx); err != nil {
		return err
	}
	const emptyFile = 64 << 10
	if !slices.ContainsFunc(db.valueFiles(), func(file string) bool { return badgerdb.Allocated(file) > emptyFile }) {
		return nil
	}
	const anyAtAll = 1e-12
	for ended := false; ctx.Err() == nil; ended = true {
		if !db.hasRoomToCollect() {
			return fmt.Errorf("%w: rewriting the large files of sessions needs %d MiB", badgerdb.ErrNoRoom, db.roomToCollect()>>20)
		}
		if !ended {
			if err := db.endValueFile(); err != nil {
				return err
			}
		}
		switch err := db.RunValueLogGC(anyAtAll); {
		case errors.Is(err, badger.ErrNoRewrite):
			return nil
		case errors.Is(err, badger.ErrRejected): // another collection is under way
			time.Sleep(100 * time.Millisecond)
		case err != nil:
			return err
		}
	}
	return ctx.Err()
}

// valueFiles lists them oldest first.
func (db *DB) valueFiles() (files []string) {
	dir := db.Opts().ValueDir
	entries, _ := os.ReadDir(dir) // a folder that cannot be read fails the writes too
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".vlog" {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	return files
}

func (db *DB) endValueFile() error {
	newest := func() string { return slices.Max(append(db.valueFiles(), "")) }
	ballast, current := make([]byte, valueThreshold), newest()
	for written := 0; written <= valuesPerFile && newest() == current; written++ {
		if err := db.Update(func(txn *badger.Txn) error { return txn.Set([]byte(ballastKey), ballast) }); err != nil {
			return err
		}
	}
	return db.Update(func(txn *badger.Txn) error { return txn.Delete([]byte(ballastKey)) })
}

// RemoveSetAside deletes the damaged stores that were left beside this one.
func (db *DB) RemoveSetAside() error {
	parent, name := filepath.Split(db.Opts().Dir)
	entries, err := os.ReadDir(parent)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), name+".damaged-") {
			err = errors.Join(err, os.RemoveAll(filepath.Join(parent, entry.Name())))
		}
	}
	return err
}
