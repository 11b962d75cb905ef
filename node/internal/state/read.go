package state

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"path"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// message is a pointer to the record type T.
type message[T any] interface {
	*T
	proto.Message
}

// load returns nil for a missing record.
func load[T any, M message[T]](from getter, key string) (M, error) {
	value, err := from.get(key)
	if err != nil || value == nil {
		return nil, err
	}
	return decode[T, M](key, value)
}

// shared is load for a record that is decoded once for all its readers.
func shared[T any, M message[T]](s *Store, key string) (M, error) {
	held, err := s.lookUp(key)
	if err != nil || held.value == nil {
		return nil, err
	}
	if known := held.decoded.Load(); known != nil {
		return (*known).(M), nil
	}
	m, err := decode[T, M](key, held.value)
	if err == nil {
		held.decoded.Store(new(proto.Message(m)))
	}
	return m, err
}

func decode[T any, M message[T]](key string, value []byte) (M, error) {
	m := M(new(T))
	if err := proto.Unmarshal(value, m); err != nil {
		return nil, fmt.Errorf("the stored record %q is damaged: %w", key, err)
	}
	return m, nil
}

// list returns the records under a prefix from a key on; limit 0 means all.
func list[T any, M message[T]](s *Store, prefix, from string, limit int) ([]M, error) {
	var found []M
	err := s.scan(prefix, from, func(key string, value []byte) (bool, error) {
		m, err := decode[T, M](key, value)
		found = append(found, m)
		return len(found) != limit, err
	})
	return found, err
}

// eachRecord visits the records under a prefix a page at a time, so that visit may use the store.
func eachRecord[T any, M message[T]](s *Store, prefix string, visit func(key string, m M) error) error {
	const page = 256
	for from := ""; ; {
		var keys []string
		var found []M
		err := s.scan(prefix, from, func(key string, value []byte) (bool, error) {
			m, err := decode[T, M](key, value)
			keys, found = append(keys, key), append(found, m)
			return len(found) < page, err
		})
		for i := 0; err == nil && i < len(keys); i++ {
			err = visit(keys[i], found[i])
		}
		if err != nil || len(keys) < page {
			return err
		}
		from = keys[page-1] + "\x00"
	}
}

// eachKey reads no value.
func (s *Store) eachKey(prefix string, visit func(key string)) error {
	keys, err := s.keys(prefix, "", math.MaxInt)
	for _, key := range keys {
		visit(key)
	}
	return err
}

// Cluster is nil until the cluster's first entry has reached this node.
func (s *Store) Cluster() (*record.Cluster, error) { return shared[record.Cluster](s, clusterKey) }

// Members lists members and guests by node id.
func (s *Store) Members() ([]*record.Member, error) {
	return list[record.Member](s, memberPrefix, "", 0)
}

// Invite finds an invite by the hash of its secret, or returns nil.
func (s *Store) Invite(hash []byte) (*record.Invite, error) {
	return load[record.Invite](s, invitePrefix+string(hash))
}

// Token finds a token by the hash of its secret, or returns nil.
func (s *Store) Token(hash []byte) (*record.Token, error) {
	return shared[record.Token](s, tokenPrefix+string(hash))
}

// Codebases lists the codebases by name.
func (s *Store) Codebases() ([]*record.Codebase, error) {
	gen, err := s.acquire()
	if err != nil {
		return nil, err
	}
	keys, err := gen.codebaseKeys()
	err = s.noted(gen, err)
	gen.users.Done()
	var codebases []*record.Codebase
	for _, key := range keys {
		codebase, err := shared[record.Codebase](s, key)
		if err != nil {
			return nil, err
		}
		if codebase != nil {
			codebases = append(codebases, codebase)
		}
	}
	return codebases, err
}

// Codebase returns the codebase of exactly that name, at its head.
func (s *Store) Codebase(name string) (*record.Codebase, error) {
	codebase, err := shared[record.Codebase](s, codebasePrefix+name)
	if err == nil && codebase == nil {
		return nil, fault.New(fault.NotFound, "there is no codebase %.200q: `agentmesh status` lists them", name)
	}
	return codebase, err
}

