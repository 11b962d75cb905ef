package node

import (
	"context"
	"errors"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/web"
)

// readiness is what /readyz reports, in the order that a node gets there.
func (p *parts) readiness() []web.Stage {
	return []web.Stage{
		{Name: "start", Check: func(context.Context) error {
			if !p.published.Load() {
				return errors.New("the node is still starting or importing")
			}
			return nil
		}},
		{Name: "leader", Check: func(context.Context) error {
			if p.raft.LeaderID() == "" {
				return errors.New("there is none: a majority of voters must be up")
			}
			return nil
		}},
		{Name: "state", Check: func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
			defer cancel()
			if p.raft.CatchUp(ctx) != nil {
				return errors.New("this node has not caught up with a leader")
			}
			return nil
		}},
	}
}
