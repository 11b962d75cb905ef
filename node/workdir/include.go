package workdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// includeFile names, as a .gitignore would, the ignored files that a new checkout needs.
const includeFile = ".worktreeinclude"

// Included is what Include has copied.
type Included struct {
	// From is empty if no checkout has a .worktreeinclude.
	From  string
	Files int
}

// Include copies the ignored files that .worktreeinclude names. They come from the checkout around near, if that is
// one of this codebase, or else from the folder that the codebase was imported from. Only that checkout's own list
// counts: one that an agent has landed must not reach for a person's files.
func (f *Folder) Include(ctx context.Context, c *client.Client, near string) (included Included, err error) {
	if included.From = f.includeSource(ctx, c, near); included.From == "" {
		return included, nil
	}
	source := repo{dir: included.From}
	if !exists(filepath.Join(source.dir, ".git")) {
		source.gitDir = f.git.gitDir
	}
	named, err := source.names(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-from="+includeFile)
	if err != nil || len(named) == 0 {
		return included, err
	}
	there, thereErr := source.ignored(ctx, named)
	here, hereErr := f.git.ignored(ctx, named)
	if err := errors.Join(thereErr, hereErr); err != nil {
		return included, err
	}
	// A name that ends in a slash is a repository of its own.
	files := slices.DeleteFunc(there.names(), func(n name) bool { return strings.HasSuffix(string(n), "/") || exists(f.path(n)) })
	// The source may ignore a file by a rule that has not landed.
	if err := f.git.exclude(slices.DeleteFunc(slices.Clone(files), func(n name) bool { return here[n] })); err != nil {
		return included, err
	}
	for _, n := range files {
		if err := f.copyIn(filepath.Join(source.dir, string(n)), n); err != nil {
			return included, fmt.Errorf("a file that %s names was not copied: %w", includeFile, err)
		}
		included.Files++
	}
	return included, nil
}

func (f *Folder) includeSource(ctx context.Context, c *client.Client, near string) string {
	if root, err := (repo{dir: near}).run(ctx, "rev-parse", "--show-toplevel"); err == nil && exists(filepath.Join(root, includeFile)) && f.sharesHistory(ctx, root) {
		return root
	}
	if f.state.Node.Addr != "" {
		return ""
	}
	mirror, err := folderService(c.Attach(f.state.Session)).GetMirror(ctx, &agentmeshv1.GetMirrorRequest{SessionId: f.state.Session})
	if root := string(mirror.GetSource()); err == nil && root != "" && exists(filepath.Join(root, includeFile)) {
		return root
	}
	return ""
}

func (f *Folder) sharesHistory(ctx context.Context, checkout string) bool {
	commits, err := repo{dir: checkout}.feed(ctx, "", "rev-list", "--max-count=1000", "HEAD")
	if err != nil {
		return false
	}
	found, _ := f.git.feed(ctx, commits, "cat-file", "--batch-check") // with no answer it does not
	return strings.Contains(found, " commit ")
}

// copyIn copies a file with its mode, or a symlink as it is.
func (f *Folder) copyIn(from string, n name) error {
	to := f.path(n)
	info, err := os.Lstat(from)
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(to), 0o777)); err != nil {
		return err
	}
	if info.Mode()&fs.ModeSymlink == 0 {
		return copyFile(from, to, info.Mode().Perm())
	}
	target, err := os.Readlink(from)
	if err != nil {
		return err
	}
	return os.Symlink(target, to)
}
