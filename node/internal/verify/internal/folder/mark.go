package folder

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Mark is a moment on the file system's clock. All that changed before it has an earlier time.
type Mark int64

// Mark waits for the next tick of that clock, which it reads from the folder above.
func (f *Folder) Mark() (Mark, error) {
	clock := filepath.Dir(f.Dir)
	var first int64
	for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if err := os.Chmod(clock, 0o700); err != nil {
			return 0, err
		}
		now, err := stampOf(clock)
		if err != nil || first != 0 && now.changed != first {
			return Mark(now.changed), err
		}
		first = now.changed
	}
	return 0, fmt.Errorf("the file system of %s does not record change times; move the data folder", f.Dir)
}

// ChangedSince reports whether anything was written, added or removed after the mark, even if that was undone. In doubt it says yes.
func (f *Folder) ChangedSince(mark Mark) bool {
	changed := false
	err := filepath.WalkDir(f.Dir, func(full string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		now, err := stampOf(full)
		if Mark(now.changed) >= mark {
			changed = true
			return fs.SkipAll
		}
		return err
	})
	return changed || err != nil
}
