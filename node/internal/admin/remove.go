package admin

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

const (
	methodTransfer = "admin.transfer-leader"
	methodAnswers  = "admin.answers"

	// handoverPatience is how long a vote or the leadership may take to move.
	handoverPatience = 12 * time.Second
	pollEvery        = 20 * time.Millisecond
)

// Find returns the node with that id, that address, or the only id that ends so. Ids all begin alike.
func (c *Cluster) Find(name string) (Member, error) {
	const shortest = 4
	matches := slices.DeleteFunc(c.Members(), func(m Member) bool {
		return len(name) < shortest || m.Addr != name && !strings.HasSuffix(m.ID, name)
	})
	switch len(matches) {
	case 0:
		return Member{}, fault.New(fault.NotFound, "there is no node %.80q: `agentmesh members` lists them", name)
	case 1:
		return matches[0], nil
	}
	return Member{}, fault.New(fault.Invalid, "%.80q could mean %d nodes: give the whole id", name, len(matches))
}

// Remove takes a member or a guest out of the cluster for good, and locks it out. It refuses if the
// voters that are left could not go on.
//
// A voter first gives up its vote, and only then its place. In the other order, a node would be cut off
// while commits still needed it.
func (c *Cluster) Remove(ctx context.Context, id string) error {
	if id == c.config.ID {
		return c.Leave(ctx)
	}
	if err := c.refuseGuest("remove others"); err != nil {
		return err
	}
	member, err := c.member(id)
	if err != nil || member == nil {
		return err
	}
	if member.Role == record.NodeRole_NODE_ROLE_VOTER || c.votes(id) {
		if err := c.withdrawVote(ctx, id); err != nil {
			return err
		}
	}
	if err := c.expel(ctx, id); err != nil {
		return err
	}
	c.log.Info("removed a node", "node", id)
	return nil
}

// expel also revokes the tokens in the node's data folder.
func (c *Cluster) expel(ctx context.Context, id string) error {
	return c.commit(ctx, &record.Command{Action: &record.Command_RemoveMember{RemoveMember: &record.RemoveMember{NodeId: id}}})
}

func (c *Cluster) votes(id string) bool {
	return slices.Contains(c.node.Servers(), consensus.Server{ID: id, Voter: true})
}

// withdrawVote makes a member a replica, and waits for its vote to pass to another.
func (c *Cluster) withdrawVote(ctx context.Context, id string) error {
	if err := c.checkQuorumWithout(ctx, id); err != nil {
		return err
	}
	if err := c.setRole(ctx, id, record.NodeRole_NODE_ROLE_REPLICA); err != nil {
		return err
	}
	if await(ctx, func() bool { return !c.votes(id) }) {
		return nil
	}
	undone := c.setRole(c.ctx, id, record.NodeRole_NODE_ROLE_VOTER)
	return errors.Join(fault.New(fault.Unavailable,
		"node %s keeps its vote, because no other member was ready to take it: see `agentmesh members`, and try again", id), undone)
}

// checkQuorumWithout names the risk if the cluster cannot spare the node.
func (c *Cluster) checkQuorumWithout(ctx context.Context, id string) error {
	if !c.votes(id) {
		return nil
	}
	members, err := c.store.Members()
	if err != nil {
		return err
	}
	var running, spares int
	var down []string
	for _, member := range members {
		switch other := member.NodeId; {
		case other == id || member.Role != record.NodeRole_NODE_ROLE_VOTER:
		case !c.answers(ctx, other):
			if c.votes(other) {
				down = append(down, other)
			}
		case c.votes(other):
			running++
		default:
			spares++
		}
	}
	switch {
	case running+spares > len(down):
		return nil
	case len(down) == 0:
		return fault.New(fault.Precondition,
			"that would lose the quorum: node %s is the only running member that may vote. Join another without --role replica first", id)
	}
	return fault.New(fault.Precondition,
		"that would lose the quorum: without node %s, only %d of %d voters would be running. First start or remove %s",
		id, running+spares, running+spares+len(down), strings.Join(down, ", "))
}

