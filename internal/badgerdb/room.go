package badgerdb

import (
	"errors"
	"fmt"
	"math"
	"os"
	"syscall"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
)

// Badger writes its logs and tables through memory maps of sparse files, partly in goroutines of its own. On a full
// disk that is SIGBUS, which Go cannot catch. So a store opens, writes and closes only while the disk has room
// for what that may set off: a table from each write-ahead log, and a compaction if one is then due.
const (
	// writeRoom is for the write itself.
	writeRoom = 8 << 20
	// ampleRoom is enough for any store, whatever it holds.
	ampleRoom = 192 << 20
)

// ErrNoRoom means that nothing was written, for lack of disk space.
var ErrNoRoom = errors.New("writes are refused until disk space is freed")

// freeBytes is replaced by tests.
var freeBytes = FreeBytes

// FreeBytes returns what may still be written to a folder's disk. One that cannot say has no limit.
func FreeBytes(dir string) int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(min(stat.Bavail, math.MaxInt64/uint64(stat.Bsize)) * uint64(stat.Bsize))
}

// Allocated returns the space that a file takes, without its holes; 0 if there is none.
func Allocated(file string) int64 {
	info, err := os.Stat(file)
	if err != nil {
		return 0
	}
	return min(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512)
}

// CheckRoom fails with ErrNoRoom if a write could end the process. Update asks it; other writers must.
func (db *DB) CheckRoom() error { return checkRoom(db.dir, db.compactsAt) }

// Update is Badger's, if there is room.
func (db *DB) Update(write func(*badger.Txn) error) error {
	if err := db.CheckRoom(); err != nil {
		return err
	}
	db.flushing.RLock()
	defer db.flushing.RUnlock()
	return db.DB.Update(write)
}

func checkRoom(dir string, compactsAt int) error {
	free := freeBytes(dir)
	if free >= ampleRoom {
		return nil
	}
	if needed := min(roomNeeded(dir, compactsAt), ampleRoom); free < needed {
		return fmt.Errorf("%w: the disk of %s has %d MiB free, and that store needs %d MiB", ErrNoRoom, dir, free>>20, needed>>20+1)
	}
	return nil
}

// roomNeeded takes the number of tables at the first level that starts a compaction.
func roomNeeded(dir string, compactsAt int) int64 {
	var flush, compaction int64
	logs := filesOf(dir, ".mem")
	for _, file := range logs {
		flush += Allocated(file)
	}
	firstLevel := len(logs)
	tables, _ := listTables(dir) // damage is for others to report
	for id, listing := range tables {
		compaction += Allocated(table.NewFilename(id, dir))
		if listing.Level == 0 {
			firstLevel++
		}
	}
	if firstLevel < compactsAt {
		return writeRoom + flush
	}
	return writeRoom + flush + compaction
}

// awaitFlush lets the logs of an earlier run become tables, if space is short. The next store to open could otherwise count on the same room.
func awaitFlush(dir string) {
	const patience, stores = 30 * time.Second, 3
	for start := time.Now(); FreeBytes(dir) < stores*ampleRoom && len(filesOf(dir, ".mem")) > 1 && time.Since(start) < patience; {
		time.Sleep(10 * time.Millisecond)
	}
}
