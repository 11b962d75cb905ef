package admin

import (
	"errors"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// touchEvery is how often a node that the log does not reach asks for the roster.
const touchEvery = time.Second

// keepInTouch mends what the log cannot. It tells the cluster what has changed on this node's command line.
// And it fetches the roster for a guest, or for a member that hears no leader: the leader may have joined
// while this node was away, or this node may have been removed.
func (c *Cluster) keepInTouch() {
	var lastProblem string
	for {
		guest := c.currentMembership().Guest
		if guest || c.node.LeaderID() == "" {
			c.lookForMembers()
			c.refreshRoster()
		}
		if !guest && c.node.LeaderID() != "" {
			if err := c.announce(); err != nil && c.ctx.Err() == nil && err.Error() != lastProblem {
				c.log.Warn("cannot change this node's address or role yet", "error", err)
				lastProblem = err.Error()
			}
		}
		if !notify.Sleep(c.ctx, touchEvery) {
			return
		}
	}
}

func (c *Cluster) announce() error {
	self, err := c.member(c.config.ID)
	switch {
	case err != nil || self == nil:
		return err
	case self.Address != c.config.Addr:
		return c.setAddress(c.ctx, c.config.ID, c.config.Addr)
	case c.config.Replica && self.Role == record.NodeRole_NODE_ROLE_VOTER:
		return c.withdrawVote(c.ctx, c.config.ID)
	}
	return nil
}

// lookForMembers is for a cluster whose members have all moved. A node proves its id when it is dialled, so
// trying each member at each address does no harm; the connection that results is all that is wanted.
func (c *Cluster) lookForMembers() {
	known := c.currentRoster()
	for _, addr := range c.config.LookAt {
		for _, peer := range known.Peers {
			if !peer.Guest && !c.config.Reachable(peer.ID) {
				_, _ = c.ask(c.ctx, Peer{ID: peer.ID, Addr: addr}, question{ClusterID: known.ClusterID, Addr: c.config.Addr})
			}
		}
	}
}

// refreshRoster asks the members in turn, until one knows of something newer.
func (c *Cluster) refreshRoster() {
	known := c.currentRoster()
	for _, peer := range c.reachableMembers() {
		fresh, err := c.ask(c.ctx, peer, question{ClusterID: known.ClusterID, Addr: c.config.Addr})
		if errors.Is(err, ErrRemoved) {
			err = c.depart()
		} else if err == nil {
			err = c.changeMembership(func(m *membership) { m.adopt(fresh) })
		}
		if err != nil {
			c.log.Debug("cannot refresh the list of members", "from", peer.ID, "error", err)
		} else if fresh.Index > known.Index {
			return
		}
	}
}

func (c *Cluster) reachableMembers() []Peer {
	return slices.DeleteFunc(slices.Clone(c.currentRoster().Peers), func(peer Peer) bool {
		return peer.Guest || peer.ID == c.config.ID || peer.Addr == "" || !c.config.Reachable(peer.ID)
	})
}
