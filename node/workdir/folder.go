// Package workdir keeps a git checkout in step with a session, so that any
// editor, agent or test runner can work on a codebase.
//
// The folder holds the work, and git says what that is: how its files differ from the version
// that HEAD descends from. Every command tells the session afresh what the folder holds,
// so losing the session, or a command halfway, loses nothing.
package workdir

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentmesh/agentmesh/node/client"
)

// metaName is the folder's own place, inside .git, where `git clean` does not reach.
const metaName = "agentmesh"

// ErrNoFolder is the error for a place that no work folder holds.
var ErrNoFolder = errors.New("this is not a work folder: make one with `agentmesh work DIR --intent TEXT`, and run the command inside it")

// Node says how a folder's node was named when the folder was made. It holds no token.
type Node struct {
	DataDir string `json:"data_dir,omitempty"`
	Addr    string `json:"addr,omitempty"`
}

// Folder is an open work folder. Only one process has it open at a time.
type Folder struct {
	git   repo
	meta  string
	lock  *lock
	state state
	// first is set until a folder of the first format has been converted.
	first *firstFormat
	// fetched is the newest commit that this command has brought from the node.
	fetched string
	// scratch is this command's folder for temporary files, once it has needed one.
	scratch string
}

// Place is where a work folder is, and what it belongs to.
type Place struct {
	Dir      string `json:"-"`
	Node     Node   `json:"node"`
	Codebase string `json:"codebase"`
	// Session is the one that the folder used last.
	Session string `json:"session"`
	// Token is set once the folder acts as an agent with a token of its own in the node's data folder.
	Token client.TokenFile `json:"token"`
}

// locate finds the work folder that holds a path, and its own place in it.
// A repository inside a work folder is no part of it.
func locate(inside string) (dir, meta string, err error) {
	dir, err = filepath.Abs(inside)
	for ; err == nil; dir = filepath.Dir(dir) {
		for _, meta := range []string{filepath.Join(dir, ".git", metaName), filepath.Join(dir, firstMeta)} {
			if exists(filepath.Join(meta, stateName)) {
				return dir, meta, nil
			}
		}
		if dir == filepath.Dir(dir) || exists(filepath.Join(dir, ".git")) {
			err = ErrNoFolder
		}
	}
	return "", "", err
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// Locate describes the work folder that holds a path. It takes no lock, so it works while another command runs there.
func Locate(inside string) (place Place, err error) {
	dir, meta, err := locate(inside)
	if err != nil {
		return place, err
	}
	place.Dir = dir
	return place, readJSON(filepath.Join(meta, stateName), &place)
}

// Tracks reports whether the folder's git tracks a file, whose edits would then land.
func (p Place) Tracks(ctx context.Context, file string) bool {
	absolute, err := filepath.Abs(file)
	if err == nil {
		_, err = repoAt(p.Dir).run(ctx, "ls-files", "--error-unmatch", "--", absolute)
	}
	return err == nil
}

// Ignore has the folder's git ignore a file of this machine, so that not even `git add -A` takes it.
func (p Place) Ignore(ctx context.Context, file string) error {
	absolute, err := filepath.Abs(file)
	if err != nil {
		return err
	}
	git, n := repoAt(p.Dir), name(strings.TrimPrefix(absolute, p.Dir+"/"))
	// A folder of the first format has no git yet.
	if !exists(git.gitDir) {
		return nil
	}
	if ignored, err := git.ignored(ctx, []name{n}); err != nil || ignored[n] {
		return err
	}
	return git.exclude([]name{n})
}

// Find opens the work folder that holds a path.
func Find(inside string) (*Folder, error) { return find(inside, forCommand) }

// Glance is Find for a use that ends soon by itself. A command waits for that, and is not turned away.
func Glance(inside string) (*Folder, error) { return find(inside, forGlance) }

func find(inside string, use use) (*Folder, error) {
	dir, meta, err := locate(inside)
	if err != nil {
		return nil, err
	}
	f, err := open(dir, meta, use)
	if err != nil {
		return nil, err
	}
	if err := f.load(); err != nil {
		f.lock.release()
		return nil, err
	}
	return f, nil
}

func open(dir, meta string, use use) (*Folder, error) {
	lock, err := lockFolder(meta, use)
	if err != nil {
		return nil, err
	}
	return &Folder{git: repoAt(dir), meta: meta, lock: lock}, nil
}

// Close lets other commands use the folder. The session stays open.
func (f *Folder) Close() error {
	defer f.lock.release()
	return f.sweep()
}

// Dir is the folder's absolute path.
func (f *Folder) Dir() string { return f.git.dir }

// Node is how the folder's node was named.
func (f *Folder) Node() Node { return f.state.Node }

// Codebase is the name of the codebase that the folder holds.
func (f *Folder) Codebase() string { return f.state.Codebase }

func (f *Folder) path(n name) string { return filepath.Join(f.git.dir, string(n)) }

const scratchPrefix = "scratch-"

// newScratch returns an empty folder on the same file system. Its name is new, since a killed command's git may still write to an old one.
func (f *Folder) newScratch() (dir string, err error) {
	if f.scratch == "" {
		if f.scratch, err = os.MkdirTemp(f.meta, scratchPrefix); err != nil {
			return "", err
		}
	}
	return os.MkdirTemp(f.scratch, "")
}

// sweep removes the temporary files of all commands, unless an update has yet to be finished from them.
func (f *Folder) sweep() (err error) {
	if f.state.Updating != nil {
		return nil
	}
	f.scratch = ""
	entries, _ := os.ReadDir(f.meta) // it is gone once the folder has been ended
	for _, entry := range entries {
		if isScratch, _ := filepath.Match(scratchPrefix+"*", entry.Name()); isScratch {
			err = errors.Join(err, os.RemoveAll(filepath.Join(f.meta, entry.Name())))
		}
	}
	return err
}

// begin finishes whatever an earlier command or build has left undone, and returns the folder's session.
func (f *Folder) begin(ctx context.Context, c *client.Client) (*client.Session, error) {
	if err := f.finishUpdate(ctx, nil); err != nil {
		return nil, err
	}
	s, err := f.Session(ctx, c)
	switch {
	case err != nil:
	case f.first != nil:
		err = f.convert(ctx, s)
	case f.state.Commit == "":
		_, err = f.fill(ctx, s)
	default:
		err = f.followPurge(ctx, s)
	}
	return s, err
}
