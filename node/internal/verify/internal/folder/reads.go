package folder

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// longAgo is an access time that the first read of a file replaces, also under relatime.
const longAgo = 1

// WatchReads returns a function that lists the files which commands have read or touched from now on.
// On a file system that records no reads, it lists them all.
func (f *Folder) WatchReads() (func() []string, error) {
	probe, err := os.CreateTemp(f.Dir, "")
	if err != nil {
		return nil, err
	}
	_, err = probe.WriteString("?")
	err = errors.Join(err, markUnread(probe.Name()))
	_, readErr := probe.ReadAt(make([]byte, 1), 0)
	recorded := wasRead(probe.Name())
	err = errors.Join(err, readErr, probe.Close(), os.Remove(probe.Name()))
	for name, record := range f.known {
		err = errors.Join(err, markUnread(filepath.Join(f.Dir, name)), f.remember(name, record.file))
	}
	_, clockErr := f.Mark()
	return func() (read []string) {
		for name := range f.known {
			// A command that puts an access time back changes the file's stamp.
			if !recorded || wasRead(filepath.Join(f.Dir, name)) || !f.Intact(name) {
				read = append(read, name)
			}
		}
		return read
	}, errors.Join(err, clockErr)
}

func markUnread(name string) error {
	var stat unix.Stat_t
	if err := unix.Lstat(name, &stat); err != nil {
		return err
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, name, []unix.Timespec{{Sec: longAgo}, stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}

func wasRead(name string) bool {
	var stat unix.Stat_t
	return unix.Lstat(name, &stat) != nil || stat.Atim.Sec != longAgo
}
