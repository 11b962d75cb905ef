// Package store keeps AGH state in Badger, under the key prefix "agh/". One
// goroutine makes all changes, so they never conflict, and changes that wait
// together share one sync.
package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
)

const (
	prefix  = "agh/"
	version = 1

	// A transaction is committed once it has passed either of these. The
	// change that passes them may add a whole envelope, and Badger refuses a
	// transaction over 15% of its memtable.
	commitBytes  = 512 << 10
	commitWrites = 2048
)

// ErrClosed is returned after Close.
var ErrClosed = errors.New("the node is shutting down")

// Store is the durable state of one node.
type Store struct {
	db      *badger.DB
	hooks   Hooks
	jobs    chan *job
	stop    chan struct{}
	stopped chan struct{}
}

// Hooks are for the database's owner. All are optional.
type Hooks struct {
	// CheckRoom can refuse an Update.
	CheckRoom func() error
	// Writing is held around each write.
	Writing sync.Locker
	// Commit takes the place of the transaction's own.
	Commit func(*badger.Txn) error
}

type job struct {
	change func(*Tx)
	done   chan error
}

// Open checks the format of what db holds, and starts the writer.
func Open(db *badger.DB, hooks Hooks) (*Store, error) {
	if hooks.Commit == nil {
		hooks.Commit = (*badger.Txn).Commit
	}
	s := &Store{db: db, hooks: hooks, jobs: make(chan *job), stop: make(chan struct{}), stopped: make(chan struct{})}
	go s.write()
	found := version
	err := s.Update(func(tx *Tx) {
		if !tx.Load("version", &found) {
			tx.Save("version", version, 0)
		}
	})
	if err == nil && found != version {
		err = fmt.Errorf("the stored AGH messages have format %d and this build reads format %d; run the release that wrote them", found, version)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close waits for the changes that have begun. It leaves the database open.
func (s *Store) Close() {
	close(s.stop)
	<-s.stopped
}

// View calls read with a consistent view.
func (s *Store) View(read func(*Tx)) error {
	select {
	case <-s.stop:
		return ErrClosed
	default:
	}
	tx := &Tx{txn: s.db.NewTransaction(false)}
	defer tx.txn.Discard()
	read(tx)
	return tx.err
}

// Update runs change on the writer's goroutine, and returns once its writes are on disk.
func (s *Store) Update(change func(*Tx)) error {
	if s.hooks.CheckRoom != nil {
		if err := s.hooks.CheckRoom(); err != nil {
			return err
		}
	}
	j := &job{change: change, done: make(chan error, 1)}
	select {
	case s.jobs <- j:
		return <-j.done
	case <-s.stop:
		return ErrClosed
	}
}

func (s *Store) write() {
	defer close(s.stopped)
	for {
		select {
		case j := <-s.jobs:
			s.writeGroup(j)
		case <-s.stop:
			return
		}
	}
}

// writeGroup runs j and the jobs that are waiting behind it, until a transaction is full.
func (s *Store) writeGroup(j *job) {
	const maxGroup = 256
	if s.hooks.Writing != nil {
		s.hooks.Writing.Lock()
		defer s.hooks.Writing.Unlock()
	}
	tx := &Tx{store: s, txn: s.db.NewTransaction(true)}
	for j != nil {
		j.change(tx)
		tx.finished = append(tx.finished, j)
		j = nil
		if tx.err == nil && !tx.full() && len(tx.finished) < maxGroup {
			select {
			case j = <-s.jobs:
			default:
			}
		}
	}
	tx.commit()
}

// Tx reads and writes keys. After its first error every call does nothing, and
// View or Update returns that error.
type Tx struct {
	store *Store
	txn   *badger.Txn
	err   error

	bytes, writes int
	hooks         []func()
	finished      []*job
}

func (tx *Tx) full() bool {
	return tx.bytes >= commitBytes || tx.writes >= commitWrites
}

func (tx *Tx) commit() {
	if tx.err == nil && tx.writes > 0 {
		tx.fail(tx.store.hooks.Commit(tx.txn))
	}
	tx.txn.Discard()
	if tx.err == nil {
		for _, hook := range tx.hooks {
			hook()
		}
	}
	for _, j := range tx.finished {
		j.done <- tx.err
	}
	tx.bytes, tx.writes, tx.hooks, tx.finished = 0, 0, nil, nil
}

func (tx *Tx) fail(err error) {
	if tx.err == nil && err != nil {
		tx.err = fmt.Errorf("AGH store: %w", err)
	}
}

// Failed reports whether the transaction has met an error.
func (tx *Tx) Failed() bool {
	return tx.err != nil
}

// Checkpoint marks a point at which the state is consistent. A long change
// calls it often, and is committed in parts.
func (tx *Tx) Checkpoint() {
	if tx.err == nil && tx.full() {
		tx.commit()
		tx.txn = tx.store.db.NewTransaction(true)
	}
}

// OnCommit runs hook once the writes so far are on disk. It must not block.
func (tx *Tx) OnCommit(hook func()) {
	tx.hooks = append(tx.hooks, hook)
}

// Load decodes the JSON value of key, and reports whether there was one.
func (tx *Tx) Load(key string, value any) bool {
	data := tx.get(key)
	if data != nil {
		tx.fail(json.Unmarshal(data, value))
	}
	return data != nil && tx.err == nil
}

// Save stores value as JSON. It vanishes after lifetime, unless that is zero.
func (tx *Tx) Save(key string, value any, lifetime time.Duration) {
	data, err := json.Marshal(value)
	tx.fail(err)
	tx.set(key, data, lifetime)
}

// Delete removes key.
func (tx *Tx) Delete(key string) {
	if tx.err == nil {
		tx.fail(tx.txn.Delete([]byte(prefix + key)))
		tx.bytes += len(key)
		tx.writes++
	}
}

// Keys returns, in order, what follows start in each key that begins with it.
func (tx *Tx) Keys(start string) []string {
	options := badger.IteratorOptions{Prefix: []byte(prefix + start)}
	iterator := tx.txn.NewIterator(options)
	defer iterator.Close()
	var keys []string
	for iterator.Rewind(); iterator.Valid(); iterator.Next() {
		keys = append(keys, string(iterator.Item().Key()[len(options.Prefix):]))
	}
	return keys
}

func (tx *Tx) get(key string) []byte {
	if tx.err != nil {
		return nil
	}
	data, err := badgerdb.Get(tx.txn, []byte(prefix+key))
	tx.fail(err)
	return data
}

func (tx *Tx) set(key string, data []byte, lifetime time.Duration) {
	if tx.err != nil {
		return
	}
	if lifetime > 0 {
		tx.fail(badgerdb.SetExpiring(tx.txn, []byte(prefix+key), data, lifetime+time.Second)) // Badger rounds down to seconds
	} else {
		tx.fail(badgerdb.Set(tx.txn, []byte(prefix+key), data))
	}
	tx.bytes += len(key) + len(data)
	tx.writes++
}
