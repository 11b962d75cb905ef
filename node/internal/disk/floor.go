package disk

import (
	"errors"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/node/internal/fault"
)

// Floor is the free space that a node leaves on its disk. Badger maps its files
// into memory, so a full disk would stop the process instead of failing a write.
// The zero Floor allows everything.
type Floor struct {
	Dir   string
	Bytes int64
}

// Free returns the bytes that may still be written, with the reserve.
func (f Floor) Free() int64 {
	free := badgerdb.FreeBytes(f.Dir)
	return free + min(badgerdb.Allocated(f.reserve()), math.MaxInt64-free)
}

// Sampled returns Free for a caller that asks thousands of times a second. Its answer can be a few milliseconds old.
func (f Floor) Sampled() func() int64 {
	sometimes := &rate.Sometimes{Interval: 10 * time.Millisecond}
	var free atomic.Int64
	return func() int64 {
		sometimes.Do(func() { free.Store(f.Free()) })
		return free.Load()
	}
}

// Check refuses a write of the given size if it would go below the floor.
func (f Floor) Check(size int64) error {
	if free := f.Free(); free-size < f.Bytes {
		return fault.New(fault.Limit,
			"writes are refused until disk space is freed: this node has %d MiB free, and keeps at least %d MiB. Nothing was changed", free>>20, f.Bytes>>20)
	}
	return nil
}

// WithRoom runs a write, again without the reserve if a store has no room for it.
func (f Floor) WithRoom(write func() error) error {
	err := write()
	if errors.Is(err, badgerdb.ErrNoRoom) {
		f.Release()
		err = write()
	}
	return err
}
