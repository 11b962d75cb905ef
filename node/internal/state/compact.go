package state

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/node/internal/disk"
)

// compactingDir is where Compact makes its copy.
const compactingDir = "compacting"

// Size returns the bytes of the state's records, and what they take on disk.
func (s *Store) Size() (live, onDisk int64, err error) {
	gen, err := s.acquire()
	if err != nil {
		return 0, 0, err
	}
	defer gen.users.Done()
	view := gen.view()
	defer view.release()
	it := view.txn.NewIterator(badger.IteratorOptions{})
	defer it.Close()
	for it.Rewind(); it.Valid(); it.Next() {
		live += it.Item().EstimatedSize()
	}
	return live, badgerdb.AllocatedBelow(s.generationDir(gen.number)), nil
}

// Compact copies the state into a new generation and deletes the old one, so that nothing which was
// deleted is left on the disk. Apply waits only for the last step.
func (s *Store) Compact(ctx context.Context) error {
	s.compacting.Lock()
	defer s.compacting.Unlock()
	const slack = 32 << 20
	live, _, err := s.Size()
	if err != nil {
		return err
	}
	if free := badgerdb.FreeBytes(s.dir); free < live+slack {
		return fmt.Errorf("%w: a copy of the state needs %d MiB, and the disk has %d MiB free", badgerdb.ErrNoRoom, (live+slack)>>20, free>>20)
	}
	scratch := filepath.Join(s.dir, compactingDir)
	defer os.RemoveAll(scratch)
	for {
		retired, err := s.replaceByCopy(ctx, scratch)
		if err != nil {
			return err
		}
		if retired == nil {
			continue
		}
		select {
		case <-retired:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// replaceByCopy returns no channel if a snapshot or a mend has replaced the state meanwhile.
func (s *Store) replaceByCopy(ctx context.Context, scratch string) (retired <-chan struct{}, err error) {
	s.writing.Lock()
	old, err := s.acquire()
	if err != nil {
		s.writing.Unlock()
		return nil, err
	}
	old.changedKeys = map[string]bool{}
	from := snapshot{old.view(), s, old}
	s.writing.Unlock()

	err = s.copyInto(ctx, scratch, from)
	from.release()
	old.users.Done()

	s.writing.Lock()
	defer s.writing.Unlock()
	changed := old.changedKeys
	old.changedKeys = nil
	if err != nil || s.current != old {
		return nil, err
	}
	values := map[string][]byte{}
	for key := range changed {
		if values[key], err = (fromDisk{s}).get(key); err != nil {
			return nil, err
		}
	}
	return s.takeOver(scratch, values)
}

func (s *Store) copyInto(ctx context.Context, dir string, from snapshot) error {
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	db, err := disk.OpenForKeeping(dir, s.logger)
	if err != nil {
		return err
	}
	reader, writer := io.Pipe()
	defer context.AfterFunc(ctx, func() { reader.CloseWithError(ctx.Err()) })()
	written := make(chan struct{})
	go func() {
		defer close(written)
		_, err := from.WriteTo(writer)
		writer.CloseWithError(err)
	}()
	_, err = fill(db, reader)
	reader.CloseWithError(err)
	<-written
	if err != nil {
		return errors.Join(err, db.Discard())
	}
	return db.Close()
}
