package state

import (
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// AuthorVersion is the first cluster version at which Apply keeps a codebase's author.
const AuthorVersion = 2

// Team is the identity that a codebase's commits carry, or the zero Person.
func Team(codebase *record.Codebase) gitobj.Person {
	team, _ := gitobj.ParsePerson(codebase.Author)
	return team
}

func (a *applier) setAuthor(codebase *record.Codebase, author string) {
	if author != "" && a.clusterVersion >= AuthorVersion {
		codebase.Author = author
	}
}

func (a *applier) setUpstream(c *record.SetUpstream) error {
	codebase, err := a.codebase()
	if err != nil {
		return err
	}
	codebase.Upstream = c.GetUpstream()
	a.setAuthor(codebase, c.GetAuthor())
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
