package workdir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// ErrBusy is the error for a folder that another command has open.
var ErrBusy = errors.New("another agentmesh command is at work in this folder: wait for it to end")

// use is what a folder is opened for.
type use int

const (
	forCommand use = iota
	forGlance
)

// lock keeps others out of a folder. Everyone waits for the turn, and only a glance keeps it.
// So whoever finds the folder itself locked has met a command, which may run for long.
type lock struct{ turn, folder *os.File }

func lockFolder(meta string, use use) (*lock, error) {
	turn, err := lockFile(filepath.Join(meta, "turn"), syscall.LOCK_EX)
	if err != nil {
		return nil, err
	}
	folder, err := lockFile(filepath.Join(meta, "lock"), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil && use == forGlance {
		return &lock{turn, folder}, nil
	}
	unlock(turn)
	if err != nil {
		return nil, err
	}
	return &lock{folder: folder}, nil
}

func lockFile(name string, how int) (*os.File, error) {
	file, err := os.OpenFile(name, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		switch err := syscall.Flock(int(file.Fd()), how); {
		case err == nil:
			return file, nil
		case errors.Is(err, syscall.EWOULDBLOCK):
			return nil, errors.Join(ErrBusy, file.Close())
		case !errors.Is(err, syscall.EINTR):
			return nil, errors.Join(fmt.Errorf("cannot lock %s: put the work folder on a file system with locks: %w", name, err), file.Close())
		}
	}
}

// unlock does more than close the file, which a child that is just starting shares. Neither step can fail in a way that keeps the lock.
func unlock(file *os.File) {
	if file != nil {
		_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
		_ = file.Close()
	}
}

func (l *lock) release() {
	unlock(l.folder)
	unlock(l.turn)
}
