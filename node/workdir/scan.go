package workdir

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const maxFileSize = 50 << 20

// stamp lets a scan skip reading a file. Neither a move nor a copy that keeps the
// modification time can leave it the same.
type stamp struct {
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
	Changed  int64  `json:"changed"`
	Inode    uint64 `json:"inode"`
}

// stampOf gives none for a file so fresh that a further write could leave the
// same times on it.
func (f *Folder) stampOf(n name) stamp {
	const coarsestClock = 2 * time.Second
	var stat unix.Stat_t
	if unix.Lstat(filepath.Join(f.dir, string(n)), &stat) != nil || time.Since(time.Unix(stat.Mtim.Unix())) < coarsestClock {
		return stamp{}
	}
	return stamp{stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), stat.Ino}
}

// change is a file on disk that differs from what it was made from.
type change struct {
	base, disk entry
	content    []byte
}

type changes map[name]change

func (c changes) names() []name { return slices.Sorted(maps.Keys(c)) }

// id is the same for the same edits of the same content.
func (c changes) id() string {
	hash := sha256.New()
	for _, n := range c.names() {
		fmt.Fprintf(hash, "%q %v %v\n", n, c[n].base, c[n].disk)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// scan finds the edited, deleted and new files. As with git, .gitignore hides
// only files that the codebase does not have.
func (f *Folder) scan(ctx context.Context) (changes, error) {
	listed, err := f.listFiles(ctx)
	if err != nil {
		return nil, err
	}
	clear(f.spelled)
	found, folders := changes{}, realFolders{}
	names := slices.AppendSeq(listed, maps.Keys(f.state.Files))
	slices.Sort(names)
	for _, n := range slices.Compact(names) {
		known := f.state.Files[n]
		info, err := f.lstat(n, folders)
		if err != nil {
			return nil, err
		}
		now := f.stampOf(n)
		if info != nil && now != (stamp{}) && now == known.Stamp {
			continue
		}
		onDisk, content, err := f.readAs(n, info)
		switch {
		case err != nil:
			return nil, err
		case onDisk != known.entry:
			found[n] = change{known.entry, onDisk, content}
		case info != nil && known.exists():
			f.state.Files[n] = tracked{known.entry, now}
		}
	}
	return found, nil
}

// listFiles has git list what is not ignored, so that .gitignore means exactly
// what it means to git.
func (f *Folder) listFiles(ctx context.Context) ([]name, error) {
	// The least that git takes for a repository. It never gets an index.
	gitDir := path.Join(metaDir, "git")
	err := errors.Join(f.root.MkdirAll(gitDir+"/objects", 0o777), f.root.MkdirAll(gitDir+"/refs", 0o777),
		f.root.WriteFile(gitDir+"/HEAD", []byte("ref: refs/heads/main\n"), 0o666))
	if err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	git := exec.CommandContext(ctx, "git", "--git-dir", filepath.Join(f.dir, gitDir), "--work-tree", f.dir,
		"ls-files", "-z", "--others", "--exclude-standard")
	git.Dir, git.Stderr = f.dir, &stderr
	// A hook or a wrapper may have pointed git at another repository's index.
	git.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "GIT_") && !strings.HasPrefix(setting, "GIT_CONFIG")
	})
	git.Env = append(git.Env, "LC_ALL=C")
	out, err := git.Output()
	if err != nil {
		return nil, fmt.Errorf("cannot list the folder's files; is git installed? %w: %s", err, stderr.Bytes())
	}
	if bytes.Contains(stderr.Bytes(), []byte("could not open directory")) {
		return nil, fmt.Errorf("new files could be missed: make the folder readable, or add it to .gitignore: %s", bytes.TrimSpace(stderr.Bytes()))
	}
	var names []name
	for listed := range strings.SplitSeq(string(out), "\x00") {
		// A name that ends in a slash is a repository inside the folder.
		if listed != "" && !strings.HasSuffix(listed, "/") && !name(listed).isMeta() {
			names = append(names, name(listed))
		}
	}
	return names, nil
}

func (n name) isMeta() bool {
	first, _, _ := strings.Cut(string(n), "/")
	return strings.EqualFold(first, metaDir)
}

func (n name) isBelow(dir name) bool {
	return len(n) > len(dir) && n[len(dir)] == '/' && n[:len(dir)] == dir
}

// realFolders remembers which paths are folders, and not links to folders.
type realFolders map[string]bool

// lstat gives nil if there is nothing at a path, if a link leads there, or if
// what is there has its name in another case.
func (f *Folder) lstat(n name, folders realFolders) (fs.FileInfo, error) {
	if dir := path.Dir(string(n)); dir != "." {
		isFolder, known := folders[dir]
		if !known {
			info, err := f.lstat(name(dir), folders)
			if err != nil {
				return nil, err
			}
			isFolder = info != nil && info.IsDir()
			folders[dir] = isFolder
		}
		if !isFolder {
			return nil, nil
		}
	}
	info, err := os.Lstat(filepath.Join(f.dir, string(n)))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, nil
	}
	if err == nil && f.otherSpelling(n) != "" {
		return nil, nil
	}
	return info, err
}

// read gives what is on disk now. A folder, a pipe or a socket counts as nothing.
func (f *Folder) read(n name) (entry, []byte, error) {
	info, err := f.lstat(n, realFolders{})
	if err != nil {
		return entry{}, nil, err
	}
	return f.readAs(n, info)
}

func (f *Folder) readAs(n name, info fs.FileInfo) (entry, []byte, error) {
	switch {
	case info == nil:
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := f.root.Readlink(string(n))
		return entryFor(modeSymlink, []byte(target)), []byte(target), err
	case info.Mode().IsRegular() && info.Size() > maxFileSize:
		return entry{}, nil, fmt.Errorf("%q is over the limit of 50 MiB for one file: move it out of the folder, or add it to .gitignore", n)
	case info.Mode().IsRegular():
		content, err := f.root.ReadFile(string(n))
		if errors.Is(err, fs.ErrNotExist) {
			break // it has gone since, or a cache still had its other spelling
		}
		if f.keepsModes && info.Mode()&0o100 != 0 || !f.keepsModes && f.state.Files[n].Mode == modeExecutable {
			return entryFor(modeExecutable, content), content, err
		}
		return entryFor(modeFile, content), content, err
	}
	return entry{}, nil, nil
}

func entryFor(mode uint32, content []byte) entry {
	hash := sha1.New()
	fmt.Fprintf(hash, "blob %d\x00", len(content))
	hash.Write(content)
	return entry{mode, fmt.Sprintf("%x", hash.Sum(nil))}
}
