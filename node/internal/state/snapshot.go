package state

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/node/internal/disk"
)

// A snapshot is this magic and the cluster version as one byte; each key and
// value in order, behind its length as a uvarint; an empty key; and the SHA-256
// of all that came before.
const snapshotMagic = "agentmesh state\n"

// maxSnapshotField is above any key or value, and keeps a damaged length from
// becoming an allocation.
const maxSnapshotField = 16 << 20

// Snapshot returns the state as of now, to be written out while Apply goes on,
// and the function that releases it.
func (s *Store) Snapshot() (io.WriterTo, func(), error) {
	gen, err := s.acquire()
	if err != nil {
		return nil, nil, err
	}
	view := gen.view()
	return snapshot{view, s, gen}, func() { view.release(); gen.users.Done() }, nil
}

type snapshot struct {
	*view
	store *Store
	gen   *generation
}

// WriteTo fails before the closing checksum if the store is damaged, so that no copy of the damage passes for sound.
func (s snapshot) WriteTo(w io.Writer) (int64, error) {
	written, err := s.write(w)
	return written, s.store.noted(s.gen, err)
}

func (s snapshot) write(w io.Writer) (int64, error) {
	if damage := s.gen.damage.Load(); damage != nil {
		return 0, *damage
	}
	// The state's version and not the build's: older members must read these bytes, and write the same.
	version, err := clusterVersion(s)
	if err != nil {
		return 0, err
	}
	hash, counter := sha256.New(), &countingWriter{to: w}
	// A bufio.Writer keeps its first error, so one check per record is enough.
	out := bufio.NewWriterSize(io.MultiWriter(counter, hash), 256<<10)
	writeField := func(field []byte) error {
		_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(field))))
		_, err := out.Write(field)
		return err
	}
	_, _ = out.Write(append([]byte(snapshotMagic), byte(version)))
	err = disk.ScanTxn(s.txn, "", "", func(key string, value []byte) (bool, error) {
		return true, errors.Join(writeField([]byte(key)), writeField(value))
	})
	if err == nil {
		// A record's own checksum cannot show that another is missing.
		err = badgerdb.VerifyTables(s.gen.db.Opts().Dir, badgerdb.Unpaced)
	}
	if err = errors.Join(err, writeField(nil), out.Flush()); err == nil {
		_, err = counter.Write(hash.Sum(nil))
	}
	return counter.bytes, err
}

type countingWriter struct {
	to    io.Writer
	bytes int64
}

func (c *countingWriter) Write(p []byte) (int, error) {
	n, err := c.to.Write(p)
	c.bytes += int64(n)
	return n, err
}

// Restore replaces the whole state with a snapshot. If the snapshot is cut
// short or damaged, the state stays as it was.
func (s *Store) Restore(r io.Reader) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	old, err := s.acquire()
	if err != nil {
		return err
	}
	number := old.number + 1
	old.users.Done()

	// A copy that was cut short may have left one.
	if err := os.RemoveAll(s.generationDir(number)); err != nil {
		return err
	}
	db, err := disk.OpenForKeeping(s.generationDir(number), s.logger)
	if err != nil {
		return err
	}
	applied, err := fill(db, r)
	if err != nil {
		return errors.Join(fmt.Errorf("restore a snapshot: %w", err), db.Discard())
	}
	if err := s.setCurrentGeneration(number); err != nil {
		return errors.Join(err, db.Close())
	}
	err = s.swap(newGeneration(number, db)).discard()
	s.caches.clear()
	s.advance(applied)
	s.retiring.Wait()
	return errors.Join(err, s.removeGenerationsBut(number))
}

func fill(db *disk.DB, r io.Reader) (applied uint64, err error) {
	// Badger counts a large value as a pointer, and would hold all of them for one commit.
	const batchBytes = 8 << 20
	batch, held := db.NewWriteBatch(), 0
	defer func() { batch.Cancel() }()
	err = ReadSnapshot(r, func(key, value []byte) error {
		held += len(value)
		if held > batchBytes {
			if err := db.CheckRoom(); err != nil {
				return err
			}
			if err := batch.Flush(); err != nil {
				return err
			}
			batch, held = db.NewWriteBatch(), len(value)
		}
		return badgerdb.Set(batch, key, value)
	})
	if err != nil {
		return 0, err
	}
	if err := batch.Flush(); err != nil {
		return 0, err
	}
	return checkFormat(db)
}

// ReadSnapshot visits a snapshot's records. They are sound only if it returns nil.
func ReadSnapshot(r io.Reader, visit func(key, value []byte) error) error {
	in, hash := bufio.NewReaderSize(r, 256<<10), sha256.New()
	header := make([]byte, len(snapshotMagic)+1)
	if _, err := io.ReadFull(in, header); err != nil || !bytes.HasPrefix(header, []byte(snapshotMagic)) {
		return errors.New("this is not a snapshot of agentmesh's state")
	}
	if err := checkKnown("the snapshot", uint32(header[len(snapshotMagic)])); err != nil {
		return err
	}
	hash.Write(header)
	for {
		key, err := readField(in, hash)
		if err != nil {
			return err
		}
		if len(key) == 0 {
			break
		}
		value, err := readField(in, hash)
		if err != nil {
			return err
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
	sum := make([]byte, sha256.Size)
	if _, err := io.ReadFull(in, sum); err != nil || !bytes.Equal(sum, hash.Sum(nil)) {
		return errors.New("the snapshot is damaged: its checksum does not match")
	}
	return nil
}

func readField(in *bufio.Reader, hash io.Writer) ([]byte, error) {
	length, err := binary.ReadUvarint(in)
	if err != nil {
		return nil, fmt.Errorf("the snapshot is cut short: %w", err)
	}
	if length > maxSnapshotField {
		return nil, errors.New("the snapshot is damaged: a record is too long")
	}
	field := make([]byte, length)
	if _, err := io.ReadFull(in, field); err != nil {
		return nil, fmt.Errorf("the snapshot is cut short: %w", err)
	}
	_, _ = hash.Write(binary.AppendUvarint(nil, length))
	_, _ = hash.Write(field)
	return field, nil
}
