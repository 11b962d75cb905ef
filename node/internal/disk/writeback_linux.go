package disk

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// LimitWriteback keeps the syncs of every Badger store below root small, until ctx ends.
//
// Badger appends to its write-ahead logs through a memory map. Linux reads ahead in such a
// file with folios of up to 2 MB, and a sync then writes the whole folio for a commit of
// a few hundred bytes. Badger has no setting for this, and starts a new log every few megabytes.
func LimitWriteback(ctx context.Context, root string) {
	const interval = 500 * time.Millisecond
	root, err := filepath.EvalSymlinks(root)
	if err == nil {
		root, err = filepath.Abs(root)
	}
	for err == nil {
		for _, log := range mappedLogs(root) {
			// It is only advice, and harmless if the log has gone meanwhile.
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, log.start, log.end-log.start, unix.MADV_RANDOM)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(interval):
		}
	}
}

type mapping struct{ start, end uintptr }

func mappedLogs(root string) (logs []mapping) {
	maps, _ := os.ReadFile("/proc/self/maps") // without it, syncs are only slower
	for line := range strings.Lines(string(maps)) {
		var m mapping
		if strings.HasSuffix(line, ".mem\n") && strings.Contains(line, " "+root+"/") {
			if _, err := fmt.Sscanf(line, "%x-%x", &m.start, &m.end); err == nil {
				logs = append(logs, m)
			}
		}
	}
	return logs
}