// answers is stricter than Reachable: a paused node keeps its connections for a while.
func (c *Cluster) answers(ctx context.Context, id string) bool {
	ctx, cancel := context.WithTimeout(ctx, contactTimeout)
	defer cancel()
	_, err := c.node.Call(ctx, id, methodAnswers, nil)
	return err == nil
}

func (c *Cluster) setRole(ctx context.Context, id string, role record.NodeRole) error {
	return c.commit(ctx, &record.Command{Action: &record.Command_SetRole{SetRole: &record.SetRole{NodeId: id, Role: role}}})
}

// Leave removes this node from its cluster. Failed then delivers ErrRemoved.
//
// Another member does the removing, and is asked until it says that this node is gone: the cluster cuts
// the node off as soon as the removal commits, so the first answer may never arrive.
func (c *Cluster) Leave(ctx context.Context) error {
	if !c.currentMembership().Guest {
		if err := c.checkQuorumWithout(ctx, c.config.ID); err != nil {
			return err
		}
	}
	r := c.currentRoster()
	var err error
	await(ctx, func() bool {
		err = fault.New(fault.Unavailable, "no other member can be reached: run `agentmesh remove %s` on one of them", c.config.ID)
		for _, peer := range c.reachableMembers() {
			_, err = c.ask(ctx, peer, question{ClusterID: r.ClusterID, Addr: c.config.Addr, Leave: true})
			if errors.Is(err, ErrRemoved) || fault.KindOf(err) == fault.Precondition {
				return true
			}
		}
		return false
	})
	if errors.Is(err, ErrRemoved) || c.currentMembership().Removed {
		return c.depart()
	}
	return err
}

// depart stops a node that is no longer in the cluster, and keeps it from starting again.
func (c *Cluster) depart() error {
	defer c.fail(ErrRemoved)
	return c.changeMembership(func(m *membership) { m.Removed = true })
}

// TransferLeadership makes the voter named the leader, or any other voter if id is "". It returns the new leader.
func (c *Cluster) TransferLeadership(ctx context.Context, id string) (string, error) {
	if err := c.refuseGuest("move the leadership"); err != nil {
		return "", err
	}
	// Naming the leader to be replaced keeps a repeated call from moving the leadership twice.
	if !await(ctx, func() bool { return c.node.LeaderID() != "" }) {
		return "", unavailable(consensus.ErrNoQuorum)
	}
	old := c.node.LeaderID()
	refusal, err := c.node.CallLeader(ctx, methodTransfer, []byte(old+" "+id))
	if err != nil {
		return "", unavailable(err)
	}
	if len(refusal) > 0 {
		return "", fault.New(fault.Precondition, "%s", refusal)
	}
	var leader string
	moved := await(ctx, func() bool {
		leader = c.node.LeaderID()
		return leader != "" && (leader == id || id == "" && leader != old)
	})
	if !moved {
		return "", fault.New(fault.Unavailable, "the leadership did not move as asked: see `agentmesh members`, and try again")
	}
	return leader, nil
}

// handleTransfer replies with the reason if the leadership cannot move.
func (c *Cluster) handleTransfer(ctx context.Context, _ string, body []byte) ([]byte, error) {
	old, wanted, _ := strings.Cut(string(body), " ")
	if wanted == c.config.ID || wanted == "" && old != c.config.ID {
		return nil, nil
	}
	term, err := c.node.Leadership(ctx)
	if err != nil {
		return nil, err
	}
	const tries = 3 // a busy successor may miss its turn
	for range tries {
		if err = term.TransferLeadership(ctx, wanted); err == nil || ctx.Err() != nil {
			// Whoever leads next is asked in turn, and either is the one wanted or passes it on.
			return nil, consensus.ErrNotLeader
		}
	}
	return []byte(err.Error()), nil
}

// await reports whether a condition came to hold within handoverPatience.
func await(ctx context.Context, holds func() bool) bool {
	for giveUp := time.Now().Add(handoverPatience); !holds(); {
		if time.Now().After(giveUp) || !notify.Sleep(ctx, pollEvery) {
			return false
		}
	}
	return true
}
