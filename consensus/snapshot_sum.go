package consensus

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
)

// sumFile lies beside a snapshot's meta.json, for which Raft has no checksum, although it says who votes.
// The first release wrote none.
const sumFile = "meta.sum"

// snapshotStore is Raft's, with a checksum of each snapshot's description, and with damage named as such.
type snapshotStore struct {
	*raft.FileSnapshotStore
	dir string
}

func sumOf(meta raft.SnapshotMeta) uint64 {
	return 1<<32 | uint64(crc32.ChecksumIEEE(fmt.Appendf(raft.EncodeConfiguration(meta.Configuration),
		"%d %d %d %d", meta.Version, meta.Index, meta.Term, meta.ConfigurationIndex)))
}

func (s snapshotStore) Create(version raft.SnapshotVersion, index, term uint64, servers raft.Configuration, serversIndex uint64, transport raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.FileSnapshotStore.Create(version, index, term, servers, serversIndex, transport)
	if err != nil {
		return nil, err
	}
	sum, err := badgerdb.OpenMark(filepath.Join(s.dir, sink.ID()+".tmp", sumFile))
	if err == nil {
		meta := raft.SnapshotMeta{Version: version, Index: index, Term: term, Configuration: servers, ConfigurationIndex: serversIndex}
		err = errors.Join(sum.Set(sumOf(meta)), sum.Close())
	}
	if err != nil {
		return nil, errors.Join(err, sink.Cancel())
	}
	return sink, nil
}

// Open returns once the whole snapshot has been checked.
func (s snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, content, err := s.FileSnapshotStore.Open(id)
	if _, refused := errors.AsType[*fs.PathError](err); refused && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%s %w: %w", filepath.Join(s.dir, id), badgerdb.ErrDamaged, err)
	}
	if err := s.checkMeta(*meta); err != nil {
		return nil, nil, errors.Join(err, content.Close())
	}
	return meta, content, nil
}

func (s snapshotStore) checkMeta(meta raft.SnapshotMeta) error {
	folder := filepath.Join(s.dir, meta.ID)
	content, err := os.Stat(filepath.Join(folder, "state.bin"))
	if sum := badgerdb.ReadMark(filepath.Join(folder, sumFile)); err != nil || content.Size() != meta.Size || sum != 0 && sum != sumOf(meta) {
		return fmt.Errorf("%s %w: its meta.json does not describe it", folder, badgerdb.ErrDamaged)
	}
	return nil
}

// checkAll is for a start. Raft passes over a snapshot that it cannot list, and would go on without the members that it names.
func (s snapshotStore) checkAll() error {
	folders, err := os.ReadDir(s.dir)
	if err != nil || len(folders) == 0 {
		return err
	}
	listed, err := s.List()
	if err != nil {
		return err
	}
	if len(listed) == 0 {
		return fmt.Errorf("%s %w: no meta.json in it can be read", s.dir, badgerdb.ErrDamaged)
	}
	return s.checkMeta(*listed[0])
}
