// Package agh hosts AGH Network peers on a node: who is present, what waits in
// each inbox, and how an envelope gets to a peer elsewhere.
//
// Broadcasts travel by gossip and are best effort. A directed envelope is
// stored before Send returns, and goes by stream to the node that hosts its
// recipient, in order, until that node has stored it or it expires.
package agh

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/agentmesh/agentmesh/envelope"
	"github.com/agentmesh/agentmesh/mesh/agh/internal/store"
)

// StreamProtocol is the name of the streams that carry directed envelopes.
const StreamProtocol = "agh/1"

// ErrClosed is returned once the node is closed.
var ErrClosed = store.ErrClosed

// Host is this node's view of the others.
type Host interface {
	ID() string
	// Members returns the other members, in a stable order. Guests are not members.
	Members() []string
	IsMember(node string) bool
	HasGuests() bool
	Reachable(node string) bool
}

// Gossip broadcasts to other nodes.
type Gossip interface {
	Publish(ctx context.Context, topic string, data []byte) error
	Subscribe(topic string, receive func(from string, data []byte), joined func(node string)) (cancel func(), err error)
	// ScreenGuests has admit judge each message that a guest hands over.
	ScreenGuests(admit func(guest string, relayed bool, data []byte) bool)
}

// Streams connects to other nodes. A connection's RemoteAddr is its node's proven ID.
type Streams interface {
	Listen() (net.Listener, error)
	Dial(ctx context.Context, node string) (net.Conn, error)
}

// Config is what a Node needs. The fields after Streams are optional.
type Config struct {
	// DB must sync its writes. The node keeps to keys that begin with "agh/".
	DB *badger.DB
	// Writing, if set, is held around each write, for an owner of DB that needs to hold them up.
	Writing sync.Locker
	// CheckRoom, if set, can refuse a change of DB, as when the disk is full.
	CheckRoom func() error
	// Commit, if set, commits each transaction that changes DB.
	Commit func(*badger.Txn) error
	Host   Host
	// Channels carries envelopes, among members and guests.
	Channels Gossip
	// Members carries what nodes tell each other, and must not reach guests.
	Members Gossip
	// Streams speaks StreamProtocol with members and guests.
	Streams Streams

	// RefuseCredentials turns on AGH Runtime's credential filter.
	RefuseCredentials bool
	// VerifiedChannels take only signed envelopes. Local peers in them sign.
	VerifiedChannels []string
	// PeerRate is how many envelopes a second one peer may send; 1,000 if zero.
	PeerRate int
	Logger   *slog.Logger

	// Tests shorten and replace these.
	now           func() time.Time
	greetInterval time.Duration
	queueLength   uint64
}

// Node hosts local peers and routes their envelopes. It is safe for concurrent use.
type Node struct {
	config   Config
	id       string
	started  time.Time
	receiver envelope.Receiver
	secret   []byte // the keys of signing peers derive from it

	store     *store.Store
	directory *directory
	limiter   *limiter
	recent    *recentIDs
	refusals  refusalLog
	outcomes  outcomeCounts
	roster    roster
	outboxes  outboxes
	links     links
	askers    askers
	bridge    atomic.Pointer[Bridge]

	forMembers, forOutsiders *agenda

	mu       sync.RWMutex
	channels map[string]*channel
	local    int // peers in all channels
	// described holds the peers that came by Join and have a profile on disk.
	described map[address]bool

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	tasksMu sync.Mutex
	tasks   sync.WaitGroup
}

