package workdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// What an update's scratch folder holds.
const (
	// newFiles has the files that are yet to get their place. Each moves by one rename, so none is ever half written.
	newFiles = "files"
	// oldIndex is the snapshot's, and newIndex the one that the user gets.
	oldIndex, newIndex = "old-index", "new-index"
)

// baseRef keeps the folder's version from git's collector, wherever HEAD goes.
const baseRef = "refs/agentmesh/base"

// updating is an update that has been prepared. Its JSON is part of the state.
type updating struct {
	// Dir is its scratch folder, from the folder's own place.
	Dir string `json:"dir"`
	// Head is where HEAD was.
	Head string `json:"head,omitempty"`
	// Replaced and Removed hold what the snapshot has at those paths.
	Replaced byName[entry] `json:"replaced,omitempty"`
	Removed  byName[entry] `json:"removed,omitempty"`
	// Ignored lists what was, if the update changes the rules.
	Ignored byName[bool] `json:"ignored,omitempty"`
}

// finishUpdate carries out the state's update, if there is one. It can be repeated from any point.
// unchanged is nil, or the files that are known to be as in the snapshot.
func (f *Folder) finishUpdate(ctx context.Context, unchanged byName[stamp]) (err error) {
	u := f.state.Updating
	if u == nil {
		return nil
	}
	// A git that is killed leaves its lock behind.
	ctx = context.WithoutCancel(ctx)
	dir := filepath.Join(f.meta, u.Dir)
	if unchanged == nil {
		if unchanged, err = f.unchangedFiles(ctx, u); err != nil {
			return err
		}
	}
	if err := f.moveHead(ctx, u.Head, filepath.Join(dir, newIndex)); err != nil {
		return err
	}
	p := placer{Folder: f, staged: filepath.Join(dir, newFiles), unchanged: unchanged, touched: map[string]bool{}}
	if err := p.removeAll(); err != nil {
		return err
	}
	if err := p.placeAll(ctx, ""); err != nil {
		return fmt.Errorf("%w: mend that, and run `agentmesh sync`", err)
	}
	if err := errors.Join(flush(slices.Collect(maps.Keys(p.touched))), f.keepOut(ctx, u.Ignored)); err != nil {
		return err
	}
	f.state.Updating = nil
	if err := f.save(); err != nil {
		f.state.Updating = u
		return err
	}
	return nil
}

// unchangedFiles returns those of the update's files that git finds as in the snapshot.
func (f *Folder) unchangedFiles(ctx context.Context, u *updating) (byName[stamp], error) {
	unchanged := byName[stamp]{}
	for _, n := range slices.Concat(u.Replaced.names(), u.Removed.names()) {
		unchanged[n] = stampOf(f.path(n))
	}
	if len(unchanged) == 0 {
		return unchanged, nil
	}
	// Unlike diff-files, this compares the content of a file whose times alone have changed.
	changed, err := f.git.withIndex(filepath.Join(f.meta, u.Dir, oldIndex)).names(ctx,
		"-c", "diff.autoRefreshIndex=true", "diff", "--name-only", "-z", "--no-renames", "--no-ext-diff", "--ignore-submodules=all")
	for _, n := range changed {
		delete(unchanged, n)
	}
	return unchanged, err
}

// moveHead gives the user the new index and puts HEAD on the state's commit, unless an earlier try has.
func (f *Folder) moveHead(ctx context.Context, from, index string) error {
	if exists(index) {
		if err := f.installIndex(index); err != nil {
			return err
		}
	}
	updates := "update " + baseRef + " " + f.state.Commit + "\nupdate HEAD " + f.state.Commit + " " + from + "\n"
	_, err := f.git.feed(ctx, updates, "update-ref", "--create-reflog", "-m", "agentmesh: move to "+f.state.Version, "--stdin")
	if err == nil {
		return nil
	}
	// HEAD may have moved on from the new commit since an earlier try, or from the old one.
	if _, notYet := f.git.run(ctx, "merge-base", "--is-ancestor", f.state.Commit, "HEAD"); notYet != nil {
		_, err = f.git.run(ctx, "update-ref", "-m", "agentmesh: move to "+f.state.Version, "HEAD", f.state.Commit)
		return err
	}
	return nil
}

// installIndex takes git's own lock, and waits a little for an editor that holds it.
func (f *Folder) installIndex(index string) error {
	lock := f.git.ownIndex() + ".lock"
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		// A link to the new index is a lock that a later try can tell from any other.
		err := os.Link(index, lock)
		if errors.Is(err, fs.ErrExist) && stampOf(lock).inode != stampOf(index).inode {
			if time.Since(start) < 3*time.Second {
				continue
			}
			return fmt.Errorf("another git holds %s: wait for it, or remove that file if none runs, then run `agentmesh sync`", lock)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return os.Rename(index, f.git.ownIndex()) // this file system has no links
		}
		if err := os.Rename(lock, f.git.ownIndex()); err != nil {
			return err
		}
		// A rename between two links to one file removes neither.
		if stampOf(lock).inode == stampOf(index).inode {
			return errors.Join(os.Remove(lock), os.Remove(index))
		}
		return os.Remove(index)
	}
}

// placer changes the folder's files. It never overwrites an edit: it merges that, or makes it a conflict.
type placer struct {
	*Folder
	staged    string
	unchanged byName[stamp]
	touched   map[string]bool // folders
}

