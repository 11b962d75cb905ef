// Package atomicfile replaces a file so that a reader, or a restart after a crash, sees
// all of the old content or all of the new. The content is synced before it gets its name.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Write gives the file exactly that mode, and syncs its folder.
func Write(name string, content []byte, mode fs.FileMode) error {
	if err := replace(name, writing(content), renameio.WithStaticPermissions(mode)); err != nil {
		return err
	}
	return syncFolderOf(name)
}

// Fill lets fill write a file that only its owner can read, and syncs its folder.
// If fill fails, the old file stays.
func Fill(name string, fill func(*os.File) error) error {
	if err := replace(name, fill); err != nil {
		return err
	}
	return syncFolderOf(name)
}

// Rewrite is for a user's own file, and keeps its mode. It does not sync the folder,
// which some file systems refuse.
func Rewrite(name string, content []byte) error {
	return replace(name, writing(content), renameio.WithPermissions(0o644), renameio.WithExistingPermissions())
}

// WriteIn writes a file that only its owner can read, directly in folder. The caller syncs the folder.
func WriteIn(folder *os.Root, name string, content []byte) error {
	return replace(name, writing(content), renameio.WithRoot(folder))
}

func replace(name string, fill func(*os.File) error, options ...renameio.Option) error {
	// By default the library would write to $TMPDIR, which is no place for a secret.
	pending, err := renameio.NewPendingFile(name, append(options, renameio.WithTempDir(filepath.Dir(name)))...)
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // it has work only after a failure, which is the one to report
	if err := fill(pending.File); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}

func writing(content []byte) func(*os.File) error {
	return func(file *os.File) error {
		_, err := file.Write(content)
		return err
	}
}

func syncFolderOf(name string) error {
	folder, err := os.Open(filepath.Dir(name))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
