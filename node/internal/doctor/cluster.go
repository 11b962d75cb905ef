package doctor

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/admin"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/survey"
)

const (
	// maxLag is more entries than a busy member is ever behind for long.
	maxLag = 1000
	// maxSkew is well inside what envelopes, invites and tokens tolerate, and far beyond what NTP leaves.
	maxSkew = 2 * time.Second
)

// Cluster is what one node has found out about its cluster.
type Cluster struct {
	Self, Leader string
	Members      []admin.Member
	Answers      []survey.Answer[admin.Vitals]
}

// Cluster checks the quorum and each member.
func (r *Report) Cluster(c Cluster) {
	self := slices.IndexFunc(c.Members, func(m admin.Member) bool { return m.ID == c.Self })
	if self >= 0 && c.Members[self].Role == admin.Guest {
		r.guest(c)
		return
	}
	// A paused node keeps its connections, so only an answer counts.
	members, answers := slices.Clone(c.Members), map[string]survey.Answer[admin.Vitals]{}
	var furthest uint64
	for _, a := range c.Answers {
		if a.Err == nil {
			answers[a.NodeID], furthest = a, max(furthest, a.Value.AppliedIndex)
		}
	}
	for i, m := range members {
		_, members[i].Reachable = answers[m.ID]
	}
	members = slices.DeleteFunc(members, func(m admin.Member) bool { return m.Role == admin.Guest })
	r.quorum(c.Leader, members)

	for _, m := range members {
		name := fmt.Sprintf("the %s %s at %s", m.Role, m.ID, m.Addr)
		switch a := answers[m.ID]; {
		case !m.Reachable:
			r.Warn("members", "start it, and check that its p2p address can be reached; if it is gone for good, run `agentmesh remove "+m.ID+"`", "%s does not answer", name)
		case furthest-a.Value.AppliedIndex > maxLag:
			r.Warn("members", "if it does not catch up, look at its log, its disk and its link", "%s is %d entries behind", name, furthest-a.Value.AppliedIndex)
		}
		if own, known := answers[c.Self]; known && m.Reachable && m.ID != c.Self {
			r.compare(name, own.Value, answers[m.ID])
		}
		if isLoopback(m.Addr) && m.Role == admin.Voter && slices.ContainsFunc(members, func(other admin.Member) bool { return !isLoopback(other.Addr) }) {
			r.Warn("members", "restart it with a --p2p or --advertise address that the others can dial", "%s cannot be dialled from another machine", name)
		}
	}
	r.okIfSilent("members", "every member answers and keeps up (%d in all)", len(members))
	r.okIfSilent("versions", "every member that answers runs %s", answers[c.Self].Value.Version)
	r.okIfSilent("clocks", "every member that answers is within %s of this node", maxSkew)
}

func (r *Report) guest(c Cluster) {
	if !slices.ContainsFunc(c.Members, func(m admin.Member) bool { return m.Role != admin.Guest && m.Reachable }) {
		r.Problem("members", "check that a member runs, and that its p2p address can be reached from here", "this guest reaches no member of the cluster that it visits")
	}
	r.okIfSilent("members", "this guest reaches the cluster that it visits")
}

func (r *Report) quorum(leader string, members []admin.Member) {
	down := slices.ContainsFunc(members, func(m admin.Member) bool { return m.Role == admin.Voter && !m.Reachable })
	switch tolerance := admin.Tolerance(members); {
	case tolerance < 0:
		r.Problem("quorum", "start voters until a majority runs; if a majority is gone for good, see `agentmesh recover --help`",
			"a majority of the voters does not answer, so Submit and Merge are refused")
	case leader == "":
		r.Problem("quorum", "if that lasts, look at the voters' logs, and over slow links raise --leader-timeout", "a majority of the voters answers, but there is no leader")
	case tolerance == 0 && down:
		r.Warn("quorum", "bring back or replace the voters that do not answer", "the loss of one more voter stops Submit and Merge")
	case tolerance == 0:
		r.Warn("quorum", "run three nodes (`agentmesh invite`), or take backups (`agentmesh backup`)", "there is one voter, so a merge is acknowledged once it is on one disk")
	default:
		r.OK("quorum", "%s leads; failures survived: %d", leader, tolerance)
	}
}

func (r *Report) compare(name string, own admin.Vitals, other survey.Answer[admin.Vitals]) {
	theirs := other.Value
	if newest := max(theirs.NewestClusterVersion, state.FirstClusterVersion); newest < own.NewestClusterVersion {
		r.Warn("versions", "finish the upgrade, one node at a time", "%s runs %s, which keeps the cluster version from rising above %d", name, theirs.Version, newest)
	} else if theirs.Version != own.Version {
		r.Warn("versions", "finish the upgrade, one node at a time", "%s runs %s, and this node %s", name, theirs.Version, own.Version)
	}
	if theirs.LeaderTimeout != own.LeaderTimeout {
		r.Warn("members", "give every member the same --leader-timeout", "%s has a leader timeout of %s, and this node %s", name, theirs.LeaderTimeout, own.LeaderTimeout)
	}
	// It read its clock at some time between the question and the answer.
	if skew := max(other.Asked.Sub(theirs.Clock), theirs.Clock.Sub(other.Heard)); skew > maxSkew {
		r.Warn("clocks", "run NTP on both: tokens, invites and messages expire by each node's own clock", "the clock of %s is %s from this node's", name, skew.Round(time.Second))
	}
	r.space("members", "the disk of "+name, theirs.FreeBytes, theirs.FloorBytes)
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback()
}
