package oversight

import (
	"context"

	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// GrantedVersion is the version that a grant lets a push send, or 0. The head
// may have moved since a person looked, and the grant does not follow it.
func (o Overseer) GrantedVersion(a Attempt, push policy.Push) (uint64, error) {
	m, err := o.mandate(a.Codebase, a.Changeset)
	for _, e := range m.escalations {
		if e.State == state.Granted && e.Code == string(policy.ExternalAction) && e.Subject == push.Subject() {
			return e.Version, nil
		}
	}
	return 0, err
}

// AllowPush decides on a push of the attempt's version, and returns the grants
// that it would spend. A stop is escalated.
func (o Overseer) AllowPush(ctx context.Context, a Attempt, push policy.Push) ([]string, error) {
	// A push changes no file, so no path has to be followed through a tree. An operator's comes with none.
	a.Changes, a.Rules.tree = nil, o.Store.EmptyTree(a.Codebase)
	c, err := o.gather(a)
	if err != nil {
		return nil, err
	}
	if granted, err := o.GrantedVersion(a, push); err != nil {
		return nil, err
	} else if granted != a.Version {
		c.Grants = nil
	}
	ruling := policy.DecidePush(c, push)
	if len(ruling.Stops) > 0 {
		return nil, o.Escalate(ctx, a, "Push", ruling.Stops)
	}
	return ruling.Used, nil
}
