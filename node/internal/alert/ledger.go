package alert

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/internal/badgerdb"
	"github.com/agentmesh/agentmesh/node/internal/disk"
)

const (
	claimMethod = "alert.claim"
	// toldPrefix starts the keys, in the node's local store, that name who has told a need.
	toldPrefix   = "alert/"
	callPatience = 3 * time.Second
)

// Cluster reaches the members. It needs no leader.
type Cluster interface {
	Servers() []consensus.Server
	LeaderID() string
	Reachable(id string) bool
	Handle(method string, handler consensus.Handler)
	Call(ctx context.Context, id, method string, body []byte) ([]byte, error)
}

// Ledger settles which node tells a need. It stays out of Raft, so that a lost quorum can be told too.
//
// Each member keeps the first claim that it hears. A node goes through the members in the order of their ids,
// and gives up at one that names another. So of nodes that reach a common member, one gets through.
type Ledger struct {
	self    string
	cluster Cluster
	local   *disk.DB

	mu sync.Mutex
	// unstored has the claims that the disk did not take, as when it is full.
	unstored map[string]unstoredClaim
}

type claim struct {
	ID  string        `json:"id"`
	For time.Duration `json:"for"`
}

type unstoredClaim struct {
	holder string
	until  time.Time
}

// NewLedger must be called on every member, since it answers the others.
func NewLedger(self string, cluster Cluster, local *disk.DB) *Ledger {
	l := &Ledger{self: self, cluster: cluster, local: local, unstored: map[string]unstoredClaim{}}
	cluster.Handle(claimMethod, func(_ context.Context, from string, encoded []byte) ([]byte, error) {
		var c claim
		if err := json.Unmarshal(encoded, &c); err != nil {
			return nil, fmt.Errorf("decode a claim: %w", err)
		}
		return []byte(l.record(c, from)), nil
	})
	return l
}

// isTold reports that some node has claimed the need.
func (l *Ledger) isTold(n Need) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.holder(n.ID) != ""
}

// holder takes a record that cannot be read for none: a need is better told twice than never.
func (l *Ledger) holder(id string) string {
	if held := l.unstored[id]; time.Now().Before(held.until) {
		return held.holder
	}
	delete(l.unstored, id)
	stored, _ := l.local.Get(toldPrefix + id)
	return string(stored)
}

// record returns the holder, which is the claimant unless another came first.
func (l *Ledger) record(c claim, claimant string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if holder := l.holder(c.ID); holder != "" {
		return holder
	}
	lifetime := min(c.For, longestMemory)
	err := l.local.Acknowledge(func(txn *badger.Txn) error {
		return badgerdb.SetExpiring(txn, []byte(toldPrefix+c.ID), []byte(claimant), lifetime)
	})
	if err != nil {
		l.unstored[c.ID] = unstoredClaim{claimant, time.Now().Add(lifetime)}
	}
	return claimant
}

// win reports that this node is the one to tell the need. Either way, the need counts as told from then on.
func (l *Ledger) win(ctx context.Context, n Need) bool {
	c := claim{n.ID, n.remembered()}
	encoded, _ := json.Marshal(c) // a string and a number
	members := []string{l.self}
	for _, server := range l.cluster.Servers() {
		if server.ID != l.self && l.cluster.Reachable(server.ID) {
			members = append(members, server.ID)
		}
	}
	slices.Sort(members)
	for _, member := range members {
		if holder := cmp.Or(l.ask(ctx, member, c, encoded), l.self); holder != l.self {
			l.record(c, holder)
			return false
		}
	}
	return true
}

// ask gives "" for a member that does not answer.
func (l *Ledger) ask(ctx context.Context, member string, c claim, encoded []byte) string {
	if member == l.self {
		return l.record(c, l.self)
	}
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	holder, _ := l.cluster.Call(ctx, member, claimMethod, encoded)
	return string(holder)
}
