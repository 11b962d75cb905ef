package state

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/node/internal/disk"
)

const recentBytes = 8 << 20

// generation is one Badger store, with its recently read and written values in
// memory: a landing reads the same few records dozens of times.
type generation struct {
	number int
	db     *disk.DB
	users  sync.WaitGroup
	// damage is the first that was found in it.
	damage atomic.Pointer[error]

	recent *cache.Cache[string, *stored]
	// publishing is held while a synced commit is shown to readers, so that nobody sees it in latest and
	// then its predecessor in recent.
	publishing sync.RWMutex
	// latest is shared by all readers. Opening a transaction each would make them wait for a commit that is being synced.
	latest *view
	// codebases holds their keys, once listed. A scan would step over every recent version of each.
	codebases atomic.Pointer[[]string]
	// changedKeys, unless nil, gathers those that are committed while the store is being copied. Store.writing guards it.
	changedKeys map[string]bool
}

// view is the store as of one commit. Badger lets a read-only transaction be read concurrently.
type view struct {
	txn     *badger.Txn
	holders atomic.Int64
}

func newView(db *disk.DB) *view {
	v := &view{txn: db.NewTransaction(false)}
	v.holders.Store(1)
	return v
}

// get returns nil for a missing key.
func (v *view) get(key string) ([]byte, error) { return badgerdb.Get(v.txn, []byte(key)) }

func (v *view) release() {
	if v.holders.Add(-1) == 0 {
		v.txn.Discard()
	}
}

// stored is what a key holds. Nobody may change it.
type stored struct {
	value   []byte // nil for a missing key
	decoded atomic.Pointer[proto.Message]
}

// newGeneration takes over db. From then on it must be written through commit alone.
func newGeneration(number int, db *disk.DB) *generation {
	return &generation{number: number, db: db, recent: cache.New[string, *stored](recentBytes), latest: newView(db)}
}

func (g *generation) close() error {
	g.users.Wait()
	g.latest.release()
	return g.db.Close()
}

// discard is close for a generation that has been replaced.
func (g *generation) discard() error {
	g.users.Wait()
	g.latest.release()
	return g.db.Discard()
}

func (g *generation) get(key string) (*stored, error) {
	if held, ok := g.recent.Get(key); ok {
		return held, nil
	}
	g.publishing.RLock()
	defer g.publishing.RUnlock()
	value, err := g.latest.get(key)
	held := &stored{value: value}
	if err == nil {
		g.recent.Set(key, held, len(key)+len(value))
	}
	return held, err
}

func (g *generation) codebaseKeys() (keys []string, err error) {
	if known := g.codebases.Load(); known != nil {
		return *known, nil
	}
	g.publishing.RLock()
	defer g.publishing.RUnlock()
	err = disk.ScanTxn(g.latest.txn, codebasePrefix, "", func(key string, _ []byte) (bool, error) {
		keys = append(keys, key)
		return true, nil
	})
	if err == nil {
		g.codebases.Store(&keys)
	}
	return keys, err
}

// view is the store as of now. The caller releases it.
func (g *generation) view() *view {
	g.publishing.RLock()
	defer g.publishing.RUnlock()
	g.latest.holders.Add(1)
	return g.latest
}

// commit sets keys, or deletes those with a nil value, durably and all at once. Commits come one at a time.
func (g *generation) commit(values map[string][]byte) error {
	err := g.write(values)
	if errors.Is(err, badger.ErrTxnTooBig) {
		err = g.writeInParts(values)
	}
	if err != nil {
		return err
	}
	if g.changedKeys != nil {
		for key := range values {
			g.changedKeys[key] = true
		}
	}
	g.publish(values)
	return nil
}

func (g *generation) write(values map[string][]byte) error {
	return g.db.Update(func(txn *badger.Txn) (err error) {
		for key, value := range values {
			if value == nil {
				err = txn.Delete([]byte(key))
			} else {
				err = badgerdb.Set(txn, []byte(key), value)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// writeInParts takes several transactions. Readers see none until they are published. After a crash
// in between, the store counts as damaged, and so is built anew from the log.
func (g *generation) writeInParts(values map[string][]byte) error {
	part := newWrites(nil)
	part.set(partialKey, []byte{1})
	for key, value := range values {
		if part.set(key, value); part.size >= flushBytes {
			if err := g.write(part.values); err != nil {
				return err
			}
			part = newWrites(nil)
		}
	}
	part.remove(partialKey)
	return g.write(part.values)
}

func (g *generation) publish(values map[string][]byte) {
	next := newView(g.db)
	g.publishing.Lock()
	defer g.publishing.Unlock()
	g.latest.release()
	g.latest = next
	if known := g.codebases.Load(); known != nil {
		for key, value := range values {
			if strings.HasPrefix(key, codebasePrefix) && (value == nil || !slices.Contains(*known, key)) {
				g.codebases.Store(nil)
			}
		}
	}
	g.recent.SetAll(func(set func(string, *stored, int)) {
		for key, value := range values {
			set(key, &stored{value: value}, len(key)+len(value))
		}
	})
}
