package session

import (
	"cmp"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
)

// discardedCountsFor is how long a submission counts after it was replaced or closed. The cluster has freed it by then.
const discardedCountsFor = 10 * time.Minute

// quota bounds the content that each token has on this node and has not landed.
type quota struct {
	limit int64

	mu   sync.Mutex
	used map[string]int64
	// discarded are the charges that end by themselves, oldest first.
	discarded []discarded
}

// charge is some bytes that count against a token.
type charge struct {
	token string
	bytes int64
}

type discarded struct {
	charge
	until time.Time
}

// tokenOf takes the identity where the token is not a stored one.
func tokenOf(c Caller) string { return cmp.Or(string(c.TokenHash), c.Identity) }

// replace takes back one charge and makes another.
func (q *quota) replace(old, next charge) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.add(old.token, -old.bytes)
	q.add(next.token, next.bytes)
}

func (q *quota) add(token string, bytes int64) {
	if q.used[token] += bytes; q.used[token] == 0 {
		delete(q.used, token)
	}
}

func (q *quota) discard(c charge, now time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.add(c.token, c.bytes)
	q.discarded = append(q.discarded, discarded{c, now.Add(discardedCountsFor)})
}

func (q *quota) check(more charge, now time.Time) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; len(q.discarded) > 0 && now.After(q.discarded[0].until); q.discarded = q.discarded[1:] {
		q.add(q.discarded[0].token, -q.discarded[0].bytes)
	}
	if used := q.used[more.token]; used+more.bytes > q.limit {
		return fault.New(fault.Limit, "this would give the token %.1f MiB on this node that has not landed, and it may have %d MiB: land in smaller steps, land or close its other sessions, "+
			"or raise --max-unlanded-mib. A submission that was replaced or closed counts for ten more minutes. Nothing was changed", float64(used+more.bytes)/(1<<20), q.limit>>20)
	}
	return nil
}

// submitted is the new content of the submission that waits to land, if there is one.
func (s *session) submitted() int64 {
	if !s.awaitsMerge() {
		return 0
	}
	return int64(s.changeset.Uploaded)
}

// recharge counts a submission too, since it stays when the session's edits are undone.
func (s *session) recharge() {
	next := charge{tokenOf(s.Caller), max(int64(s.work.Bytes()), s.submitted())}
	if s.deleted || s.Status == abandoned {
		next.bytes = 0
	}
	if next != s.charged {
		s.m.quota.replace(s.charged, next)
		s.charged = next
	}
}

func (s *session) checkQuota(more int) error {
	return s.m.quota.check(charge{tokenOf(s.Caller), int64(more)}, time.Now())
}

// discardSubmission follows the command that has replaced or closed it.
func (s *session) discardSubmission() {
	if bytes := s.submitted(); bytes > 0 {
		s.m.quota.discard(charge{tokenOf(s.Caller), bytes}, time.Now())
	}
}
