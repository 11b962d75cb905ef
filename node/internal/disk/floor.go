package disk

import (
	"math"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/agentmesh/agentmesh/node/internal/fault"
)

// Floor is the free space that a node leaves on its disk. Badger maps its files
// into memory, so a full disk would kill the process instead of failing a write.
// The zero Floor allows everything.
type Floor struct {
	Dir   string
	Bytes int64
}

// Free returns the bytes that may still be written. A disk that cannot say has no limit.
func (f Floor) Free() int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(f.Dir, &stat) != nil || stat.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(min(stat.Bavail, math.MaxInt64/uint64(stat.Bsize)) * uint64(stat.Bsize))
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
