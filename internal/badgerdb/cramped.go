package badgerdb

import (
	"errors"
	"math"
	"os"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// roomPause is the time between two looks at a disk that was short of room.
var roomPause = time.Second

// never is a number of tables that the first level does not reach.
const never = math.MaxInt32

// withoutCompactors is for a store that has no room to compact. Badger cannot start them later.
func withoutCompactors(o badger.Options) badger.Options {
	return o.WithNumCompactors(0).WithNumLevelZeroTablesStall(never)
}

// compactWhenRoomy stands in for Badger's compactors until ended is closed.
func (db *DB) compactWhenRoomy(ended <-chan struct{}) {
	for {
		select {
		case <-ended:
			return
		case <-time.After(roomPause):
		}
		if due := db.Opts().NumLevelZeroTables; db.Levels()[0].NumTables > due && checkRoom(db.dir, due) == nil {
			_ = db.Flatten() // it is tried again
		}
	}
}

// closeWhenRoomy gives up if the folder is moved or deleted: Badger would flush into whatever has its name by then.
func (db *DB) closeWhenRoomy(folder os.FileInfo) {
	for {
		time.Sleep(roomPause)
		if now, err := os.Stat(db.dir); err != nil || !os.SameFile(folder, now) {
			return
		}
		if db.CheckRoom() == nil {
			_ = db.DB.Close() // the next Open finds the store as after a kill
			return
		}
	}
}

// Discard closes a store that is no longer wanted, and deletes it. That takes no room, and gives all of the store's back.
func (db *DB) Discard() error {
	db.stopCompacting()
	return errors.Join(db.DropAll(), db.DB.Close(), db.acknowledged.Close(), os.RemoveAll(db.dir))
}
