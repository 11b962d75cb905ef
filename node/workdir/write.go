package workdir

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// refusesFile recognises a file system's no to one file, such as a symlink on
// exFAT or a name that is not UTF-8 on APFS.
func refusesFile(err error) bool {
	errno, ok := errors.AsType[syscall.Errno](err)
	return ok && slices.Contains([]syscall.Errno{syscall.EPERM, syscall.EACCES, syscall.ENOSYS, syscall.ENOTSUP, syscall.EINVAL, syscall.EILSEQ}, errno)
}

// remove also takes away the folders that it leaves empty.
func (f *Folder) remove(n name) error {
	for at := string(n); at != "."; at = path.Dir(at) {
		// Removing a folder fails while anything is left in it.
		if err := f.root.Remove(at); err != nil && at == string(n) {
			return err
		} else if err != nil {
			break
		}
		delete(f.spelled, name(at))
	}
	return nil
}

// staged is where a file is written before it gets its name.
const staged = metaDir + "/incoming"

func (f *Folder) stage(mode uint32, content []byte, sync bool) error {
	if err := f.root.RemoveAll(staged); err != nil {
		return err
	}
	if mode == modeSymlink {
		return f.root.Symlink(string(content), staged)
	}
	permissions := fs.FileMode(0o666)
	if mode == modeExecutable {
		permissions = 0o777
	}
	file, err := f.root.OpenFile(staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
	if err != nil {
		return err
	}
	if _, err = file.Write(content); err == nil && sync {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// place gives the staged file its name.
func (f *Folder) place(n name) error {
	if err := f.root.MkdirAll(path.Dir(string(n)), 0o777); err != nil {
		return err
	}
	return f.root.Rename(staged, string(n))
}

// flush syncs files and folders together, which is far quicker than one by one. A
// file that a power cut left empty, or as it was, would look like the user's edit.
func (f *Folder) flush(names []name) error {
	var group errgroup.Group
	group.SetLimit(32)
	for _, n := range names {
		group.Go(func() error {
			file, err := f.root.OpenFile(string(n), os.O_RDONLY|syscall.O_NONBLOCK, 0)
			if err != nil {
				return nil // it has been removed meanwhile
			}
			// File.Sync would also empty a Mac's disk cache each time. Saving the state does that once.
			if err = syscall.Fsync(int(file.Fd())); refusesFile(err) {
				err = nil // some file systems cannot sync a folder
			}
			return errors.Join(err, file.Close())
		})
	}
	return group.Wait()
}
