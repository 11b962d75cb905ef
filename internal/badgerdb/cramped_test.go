package badgerdb

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

// room holds the free space that a test has given to a folder.
var room sync.Map

func init() {
	roomPause = 10 * time.Millisecond
	freeBytes = func(dir string) int64 {
		if free, ok := room.Load(dir); ok {
			return int64(free.(int))
		}
		return FreeBytes(dir)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(roomPause) {
		if time.Since(start) > time.Minute {
			t.Fatal("timed out waiting until", what)
		}
	}
}

func TestStoreWithNoRoomToCompactOpensAndCompactsLater(t *testing.T) {
	dir := t.TempDir()
	o := small(dir).WithNumLevelZeroTables(2).WithValueThreshold(100 << 10)
	for table := range 3 {
		db := must(Open(withoutCompactors(o)))
		for i := range 8 {
			put(db, fmt.Sprint(table, i), strings.Repeat("x", 90<<10))
		}
		check(db.Close())
	}

	room.Store(dir, writeRoom+1<<20)
	db := must(Open(o))
	defer db.Close()
	put(db, "key", "written")
	if must(get(db, "key")) != "written" || len(must(get(db, "0 0"))) != 90<<10 {
		t.Error("a record is missing")
	}
	if time.Sleep(10 * roomPause); db.Levels()[0].NumTables != 3 {
		t.Error("it compacts with no room")
	}
	room.Delete(dir)
	eventually(t, "it has compacted", func() bool { return db.Levels()[0].NumTables == 0 })
}

func TestStoreThatIsClosedWithNoRoomIsReleased(t *testing.T) {
	db := must(Open(small(t.TempDir())))
	put(db, "key", "kept")
	room.Store(db.dir, 0)
	if check(db.Close()); len(filesOf(db.dir, ".sst")) > 0 {
		t.Error("it flushes with no room")
	}
	room.Delete(db.dir)
	eventually(t, "the folder opens again", func() bool {
		again, err := Open(small(db.dir))
		if err == nil {
			db = again
		}
		return err == nil
	})
	if value := must(get(db, "key")); value != "kept" {
		t.Errorf("it holds %q", value)
	}

	put(db, "key", "unwanted")
	room.Store(db.dir, 0)
	check(db.Discard())
	maps, _ := os.ReadFile("/proc/self/maps")
	if _, err := os.Stat(db.dir); !errors.Is(err, os.ErrNotExist) || strings.Contains(string(maps), db.dir) {
		t.Errorf("a discarded store still takes space: %v", err)
	}
}
