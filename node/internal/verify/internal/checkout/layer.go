package checkout

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/folder"
	"github.com/agentmesh/agentmesh/node/internal/verify/internal/toolchain"
)

const (
	keptLayers = 4
	// retryPartial is how long an install that lacks something serves, as long as the gates pass on it.
	retryPartial = time.Hour
)

// layer is what one install left behind. It never changes, and no command can reach it: runs get copies.
type layer struct {
	Key string // the hash of what the install reads
	// Read holds the hashes of the files that a setup script was seen to read, which Key cannot know beforehand.
	Read     map[string][20]byte
	Programs []string // files of the tree that the install made executable
	Answers  []string // the Maven repositories that the tools use by default

	dir        string
	tree, deps map[string]folder.File
	made       time.Time
	broken     []string // the projects that could not be installed, by From
	lacks      Outcome  // the steps that failed. Such a layer is not kept over a restart
}

func (l *layer) fits(key string, tree *toolchain.Tree) bool {
	for name, blob := range l.Read {
		if tree.Files[name].Blob != blob {
			return false
		}
	}
	return l.Key == key && (l.lacks.OK() || time.Since(l.made) < retryPartial)
}

func (l *layer) list() (err error) {
	if l.deps == nil {
		if l.tree, err = folder.List(filepath.Join(l.dir, "tree")); err == nil {
			l.deps, err = folder.List(filepath.Join(l.dir, "deps"))
		}
	}
	return err
}

// store is what a codebase's slots share: layers, and the tools' download caches.
type store struct {
	dir string

	mu     sync.Mutex
	loaded bool
	layers []*layer // the one used last is last
	held   map[*Slot]*layer
}

func (s *store) cache() string     { return filepath.Join(s.dir, "downloads") }
func (s *store) layersDir() string { return filepath.Join(s.dir, "layers") }

// find returns a layer that fits, or nil. It stays on disk until the slot takes another.
func (s *store) find(slot *Slot, fits func(*layer) bool) (*layer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.loaded {
		s.loaded = true
		entries, _ := os.ReadDir(s.layersDir()) // there may be none yet
		for _, entry := range entries {
			l := &layer{dir: filepath.Join(s.layersDir(), entry.Name())}
			if text, err := os.ReadFile(filepath.Join(l.dir, "layer.json")); err == nil && json.Unmarshal(text, l) == nil {
				s.layers = append(s.layers, l)
			}
		}
	}
	i := slices.IndexFunc(s.layers, fits)
	if i < 0 {
		return nil, nil
	}
	found := s.layers[i]
	s.layers, s.held[slot] = append(slices.Delete(s.layers, i, i+1), found), found
	return found, found.list()
}

// add takes a finished layer, and removes those that are no longer needed. The caller holds the store's lock on disk.
func (s *store) add(slot *Slot, l *layer) error {
	l.made = time.Now()
	if err := l.list(); err != nil {
		return err
	}
	if l.lacks.OK() {
		text, err := json.Marshal(l)
		if err == nil {
			err = os.WriteFile(filepath.Join(l.dir, "layer.json"), text, 0o644) // a torn one does not parse
		}
		if err != nil {
			return err
		}
	}
	s.mu.Lock()
	s.layers, s.held[slot] = append(s.layers[max(0, len(s.layers)+1-keptLayers):], l), l
	needed := slices.AppendSeq(slices.Clone(s.layers), maps.Values(s.held))
	s.mu.Unlock()
	entries, err := os.ReadDir(s.layersDir())
	for _, entry := range entries {
		if dir := filepath.Join(s.layersDir(), entry.Name()); !slices.ContainsFunc(needed, func(l *layer) bool { return l.dir == dir }) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, "layer.json")), folder.RemoveAll(dir))
		}
	}
	return err
}

func (s *store) drop(l *layer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.layers = slices.DeleteFunc(s.layers, func(other *layer) bool { return other == l })
}

// lock creates dir, and waits until no other run or process holds it.
func lock(ctx context.Context, dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	handle, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(handle.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return func() { handle.Close() }, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			select {
			case <-time.After(50 * time.Millisecond):
				continue
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		handle.Close()
		return nil, err
	}
}
