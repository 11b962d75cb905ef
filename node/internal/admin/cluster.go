// Package admin looks after a node's place in its cluster: founding, invites and joining, the list of
// members and their removal, backups, and recovery.
//
// A guest takes no part in the consensus of the cluster that it visits. It runs a private cluster of
// one, and knows the other only as a list of nodes that its agents may talk to.
package admin

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Network carries the join protocol, which is open to any node.
// A connection's RemoteAddr is the proven id of its node.
type Network interface {
	Listen() (net.Listener, error)
	DialAt(ctx context.Context, id, addr string) (net.Conn, error)
}

// Config describes this node.
type Config struct {
	// Dir is the data folder.
	Dir string
	// ID and Addr are the node's id, and the HOST:PORT at which others reach it.
	ID, Addr string
	// Invite, if set, makes a new data folder join a cluster instead of founding one.
	Invite string
	// Replica keeps the node from voting. A member that has been a replica stays one.
	Replica bool
	// LookAt are addresses to try for members that are not where they were last known to be.
	LookAt []string

	Join Network
	// SetPeers is given the nodes that may connect, at the start and after each change.
	SetPeers  func([]Peer)
	Reachable func(id string) bool
	// Vitals is what this node tells the members that ask, from Start on.
	Vitals func() Vitals
	Logger *slog.Logger

	// newestVersion lets a test's node pass for an older build.
	newestVersion uint32
}

// Cluster is this node's view of its cluster. It is safe for concurrent use once Start has returned.
type Cluster struct {
	config Config
	log    *slog.Logger
	store  *state.Store
	node   *consensus.Node

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	workers sync.WaitGroup
	failed  chan error

	mu         sync.Mutex
	membership membership
	members    []consensus.Member // as last given to node
}

// Open finds the node's place from its data folder, or joins a cluster if the folder is new and there
// is an invite. It comes before consensus.Open, which needs the peers that it sets.
func Open(ctx context.Context, config Config) (*Cluster, error) {
	config.newestVersion = cmp.Or(config.newestVersion, state.NewestClusterVersion)
	c := &Cluster{config: config, log: config.Logger, failed: make(chan error, 1)}
	if c.log == nil {
		c.log = slog.New(slog.DiscardHandler)
	}
	for _, addr := range config.LookAt {
		if addr == "" || checkAddress(addr) != nil {
			return nil, fault.New(fault.Invalid, "--member %.60q is not an address of the form HOST:PORT", addr)
		}
	}
	var err error
	c.membership, err = c.establishMembership(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.membership.save(config.Dir); err != nil {
		return nil, err
	}
	config.SetPeers(c.membership.peers())
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

func (c *Cluster) establishMembership(ctx context.Context) (membership, error) {
	held, err := loadMembership(c.config.Dir)
	switch {
	case err != nil:
		return membership{}, err
	case held != nil && held.Removed:
		return membership{}, ErrRemoved
	case held != nil && c.config.Invite == "":
		return *held, nil
	case c.config.Invite == "" && c.config.Replica:
		return membership{}, fault.New(fault.Invalid, "a replica needs a cluster to join: add --join INVITE, or leave out --role replica")
	case c.config.Invite == "":
		return membership{Founding: true}, nil
	}

	in, err := parseInvite(c.config.Invite)
	switch {
	case err != nil:
		return membership{}, err
	case held == nil:
		return c.join(ctx, in)
	case held.Roster.ClusterID != in.clusterID:
		return membership{}, fault.New(fault.Precondition,
			"the invite is for another cluster than the one in %s: join with an empty data folder, or leave out --join", c.config.Dir)
	}
	return *held, nil
}

// Founding reports whether consensus must start a cluster of one.
func (c *Cluster) Founding() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.membership.Founding
}

// Alone reports whether no other node holds this node's state.
func (c *Cluster) Alone() bool {
	m := c.currentMembership()
	return m.Founding || m.Guest || !slices.ContainsFunc(m.Roster.Peers, func(p Peer) bool { return p.ID != c.config.ID && !p.Guest })
}

// Forgot reports whether the node only seems to be founding, because its MembershipFile was deleted: the state lists it
// among other members. It is then neither Founding nor Alone, and a new log of its own would split the cluster.
func (c *Cluster) Forgot(store *state.Store) bool {
	if m := c.currentMembership(); !m.Founding || m.Recovering {
		return false
	}
	members, _ := store.Members() // consensus reports a state that cannot be read
	members = slices.DeleteFunc(members, func(m *record.Member) bool { return m.Role == record.NodeRole_NODE_ROLE_GUEST })
	return len(members) > 1 && slices.ContainsFunc(members, func(m *record.Member) bool { return m.NodeId == c.config.ID })
}

// Start admits other nodes and follows the list of members until Close. It returns once this node's
// state lists the node itself: for a node that has just joined, that is when it has caught up.
// After a restart it needs no quorum.
func (c *Cluster) Start(ctx context.Context, store *state.Store, node *consensus.Node) error {
	c.store, c.node = store, node
	node.Handle(methodTransfer, c.handleTransfer)
	node.Handle(methodAnswers, func(context.Context, string, []byte) ([]byte, error) { return nil, nil })
	node.Handle(methodVitals, c.handleVitals)
	if err := c.found(ctx); err != nil {
		return err
	}
	listener, err := c.config.Join.Listen()
	if err != nil {
		return err
	}
	c.workers.Go(func() { c.answerStrangers(listener) })
	c.workers.Go(c.followMembers)
	c.workers.Go(c.keepInTouch)
	c.workers.Go(c.keepRaising)
	return c.awaitAdmission(ctx)
}

func (c *Cluster) awaitAdmission(ctx context.Context) error {
	reminder := time.NewTicker(5 * time.Second)
	defer reminder.Stop()
	for {
		changed := c.store.Changed()
		self, err := c.member(c.config.ID)
		if err != nil {
			return err
		}
		if self != nil {
			return c.syncMembers()
		}
		select {
		case <-changed:
		case <-reminder.C:
			c.log.Info("catching up with the cluster", "index", c.store.AppliedIndex(), "of", c.currentRoster().Index, "leader", c.node.LeaderID())
		case err := <-c.failed:
			return err
		case err := <-c.node.Failed():
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Failed delivers the reason if the node must stop serving.
func (c *Cluster) Failed() <-chan error { return c.failed }

func (c *Cluster) fail(err error) {
	select {
	case c.failed <- err:
	default:
	}
}

// Close stops what Start began.
func (c *Cluster) Close() {
	c.cancel()
	c.workers.Wait()
}

func (c *Cluster) commit(ctx context.Context, command *record.Command) error {
	return unavailable(state.Log(c.node.Propose).Do(ctx, command))
}

// unavailable marks the errors of consensus that trying again may cure.
func unavailable(err error) error {
	if errors.Is(err, consensus.ErrNoQuorum) || errors.Is(err, consensus.ErrClosed) {
		return fault.New(fault.Unavailable, "%v", err)
	}
	return err
}

func (c *Cluster) refuseGuest(action string) error {
	if c.currentMembership().Guest {
		return fault.New(fault.Denied, "this node is a guest, and cannot %s: ask on a member", action)
	}
	return nil
}
