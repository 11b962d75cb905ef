package state

import (
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Removed reports whether the node was once a member or a guest, and no longer is.
func (s *Store) Removed(nodeID string) (bool, error) {
	mark, err := s.get(removedPrefix + nodeID)
	return mark != nil, err
}

// Invites lists every invite, spent and expired ones too.
func (s *Store) Invites() ([]*record.Invite, error) {
	return list[record.Invite](s, invitePrefix, "", 0)
}

func (a *applier) setRole(c *record.SetRole) error {
	member, err := load[record.Member](a, memberPrefix+c.GetNodeId())
	switch {
	case err != nil:
		return err
	case member == nil:
		return refuse(record.Refusal_REFUSAL_NOT_FOUND, "node %s is not a member", c.GetNodeId())
	case member.Role == record.NodeRole_NODE_ROLE_GUEST,
		c.GetRole() != record.NodeRole_NODE_ROLE_VOTER && c.GetRole() != record.NodeRole_NODE_ROLE_REPLICA:
		return refuse(record.Refusal_REFUSAL_INVALID, "only a member's role can change, and only to voter or replica")
	}
	member.Role = c.GetRole()
	return a.put(memberPrefix+member.NodeId, member)
}

// removeMember leaves a mark, so that any member can tell a removed node from one that it has not yet heard of.
func (a *applier) removeMember(id string) error {
	member, err := load[record.Member](a, memberPrefix+id)
	if err != nil || member == nil {
		return err
	}
	a.remove(memberPrefix + id)
	a.set(removedPrefix+id, []byte(ordered(uint64(a.command.Time))))
	return nil
}

func (a *applier) refound(c *record.Refound) error {
	cluster, err := load[record.Cluster](a, clusterKey)
	if err != nil {
		return err
	}
	if cluster == nil {
		return refuse(record.Refusal_REFUSAL_INVALID, "there is no cluster to start over from")
	}
	cluster.Id = c.GetClusterId()
	for _, id := range c.GetRemovedNodes() {
		if err := a.removeMember(id); err != nil {
			return err
		}
	}
	for _, hash := range c.GetVoidedInvites() {
		a.remove(invitePrefix + string(hash))
	}
	a.remove(removedPrefix + c.GetMember().GetNodeId())
	if err := a.put(clusterKey, cluster); err != nil {
		return err
	}
	return a.addMember(c.GetMember())
}
