package disk

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
)

// The floor keeps a node from filling its disk, but not another program. So a part of the floor is held as a
// file. It is given up only when a write needs it, since a program that is still writing would take that too.
const (
	reserveFile = "RESERVE"
	maxReserve  = 128 << 20
)

func (f Floor) reserve() string { return filepath.Join(f.Dir, reserveFile) }

// Reserved is the size of the reserve now.
func (f Floor) Reserved() int64 { return badgerdb.Allocated(f.reserve()) }

// Reserve takes the reserve, if the disk is above the floor.
func (f Floor) Reserve() {
	if badgerdb.Allocated(f.reserve()) > 0 || badgerdb.FreeBytes(f.Dir) < f.Bytes {
		return
	}
	file, err := os.OpenFile(f.reserve(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil && errors.Join(allocate(file, min(f.Bytes/2, maxReserve)), file.Close()) != nil {
		_ = os.Remove(f.reserve()) // the node does without
	}
}

// KeepReserve takes the reserve again whenever there is room, until ctx ends.
func (f Floor) KeepReserve(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(5 * time.Second):
			f.Reserve()
		}
	}
}

// Release gives up the reserve.
func (f Floor) Release() {
	if f.Dir != "" {
		// Unlike a removal, this has freed the blocks when it returns.
		_ = os.Truncate(f.reserve(), 0) // there may be none
	}
}

// ReleaseIfShort is Release before the stores open or close, if the disk is nearly full.
func (f Floor) ReleaseIfShort() {
	if badgerdb.FreeBytes(f.Dir) < 2*maxReserve {
		f.Release()
	}
}
