package upstream

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// fromFolder imports the files that `git add` would take in repo.Dir, with the
// bytes that they have on disk.
func (im *importer) fromFolder(ctx context.Context, repo git.Repo) (*record.CreateCodebase, error) {
	files, err := im.scanFolder(ctx, repo)
	if err != nil {
		return nil, err
	}
	if err := checkFiles(files); err != nil {
		return nil, err
	}
	var size int64
	for _, file := range files {
		size += file.Size
	}
	im.report.begin(StageStore, len(files), size)

	puts := make([]gitobj.Put, len(files))
	pool := newPool(ctx)
	for i, file := range files {
		err := pool.run(file.Size, func(ctx context.Context) error {
			if file.HasBlob() {
				content, err := readFile(repo.Dir, file)
				if err != nil {
					return err
				}
				file.Hash = gitobj.BlobHash(content)
				if err := im.upload.AddFile(ctx, file.Path, file.Entry, content); err != nil {
					return err
				}
			}
			puts[i] = gitobj.Put{Path: file.Path, Entry: file.Entry}
			im.report.advance(1, file.Size)
			return nil
		})
		if err != nil {
			return nil, pool.wait(err)
		}
	}
	if err := pool.wait(nil); err != nil {
		return nil, err
	}
	return im.firstCommit(ctx, puts)
}

// scanFolder lists a folder's files with their modes and sizes. Only a
// submodule has its hash yet.
func (im *importer) scanFolder(ctx context.Context, repo git.Repo) ([]git.File, error) {
	data := im.dataWithin(repo.Dir)
	if data == "." {
		return nil, fault.New(fault.Invalid, "%q is the node's own data folder: give --data a folder of its own", repo.Dir)
	}
	paths, submodules, err := listFolder(ctx, repo)
	if err != nil {
		return nil, err
	}
	private := dataFolders(paths)
	if data != "" {
		private = append(private, data+"/")
	}
	var files []git.File
	for _, path := range paths {
		if slices.ContainsFunc(private, func(dir string) bool { return strings.HasPrefix(path+"/", dir) }) {
			continue
		}
		file := git.File{Path: path, Entry: submodules[path]}
		if !file.Exists() {
			if file, err = im.inspect(ctx, repo.Dir, path); err != nil {
				return nil, err
			}
		}
		if file.Exists() {
			files = append(files, file)
		}
	}
	return files, nil
}

// listFolder asks git for the paths that are tracked or not ignored.
func listFolder(ctx context.Context, repo git.Repo) (paths []string, submodules map[string]gitobj.Entry, err error) {
	var untracked strings.Builder
	warnings, err := repo.Stream(ctx, nil, &untracked, "ls-files", "-z", "--others", "--exclude-standard")
	if err != nil {
		return nil, nil, err
	}
	// git would go on without a folder that it cannot open.
	for line := range strings.Lines(warnings) {
		if strings.Contains(line, "could not open directory") {
			return nil, nil, unreadable(errors.New(strings.TrimSpace(strings.TrimPrefix(line, "warning:"))))
		}
	}
	for _, path := range git.Split(untracked.String(), 0) {
		paths = append(paths, strings.TrimSuffix(path, "/"))
	}

	tracked, err := repo.Run(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return nil, nil, err
	}
	submodules = map[string]gitobj.Entry{}
	for _, line := range git.Split(tracked, 0) {
		header, path, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(header); fields[0] == "160000" {
			if submodules[path], err = git.ParseEntry(fields[0], fields[1]); err != nil {
				return nil, nil, git.ErrSHA256
			}
		} else if behindSymlink(repo.Dir, path) {
			continue
		}
		paths = append(paths, path)
	}
	slices.Sort(paths)
	return slices.Compact(paths), submodules, nil
}

// behindSymlink reports a tracked path whose folder has become a symlink.
func behindSymlink(dir, path string) bool {
	parent := filepath.Dir(filepath.Join(dir, path))
	resolved, err := filepath.EvalSymlinks(parent)
	return err == nil && resolved != parent
}

// dataFolders finds other nodes' data folders among sorted paths, by their
// tokens. Importing one would hand an operator's token to every agent.
func dataFolders(paths []string) (folders []string) {
	for _, path := range paths {
		if dir, found := strings.CutSuffix(path, "/admin.token"); found {
			if _, found := slices.BinarySearch(paths, dir+"/agent.token"); found {
				folders = append(folders, dir+"/")
			}
		}
	}
	return folders
}

// inspect returns no entry for what git would not add: a tracked file that is
// gone, a socket, a device.
func (im *importer) inspect(ctx context.Context, dir, path string) (git.File, error) {
	file := git.File{Path: path}
	name := filepath.Join(dir, path)
	info, err := os.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
	case err != nil:
		return file, unreadable(err)
	case info.Mode().IsRegular() && info.Mode()&0o100 != 0:
		file.Mode, file.Size = gitobj.ModeExecutable, info.Size()
	case info.Mode().IsRegular():
		file.Mode, file.Size = gitobj.ModeFile, info.Size()
	case info.Mode()&fs.ModeSymlink != 0:
		file.Mode, file.Size = gitobj.ModeSymlink, info.Size()
	case info.IsDir() && looksLikeRepository(name):
		commit, found, err := git.Repo{Dir: name}.Lookup(ctx, "HEAD")
		if !found {
			reason := "it has no commit"
			if err != nil {
				reason = err.Error()
			}
			return file, fault.New(fault.Precondition,
				"the git repository in %q cannot become a submodule entry (%s): commit in it, remove its .git, or list it in .gitignore", path, reason)
		}
		im.report.warn("%q is a git repository of its own: it is imported as a submodule entry, without its files", path)
		file.Entry = gitobj.Entry{Mode: gitobj.ModeSubmodule, Hash: commit}
	}
	return file, nil
}

// readFile returns a file's bytes or a symlink's target. The file may have
// changed since the scan.
func readFile(dir string, file git.File) ([]byte, error) {
	name := filepath.Join(dir, file.Path)
	if file.Mode == gitobj.ModeSymlink {
		target, err := os.Readlink(name)
		return []byte(target), err
	}
	opened, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, unreadable(err)
	}
	defer opened.Close()
	content := make([]byte, file.Size+1)
	n, err := io.ReadFull(opened, content)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, unreadable(err)
	}
	if int64(n) != file.Size {
		return nil, fault.New(fault.Precondition, "%q changed while it was being imported: import again once nothing writes to it", file.Path)
	}
	return content[:n], nil
}
