package state

import (
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

func (a *applier) found(c *record.Found) error {
	cluster, err := load[record.Cluster](a, clusterKey)
	switch {
	case err != nil:
		return err
	case cluster != nil:
		// A founder that crashed and tries again proposes a new cluster id. Keep the first.
		return nil
	}
	if err := a.put(clusterKey, &record.Cluster{Id: c.GetClusterId()}); err != nil {
		return err
	}
	return a.addMember(c.GetMember())
}

func (a *applier) addMember(member *record.Member) error {
	if member.GetNodeId() == "" {
		return refuse(record.Refusal_REFUSAL_INVALID, "the member has no node id")
	}
	if removed, err := a.get(removedPrefix + member.NodeId); err != nil {
		return err
	} else if removed != nil {
		return refuse(record.Refusal_REFUSAL_INVALID, "node %s was removed: join from an empty data folder", member.NodeId)
	}
	member.JoinedAt = a.command.Time
	return a.put(memberPrefix+member.NodeId, member)
}

func (a *applier) addInvite(c *record.AddInvite) error {
	key := invitePrefix + string(c.GetInvite().GetHash())
	if held, err := a.get(key); held != nil || err != nil {
		return err
	}
	return a.put(key, c.GetInvite())
}

func (a *applier) admit(c *record.Admit) error {
	key := invitePrefix + string(c.GetInviteHash())
	invite, err := load[record.Invite](a, key)
	if err != nil {
		return err
	}
	const again = "run `agentmesh invite` on a member for a new one"
	id, newest := c.GetMember().GetNodeId(), max(c.GetNewestVersion(), FirstClusterVersion)
	switch {
	case invite == nil:
		return refuse(record.Refusal_REFUSAL_INVITE_UNKNOWN, "this cluster did not issue the invite: %s", again)
	// A guest holds none of the state, so any build will do.
	case !invite.Guest && newest < a.clusterVersion:
		return refuse(record.Refusal_REFUSAL_VERSION,
			"the cluster is at version %d, and this build knows versions up to %d: upgrade agentmesh on this machine, and join with the same invite",
			a.clusterVersion, newest)
	case invite.UsedBy != "" && invite.UsedBy == id:
		return nil
	case invite.UsedBy != "":
		return refuse(record.Refusal_REFUSAL_INVITE_SPENT, "the invite was already used by another node: %s", again)
	case a.command.Time >= invite.ExpiresAt:
		return refuse(record.Refusal_REFUSAL_INVITE_EXPIRED, "the invite has expired: %s", again)
	case invite.Guest != (c.GetMember().GetRole() == record.NodeRole_NODE_ROLE_GUEST):
		return refuse(record.Refusal_REFUSAL_INVALID, "a guest's invite admits only a guest, and a member's only a member: %s", again)
	}
	invite.UsedBy = id
	if err := a.put(key, invite); err != nil {
		return err
	}
	return a.addMember(c.GetMember())
}

func (a *applier) setAddress(c *record.SetAddress) error {
	member, err := load[record.Member](a, memberPrefix+c.GetNodeId())
	if err != nil {
		return err
	}
	if member == nil {
		return refuse(record.Refusal_REFUSAL_NOT_FOUND, "node %s is not a member", c.GetNodeId())
	}
	member.Address = c.GetAddress()
	return a.put(memberPrefix+member.NodeId, member)
}
