// Package logstore keeps Raft's log and votes in Badger. Every write is on disk when it returns.
package logstore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/hashicorp/raft"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
)

const format = "1"

// Entries sort first and the few other keys after them, next to the newest entries, so that writing
// a vote does not make Badger rewrite old tables.
const (
	entryPrefix = 'e'
	formatKey   = "format"
	stableKeys  = "stable/"
)

// termKey is where Raft stores its current term.
const termKey = "CurrentTerm"

// Raft stores a vote under these two keys, in this order.
const (
	voteTermKey      = "LastVoteTerm"
	voteCandidateKey = "LastVoteCand"
)

// errNotFound has the exact text that Raft looks for.
var errNotFound = errors.New("not found")

// Hooks tell the owner what happens in a Store. Only AwaitRoom may block.
type Hooks struct {
	// Stored is called once new entries are on disk.
	Stored func()
	// Failed is called when a write fails.
	Failed func(error)
	// AwaitRoom is called when the disk is too full for a write, and reports whether to try again.
	AwaitRoom func() bool
}

// Store is a raft.LogStore and a raft.StableStore.
type Store struct {
	db *badgerdb.DB
	// term holds the current term again, beside the folder: a node that has lost its log must still turn away a deposed leader.
	term  *badgerdb.Mark
	hooks Hooks

	writing     sync.Mutex
	first, last atomic.Uint64 // 0 when the log is empty
	written     atomic.Int64
	tail        tail
}

// Open opens the store in dir, or creates it.
func Open(dir string, hooks Hooks) (*Store, error) {
	db, err := badgerdb.Open(badger.DefaultOptions(dir).
		WithSyncWrites(true).
		WithLogger(nil).
		WithMetricsEnabled(false).
		WithDetectConflicts(false).
		// The log is written once, read from the tail, and soon deleted: caches would only hold memory.
		WithMemTableSize(16 << 20).WithNumMemtables(2).
		WithCompression(options.None).WithBlockCacheSize(0).
		// With one level under the first, a deletion meets its entry in the first compaction.
		WithBaseLevelSize(4 << 30).WithNumLevelZeroTables(2).WithNumCompactors(2).
		// No entry reaches the value log's threshold, so there is nothing to collect there.
		WithValueLogFileSize(1 << 20))
	if err != nil {
		return nil, fmt.Errorf("open the Raft log: %w", err)
	}
	s := &Store{db: db, hooks: hooks}
	if s.term, err = badgerdb.OpenMark(dir + ".term"); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	if err := s.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("the Raft log in %s: %w", dir, err), s.Close())
	}
	return s, nil
}

func (s *Store) load() error {
	found, err := s.get([]byte(formatKey))
	switch {
	case errors.Is(err, errNotFound):
		err = s.db.Update(func(txn *badger.Txn) error { return badgerdb.Set(txn, []byte(formatKey), []byte(format)) })
	case err == nil && string(found) != format:
		err = fmt.Errorf("its format is version %s, and this build reads only version %s", found, format)
	}
	if err != nil {
		return err
	}
	s.scan(false, func(index uint64, _ int64) bool { s.first.Store(index); return false })
	s.scan(true, func(index uint64, _ int64) bool { s.last.Store(index); return false })
	return s.loadTerm()
}

func (s *Store) loadTerm() error {
	stored, err := s.GetUint64([]byte(termKey))
	if err != nil && !errors.Is(err, errNotFound) {
		return err
	}
	s.term.Raise(stored)
	if stored == s.term.Value() {
		return nil
	}
	return s.SetUint64([]byte(termKey), s.term.Value())
}

// StartTerms gives a new log its first term.
func (s *Store) StartTerms() error { return s.SetUint64([]byte(termKey), max(1, s.term.Value())) }

// CheckRoom fails if a write would have to wait for disk space.
func (s *Store) CheckRoom() error { return s.db.CheckRoom() }

// Verify reads back the whole log.
func (s *Store) Verify(pace badgerdb.Pace) error { return s.db.Verify(pace) }

// Close closes the store.
func (s *Store) Close() error { return errors.Join(s.db.Close(), s.term.Close()) }

// FirstIndex returns the oldest entry's index, or 0.
func (s *Store) FirstIndex() (uint64, error) { return s.first.Load(), nil }

// LastIndex returns the newest entry's index, or 0.
func (s *Store) LastIndex() (uint64, error) { return s.last.Load(), nil }

// GetLog reads one entry.
func (s *Store) GetLog(index uint64, entry *raft.Log) error {
	if s.tail.get(index, entry) {
		return nil
	}
	value, err := s.get(entryKey(index))
	if errors.Is(err, errNotFound) {
		return raft.ErrLogNotFound
	}
	if err != nil {
		return err
	}
	return decodeEntry(index, value, entry)
}

