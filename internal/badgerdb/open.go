// Package badgerdb opens a Badger store, even after a crash.
package badgerdb

import (
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
)

// Open is badger.Open, after clearing up what a kill can leave behind.
func Open(options badger.Options) (*badger.DB, error) {
	removeEmptyLogs(options.Dir)
	return badger.Open(options)
}

// removeEmptyLogs clears up after a process that was killed while Badger made or
// deleted a log file. Such a file has no bytes, and Badger refuses to open past it.
func removeEmptyLogs(dir string) {
	entries, _ := os.ReadDir(dir) // Badger reports a folder that cannot be read
	for _, entry := range entries {
		kind := filepath.Ext(entry.Name())
		if info, err := entry.Info(); err == nil && info.Size() == 0 && (kind == ".mem" || kind == ".vlog") {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // and a file that is still there
		}
	}
}
