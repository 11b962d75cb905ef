package state

import (
	"errors"
	"fmt"
	"strings"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// errShort marks a state that is sound as far as it goes.
var errShort = errors.New("it ends early")

// damageError is what a reader gets in place of a damaged value.
type damageError struct{ cause error }

func (d damageError) Error() string {
	return fmt.Sprintf("on this node's disk, %v. The node mends itself if it has a sound copy: try again. If this stays, use another member, "+
		"or `agentmesh restore` a backup if there is none; `agentmesh doctor` on the node says which", d.cause)
}

func (d damageError) Unwrap() []error {
	return []error{d.cause, &fault.Error{Kind: fault.Unavailable, Message: d.Error()}}
}

// Damage returns the first damage that was found in the state and is not mended, or nil.
func (s *Store) Damage() error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.current == nil {
		return s.unopened
	}
	if damage := s.current.damage.Load(); damage != nil {
		return *damage
	}
	return nil
}

// Damaged returns a channel that closes when damage is next found.
func (s *Store) Damaged() <-chan struct{} { return s.damaged.Next() }

// noted passes on the error of a read from gen, and remembers it if it is damage.
func (s *Store) noted(gen *generation, err error) error {
	if _, known := errors.AsType[damageError](err); known || !errors.Is(err, badgerdb.ErrDamaged) {
		return err
	}
	if record, ok := errors.AsType[*badgerdb.DamagedRecord](err); ok {
		err = fmt.Errorf("%s %w", describe(record.Key), badgerdb.ErrDamaged)
	}
	if gen.damage.CompareAndSwap(nil, &err) {
		s.damaged.Raise()
	}
	return damageError{err}
}

// report tells the store behind from of damage that only shows in what a value means.
func report(from getter, damage error) error {
	if store, ok := from.(interface{ report(error) error }); ok {
		return store.report(damage)
	}
	return damage
}

func (d fromDisk) report(damage error) error { return d.store.report(damage) }

func (s *Store) report(damage error) error {
	gen, err := s.acquire()
	if err != nil {
		return err
	}
	defer gen.users.Done()
	return s.noted(gen, damage)
}

// describe names what a key holds, for a person.
func describe(key string) string {
	codebase, rest, _ := strings.Cut(strings.TrimPrefix(key, "c"), "\x00")
	if hash, ok := strings.CutPrefix(rest, string(objectTag)); ok && len(hash) == len(gitobj.Hash{}) {
		return fmt.Sprintf("object %s of %s", gitobj.HashFrom([]byte(hash)), codebase)
	}
	return fmt.Sprintf("the record %q", key)
}

// Verify checks the store's files and every record against their checksums. It keeps no generation open while it is paced.
func (s *Store) Verify(pace badgerdb.Pace) error {
	gen, err := s.acquire()
	if err != nil {
		return err
	}
	gen.users.Done()
	err = s.noted(gen, badgerdb.VerifyTables(gen.db.Opts().Dir, pace))
	if now, _ := s.currentGeneration(); now != gen.number {
		err = nil // its files were being deleted
	}
	for from := []byte{}; from != nil && err == nil; {
		if gen, err = s.acquire(); err != nil {
			return err
		}
		var bytes int
		from, bytes, err = gen.db.VerifyPage(from)
		gen.users.Done()
		err = errors.Join(s.noted(gen, err), pace(bytes))
	}
	return err
}
