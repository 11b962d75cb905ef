// Package session hosts this node's agents. A session is a workspace with an
// owner, a changeset and a lifetime, kept on this node's disk. The package holds
// the locks, stores and clocks around the decisions of package workspace.
package session

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/mesh/agh"
	"github.com/agentmesh/agentmesh/node/internal/attributes"
	"github.com/agentmesh/agentmesh/node/internal/disk"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/index"
	"github.com/agentmesh/agentmesh/node/internal/landing"
	"github.com/agentmesh/agentmesh/node/internal/session/feed"
	"github.com/agentmesh/agentmesh/node/internal/session/presence"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// catchUpPatience bounds the round trip that lets a call see what another node
// has just acknowledged. Past it, the call goes on from local state.
const catchUpPatience = 300 * time.Millisecond

// Config holds a manager's parts.
type Config struct {
	Store *state.Store
	Log   state.Log
	// CatchUp brings Store up to all that the cluster has acknowledged. Refresh is quicker, and trusts the leader that it knows.
	CatchUp, Refresh func(context.Context) error
	Local            *disk.DB
	Floor            disk.Floor
	Indexes          *index.Indexes
	Attributes       *attributes.Reader
	Queue            *landing.Queue
	Gates            *gates.Pool
	Presence         *presence.Table
	Feeds            *feed.Feeds
	Network          *agh.Node
	Logger           *slog.Logger
	// MaxSessions is how many this node holds at most. Each former id of a resumed session counts too.
	MaxSessions int
	// MaxUnlanded is how many bytes one token may have here that have not landed.
	MaxUnlanded int64
	// IdleTimeout is how long an unused session stays active.
	IdleTimeout time.Duration
	// Retention is how long a stranded session keeps its work, and Notice how much longer once the log has warned of that.
	Retention, Notice time.Duration
}

// Manager holds this node's sessions. It is safe for concurrent use.
type Manager struct {
	Config
	// written holds the content that sessions stored last. A read from Local would wait for others' syncs.
	written  *cache.Cache[gitobj.Hash, []byte]
	observer func(Locked, Activity)
	quota    quota
	// loss is set if this start found the local store damaged.
	loss string

	mu sync.Mutex
	// sessions holds each session under its id's hash, and under the hashes of
	// the ids that it had before it was resumed.
	sessions map[ownerHash]registered
}

// registered is a session with what can be read of it while the session is busy.
type registered struct {
	session         *session
	caller          Caller
	codebase, alias string
}

// ownerHash stands for a session's id wherever it is stored. The id itself is a
// secret that only the agent keeps.
type ownerHash [sha256.Size]byte

func hashOf(id string) ownerHash { return sha256.Sum256([]byte(id)) }

// Open loads the sessions that this node had when it last ran.
func Open(cfg Config) (*Manager, error) {
	m := &Manager{
		Config: cfg, written: cache.New[gitobj.Hash, []byte](4 << 20),
		sessions: map[ownerHash]registered{}, quota: quota{limit: cfg.MaxUnlanded, used: map[string]int64{}},
	}
	loaded, err := m.loadSessions()
	if err == nil {
		err = m.takeLoss(loaded)
	}
	if err == nil {
		if err := m.dropStrays(loaded); err != nil {
			m.Logger.Warn("cannot delete what closed sessions have left, so the next start will", "error", err)
		}
	}
	for _, s := range loaded {
		m.register(s)
		s.recharge()
		if s.Status == active && s.Damage == "" {
			s.joinChannel()
		}
		s.showUnused(time.Now())
	}
	return m, err
}

func (m *Manager) register(s *session) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, owner := range s.owners() {
		m.sessions[owner] = registered{s, s.Caller, s.Codebase, s.Alias}
	}
}

func (m *Manager) unregister(owners []ownerHash) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, owner := range owners {
		delete(m.sessions, owner)
	}
}

func (m *Manager) count() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.sessions)
}

func (m *Manager) all() []*session {
	m.mu.Lock()
	defer m.mu.Unlock()
	distinct := map[*session]bool{}
	for _, held := range m.sessions {
		distinct[held.session] = true
	}
	return slices.Collect(maps.Keys(distinct))
}

var errUnknownSession = fault.New(fault.NotFound,
	"this node has no such session: it was closed or was opened on another node. Connect again")

// CallerOf returns whose token opened a session. It waits for no call.
func (m *Manager) CallerOf(id string) (Caller, error) {
	owner := hashOf(id)
	m.mu.Lock()
	defer m.mu.Unlock()
	held, ok := m.sessions[owner]
	if !ok {
		return Caller{}, m.errUnknown()
	}
	return held.caller, nil
}

// Holds reports whether this node has the session whose id has that hash.
func (m *Manager) Holds(owner []byte) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(owner) == sha256.Size && m.sessions[ownerHash(owner)].session != nil
}

// lock finds a session by its id, or by an id that it once had, and locks it.
func (m *Manager) lock(id string) (*session, error) {
	m.mu.Lock()
	s := m.sessions[hashOf(id)].session
	m.mu.Unlock()
	if s == nil {
		return nil, m.errUnknown()
	}
	s.mu.Lock()
	if err := s.followPurges(); err != nil || s.deleted {
		s.mu.Unlock()
		return nil, cmp.Or(err, errUnknownSession)
	}
	return s, nil
}

// lockOwned is lock for the session's present id and a token that holds. It also takes a session that has lapsed, and is no use of it.
func (m *Manager) lockOwned(id string) (*session, error) {
	s, err := m.lock(id)
	if err != nil {
		return nil, err
	}
	if owner := hashOf(id); !bytes.Equal(s.Owner, owner[:]) {
		err = errReplaced
	} else {
		err = s.requireToken()
	}
	if err != nil {
		s.mu.Unlock()
		return nil, err
	}
	return s, nil
}

// access is what a call needs of a session.
type access int

const (
	// reading also works once another node has resumed the changeset, so that
	// edits which were never submitted can still be fetched.
	reading access = iota
	writing
	// salvaging is reading that also works in a damaged session.
	salvaging
	// polling is reading that a tool repeats by itself, and so is no sign that the agent is at work.
	polling
)

// with runs a call on a locked session that is usable and has taken in any
// landing of its own.
func (m *Manager) with(id string, need access, call func(*session) error) error {
	s, err := m.lock(id)
	if err != nil {
		return err
	}
	defer s.mu.Unlock()
	if damage := s.requireWhole(); damage != nil {
		if err := s.requireToken(); err != nil || need != salvaging || !bytes.Equal(s.Owner, new(hashOf(id))[:]) {
			return cmp.Or(err, damage)
		}
		s.lastUsed = time.Now()
		return call(s)
	}
	if err := s.usableAs(hashOf(id)); err != nil && (need == writing || !s.leftBehind(hashOf(id))) {
		return err
	}
	if err := s.requireToken(); err != nil {
		return err
	}
	switch err := s.reconcile(); {
	case err == nil:
		s.activate(need != polling)
	case need != writing && errors.Is(err, errFenced):
		// The session that resumed it is the one in sight.
		s.lastUsed = time.Now()
	default:
		return err
	}
	return call(s)
}

// catchUp is best effort: without a quorum, sessions go on from local state.
func (m *Manager) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, catchUpPatience)
	defer cancel()
	if err := m.Refresh(ctx); err != nil {
		m.Logger.Debug("going on from local state", "error", err)
	}
}
