package workdir

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// moveIn renames what is staged in .git to its place among the files. In a sandbox, .git may be a mount of its own, which no rename leaves.
func moveIn(from, to string) error {
	if err := os.Rename(from, to); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	return copyIn(from, to)
}

// copyIn still gives each file its name by one rename, so that none is ever half written.
func copyIn(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return copyFolderIn(from, to)
	}
	// A copy that is cut short does not land under this name, and the next try replaces it.
	partial := filepath.Join(filepath.Dir(to), ".agentmesh-incoming~")
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	if target, notLink := os.Readlink(from); notLink == nil {
		err = os.Symlink(target, partial)
	} else if err = copyFile(from, partial, info.Mode()); err == nil {
		err = flush([]string{partial})
	}
	if err == nil {
		err = os.Rename(partial, to)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(partial))
	}
	return os.Remove(from)
}

func copyFolderIn(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.Mkdir(to, 0o777); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := copyIn(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return errors.Join(flush([]string{to}), os.Remove(from))
}