// FindCodebase takes a name as users give it: the exact name, or else repo for
// owner/repo and the reverse, or nothing where there is only one codebase.
func (s *Store) FindCodebase(name string) (*record.Codebase, error) {
	const longerThanAnyName = 256
	if len(name) < longerThanAnyName {
		if codebase, err := shared[record.Codebase](s, codebasePrefix+name); codebase != nil || err != nil {
			return codebase, err
		}
	}
	all, err := s.Codebases()
	if err != nil {
		return nil, err
	}
	var matches []*record.Codebase
	for _, c := range all {
		if name == "" || path.Base(c.Name) == name || c.Name == path.Base(name) {
			matches = append(matches, c)
		}
	}
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) > 1 && name == "":
		return nil, fault.New(fault.Invalid, "there are several codebases: name one of %s, as with --codebase", codebaseNames(matches))
	case len(matches) > 1:
		return nil, fault.New(fault.Invalid, "%.200q could mean several codebases: name one of %s", name, codebaseNames(matches))
	case len(all) == 0:
		return nil, fault.New(fault.NotFound, "there is no codebase yet: add one with `agentmesh import REPO`")
	}
	return nil, fault.New(fault.NotFound, "there is no codebase %.200q: name one of %s, or add it with `agentmesh import`", name, codebaseNames(all))
}

func codebaseNames(codebases []*record.Codebase) string {
	names := make([]string, len(codebases))
	for i, c := range codebases {
		names[i] = c.Name
	}
	return strings.Join(names, ", ")
}

// Head is the tree of a codebase's latest version.
func (s *Store) Head(codebase *record.Codebase) gitobj.Tree {
	return s.Tree(codebase.Name, gitobj.HashFrom(codebase.Tree))
}

// Version returns one version of a codebase.
func (s *Store) Version(codebase string, number uint64) (*record.Version, error) {
	version, err := shared[record.Version](s, spaceOf(codebase).version(number))
	if err == nil && version == nil {
		return nil, errNoVersion(codebase, number)
	}
	return version, err
}

func errNoVersion(codebase string, number uint64) error {
	return fault.New(fault.NotFound, "%s has no version %s", codebase, VersionName(number))
}

// VersionTree is the tree of one version.
func (s *Store) VersionTree(codebase string, number uint64) (gitobj.Tree, error) {
	version, err := s.Version(codebase, number)
	return s.Tree(codebase, gitobj.HashFrom(version.GetTree())), err
}

// FindVersion takes a version's name, such as v12, or its full commit hash.
func (s *Store) FindVersion(codebase, name string) (*record.Version, error) {
	if raw, err := hex.DecodeString(name); err == nil && len(raw) == len(gitobj.Hash{}) {
		number, err := s.get(spaceOf(codebase).commit(gitobj.Hash(raw)))
		if err != nil {
			return nil, err
		}
		if number == nil {
			return nil, fault.New(fault.NotFound, "no version of %s has the commit %s", codebase, name)
		}
		return s.Version(codebase, binary.BigEndian.Uint64(number))
	}
	digits, named := strings.CutPrefix(name, "v")
	number, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || !named {
		return nil, fault.New(fault.Invalid, "%.200q is not a version: give one such as v12, or a full commit hash", name)
	}
	return s.Version(codebase, number)
}

// Changeset returns a changeset's latest submission, or nil if it has none.
func (s *Store) Changeset(codebase, id string) (*record.Changeset, error) {
	return shared[record.Changeset](s, spaceOf(codebase).changeset(id))
}

// ChangesetOwnedBy finds the changeset that a session owns or once owned, by
// the hash of the session's id. It returns nil if there is none.
func (s *Store) ChangesetOwnedBy(codebase string, owner []byte) (*record.Changeset, error) {
	id, err := s.get(spaceOf(codebase).owner(owner))
	if err != nil || id == nil {
		return nil, err
	}
	return s.Changeset(codebase, string(id))
}

// Events returns up to limit events that follow a sequence number. There may be gaps: see EventsKeptAfter.
func (s *Store) Events(codebase string, after uint64, limit int) ([]*record.Event, error) {
	keys := spaceOf(codebase)
	events, err := list[record.Event](s, keys.tagged(eventTag, ""), keys.event(after+1), limit)
	if err != nil {
		return nil, err
	}
	for _, event := range events {
		if event.Type != EventMerged {
			continue
		}
		version, err := s.Version(codebase, event.Version)
		if err != nil {
			return nil, err
		}
		event.Edits, event.Symbols = version.Edits, version.Symbols
		event.Details = fmt.Sprintf("merged as %s, commit %s: %s", VersionName(version.Number), gitobj.HashFrom(version.Commit), version.Intent)
	}
	return events, nil
}
