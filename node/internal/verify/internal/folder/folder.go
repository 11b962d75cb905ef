// Package folder keeps a folder on disk equal to a list of files, rewriting only
// what differs, although untrusted commands write to it in between.
package folder

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// File is one entry that a folder should hold.
type File struct {
	Mode fs.FileMode // permissions, fs.ModeSymlink or fs.ModeDir
	Blob [20]byte
	// From, if set, is a file on disk to copy, with its time, in place of a blob. It must never change.
	From string
}

// stamp changes whenever a file does: no unprivileged process can set a change time.
type stamp struct {
	inode   uint64
	size    int64
	changed int64
}

type record struct {
	file  File
	stamp stamp
}

// Folder remembers what it wrote, and trusts nothing else that it finds.
// No command may be running in it while its methods are called.
type Folder struct {
	Dir   string
	known map[string]record
}

// New returns a folder at dir. Whatever dir holds already is removed on first use.
func New(dir string) *Folder { return &Folder{Dir: dir, known: map[string]record{}} }

// Sync makes the folder hold exactly files, and returns those that it had to write.
func (f *Folder) Sync(files map[string]File, read func(blob [20]byte) ([]byte, error)) ([]string, error) {
	dirs := map[string]bool{}
	for name, record := range f.known {
		if files[name] != record.file {
			delete(f.known, name)
		}
	}
	for name := range files {
		for dir := path.Dir(name); dir != "." && !dirs[dir]; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	if err := f.scrub(func(dir string) bool { return dirs[dir] }); err != nil {
		return nil, err
	}
	return f.writeMissing(files, read)
}

// Repair writes again those of files that a command has touched, and leaves what it has added.
func (f *Folder) Repair(files map[string]File, read func(blob [20]byte) ([]byte, error)) error {
	root, err := os.OpenRoot(f.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	touched := map[string]File{}
	for name, file := range files {
		if !file.Mode.IsDir() && !f.Intact(name) {
			delete(f.known, name)
			if touched[name], err = file, root.RemoveAll(name); err != nil {
				return err
			}
		}
	}
	_, err = f.writeMissing(touched, read)
	return err
}

// Intact reports whether a file is still as the folder wrote it.
func (f *Folder) Intact(name string) bool {
	record, known := f.known[name]
	now, err := stampOf(filepath.Join(f.Dir, name))
	return known && err == nil && now == record.stamp
}

// Forget has the next Sync write every file anew.
func (f *Folder) Forget() { clear(f.known) }

func (f *Folder) writeMissing(files map[string]File, read func(blob [20]byte) ([]byte, error)) (written []string, err error) {
	root, err := os.OpenRoot(f.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for name, file := range files {
		if _, ok := f.known[name]; ok {
			continue
		}
		if err := write(root, name, file, read); err != nil {
			return nil, fmt.Errorf("check out %s: %w", name, err)
		}
		if file.Mode.IsDir() {
			continue
		}
		written = append(written, name)
		if err := f.remember(name, file); err != nil {
			return nil, err
		}
	}
	if len(written) == 0 {
		return nil, nil
	}
	_, err = f.Mark() // a later write must not share a stamp with ours
	return written, err
}

func write(root *os.Root, name string, file File, read func([20]byte) ([]byte, error)) error {
	if file.Mode.IsDir() {
		return root.MkdirAll(name, 0o755)
	}
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	if file.From != "" {
		return copyIn(root, name, file)
	}
	content, err := read(file.Blob)
	if err != nil {
		return err
	}
	if file.Mode&fs.ModeSymlink != 0 {
		return root.Symlink(string(content), name)
	}
	if err := root.WriteFile(name, content, file.Mode); err != nil {
		return err
	}
	// Build tools tell versions of a file apart by its time, and the kernel's own is coarse.
	return root.Chtimes(name, time.Time{}, time.Now())
}

func copyIn(root *os.Root, name string, file File) error {
	if file.Mode&fs.ModeSymlink != 0 {
		target, err := os.Readlink(file.From)
		if err != nil {
			return err
		}
		return root.Symlink(target, name)
	}
	from, err := os.Open(file.From)
	if err != nil {
		return err
	}
	defer from.Close()
	info, err := from.Stat()
	if err != nil {
		return err
	}
	to, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, file.Mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from) // shares the blocks where the file system can
	return errors.Join(err, to.Close(), root.Chtimes(name, time.Time{}, info.ModTime()))
}

// List returns what dir holds, for a Sync that copies it.
func List(dir string) (map[string]File, error) {
	files := map[string]File{}
	err := New(dir).walk(func(name string, entry fs.DirEntry) error {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		delete(files, path.Dir(name)) // only an empty folder needs an entry of its own
		switch mode, from := info.Mode(), filepath.Join(dir, name); {
		case mode.IsDir():
			files[name] = File{Mode: fs.ModeDir}
		case mode.IsRegular() || mode&fs.ModeSymlink != 0:
			files[name] = File{Mode: mode&(fs.ModeSymlink|0o755) | 0o600, From: from}
		}
		return nil
	})
	return files, err
}

// Scrub removes every file that was added or touched since Sync.
func (f *Folder) Scrub() error { return f.scrub(func(string) bool { return true }) }

// Added lists the regular files that commands have created.
func (f *Folder) Added() []string {
	var added []string
	_ = f.walk(func(name string, entry fs.DirEntry) error { // an unreadable folder only shortens the list
		if _, ok := f.known[name]; !ok && entry.Type().IsRegular() {
			added = append(added, name)
		}
		return nil
	})
	return added
}

func (f *Folder) scrub(keepDir func(string) bool) error {
	if err := os.MkdirAll(f.Dir, 0o755); err != nil {
		return err
	}
	if err := os.Chmod(f.Dir, 0o755); err != nil {
		return err
	}
	intact := make(map[string]record, len(f.known))
	err := f.walk(func(name string, entry fs.DirEntry) error {
		full := filepath.Join(f.Dir, name)
		if entry.IsDir() {
			if keepDir(name) {
				return os.Chmod(full, 0o755)
			}
			if err := RemoveAll(full); err != nil {
				return err
			}
			return fs.SkipDir
		}
		if f.Intact(name) {
			intact[name] = f.known[name]
			return nil
		}
		return os.Remove(full)
	})
	f.known = intact
	return err
}

func (f *Folder) walk(visit func(name string, entry fs.DirEntry) error) error {
	return filepath.WalkDir(f.Dir, func(full string, entry fs.DirEntry, err error) error {
		if err != nil || full == f.Dir {
			return err
		}
		return visit(full[len(f.Dir)+1:], entry)
	})
}

func (f *Folder) remember(name string, file File) error {
	now, err := stampOf(filepath.Join(f.Dir, name))
	if err == nil {
		f.known[name] = record{file: file, stamp: now}
	}
	return err
}

func stampOf(path string) (stamp, error) {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return stamp{}, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	return stamp{inode: stat.Ino, size: stat.Size, changed: stat.Ctim.Nano()}, nil
}

// RemoveAll is os.RemoveAll for folders that a command has made read-only.
func RemoveAll(dir string) error {
	err := os.RemoveAll(dir)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	_ = filepath.WalkDir(dir, func(full string, entry fs.DirEntry, err error) error { // the second try reports what is left
		if err == nil && entry.IsDir() {
			_ = os.Chmod(full, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
