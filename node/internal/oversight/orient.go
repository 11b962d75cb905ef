package oversight

import (
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// Orientation is all that an agent must know before it acts.
type Orientation struct {
	Attempt
	Token *record.Token
	// Work is nil unless a work item is selected.
	Work          *record.Work
	Mode          policy.Mode
	ModeSource    policy.Source
	Profile       policy.Profile
	ProfileSource policy.Source
	Escalations   []*record.Escalation
	// Stops are those that hold before anything is changed.
	Stops []policy.Stop
	Held  *Held
}

// Orient describes where an attempt stands. mode is the session's own, if any.
func (o Overseer) Orient(a Attempt, mode policy.Mode) (Orientation, error) {
	a.Changes = nil
	ruling, err := o.Judge(a, nil)
	if err != nil {
		return Orientation{}, err
	}
	m, err := o.mandate(a.Codebase, a.Changeset)
	if err != nil {
		return Orientation{}, err
	}
	result := Orientation{Attempt: a, Work: m.work, Escalations: m.escalations, Stops: ruling.Stops}
	// A broken policy has no effective values: the defaults would be a guess.
	if a.Rules.Broken == nil {
		result.Mode, result.ModeSource = a.Rules.Policy.Mode(mode, ruling.Work)
		result.Profile, result.ProfileSource = a.Rules.Policy.Profile(ruling.Work)
	}
	if result.Held, err = o.Held(a.Codebase, a.Changeset); err != nil {
		return result, err
	}
	result.Token, err = o.Token(a.By)
	return result, err
}
