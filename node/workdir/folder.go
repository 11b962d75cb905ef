// Package workdir keeps a plain folder in step with a session, so that any
// editor, agent or test runner can work on a codebase.
//
// The folder holds the work, and remembers for each file the landed content that
// it was made from. Every command tells the session afresh what the folder holds,
// so losing the session, or a command halfway, loses nothing.
package workdir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/agentmesh/agentmesh/node/client"
)

// metaDir holds the folder's own files. It is never part of the codebase.
const metaDir = ".agentmesh-work"

var errNoFolder = errors.New("this is not a work folder: make one with `agentmesh work DIR --intent TEXT`, and run the command inside it")

// Node says how a folder's node was named when the folder was made. It holds no token.
type Node struct {
	DataDir string `json:"data_dir,omitempty"`
	Addr    string `json:"addr,omitempty"`
}

// Folder is an open work folder. Only one process has it open at a time.
type Folder struct {
	dir   string
	root  *os.Root
	lock  *os.File
	state state
	// keepsModes is false on a file system that calls every file executable, such as exFAT.
	keepsModes bool
	// spelled is nil unless the file system folds case. It holds the paths that
	// are known to be on disk in just that spelling.
	spelled map[name]bool
}

// Create opens a session and writes its files into a folder that is new or empty.
func Create(ctx context.Context, c *client.Client, dir string, node Node, opt client.Options) (*Folder, Report, error) {
	if err := checkPlace(dir); err != nil {
		return nil, Report{}, err
	}
	session, err := c.Connect(ctx, opt)
	if err != nil {
		return nil, Report{}, err
	}
	err = os.MkdirAll(filepath.Join(dir, metaDir), 0o777)
	var f *Folder
	if err == nil {
		f, err = open(dir)
	}
	if err != nil {
		return nil, Report{}, errors.Join(err, session.Close(ctx))
	}
	f.state = newState(f.dir, node, opt, session)
	var report Report
	// The .gitignore keeps the session's id out of any repository around or in the folder.
	if err = errors.Join(f.root.WriteFile(path.Join(metaDir, ".gitignore"), []byte("*\n"), 0o666), f.save()); err == nil {
		report, err = f.update(ctx, session, nil)
	}
	if err != nil {
		return nil, report, errors.Join(fmt.Errorf("%w (`agentmesh sync` in the folder finishes it)", err), f.Close())
	}
	return f, report, nil
}

// checkPlace refuses a folder that cannot become a work folder.
func checkPlace(dir string) error {
	switch entries, err := os.ReadDir(dir); {
	case len(entries) > 0 || errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("%s exists and is not an empty folder: name a new one", dir)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if outer, err := enclosing(dir); err == nil {
		return fmt.Errorf("%s is inside the work folder %s, which would land all of it as new files: name one outside", dir, outer)
	}
	return nil
}

// enclosing finds the work folder that holds a path.
func enclosing(inside string) (string, error) {
	dir, err := filepath.Abs(inside)
	for ; err == nil; dir = filepath.Dir(dir) {
		if info, err := os.Lstat(filepath.Join(dir, metaDir)); err == nil && info.IsDir() {
			return dir, nil
		}
		if dir == filepath.Dir(dir) {
			err = errNoFolder
		}
	}
	return "", err
}

// Find opens the work folder that holds a path.
func Find(inside string) (*Folder, error) {
	dir, err := enclosing(inside)
	if err != nil {
		return nil, err
	}
	f, err := open(dir)
	if err != nil {
		return nil, err
	}
	if err := f.load(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Origin returns the node and the codebase of the work folder that holds a path, or
// zero values outside one. It takes no lock, so it works while another command runs there.
func Origin(inside string) (node Node, codebase string, err error) {
	dir, err := enclosing(inside)
	if errors.Is(err, errNoFolder) {
		return Node{}, "", nil
	} else if err != nil {
		return Node{}, "", err
	}
	var origin struct {
		Node     Node   `json:"node"`
		Codebase string `json:"codebase"`
	}
	text, err := os.ReadFile(filepath.Join(dir, stateFile))
	if err == nil {
		err = json.Unmarshal(text, &origin)
	}
	if err != nil {
		return Node{}, "", errDamaged(dir, err)
	}
	return origin.Node, origin.Codebase, nil
}

func open(dir string) (f *Folder, err error) {
	f = &Folder{}
	if f.dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if f.root, err = os.OpenRoot(f.dir); err != nil {
		return nil, err
	}
	if f.lock, err = f.root.OpenFile(path.Join(metaDir, "lock"), os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return nil, errors.Join(err, f.root.Close())
	}
	if err := syscall.Flock(int(f.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, errors.Join(fmt.Errorf("another agentmesh command is at work in %s: wait for it to end", f.dir), f.Close())
	} else if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot lock %s: put the work folder on a file system with locks: %w", f.dir, err), f.Close())
	}
	info, err := f.lock.Stat()
	f.keepsModes = err == nil && info.Mode()&0o100 == 0
	if _, err := f.root.Lstat(strings.ToUpper(metaDir)); err == nil {
		f.spelled = map[name]bool{}
	}
	return f, nil
}

// Close lets other commands use the folder. The session stays open.
func (f *Folder) Close() error { return errors.Join(f.lock.Close(), f.root.Close()) }

// Node is how the folder's node was named.
func (f *Folder) Node() Node { return f.state.Node }

// Codebase is the name of the codebase that the folder holds.
func (f *Folder) Codebase() string { return f.state.Codebase }
