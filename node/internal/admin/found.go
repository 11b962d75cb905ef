package admin

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// found gives a cluster of one its first entry. The state is empty, or comes from a backup or from a
// cluster that lost its quorum.
func (c *Cluster) found(ctx context.Context) error {
	m := c.currentMembership()
	if !m.Founding {
		return nil
	}
	existing, err := c.store.Cluster()
	if err != nil {
		return err
	}
	listed, err := c.member(c.config.ID)
	if err != nil {
		return err
	}
	self := &record.Member{NodeId: c.config.ID, Address: c.config.Addr, Role: record.NodeRole_NODE_ROLE_VOTER}
	switch {
	case existing == nil:
		err = c.commit(ctx, &record.Command{Action: &record.Command_Found{Found: &record.Found{ClusterId: rand.Text(), Member: self}}})
	case m.Recovering && len(c.node.Servers()) != 1:
		err = errors.New("the recovery of this data folder was interrupted: run `agentmesh recover` again")
	case m.Recovering:
		// It keeps its id, so that the guests stay and the node's command line still works.
		err = c.refound(ctx, existing.Id, self, true)
	case listed == nil:
		err = c.refound(ctx, rand.Text(), self, false)
	}
	if err != nil {
		return err
	}
	// Before it serves or admits anyone, so that a new cluster is never seen at an old version.
	if err := c.raiseVersion(ctx); err != nil {
		c.log.Warn("cannot raise the cluster version yet", "error", err)
	}
	return c.changeMembership(func(m *membership) { m.Founding, m.Recovering = false, false })
}

func (c *Cluster) refound(ctx context.Context, clusterID string, self *record.Member, recovering bool) error {
	members, err := c.store.Members()
	if err != nil {
		return err
	}
	invites, err := c.store.Invites()
	if err != nil {
		return err
	}
	refound := &record.Refound{ClusterId: clusterID, Member: self}
	for _, member := range members {
		switch {
		case member.NodeId == self.NodeId:
		case !recovering:
			// A restore keeps every token, so that the agents of a machine that is rebuilt carry on.
			refound.RemovedNodes = append(refound.RemovedNodes, member.NodeId)
		case member.Role != record.NodeRole_NODE_ROLE_GUEST:
			if err := c.expel(ctx, member.NodeId); err != nil {
				return err
			}
		}
	}
	for _, invite := range invites {
		if invite.UsedBy == "" && invite.ExpiresAt > time.Now().UnixMilli() {
			refound.VoidedInvites = append(refound.VoidedInvites, invite.Hash)
		}
	}
	return c.commit(ctx, &record.Command{Action: &record.Command_Refound{Refound: refound}})
}

// Recover makes a stopped member the only one, with all that its state and its log hold.
// Whatever the other members acknowledged without it is lost. The next start completes it.
func Recover(dir, raftDir string, store *state.Store) error {
	held, err := loadMembership(dir)
	if err != nil {
		return err
	}
	if err := store.AcceptLoss(); err != nil {
		return err
	}
	cluster, err := store.Cluster()
	if err != nil {
		return err
	}
	if held == nil || held.Guest || cluster == nil {
		return fault.New(fault.Precondition, "%s holds no member's state: run this on the data folder of a member", dir)
	}
	// The membership comes first. With no peers in it, a node that is interrupted cannot bring entries that were
	// never committed back to its old cluster.
	alone := membership{Founding: true, Recovering: true, Roster: roster{ClusterID: cluster.Id}}
	if err := alone.save(dir); err != nil {
		return err
	}
	if err := consensus.Recover(raftDir, store); err != nil {
		return fmt.Errorf("recover from the Raft log: %w", err)
	}
	return nil
}
