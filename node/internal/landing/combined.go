package landing

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
)

// MergeRules says how changes are merged onto a head. A policy or gates that cannot be read allow no more than the
// cautious way: Verify and Merge report them, and meanwhile no write should be lost.
func (c Config) MergeRules(codebase string, head gitobj.Tree) rebase.Rules {
	return rebase.Rules{Attributes: c.Attributes, WithinSymbols: sync.OnceValue(func() bool {
		rules, err := LoadPolicy(head)
		return err == nil && (rules.SameSymbol == policy.SameSymbolMerge ||
			rules.SameSymbol == policy.SameSymbolTested && c.Gates.RequiresTests(codebase, head, rules))
	})}
}

// needsOwnTests reports that a candidate combines two edits to one symbol, which the policy allows only on a tree that passes.
func (cand *candidate) needsOwnTests() bool {
	return len(cand.plan.Combined) > 0 && cand.policy.SameSymbol == policy.SameSymbolTested
}

// combined lists the symbols in which the candidate's edits were merged with another's, here or in its session.
func (cand *candidate) combined() []rebase.Place {
	earlier := slices.DeleteFunc(slices.Clone(cand.ticket.Combined), func(p rebase.Place) bool {
		return !slices.ContainsFunc(cand.plan.Changes, func(c gitobj.Change) bool { return c.Path == p.Path })
	})
	return rebase.JoinPlaces(cand.plan.Combined, earlier)
}

// DescribeCombined tells the author of a change that failed whose edits, up to a version, it shares its symbols with.
func (c Config) DescribeCombined(codebase string, upTo uint64, places []rebase.Place) string {
	var lines strings.Builder
	for _, p := range places[:min(len(places), maxVersionsNamed)] {
		if other, _ := c.Store.LastChange(codebase, 0, upTo, p.Path, p.Symbol); other != nil { // it is only a hint
			fmt.Fprintf(&lines, "Your edit to %.200s was merged with that of %s in %s (%.100s): check that the two fit together\n",
				oneLine(p.String()), other.Agent, state.VersionName(other.Number), oneLine(other.Intent))
		}
	}
	return lines.String()
}

func combinedTrailers(places []rebase.Place) string {
	const longest = 400
	var text strings.Builder
	for _, p := range places {
		line := oneLine(p.String())
		text.WriteString(rebase.CombinedTrailer + strings.ToValidUTF8(line[:min(len(line), longest)], "") + "\n")
	}
	return text.String()
}
