package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/internal/disk"
)

// dataFormat covers the folder's layout and the local store. The replicated
// state and the Raft log carry their own.
const dataFormat = 1

// What a data folder holds, besides the files that clients read.
const (
	formatFile = "FORMAT"
	lockFile   = "LOCK"
	keyFile    = "node.key"
	portFile   = "p2p.port"
	stateDir   = "state"
	raftDir    = "raft"
	localDir   = "local"
	gitDir     = "git"
	verifyDir  = "verify"
	// attemptsDir has the transcripts and patches of the attempts that this node has handed out.
	attemptsDir = "attempts"
)

// dataDir is a data folder that this process has to itself.
type dataDir struct {
	root string
	lock *os.File
	// hadState is false if no node has got as far as a cluster here before.
	hadState bool
}

func openDataDir(root string) (*dataDir, error) {
	root, err := filepath.Abs(root)
	if err == nil {
		err = os.MkdirAll(root, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make the data folder: name another with --data: %w", err)
	}
	d := &dataDir{root: root}
	isNew, err := d.checkFormat()
	if err != nil {
		return nil, err
	}
	if d.lock, err = os.OpenFile(d.path(lockFile), os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return nil, fmt.Errorf("cannot write to the data folder: name another with --data: %w", err)
	}
	if err := syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(d.errInUse(), d.lock.Close())
	}
	disk.Floor{Dir: root}.ReleaseIfShort()
	_, statErr := os.Stat(d.path(stateDir))
	d.hadState = !errors.Is(statErr, fs.ErrNotExist)
	if isNew {
		err = atomicfile.Write(d.path(formatFile), fmt.Appendf(nil, "%d\n", dataFormat), 0o600)
	}
	// A node that was killed has left its addresses behind.
	if err = errors.Join(err, d.unpublish()); err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	return d, nil
}

func (d *dataDir) path(name string) string { return filepath.Join(d.root, name) }

func (d *dataDir) checkFormat() (isNew bool, err error) {
	text, err := os.ReadFile(d.path(formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		// The node deletes inside these, so they must not be somebody else's.
		for _, name := range []string{stateDir, raftDir, localDir, gitDir, verifyDir, client.InfoFile} {
			if _, err := os.Lstat(d.path(name)); err == nil {
				return false, fmt.Errorf("%s holds %q but no %s file, so it is not agentmesh's data folder: name an empty one with --data", d.root, name, formatFile)
			}
		}
		return true, nil
	}
	if version := strings.TrimSpace(string(text)); err == nil && version != strconv.Itoa(dataFormat) {
		if _, err := strconv.ParseUint(version, 10, 32); err != nil {
			return false, fmt.Errorf("%s is damaged: it must hold the folder's format version, which for this build is %d", d.path(formatFile), dataFormat)
		}
		return false, fmt.Errorf("the data folder %s has format version %s, and this build reads version %d: upgrade agentmesh. "+
			"If no other build has run there, its %s file is damaged, and must hold %[3]d", d.root, version, dataFormat, formatFile)
	}
	return false, err
}

// isHeld reports whether another process has the folder, and creates nothing.
func (d *dataDir) isHeld() bool {
	lock, err := os.Open(d.path(lockFile))
	if err != nil {
		return false
	}
	defer lock.Close()
	return errors.Is(syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

func (d *dataDir) errInUse() error {
	holder := "another agentmesh process"
	if info, err := client.ReadNodeInfo(d.root); err == nil {
		holder = fmt.Sprintf("the node with process id %d", info.PID)
	}
	return fmt.Errorf("the data folder %s %w by %s: stop it, or name another folder with --data", d.root, ErrInUse, holder)
}

// publish tells clients that the node serves, and where.
func (d *dataDir) publish(info client.NodeInfo) error {
	text, err := json.MarshalIndent(info, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(d.path(client.InfoFile), append(text, '\n'), 0o644)
}

func (d *dataDir) unpublish() error { return d.remove(client.InfoFile) }

func (d *dataDir) remove(names ...string) (err error) {
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(d.path(name)))
	}
	return err
}

// Close unlocks the file first, since a child that is just starting shares it.
func (d *dataDir) Close() error {
	return errors.Join(d.unpublish(), syscall.Flock(int(d.lock.Fd()), syscall.LOCK_UN), d.lock.Close())
}
