package consensus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"github.com/agentmesh/agentmesh/internal/notify"
)

// report is what a node says of itself.
type report struct {
	Term      uint64 `json:"term"`
	LastIndex uint64 `json:"last_index"`
	Led       bool   `json:"led"`
	// Full is whether its disk is below the floor.
	Full bool `json:"full,omitempty"`
	// Refusing is whether it is below the lower floor too.
	Refusing bool `json:"refusing,omitempty"`
	// LostLog is whether it may neither vote nor lead yet.
	LostLog bool `json:"lost_log,omitempty"`
}

func (n *Node) report() report {
	return report{
		Term: n.raft.CurrentTerm(), LastIndex: n.raft.LastIndex(), Led: n.led(),
		Full: !n.hasRoom(n.config.MinFreeBytes), Refusing: !n.hasRoomForEntries(), LostLog: n.lostLog.Load(),
	}
}

// led reports whether the node leads, or has a connection open from its leader and has heard from it in time.
func (n *Node) led() bool {
	leader := n.LeaderID()
	return leader == n.config.ID || n.streams.hears(leader) && n.patienceLeft() > 0
}

// patienceLeft is how much longer the leader may stay silent.
func (n *Node) patienceLeft() time.Duration {
	if n.raft.State() == raft.Leader {
		return n.config.Timeout
	}
	return time.Until(n.raft.LastContact().Add(n.config.Timeout))
}

func (n *Node) handleReport(context.Context, string, []byte) ([]byte, error) {
	return json.Marshal(n.report())
}

func (n *Node) fetchReport(ctx context.Context, id string) (r report, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*n.config.Timeout)
	defer cancel()
	body, err := n.Call(ctx, id, methodReport, nil)
	if err != nil {
		return r, err
	}
	return r, json.Unmarshal(body, &r)
}

// poll returns the reports of those nodes that answer in time.
func (n *Node) poll(ctx context.Context, ids []string) map[string]report {
	reports := map[string]report{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, id := range ids {
		asking.Go(func() {
			if r, err := n.fetchReport(ctx, id); err == nil {
				mu.Lock()
				defer mu.Unlock()
				reports[id] = r
			}
		})
	}
	asking.Wait()
	return reports
}

// furthest returns the node with the longest log. Every node that sees the same reports picks the same one.
func furthest(reports map[string]report) (best string) {
	for id, r := range reports {
		if best == "" || r.LastIndex > reports[best].LastIndex || r.LastIndex == reports[best].LastIndex && id < best {
			best = id
		}
	}
	return best
}

// replaceLostLeaders starts an election as soon as the leader's connections close, which they do when its
// process ends, or its silence reaches the timeout. Raft alone takes up to three timeouts to notice either,
// which would force a choice between slow failover and deposing a busy leader. It remains the fallback.
func (n *Node) replaceLostLeaders() {
	if slices.Equal(n.voters(), []string{n.config.ID}) {
		n.campaign()
	}
	for n.ctx.Err() == nil {
		closed := n.streams.closed.Next()
		wait := n.config.Timeout
		n.currentLeader() // notes the term, which may have changed with the leader staying the same
		if leader := n.recentLeader(); leader != "" {
			wait = max(retryPause, n.patienceLeft())
			if !n.led() {
				wait = retryPause
				if n.shouldSucceed(leader) {
					n.campaign()
					notify.Sleep(n.ctx, n.config.Timeout)
				}
			}
		}
		notify.Wait(n.ctx, wait, closed)
	}
}

// shouldSucceed stands in for Raft's pre-vote: a majority must have lost the leader too,
// and this node must be the one that they would all vote for.
func (n *Node) shouldSucceed(lost string) bool {
	voters, term := n.voters(), n.raft.CurrentTerm()
	majority := len(voters)/2 + 1
	if lost == n.config.ID || !slices.Contains(voters, n.config.ID) {
		return false
	}
	reports := n.poll(n.ctx, slices.DeleteFunc(voters, func(id string) bool { return id == lost }))
	for _, r := range reports {
		if r.Led || r.Term != term {
			return false
		}
	}
	maps.DeleteFunc(reports, func(_ string, r report) bool { return r.LostLog })
	return len(reports) >= majority && furthest(reports) == n.config.ID &&
		n.raft.CurrentTerm() == term && n.recentLeader() == lost && !n.led()
}

// campaign starts an election now. Raft has no call for that, but it has a message.
func (n *Node) campaign() {
	request := &raft.TimeoutNowRequest{RPCHeader: n.transport.header()}
	err := n.transport.TimeoutNow(raft.ServerID(n.config.ID), n.transport.LocalAddr(), request, nil)
	if err != nil {
		n.log.Debug("cannot start an election early", "error", err)
	}
}

// TransferLeadership ends the term in favour of the voter named, or of the one that is furthest along if id is "".
func (t *Term) TransferLeadership(ctx context.Context, id string) error {
	n := t.node
	candidates := slices.DeleteFunc(n.voters(), func(voter string) bool {
		return voter == n.config.ID || id != "" && voter != id
	})
	if len(candidates) == 0 && id != "" {
		return fmt.Errorf("node %s is not a voter, so it cannot lead", id)
	}
	successor, err := n.awaitSuccessor(ctx, candidates)
	if err != nil {
		return err
	}
	if successor == "" && id != "" {
		return fmt.Errorf("node %s is down or short of disk space, so it cannot lead", id)
	}
	if successor == "" {
		return errors.New("no other voter is running with room on its disk")
	}
	_, err = interruptible(ctx, func() (struct{}, error) {
		return struct{}{}, n.raft.LeadershipTransferToServer(raft.ServerID(successor), raft.ServerAddress(successor)).Error()
	})
	return err
}

// awaitSuccessor returns the candidate that is furthest along, once it has all that the log holds now, or "" if none
// could lead. Raft refuses entries for as long as a transfer waits for its successor, and may then never stop.
func (n *Node) awaitSuccessor(ctx context.Context, candidates []string) (string, error) {
	goal, giveUp := n.raft.LastIndex(), time.Now().Add(3*n.config.Timeout)
	for {
		reports := n.poll(ctx, candidates)
		maps.DeleteFunc(reports, func(_ string, r report) bool { return r.Full || r.LostLog })
		best := furthest(reports)
		if best == "" || reports[best].LastIndex >= goal {
			return best, nil
		}
		if time.Now().After(giveUp) || !notify.Sleep(ctx, retryPause) {
			return "", fmt.Errorf("node %s has not caught up, so it cannot lead yet", best)
		}
	}
}

// handOver spares the cluster an election when its leader is stopped on purpose.
func (n *Node) handOver() {
	ctx, cancel := context.WithTimeout(n.ctx, 6*n.config.Timeout)
	defer cancel()
	term, err := n.Leadership(ctx)
	if err != nil || len(n.voters()) == 1 {
		return
	}
	if err := term.TransferLeadership(ctx, ""); err != nil {
		n.log.Info("stopping without a successor as leader", "reason", err)
		return
	}
	// The successor may need this node's vote. currentLeader also logs it, which nothing else may do before the exit.
	for deadline := time.Now().Add(n.config.Timeout); n.currentLeader() == nil && time.Now().Before(deadline); {
		notify.Wait(ctx, retryPause, n.leaderChanged.Next())
	}
}
