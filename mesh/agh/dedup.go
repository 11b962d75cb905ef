package agh

import (
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/mesh/agh/internal/store"
)

// recentIDs remembers envelopes in memory. Those that are delivered are also remembered on disk.
type recentIDs struct {
	mu    sync.Mutex
	until *cache.Cache[string, int64]
}

func newRecentIDs() *recentIDs {
	return &recentIDs{until: cache.NewCounted[string, int64](maxRecentIDs)}
}

func (r *recentIDs) has(e *envelope.Envelope, now time.Time) bool {
	until, ok := r.until.Peek(digest(e.ID))
	return ok && now.Unix() < until
}

// add reports whether the ID is new.
func (r *recentIDs) add(e *envelope.Envelope, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.has(e, now) {
		return false
	}
	r.until.Add(digest(e.ID), e.Deadline().Unix())
	return true
}

// seenRecord is stored for each envelope that was delivered or sent.
type seenRecord struct {
	Until  int64  `json:"until"`
	Sender string `json:"sender"`
}

func loadSeen(tx *store.Tx, e *envelope.Envelope, now time.Time) (record seenRecord, found bool) {
	found = tx.Load(seenKeys+digest(e.ID), &record) && now.Unix() < record.Until
	return record, found
}

func (n *Node) seen(tx *store.Tx, e *envelope.Envelope, now time.Time) bool {
	if n.recent.has(e, now) {
		return true
	}
	_, found := loadSeen(tx, e, now)
	return found
}

// usedByAnother tells a clash of IDs from a repeat.
func usedByAnother(tx *store.Tx, e *envelope.Envelope, now time.Time) bool {
	record, found := loadSeen(tx, e, now)
	return found && record.Sender != address{e.Channel, e.From}.key()
}

func remember(tx *store.Tx, e *envelope.Envelope, now time.Time) {
	record := seenRecord{Until: e.Deadline().Unix(), Sender: address{e.Channel, e.From}.key()}
	tx.Save(seenKeys+digest(e.ID), record, min(max(e.Deadline().Sub(now), time.Second), maxLifetime))
}
