package workdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/agentmesh/agentmesh/node/client"
)

// branch is the one that a new folder has checked out. Hooks often refuse commits to main.
const branch = "work"

// Create opens a session and checks its files out, in a folder that is new or empty.
func Create(ctx context.Context, c *client.Client, dir string, node Node, opt client.Options) (*Folder, Report, error) {
	f, err := unfinishedAt(dir)
	if f == nil && err == nil {
		f, err = newFolder(ctx, c, dir, node, opt)
	}
	if err != nil {
		return nil, Report{}, err
	}
	var report Report
	s, err := f.Session(ctx, c)
	if err == nil {
		report, err = f.fill(ctx, s)
	}
	if err != nil {
		return nil, report, errors.Join(fmt.Errorf("%w (`agentmesh sync` in the folder finishes it)", err), f.Close())
	}
	return f, report, nil
}

// unfinishedAt returns the folder that an earlier Create has left with no files, or nil.
func unfinishedAt(dir string) (*Folder, error) {
	if !exists(filepath.Join(dir, ".git", metaName, stateName)) {
		return nil, nil
	}
	f, err := Find(dir)
	if err != nil || f.state.Commit == "" {
		return f, err
	}
	return nil, f.Close()
}

// newFolder leaves nothing behind if it fails.
func newFolder(ctx context.Context, c *client.Client, dir string, node Node, opt client.Options) (f *Folder, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if err := checkPlace(dir); err != nil {
		return nil, err
	}
	s, err := c.Connect(ctx, opt)
	if err != nil {
		return nil, err
	}
	meta := filepath.Join(dir, ".git", metaName)
	if err = os.MkdirAll(meta, 0o777); err == nil {
		f, err = open(dir, meta, forCommand)
	}
	if err == nil {
		f.state = state{
			Format: stateFormat, Node: node, Codebase: opt.Codebase, Agent: opt.Agent, Intent: opt.Intent,
			Session: s.ID, Home: dir, Version: s.Info.CodebaseVersion,
		}
		if err = f.save(); err == nil {
			return f, nil
		}
		err = errors.Join(err, f.Close())
	}
	return nil, errors.Join(fmt.Errorf("%w: mend that, and run the command again", err), os.RemoveAll(filepath.Dir(meta)), s.Close(ctx))
}

// checkPlace refuses a folder that cannot become a work folder.
func checkPlace(dir string) error {
	switch entries, err := os.ReadDir(dir); {
	case len(entries) > 0 || errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("%s exists and is not an empty folder: name a new one", dir)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if outer, _, err := locate(dir); err == nil {
		return fmt.Errorf("%s is inside the work folder %s, whose tools would take its files for their own: name one outside", dir, outer)
	}
	return nil
}

// fill makes the repository and checks the folder's version out.
func (f *Folder) fill(ctx context.Context, s *client.Session) (Report, error) {
	commit, err := f.initRepository(ctx, s)
	if err != nil {
		return Report{}, err
	}
	scratch, err := f.newScratch()
	if err != nil {
		return Report{}, err
	}
	nothing := &snapshot{tree: emptyTree, index: filepath.Join(scratch, "index")}
	return f.apply(ctx, nothing, &standing{version: f.state.Version, commit: commit})
}

// initRepository gives .git the history up to the folder's version, and returns that commit. It can be repeated.
func (f *Folder) initRepository(ctx context.Context, s *client.Session) (commit string, err error) {
	// With GIT_WORK_TREE set, git would write the folder's path into its settings, and the folder could not move.
	if _, err := (repo{dir: f.git.dir}).run(ctx, "init", "--quiet", "--object-format=sha1", "--initial-branch="+branch, filepath.Dir(f.git.gitDir)); err != nil {
		return "", err
	}
	// An agent's machine often has no identity, and then `git commit` fails.
	for key, value := range map[string]string{"user.name": f.state.Agent, "user.email": "agent@localhost"} {
		if _, unset := f.git.run(ctx, "config", key); unset != nil {
			if _, err := f.git.run(ctx, "config", "--", key, value); err != nil {
				return "", err
			}
		}
	}
	return f.fetch(ctx, s, f.linkMirror(ctx, s), f.state.Version)
}
