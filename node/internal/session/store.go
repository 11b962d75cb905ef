package session

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/dgraph-io/badger/v4"

	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// Keys in the node's local store, whose version is the data folder's:
//
//	session/KEY/       the header, as JSON
//	session/KEY/PATH   a draft, as JSON
//	blob/KEY/HASH      file content
//	size/KEY/HASH      its length, so that a start need not read it
const (
	sessionPrefix = "session/"
	blobPrefix    = "blob/"
	sizePrefix    = "size/"
)

// inlineBlobBytes is how much content may share a transaction with the records.
const inlineBlobBytes = 1 << 20

func (s *session) key(prefix, rest string) []byte { return []byte(prefix + s.Key + "/" + rest) }

// store makes one durable write.
func (m *Manager) store(write func(*badger.Txn) error) error {
	return m.Floor.WithRoom(func() error { return m.Local.Acknowledge(write) })
}

// save stores an edit durably and whole. Bulky content goes first, since
// content that nothing refers to does no harm.
func (s *session) save(h header, update workspace.Update) error {
	added, total := update.Added, 0
	for hash, content := range added {
		total += len(content)
		s.m.written.Set(hash, content, cap(content))
	}
	if len(added) > 0 {
		if err := s.m.Floor.Check(int64(total)); err != nil {
			return err
		}
	}
	if total > inlineBlobBytes {
		if err := s.m.Local.Batch(func(batch *badger.WriteBatch) error { return s.setBlobs(batch, added) }); err != nil {
			return err
		}
		added = nil
	}
	err := s.m.store(func(txn *badger.Txn) error {
		err := errors.Join(s.setBlobs(txn, added), setJSON(txn, s.key(sessionPrefix, ""), storedHeader{h, update.Header}))
		for path, d := range update.Drafts {
			if err != nil {
				return err
			}
			if key := s.key(sessionPrefix, path); d.Empty() {
				err = txn.Delete(key)
			} else {
				err = setJSON(txn, key, d)
			}
		}
		for _, hash := range update.Dropped {
			if err == nil {
				err = errors.Join(txn.Delete(s.key(blobPrefix, string(hash[:]))), txn.Delete(s.key(sizePrefix, string(hash[:]))))
			}
		}
		return err
	})
	s.stored = s.stored || err == nil
	if errors.Is(err, badger.ErrTxnTooBig) {
		return fault.New(fault.Limit, "this is too many files and symbols to change at once: split the change. Nothing was changed")
	}
	return err
}

func (s *session) setBlobs(to badgerdb.Writer, blobs map[gitobj.Hash][]byte) error {
	for hash, content := range blobs {
		size := binary.AppendUvarint(nil, uint64(len(content)))
		if err := errors.Join(badgerdb.Set(to, s.key(blobPrefix, string(hash[:])), content), badgerdb.Set(to, s.key(sizePrefix, string(hash[:])), size)); err != nil {
			return err
		}
	}
	return nil
}

func setJSON(to badgerdb.Writer, key []byte, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return badgerdb.Set(to, key, encoded)
}

// erase removes the session's paths and content, and its header unless keep is
// given. The header goes first, so that a crash leaves no session half there.
func (s *session) erase(keep *header) error {
	headerKey := s.key(sessionPrefix, "")
	emptied := s.work.Header
	emptied.CrossFile = nil
	if !s.stored && keep == nil {
		s.work = workspace.New(source{s}, emptied)
		return nil
	}
	err := s.m.store(func(txn *badger.Txn) error {
		if keep != nil {
			return setJSON(txn, headerKey, storedHeader{*keep, emptied})
		}
		return txn.Delete(headerKey)
	})
	if err != nil {
		return err
	}
	erased := s.work
	s.stored = true
	s.work = workspace.New(source{s}, emptied)
	return s.m.Local.Batch(func(batch *badger.WriteBatch) (err error) {
		for path := range erased.Drafted() {
			err = errors.Join(err, batch.Delete(s.key(sessionPrefix, path)))
		}
		for hash := range erased.Blobs() {
			err = errors.Join(err, batch.Delete(s.key(blobPrefix, string(hash[:]))), batch.Delete(s.key(sizePrefix, string(hash[:]))))
		}
		return err
	})
}

// dropStrays deletes the drafts and content that no session has: a crash has cut short their write or their removal.
// It must run before any call.
func (m *Manager) dropStrays(sessions []*session) error {
	byKey := map[string]*workspace.Workspace{}
	for _, s := range sessions {
		byKey[s.Key] = s.work
	}
	var strays [][]byte
	for _, prefix := range []string{sessionPrefix, blobPrefix, sizePrefix} {
		m.Local.EachKey(prefix, func(key string) {
			name, rest, _ := strings.Cut(key[len(prefix):], "/")
			if work := byKey[name]; work == nil || prefix != sessionPrefix && !work.Names(gitobj.HashFrom([]byte(rest))) {
				strays = append(strays, []byte(key))
			}
		})
	}
	if len(strays) == 0 {
		return nil
	}
	return m.Local.Batch(func(batch *badger.WriteBatch) (err error) {
		for _, key := range strays {
			err = errors.Join(err, batch.Delete(key))
		}
		return err
	})
}

// storedSession is all that the local store has of a session, but for content.
type storedSession struct {
	storedHeader
	drafts map[string]workspace.Draft
	sizes  map[gitobj.Hash]int
}

func (m *Manager) loadSessions() ([]*session, error) {
	byKey := map[string]*storedSession{}
	err := m.Local.Scan(sessionPrefix, "", func(key string, value []byte) (bool, error) {
		var err error
		// A header sorts before its drafts.
		switch name, path, _ := strings.Cut(key[len(sessionPrefix):], "/"); {
		case path == "":
			byKey[name] = &storedSession{drafts: map[string]workspace.Draft{}, sizes: map[gitobj.Hash]int{}}
			err = json.Unmarshal(value, &byKey[name].storedHeader)
		case byKey[name] != nil:
			var d workspace.Draft
			err = json.Unmarshal(value, &d)
			byKey[name].drafts[path] = d
		}
		if err != nil {
			return false, fmt.Errorf("the stored session record %q is damaged: %w", key, err)
		}
		return true, nil
	})
	if err != nil {
		return nil, err
	}
	err = m.Local.Scan(sizePrefix, "", func(key string, value []byte) (bool, error) {
		if name, hash, _ := strings.Cut(key[len(sizePrefix):], "/"); byKey[name] != nil {
			size, _ := binary.Uvarint(value)
			byKey[name].sizes[gitobj.HashFrom([]byte(hash))] = int(size)
		}
		return true, nil
	})
	var sessions []*session
	for _, stored := range byKey {
		s := &session{m: m, header: stored.header, stored: true}
		s.work = workspace.Load(source{s}, stored.Header, stored.drafts, stored.sizes)
		sessions = append(sessions, s)
	}
	return sessions, err
}
