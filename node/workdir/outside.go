package workdir

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Outside notices edits in a folder that is no work folder, where an agent may believe that they will land.
type Outside struct {
	// Dir is the root of the checkout, or else the folder itself.
	Dir    string
	except string
	before byName[stamp]
}

// WatchOutside notes how the files around dir stand, but for those below except. It only reads. It returns nil for a
// place that is nobody's project, such as a home, or one that git cannot list in a few seconds.
func WatchOutside(ctx context.Context, dir, except string) *Outside {
	start := time.Now().UnixNano()
	if root, err := (repo{dir: dir}).run(ctx, "rev-parse", "--show-toplevel"); err == nil {
		dir = root
	}
	if home, _ := os.UserHomeDir(); dir == filepath.Dir(dir) || isSameFile(dir, home) {
		return nil
	}
	o := &Outside{Dir: dir}
	if resolved, err := filepath.EvalSymlinks(except); err == nil {
		o.except = resolved + "/"
	}
	if o.before = o.read(ctx); o.before == nil {
		return nil
	}
	for n, found := range o.before {
		if found.changed > start {
			delete(o.before, n)
		}
	}
	return o
}

// read returns nil if git gives no list.
func (o *Outside) read(ctx context.Context) byName[stamp] {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	git := repo{dir: o.Dir}
	if !exists(filepath.Join(o.Dir, ".git")) {
		scratch, err := os.MkdirTemp("", "agentmesh-")
		if err != nil {
			return nil
		}
		defer os.RemoveAll(scratch)
		if _, err := (repo{dir: scratch}).run(ctx, "init", "--quiet", "--template="); err != nil {
			return nil
		}
		git.gitDir = filepath.Join(scratch, ".git")
	}
	names, err := git.names(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return nil
	}
	stamps := byName[stamp]{}
	for _, n := range names {
		file := filepath.Join(o.Dir, string(n))
		if found := stampOf(file); found != (stamp{}) && (o.except == "" || !strings.HasPrefix(file, o.except)) {
			stamps[n] = found
		}
	}
	return stamps
}

// Edited lists the files that were written or removed since WatchOutside, and a function that accepts them as they now are.
func (o *Outside) Edited(ctx context.Context) (paths []string, accept func()) {
	now := o.read(ctx)
	if now == nil {
		return nil, func() {}
	}
	edited := byName[bool]{}
	for _, side := range []byName[stamp]{now, o.before} {
		for n := range side {
			if now[n] != o.before[n] && whyUnmeant(n) == "" {
				edited[n] = true
			}
		}
	}
	for _, n := range edited.names() {
		paths = append(paths, string(n))
	}
	return paths, func() { o.before = now }
}
