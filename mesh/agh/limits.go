package agh

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/internal/cache"
	"github.com/agentmesh/agentmesh/mesh/agh/internal/store"
)

// defaultPeerRate is how many envelopes a second one peer may send. Each 16 KiB
// of an envelope counts as one more, and a peer may save up ten seconds' worth.
const defaultPeerRate = 1000

const (
	bytesPerToken = 16 << 10
	burstSeconds  = 10
	// A question to a channel costs its asker one envelope for each so many local peers.
	peersPerToken = 256
	// A broker's clients can call themselves anything, so together they get this many peers' rate.
	brokerShares = 4
	// Of that rate, an envelope that is only parsed and dropped takes less, so
	// that one client's flood does not keep the others waiting behind it.
	checkPrice, fullPrice = 1, 8

	maxIDLength   = 4096
	maxWorkSize   = 64 << 10
	maxCardSize   = 256 << 10 // with its catalog
	maxChannels   = 1024
	maxLocalPeers = 65536

	maxQueueLength = 16384    // of one inbox, outbox or channel
	maxQueueBytes  = 64 << 20 // of one inbox, outbox or channel
	maxStoredBytes = 1 << 30  // of all inboxes, of all outboxes, and of all channels
	maxOutboxes    = 8192

	maxBuckets   = 16384
	maxRecentIDs = 131072

	defaultLifetime = time.Hour
	maxLifetime     = 7 * 24 * time.Hour
)

// share is the percentage of the node's room that an envelope may fill. What
// outsiders send cannot crowd out local peers, and work that has begun can end.
type share uint64

const (
	outsiderShare share = 50
	fullShare     share = 100
	closingShare  share = 200
)

func (s share) of(limit uint64) uint64 {
	return limit * uint64(s) / 100
}

func (n *Node) hasRoom(tx *store.Tx, q store.Queue, size int, s share) bool {
	extent, ofQueue := tx.Extent(q), max(s, fullShare)
	return extent.Len() < ofQueue.of(n.config.queueLength) &&
		extent.Bytes+uint64(size) <= ofQueue.of(maxQueueBytes) &&
		tx.Usage(q.Kind)+uint64(size) <= s.of(maxStoredBytes)
}

// checkSizes holds an envelope to the limits that the protocol leaves open.
func checkSizes(e *envelope.Envelope) *envelope.Error {
	if max(len(e.ID), len(e.InteractionID), len(e.TraceID)) > maxIDLength {
		return envelope.Refuse(envelope.Malformed, "id, interaction_id and trace_id are limited to %d bytes", maxIDLength)
	}
	if len(e.Ext[WorkItemKey]) > maxWorkSize {
		return envelope.Refuse(envelope.Malformed, "%s is limited to %d bytes", WorkItemKey, maxWorkSize)
	}
	return nil
}

func cost(data []byte) int {
	return 1 + len(data)/bytesPerToken
}

// limiter has a token bucket for each of the senders that were last active.
type limiter struct {
	rate      int
	overLimit *envelope.Error
	buckets   *cache.Cache[string, *rate.Limiter]
	broker    *rate.Limiter
}

func newLimiter(perSecond int) *limiter {
	buckets := cache.NewCounted[string, *rate.Limiter](maxBuckets)
	total := brokerShares * fullPrice * perSecond
	overLimit := envelope.Refuse(envelope.Busy, "over the limit of %d envelopes a second; slow down", perSecond)
	return &limiter{rate: perSecond, overLimit: overLimit, buckets: buckets, broker: rate.NewLimiter(rate.Limit(total), total)}
}

func (l *limiter) bucket(sender string) *rate.Limiter {
	return l.buckets.GetOrAdd(sender, func() *rate.Limiter {
		return rate.NewLimiter(rate.Limit(l.rate), burstSeconds*l.rate)
	})
}

// allow is for senders that cannot be slowed down.
func (l *limiter) allow(sender string, tokens int) bool {
	bucket := l.bucket(sender)
	return bucket.AllowN(time.Now(), min(tokens, bucket.Burst()))
}

// dropExcess accounts for an envelope whose sender is over its rate.
func (n *Node) dropExcess(source string) {
	n.outcomes.add(envelope.OutcomeRejected)
	n.refusals.note(n.config.Logger, source, n.limiter.overLimit)
}

// screenGossip limits what a guest hands over, before libp2p checks its signature
// or passes it on. What the guest only relays does not use up its own allowance.
func (n *Node) screenGossip(guest string, relayed bool, data []byte) bool {
	if relayed {
		return n.limiter.allow("relayed/"+guest, cost(data))
	}
	allowed := n.limiter.allow("gossip/"+guest, cost(data))
	if !allowed {
		n.dropExcess(guest)
	}
	return allowed
}

// account is the name under which a local or a member's peer is charged. A visitor's
// name is new each time, so the visitors of a channel share one.
func (a address) account() string {
	if strings.HasPrefix(a.peer, visitorPrefix) {
		a.peer = visitorPrefix
	}
	return a.key()
}

func throttle(ctx context.Context, bucket *rate.Limiter, tokens int) error {
	return bucket.WaitN(ctx, min(tokens, bucket.Burst()))
}

// refusalLog reports refused envelopes, without letting a flood fill the log.
type refusalLog struct {
	mu      sync.Mutex
	next    time.Time
	skipped int
}

func (r *refusalLog) note(log *slog.Logger, source string, refusal *envelope.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().Before(r.next) {
		r.skipped++
		return
	}
	log.Warn("refused an AGH envelope", "source", source, "reason", refusal.Reason, "detail", refusal.Detail, "others_since_last_report", r.skipped)
	r.next, r.skipped = time.Now().Add(time.Second), 0
}
