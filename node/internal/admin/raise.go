package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/consensus"
	"github.com/agentmesh/agentmesh/internal/notify"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/survey"
)

// raiseEvery is how often a leader asks the members, while its build knows a newer version than the cluster's.
const raiseEvery = time.Second

// keepRaising ends once the cluster is at the newest version that this build knows.
func (c *Cluster) keepRaising() {
	var lastProblem string
	for {
		err := c.raiseVersion(c.ctx)
		if err == nil {
			return
		}
		if !errors.Is(err, consensus.ErrNotLeader) && c.ctx.Err() == nil && err.Error() != lastProblem {
			c.log.Info("the cluster version stays as it is", "reason", err)
			lastProblem = err.Error()
		}
		if !notify.Sleep(c.ctx, raiseEvery) {
			return
		}
	}
}

// raiseVersion takes the cluster to this build's newest version a step at a time, or says what stops it.
func (c *Cluster) raiseVersion(ctx context.Context) error {
	for {
		version, err := c.store.ClusterVersion()
		if err != nil || version >= c.config.newestVersion {
			return err
		}
		term, err := c.node.Leadership(ctx)
		if err != nil {
			return err
		}
		answers, err := c.Survey(ctx)
		if err != nil {
			return err
		}
		if err := c.raise(ctx, term, version+1, answers); err != nil {
			return err
		}
		c.log.Info("raised the cluster version", "version", version+1)
	}
}

// raise goes by fresh answers alone: a member that is down may come back with any build.
func (c *Cluster) raise(ctx context.Context, term *consensus.Term, to uint32, answers []survey.Answer[Vitals]) error {
	var ready []string
	for _, answer := range answers {
		if answer.Err != nil {
			return fmt.Errorf("node %s does not answer", answer.NodeID)
		}
		if answer.Value.NewestClusterVersion < to {
			return fmt.Errorf("the build of node %s does not know version %d", answer.NodeID, to)
		}
		ready = append(ready, answer.NodeID)
	}
	// An older build stops at this entry even if Apply refuses it, so a node that has joined since the
	// members were asked must keep it out of the log.
	log := state.Log(func(ctx context.Context, entry []byte) ([]byte, error) {
		return term.AppendIf(ctx, entry, func() error { return c.checkReady(ready) })
	})
	return log.Do(ctx, state.Raise(to, ready))
}

// checkReady also asks Raft, which goes on sending to a removed member for a moment.
func (c *Cluster) checkReady(ready []string) error {
	if err := c.store.CheckReady(ready); err != nil {
		return err
	}
	for _, server := range c.node.Servers() {
		if !slices.Contains(ready, server.ID) {
			return fmt.Errorf("node %s still gets the log", server.ID)
		}
	}
	return nil
}
