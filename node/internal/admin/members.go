package admin

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"syscall"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// syncEvery keeps a busy log from costing a read of the members for each entry.
const syncEvery = 20 * time.Millisecond

// ErrRemoved is why a node stops, and will not start again, once it is no longer a member or a guest.
var ErrRemoved = errors.New("this node has left its cluster or was removed: to come back, join with a new invite and an empty data folder")

// Role is what a node does in the cluster now.
type Role string

// The roles. A member that may vote is a Replica until it is given a vote.
const (
	Voter   Role = "voter"
	Replica Role = "replica"
	Guest   Role = "guest"
)

// Member is a node of the cluster, as this node sees it.
type Member struct {
	ID, Addr  string
	Role      Role
	Reachable bool
}

// Members lists the members and guests by id. A guest cannot tell who votes, and sees every member as a replica.
func (c *Cluster) Members() []Member {
	if err := c.syncMembers(); err != nil {
		c.log.Warn("the list of members may be out of date", "error", err)
	}
	m, servers := c.currentMembership(), c.node.Servers()
	var members []Member
	for _, peer := range m.Roster.Peers {
		member := Member{ID: peer.ID, Addr: peer.Addr, Role: Replica, Reachable: c.config.Reachable(peer.ID)}
		if peer.Guest {
			member.Role = Guest
		} else if slices.Contains(servers, consensus.Server{ID: peer.ID, Voter: true}) {
			member.Role = Voter
		}
		members = append(members, member)
	}
	return members
}

// Tolerance returns how many more voters may fail before writes stop. It is negative without a quorum.
func Tolerance(members []Member) int {
	voters, reachable := 0, 0
	for _, member := range members {
		if member.Role == Voter {
			voters++
			if member.Reachable {
				reachable++
			}
		}
	}
	return reachable - (voters/2 + 1)
}

// member returns nil if this node's state does not list the id.
func (c *Cluster) member(id string) (*record.Member, error) {
	members, err := c.store.Members()
	for _, member := range members {
		if member.NodeId == id {
			return member, err
		}
	}
	return nil, err
}

func (c *Cluster) currentMembership() membership {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.membership
}

func (c *Cluster) currentRoster() roster { return c.currentMembership().Roster }

// changeMembership makes a change take effect, on disk and in the mesh.
func (c *Cluster) changeMembership(change func(*membership)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changeMembershipLocked(change)
}

func (c *Cluster) changeMembershipLocked(change func(*membership)) error {
	next := c.membership
	change(&next)
	// The index alone moves with every entry, and is not worth a write.
	c.membership.Roster.Index = next.Roster.Index
	if reflect.DeepEqual(next, c.membership) {
		return nil
	}
	c.config.SetPeers(next.peers())
	if err := next.save(c.config.Dir); err != nil {
		return err
	}
	c.membership = next
	return nil
}

// adopt takes a roster unless the membership has a later one. A node that replays the log passes through
// old lists of members, which lack the very nodes that it is hearing from.
func (m *membership) adopt(r roster) {
	if r.Index >= m.Roster.Index {
		m.Roster = r
	}
}

func (c *Cluster) followMembers() {
	for {
		changed := c.store.Changed()
		switch err := c.syncMembers(); {
		case errors.Is(err, syscall.ENOSPC) || fault.KindOf(err) == fault.Unavailable:
			// A full disk and a state that is being mended both pass.
			if !notify.Sleep(c.ctx, time.Second) {
				return
			}
			continue
		case err != nil && c.ctx.Err() == nil:
			c.fail(fmt.Errorf("follow the list of members: %w", err))
			return
		}
		if !notify.Sleep(c.ctx, syncEvery) {
			return
		}
		select {
		case <-changed:
		case <-c.ctx.Done():
			return
		}
	}
}

// syncMembers passes the replicated list of members on to the mesh and to consensus.
func (c *Cluster) syncMembers() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	index := c.store.AppliedIndex() // read first, so that the list is at least this new
	cluster, err := c.store.Cluster()
	if err != nil || cluster == nil {
		return err
	}
	listed, err := c.store.Members()
	if err != nil {
		return err
	}
	latest := roster{ClusterID: cluster.Id, Index: index}
	var members []consensus.Member
	for _, member := range listed {
		guest := member.Role == record.NodeRole_NODE_ROLE_GUEST
		latest.Peers = append(latest.Peers, Peer{ID: member.NodeId, Addr: member.Address, Guest: guest})
		if !guest {
			members = append(members, consensus.Member{ID: member.NodeId, MayVote: member.Role == record.NodeRole_NODE_ROLE_VOTER})
		}
	}
	if !c.membership.Guest {
		if err := c.changeMembershipLocked(func(m *membership) { m.adopt(latest) }); err != nil {
			return err
		}
	}
	if !slices.Equal(members, c.members) {
		c.members = members
		c.node.SetMembers(members)
	}
	return nil
}
