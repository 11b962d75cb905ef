package state

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/disk"
)

// currentFile names the generation folder in use. A snapshot is restored into
// a new one, so a crash halfway leaves the old state whole.
const currentFile = "CURRENT"

// appliedFile holds the applied index again, so that a store which has lost its end is known to be short.
const appliedFile = "APPLIED"

// ErrClosed is returned by every read once the store is closed.
var ErrClosed = errors.New("the node is shutting down")

// Store is one node's copy of the replicated state. It is safe for concurrent
// use. A record that is read by its key is shared with other readers, and must not be changed.
type Store struct {
	dir     string
	logger  *slog.Logger
	applied atomic.Uint64
	caches  *caches
	steps   []step

	// reached is the highest index that the state has had.
	reached *badgerdb.Mark

	// chunked counts the large values that have been stored, and discarded is for Discarded. Neither is replicated.
	chunked, discarded atomic.Uint64

	// writing is held by whatever changes or replaces the current generation.
	writing    sync.Mutex
	compacting sync.Mutex

	mu      sync.RWMutex
	current *generation // nil once closed, and while unopened is set
	// unopened is the damage that keeps the store from being read at all.
	unopened error

	changed, damaged notify.Signal
	// retiring counts the generations that were replaced, and still have readers.
	retiring sync.WaitGroup
}

// Open opens the state in dir, creating it if needed. Damage does not fail it: see Damage and Mend.
func Open(dir string, logger *slog.Logger) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &Store{dir: dir, logger: logger, caches: newCaches(), steps: steps[:]}
	if err := s.mendCurrent(); err != nil {
		return nil, err
	}
	number, err := s.currentGeneration()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(s.removeGenerationsBut(number), os.RemoveAll(filepath.Join(dir, mendingDir)), os.RemoveAll(filepath.Join(dir, compactingDir))); err != nil {
		return nil, err
	}
	if s.reached, err = badgerdb.OpenMark(filepath.Join(dir, appliedFile)); err != nil {
		return nil, err
	}
	gen, applied, err := s.openGeneration(number)
	switch {
	case errors.Is(err, badgerdb.ErrDamaged):
		s.unopened = err
		return s, nil
	case err != nil:
		return nil, errors.Join(err, s.reached.Close())
	case applied < s.reached.Value():
		gen.damage.Store(new(fmt.Errorf("%s %w: %w, at index %d of %d", s.generationDir(number), badgerdb.ErrDamaged, errShort, applied, s.reached.Value())))
	}
	s.current = gen
	s.advance(applied)
	return s, nil
}

func (s *Store) openGeneration(number int) (gen *generation, applied uint64, err error) {
	db, err := disk.OpenForKeeping(s.generationDir(number), s.logger)
	if err != nil {
		return nil, 0, err
	}
	if applied, err = checkFormat(db); err != nil {
		return nil, 0, errors.Join(err, db.Close())
	}
	return newGeneration(number, db), applied, nil
}

// Close waits for reads in progress and releases the folder.
func (s *Store) Close() error {
	s.compacting.Lock()
	defer s.compacting.Unlock()
	var err error
	if old := s.swap(nil); old != nil {
		err = old.close()
	}
	s.retiring.Wait()
	return errors.Join(err, s.reached.Close())
}

// AppliedIndex is the Raft index of the last entry that the state includes.
func (s *Store) AppliedIndex() uint64 { return s.applied.Load() }

// Changed returns a channel that closes at the next change. Take it before
// reading, so that no change is missed.
func (s *Store) Changed() <-chan struct{} {
	return s.changed.Next()
}

func (s *Store) advance(applied uint64) {
	s.reached.Raise(applied)
	s.applied.Store(applied)
	s.changed.Raise()
}

// acquire keeps the current generation open until users.Done is called.
func (s *Store) acquire() (*generation, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.current == nil {
		return nil, cmp.Or(s.unopened, ErrClosed)
	}
	s.current.users.Add(1)
	return s.current, nil
}

// swap puts next in use, and returns the generation before it for the caller to close.
func (s *Store) swap(next *generation) *generation {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.current
	s.current, s.unopened = next, nil
	return old
}

// get returns nil for a missing key. The caller must not change the value.
func (s *Store) get(key string) ([]byte, error) {
	held, err := s.lookUp(key)
	if err != nil {
		return nil, err
	}
	return held.value, nil
}

func (s *Store) lookUp(key string) (*stored, error) {
	gen, err := s.acquire()
	if err != nil {
		return nil, err
	}
	defer gen.users.Done()
	held, err := gen.get(key)
	return held, s.noted(gen, err)
}

// fromDisk reads a store past its memory.
type fromDisk struct{ store *Store }

func (d fromDisk) get(key string) ([]byte, error) {
	gen, err := d.store.acquire()
	if err != nil {
		return nil, err
	}
	defer gen.users.Done()
	view := gen.view()
	defer view.release()
	value, err := view.get(key)
	return value, d.store.noted(gen, err)
}

func (s *Store) scan(prefix, from string, visit func(key string, value []byte) (more bool, err error)) error {
	gen, err := s.acquire()
	if err != nil {
		return err
	}
	defer gen.users.Done()
	view := gen.view()
	defer view.release()
	return s.noted(gen, disk.ScanTxn(view.txn, prefix, from, visit))
}

func (s *Store) generationDir(number int) string {
	return filepath.Join(s.dir, strconv.Itoa(number))
}

func (s *Store) currentGeneration() (int, error) {
	file := filepath.Join(s.dir, currentFile)
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return 1, s.startGenerations()
	}
	if err != nil {
		return 0, err
	}
	number, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return 0, fmt.Errorf("%s is damaged: it must hold the name of the numbered folder beside it", file)
	}
	return number, nil
}

// startGenerations refuses a folder that has lost only its pointer: starting
// afresh would delete the state beside it.
func (s *Store) startGenerations() error {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			return fmt.Errorf("%s has no %s file: write the name of the newest numbered folder into it", s.dir, currentFile)
		}
	}
	return s.setCurrentGeneration(1)
}

func (s *Store) setCurrentGeneration(number int) error {
	return atomicfile.Write(filepath.Join(s.dir, currentFile), fmt.Appendf(nil, "%d\n", number), 0o600)
}

func (s *Store) removeGenerationsBut(keep int) error {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil && number != keep {
			if err := os.RemoveAll(s.generationDir(number)); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkFormat stamps a new store, refuses one that is too new for this build, and returns the
// applied index.
func checkFormat(db *disk.DB) (uint64, error) {
	partial, err := db.Get(partialKey)
	if partial != nil {
		return 0, fmt.Errorf("%s %w: the node stopped in the middle of a purge", db.Opts().Dir, badgerdb.ErrDamaged)
	}
	stored, versionErr := db.Get(versionKey)
	if err := errors.Join(err, versionErr); err != nil {
		return 0, err
	}
	if stored == nil {
		// Every log begins at the first version, and a new member may replay all of it.
		return 0, db.Update(func(txn *badger.Txn) error {
			return badgerdb.Set(txn, []byte(versionKey), encodeVersion(FirstClusterVersion))
		})
	}
	version, err := decodeVersion(stored)
	if err != nil {
		return 0, err
	}
	if err := checkKnown("the stored state", version); err != nil {
		return 0, err
	}
	applied, err := db.Get(appliedKey)
	if err != nil || applied == nil {
		return 0, err
	}
	return binary.BigEndian.Uint64(applied), nil
}