// Open starts a node, with the registered peers and the outboxes that it had before.
func Open(config Config) (*Node, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	stored, err := store.Open(config.DB, store.Hooks{CheckRoom: config.CheckRoom, Writing: config.Writing, Commit: config.Commit})
	if err != nil {
		return nil, err
	}
	n := &Node{
		config:    config,
		id:        config.Host.ID(),
		started:   time.Now(),
		receiver:  envelope.Receiver{RefuseCredentials: config.RefuseCredentials},
		store:     stored,
		directory: newDirectory(config.Host, 2*config.greetInterval),
		limiter:   newLimiter(config.PeerRate),
		recent:    newRecentIDs(),
		roster:    roster{nodes: map[string]announcement{}, changed: newDoorbell()},
		outboxes:  outboxes{active: map[string]doorbell{}},
		links:     links{open: map[string]*link{}, serving: map[string]int{}},
		askers:    askers{waiting: map[string]*asker{}, slots: make(chan struct{}, maxDiscoveries)},
		channels:  map[string]*channel{},
		described: map[address]bool{},

		forMembers:   newAgenda(),
		forOutsiders: newAgenda(),
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	if err := n.start(); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

func (c *Config) complete() error {
	if c.DB == nil || c.Host == nil || c.Channels == nil || c.Members == nil || c.Streams == nil {
		return errors.New("agh: the configuration needs DB, Host, Channels, Members and Streams")
	}
	for _, name := range c.VerifiedChannels {
		if err := checkChannel(name); err != nil {
			return err
		}
	}
	if c.PeerRate < 0 {
		return fmt.Errorf("the rate limit for peers must be positive, not %d", c.PeerRate)
	}
	c.PeerRate = cmp.Or(c.PeerRate, defaultPeerRate)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.greetInterval = cmp.Or(c.greetInterval, 30*time.Second)
	c.queueLength = cmp.Or(c.queueLength, maxQueueLength)
	if c.now == nil {
		c.now = time.Now
	}
	return nil
}

func (n *Node) start() error {
	err := n.store.Update(func(tx *store.Tx) {
		if !tx.Load(secretKey, &n.secret) {
			n.secret = []byte(rand.Text() + rand.Text())
			tx.Save(secretKey, n.secret, 0)
		}
	})
	if err != nil {
		return err
	}
	n.config.Channels.ScreenGuests(n.screenGossip)
	if err := n.restorePeers(); err != nil {
		return err
	}
	if err := n.resumeOutboxes(); err != nil {
		return err
	}
	if err := n.joinRoster(); err != nil {
		return err
	}
	listener, err := n.config.Streams.Listen()
	if err != nil {
		return err
	}
	n.atClose(func() { listener.Close() })
	n.spawn(func() { n.accept(listener) })
	n.spawn(n.tellMembers)
	n.spawn(n.greetOutsiders)
	n.spawn(n.renewPresence)
	n.spawn(n.sweep)
	return nil
}

// Close stops the node. Inboxes, outboxes and registered peers stay in the
// database, which the caller closes afterwards.
func (n *Node) Close() {
	n.tasksMu.Lock()
	closed := n.ctx.Err() != nil
	n.cancel()
	n.tasksMu.Unlock()
	if closed {
		return
	}
	n.mu.Lock()
	for _, c := range n.channels {
		c.stop()
	}
	n.mu.Unlock()
	n.tasks.Wait()
	n.store.Close()
}

// update makes a change that may be refused. It must refuse before it writes.
func (n *Node) update(change func(*store.Tx) error) error {
	var refusal error
	err := n.store.Update(func(tx *store.Tx) { refusal = change(tx) })
	return cmp.Or(err, refusal)
}

// begin registers a task that Close waits for, unless the node is closed.
func (n *Node) begin() bool {
	n.tasksMu.Lock()
	defer n.tasksMu.Unlock()
	if n.ctx.Err() != nil {
		return false
	}
	n.tasks.Add(1)
	return true
}

func (n *Node) spawn(task func()) {
	if n.begin() {
		go func() {
			defer n.tasks.Done()
			task()
		}()
	}
}

func (n *Node) atClose(release func()) {
	n.spawn(func() {
		<-n.ctx.Done()
		release()
	})
}

// pause waits for the time to pass or for wake, and returns false if the node closes first.
func (n *Node) pause(d time.Duration, wake doorbell) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-n.ctx.Done():
	}
	return n.ctx.Err() == nil
}

// doorbell wakes one goroutine, now or when it next waits.
type doorbell chan struct{}

func newDoorbell() doorbell {
	return make(doorbell, 1)
}

func (d doorbell) ring() {
	select {
	case d <- struct{}{}:
	default:
	}
}
