package landing

import (
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// oversee decides whether a clean candidate may land, on what it would really
// change and under the policy of the tip. No check before this one is relied on.
// If a token or a grant changes before the chain is applied, Apply refuses it.
func (c *chain) oversee(cand *candidate, rules oversight.Rules) error {
	changeset, plan := cand.changeset, cand.plan
	ruling := oversight.Ruling{Backing: oversight.Pulled}
	// A pull brings what people have committed upstream, where the policy has no say.
	if changeset.Pull == nil {
		hold, err := cand.hold()
		if err != nil {
			return err
		}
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
			Hold:      hold,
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

// hold is nil unless the leader lands the candidate in its agent's place.
func (cand *candidate) hold() (*record.Hold, error) {
	switch {
	case !cand.ticket.Held:
		return nil, nil
	case !state.IsHeld(cand.changeset):
		return nil, fault.New(fault.Precondition, "the change was withdrawn while it waited")
	case len(cand.plan.Changes) == 0:
		return nil, fault.New(fault.Precondition, "the head has all of this change already")
	}
	return cand.changeset.Hold, nil
}

// Submission is a changeset's latest, as it would land on this node's head.
func (c Config) Submission(codebase, changeset string) (oversight.Submitted, error) {
	return oversight.Overseer{Store: c.Store}.Submission(codebase, changeset, func(base, ours, head gitobj.Tree) (gitobj.Tree, bool, error) {
		merged, err := rebase.Trees(base, ours, head, c.MergeRules(codebase, head))
		return merged.Tree, len(merged.Conflicted) == 0, err
	})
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