// StoreLog appends one entry.
func (s *Store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs appends entries. A crash may keep only the first few, which Raft allows.
func (s *Store) StoreLogs(entries []*raft.Log) error {
	if len(entries) == 0 {
		return nil
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	err := s.write(len(entries), func(txn *badger.Txn, i int) error {
		return badgerdb.Set(txn, entryKey(entries[i].Index), encodeEntry(entries[i]))
	})
	if err != nil {
		return err
	}
	for _, entry := range entries {
		s.written.Add(entryOverhead + int64(len(entry.Data)))
	}
	s.first.CompareAndSwap(0, entries[0].Index)
	s.last.Store(entries[len(entries)-1].Index)
	s.tail.add(entries)
	s.hooks.Stored()
	return nil
}

// DeleteRange removes the entries from low to high, which lie at one end of the log.
func (s *Store) DeleteRange(low, high uint64) error {
	// A long range goes in steps, so that appends get their turn. Each step takes from the log's
	// end, so that a crash leaves no hole.
	const step = 4096
	low, high = max(low, s.first.Load()), min(high, s.last.Load())
	fromFront := high < s.last.Load()
	for low <= high && high > 0 {
		from, to := low, high
		if high-low >= step && fromFront {
			to = low + step - 1
		} else if high-low >= step {
			from = high - step + 1
		}
		if err := s.deleteStep(from, to); err != nil {
			return err
		}
		if fromFront {
			low = to + 1
		} else {
			high = from - 1
		}
	}
	return nil
}

func (s *Store) deleteStep(low, high uint64) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.tail.remove(low, high)
	err := s.write(int(high-low+1), func(txn *badger.Txn, i int) error { return txn.Delete(entryKey(low + uint64(i))) })
	if err != nil {
		return err
	}
	switch atFront, atBack := low <= s.first.Load(), high >= s.last.Load(); {
	case atFront && atBack:
		s.first.Store(0)
		s.last.Store(0)
	case atFront:
		s.first.Store(high + 1)
	case atBack:
		s.last.Store(low - 1)
	}
	return nil
}

// Set stores one of Raft's own values, such as its vote.
func (s *Store) Set(key, value []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.write(1, func(txn *badger.Txn, _ int) error {
		// After a crash between a vote's two writes, the earlier candidate would get the new term's vote unchecked.
		if string(key) == voteTermKey {
			if err := txn.Delete([]byte(stableKeys + voteCandidateKey)); err != nil {
				return err
			}
		}
		return badgerdb.Set(txn, append([]byte(stableKeys), key...), value)
	})
}

// Get reads what Set stored.
func (s *Store) Get(key []byte) ([]byte, error) { return s.get(append([]byte(stableKeys), key...)) }

// SetUint64 is Set for a number.
func (s *Store) SetUint64(key []byte, value uint64) error {
	if string(key) == termKey {
		if err := s.term.Set(value); err != nil {
			return err
		}
	}
	return s.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

// GetUint64 is Get for a number.
func (s *Store) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	if err != nil {
		return 0, err
	}
	if len(value) != 8 {
		return 0, fmt.Errorf("the stored %s %w", key, badgerdb.ErrDamaged)
	}
	return binary.BigEndian.Uint64(value), nil
}

// Written returns how many bytes of entries were appended since Open.
func (s *Store) Written() int64 { return s.written.Load() }

// SizeAfter returns the bytes of the entries above index.
func (s *Store) SizeAfter(index uint64) (total int64) {
	s.scan(true, func(at uint64, size int64) bool {
		if at > index {
			total += size
		}
		return at > index
	})
	return total
}

// CountNewest returns how many of the newest entries fit in the given bytes.
func (s *Store) CountNewest(bytes int64) (count uint64) {
	s.scan(true, func(_ uint64, size int64) bool {
		bytes -= size
		if bytes >= 0 {
			count++
		}
		return bytes >= 0
	})
	return count
}

// Reclaim gives the space of deleted entries back now, and holds up writes meanwhile.
// A busy log does not need it: Badger compacts as new entries arrive.
func (s *Store) Reclaim() error { return s.db.Flush() }

// Expunge is Reclaim that leaves no byte of a deleted entry on the disk.
func (s *Store) Expunge(ctx context.Context) error { return s.db.Expunge(ctx) }

// write runs count operations in order, in as few transactions as Badger allows.
func (s *Store) write(count int, operation func(txn *badger.Txn, i int) error) error {
	for next := 0; next < count; {
		err := s.db.Acknowledge(func(txn *badger.Txn) error {
			for start := next; next < count; next++ {
				err := operation(txn, next)
				if errors.Is(err, badger.ErrTxnTooBig) && next > start {
					return nil
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		if errors.Is(err, badgerdb.ErrNoRoom) {
			if s.hooks.AwaitRoom() {
				continue
			}
			return err
		}
		if err != nil {
			err = fmt.Errorf("write the Raft log: %w", err)
			s.hooks.Failed(err)
			return err
		}
	}
	return nil
}

func (s *Store) get(key []byte) (value []byte, err error) {
	err = s.db.View(func(txn *badger.Txn) error {
		if value, err = badgerdb.Get(txn, key); err == nil && value == nil {
			return errNotFound
		}
		return err
	})
	return value, err
}

// scan visits the entries' indexes and sizes until visit returns false.
func (s *Store) scan(newestFirst bool, visit func(index uint64, size int64) bool) {
	txn := s.db.NewTransaction(false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte{entryPrefix}, Reverse: newestFirst})
	defer it.Close()
	start := entryKey(0)
	if newestFirst {
		start = entryKey(math.MaxUint64)
	}
	for it.Seek(start); it.Valid(); it.Next() {
		size := entryOverhead + it.Item().ValueSize() - entryHeader
		if !visit(binary.BigEndian.Uint64(it.Item().Key()[1:]), size) {
			return
		}
	}
}
