package verify

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/checkout"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/folder"
)

// A codebase's checkouts, installs and caches go together, since each relies on the others. They go when they
// have not been used for the first time, and in any case after the second, because tools only ever add to their caches.
const (
	unusedCachesKept = 7 * 24 * time.Hour
	cachesKept       = 30 * 24 * time.Hour
)

// These files in a codebase's folder have the times of its first run and its last.
const (
	firstUseFile = "FIRST-USE"
	lastUseFile  = "LAST-USE"
)

// site is one codebase's folder. Runs share its lock.
type site struct {
	sync.RWMutex
	// life ends the runs in it.
	life context.Context
	end  context.CancelFunc
}

func (r *Runner) site(codebase string) *site {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sites[codebase] == nil {
		s := &site{}
		s.life, s.end = context.WithCancel(r.closed)
		r.sites[codebase] = s
	}
	return r.sites[codebase]
}

// noteUse may fail: the caches then go early, which costs only time.
func (r *Runner) noteUse(codebase string) {
	dir := checkout.Dir(r.config.Dir, codebase)
	if os.Chtimes(filepath.Join(dir, lastUseFile), time.Time{}, time.Now()) != nil {
		_ = errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, firstUseFile), nil, 0o600), os.WriteFile(filepath.Join(dir, lastUseFile), nil, 0o600))
	}
}

// ExpireCaches is FreeCaches if they are old.
func (r *Runner) ExpireCaches(codebase string, now time.Time) error {
	olderThan := func(file string, age time.Duration) bool {
		info, err := os.Stat(filepath.Join(checkout.Dir(r.config.Dir, codebase), file))
		return err == nil && now.Sub(info.ModTime()) > age
	}
	if olderThan(lastUseFile, unusedCachesKept) || olderThan(firstUseFile, cachesKept) {
		return r.FreeCaches(codebase)
	}
	return nil
}

// FreeCaches deletes a codebase's checkouts, installs and caches, unless a run is using them.
func (r *Runner) FreeCaches(codebase string) error {
	s := r.site(codebase)
	if !s.TryLock() {
		return nil
	}
	defer s.Unlock()
	return r.removeFolder(codebase)
}

// Forget ends a codebase's runs, and deletes all that this node has of its files and of what its gates have printed.
func (r *Runner) Forget(codebase string) error {
	s := r.site(codebase)
	r.mu.Lock()
	s.end()
	r.mu.Unlock()
	s.Lock()
	defer s.Unlock()
	r.mu.Lock()
	s.life, s.end = context.WithCancel(r.closed)
	r.mu.Unlock()
	r.verdicts.Purge()
	r.onHead.Purge()
	r.reaches.Purge()
	r.listings.recent.Purge()
	r.listings.last.Purge()
	return errors.Join(r.removeFolder(codebase), r.logs.remove(strings.TrimSuffix(r.logPath(codebase, ""), ".log")))
}

func (r *Runner) removeFolder(codebase string) error {
	r.mu.Lock()
	maps.DeleteFunc(r.slots, func(key slotKey, slot *checkout.Slot) bool {
		if key.codebase == codebase {
			slot.Abandon()
		}
		return key.codebase == codebase
	})
	r.mu.Unlock()
	// Half a cache could pass for a whole one, so it first loses its name.
	dir := checkout.Dir(r.config.Dir, codebase)
	doomed := dir + ".removed"
	if err := folder.RemoveAll(doomed); err != nil {
		return err
	}
	if err := os.Rename(dir, doomed); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return folder.RemoveAll(doomed)
}

// remove deletes the logs whose paths have a prefix.
func (l *logLedger) remove(prefix string) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.loaded {
		if err := l.load(filepath.Dir(prefix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	l.files = slices.DeleteFunc(l.files, func(file logFile) bool {
		if !strings.HasPrefix(file.path, prefix) {
			return false
		}
		failure := os.RemoveAll(file.path)
		if err = errors.Join(err, failure); failure == nil {
			l.total -= file.cost
		}
		return failure == nil
	})
	return err
}
