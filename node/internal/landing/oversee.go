package landing

import (
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// oversee decides whether a clean candidate may land, on what it would really
// change and under the policy of the tip. No check before this one is relied on.
// If a token or a grant changes before the chain is applied, Apply refuses it.
func (c *chain) oversee(cand *candidate, rules oversight.Rules) error {
	changeset, plan := cand.changeset, cand.plan
	ruling := oversight.Ruling{Backing: oversight.Pulled}
	// A pull brings what people have committed upstream, where the policy has no say.
	if changeset.Pull == nil {
		var err error
		ruling, err = oversight.Overseer{Store: c.store}.Judge(oversight.Attempt{
			Codebase:  c.codebase,
			Changeset: changeset.Id,
			Agent:     changeset.Agent,
			By:        cand.ticket.By,
			Rules:     rules,
			Version:   c.tip.number,
			Changes:   plan.Changes,
			Content:   plan.Tree,
			Reverts:   changeset.Reverts,
		}, changeset)
		if err == nil {
			err = ruling.Err()
		}
		if err == nil {
			err = oversight.KeepsPolicyReadable(plan.Changes, plan.Tree)
		}
		if err != nil {
			return err
		}
	}
	loaded, err := rules.For(plan.Tree, ruling.Work.EvidenceProfile)
	if err != nil {
		return fault.New(fault.Precondition, "%s: %v", policy.OrientationMissing, err)
	}
	cand.policy, cand.grants, cand.backing = loaded, ruling.Used, ruling.Backing
	return nil
}

// leastProfile is the strictest profile that any commit asks for.
func (c *chain) leastProfile() (least policy.Profile) {
	for _, p := range c.commits {
		if least.Below(p.policy.EvidenceProfile) {
			least = p.policy.EvidenceProfile
		}
	}
	return least
}

// passFence refuses what Apply's fence would: the change of an attempt that is over, or a second change for its item.
func (c *chain) passFence(changeset string) (work string, err error) {
	work, err = c.store.CheckFence(c.codebase, changeset)
	if err == nil && work != "" && slices.ContainsFunc(c.commits, func(p pending) bool { return p.work == work }) {
		err = fault.Coded(fault.Precondition, state.CodeAttemptOver, "another change is landing for the work item %s", work)
	}
	return work, err
}
