package oversight

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/policy/strictyaml"
)

// Backing is what an operator has to do with a change. The values cross the wire between nodes.
type Backing int

// The backings, from the weakest.
const (
	Unbacked Backing = iota
	// Granted is an agent's change to the policy or the pipeline, which an operator has granted.
	Granted
	// Authored is an operator's own change.
	Authored
	// Pulled is what an operator brings from the upstream.
	Pulled
)

func backingOf(c policy.Case, ruling policy.Ruling) Backing {
	rules := policy.NewFence(policy.AlwaysProtected())
	switch {
	case len(ruling.Stops) > 0:
		return Unbacked
	case c.Operator:
		return Authored
	case slices.ContainsFunc(c.Changes, func(change policy.Change) bool { return rules.Holds(change.Path) }):
		return Granted // or protected_path would have stopped it
	}
	return Unbacked
}

// newSetup returns the setup script that an attempt leaves, or nil if it does not alter it.
func newSetup(a Attempt) (*string, error) {
	if !slices.ContainsFunc(a.Changes, func(c gitobj.Change) bool { return policy.IsFile(c.Path) }) {
		return nil, nil
	}
	load := func(side func(gitobj.Change) gitobj.Entry) (policy.Policy, error) {
		return policy.Load(func(path string) ([]byte, error) {
			i := slices.IndexFunc(a.Changes, func(c gitobj.Change) bool { return c.Path == path })
			switch {
			case i < 0:
				return a.Rules.tree.Read(path)
			case !side(a.Changes[i]).HasBlob():
				return nil, fs.ErrNotExist
			}
			return a.Content.Blob(side(a.Changes[i]).Hash)
		})
	}
	after, err := load(func(c gitobj.Change) gitobj.Entry { return c.After })
	if _, broken := errors.AsType[*strictyaml.Error](err); broken {
		return nil, nil // it runs nothing, and cannot land
	} else if err != nil {
		return nil, err
	}
	// A policy that cannot be read has no setup.
	before, _ := load(func(c gitobj.Change) gitobj.Entry { return c.Before })
	if after.Setup == before.Setup {
		return nil, nil
	}
	return &after.Setup, nil
}
