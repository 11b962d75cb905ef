package state

import (
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

func (a *applier) setUpstream(c *record.SetUpstream) error {
	codebase, err := a.codebase()
	if err != nil {
		return err
	}
	codebase.Upstream = c.GetUpstream()
	return a.putCodebase(codebase)
}

// takePull accepts a version's second parent, if it has one.
func (a *applier) takePull(codebase *record.Codebase, pull *record.Pull) error {
	if pull == nil {
		return nil
	}
	codebase.Shallow = append(codebase.Shallow, pull.Shallow...)
	return a.require(gitobj.HashFrom(pull.Commit))
}