func (p *placer) isUnchanged(n name) bool {
	was, ok := p.unchanged[n]
	return ok && stampOf(p.path(n)) == was
}

func (p *placer) keepOurs(n name, why string) {
	put(&p.state.Conflicts, n, conflict{Reasons: []string{why}, Kind: wholeFile})
}

func (p *placer) removeAll() error {
	u := p.state.Updating
	if len(u.Removed) == 0 {
		return nil
	}
	for _, n := range u.Removed.names() {
		info, err := os.Lstat(p.path(n))
		switch {
		case err != nil || info.IsDir():
		case !p.isUnchanged(n):
			p.keepOurs(n, "you edited it while another agent's removal of it came in")
		default:
			if err := os.Remove(p.path(n)); err != nil {
				return fmt.Errorf("%w: mend that, and run `agentmesh sync`", err)
			}
		}
		// This takes the folders that are now empty, and fails on anything else.
		dir := string(n)
		for _ = syscall.Rmdir(p.path(n)); path.Dir(dir) != "." && syscall.Rmdir(p.path(name(path.Dir(dir)))) == nil; {
			dir = path.Dir(dir)
		}
		p.touched[p.path(name(path.Dir(dir)))] = true
	}
	// New files may now take those names, and a later try must leave them.
	u.Removed = nil
	return errors.Join(flush(slices.Collect(maps.Keys(p.touched))), p.save())
}

// placeAll moves what is staged in a folder to its place, a whole folder at once where it can.
func (p *placer) placeAll(ctx context.Context, dir name) error {
	entries, err := os.ReadDir(filepath.Join(p.staged, string(dir)))
	if err != nil {
		return err
	}
	p.touched[p.path(dir)] = true
	for _, staged := range entries {
		n := name(path.Join(string(dir), staged.Name()))
		from := filepath.Join(p.staged, string(n))
		_, replaces := p.state.Updating.Replaced[n]
		there, _ := os.Lstat(p.path(n))
		switch {
		case there == nil && replaces && !p.isUnchanged(n):
			p.keepOurs(n, "you removed it while another agent's change to it came in")
			err = moveIn(from, p.path(n))
		case there == nil || p.isUnchanged(n) && !there.IsDir():
			err = moveIn(from, p.path(n))
		case there.IsDir() && staged.IsDir():
			err = p.placeAll(ctx, n)
		case there.IsDir() && removeEmptyFolders(p.path(n)):
			err = moveIn(from, p.path(n))
		case replaces && there.Mode().IsRegular() && staged.Type().IsRegular():
			err = p.mergeInto(ctx, n, from)
		default:
			p.keepOurs(n, "you made it while another agent's file of that name came in")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// removeEmptyFolders reports whether dir is gone.
func removeEmptyFolders(dir string) bool {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			removeEmptyFolders(filepath.Join(dir, entry.Name()))
		}
	}
	return syscall.Rmdir(dir) == nil
}

// mergeInto has git merge a staged file with an edit that was made in the last moment, or after an interruption.
func (p *placer) mergeInto(ctx context.Context, n name, staged string) error {
	const theirLabel, failed = "the head", 128
	scratch := filepath.Dir(p.staged)
	base, merged := filepath.Join(scratch, "base"), filepath.Join(scratch, "merged")
	text, err := p.git.feed(ctx, "", "cat-file", "--filters", "--path="+string(n), p.state.Updating.Replaced[n].Hash)
	if err != nil {
		return err
	}
	info, err := os.Stat(staged)
	if err := errors.Join(err, os.WriteFile(base, []byte(text), 0o600)); err != nil {
		return err
	}
	for range 10 {
		seen := stampOf(p.path(n))
		text, err := p.git.feed(ctx, "", "merge-file", "-p", "-L", ourLabel, "-L", "base", "-L", theirLabel, p.path(n), base, staged)
		conflicts := exitCode(err)
		if err != nil && (conflicts < 0 || conflicts >= failed) {
			break
		}
		if err := errors.Join(os.RemoveAll(merged), os.WriteFile(merged, []byte(text), info.Mode()), flush([]string{merged})); err != nil {
			return err
		}
		if conflicts > 0 {
			put(&p.state.Conflicts, n, conflict{Reasons: []string{"you edited it while another agent's change to it came in"}, Kind: inText})
			p.state.Markers = append(p.state.Markers, markerLines([]byte(text))...)
			if err := p.save(); err != nil {
				return err
			}
		}
		if stampOf(p.path(n)) == seen {
			return errors.Join(moveIn(merged, p.path(n)), os.Remove(staged))
		}
	}
	p.keepOurs(n, "you edited it while another agent's change to it came in")
	return nil
}

// flush syncs files and folders together, which is far quicker than one by one.
func flush(names []string) error {
	var group errgroup.Group
	group.SetLimit(32)
	for _, name := range names {
		group.Go(func() error {
			file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
			if err != nil {
				return nil // it has been removed meanwhile
			}
			// File.Sync would also empty a Mac's disk cache each time. Saving the state does that once.
			err = syscall.Fsync(int(file.Fd()))
			if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
				err = nil // some file systems cannot sync a folder
			}
			return errors.Join(err, file.Close())
		})
	}
	return group.Wait()
}
