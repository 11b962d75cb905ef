package upstream

import (
	"context"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/forge"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// prepareProposal checks all that could stand in a pull request's way, before the branch moves.
func (p *pusher) prepareProposal(ctx context.Context, work *work) (*forge.Client, forge.Proposal, error) {
	origin := p.codebase.Upstream
	proposal := forge.Proposal{Head: p.request.Branch, Base: origin.Branch, Title: p.request.Title, DefaultTitle: titleOf(work.landings), Text: p.request.Body}
	repo, onForge := p.locate(ctx, p.remote, origin.Url)
	if p.destination.URL != p.remote.URL {
		// A push address that is on no forge, or on another host, is taken for another way to the same repository.
		if fork, ok := p.locate(ctx, p.destination, pushURL(origin)); ok && fork.IsBeside(repo) {
			proposal.Fork = &fork
		}
	}
	var err error
	switch {
	case proposal.Head == proposal.Base && proposal.Fork == nil:
		err = fault.New(fault.Invalid, "a pull request needs a branch other than %s, which it asks to be merged into", origin.Branch)
	case len(p.found.bases) == 0:
		err = fault.New(fault.Precondition, "the upstream has no branch %s that shares history with %s: pull it, or create it with `agentmesh push --branch %[1]s`",
			origin.Branch, p.codebase.Name)
	case len(work.changes) == 0:
		err = fault.New(fault.Precondition, "there is nothing to propose: the upstream's %s has all of %s", origin.Branch, state.VersionName(p.head.Number))
	case !onForge:
		err = fault.New(fault.Precondition, "the upstream %s is not a repository on GitHub or GitHub Enterprise: push a branch instead of a pull request", p.remote)
	}
	if err != nil {
		return nil, proposal, err
	}
	token := repo.Token(p.getenv)
	if token == "" {
		token = p.repo.StoredPassword(ctx, repo.Site.JoinPath(repo.Owner, repo.Name+".git").String())
	}
	if token == "" {
		return nil, proposal, fault.New(fault.Precondition, "this node has no token for a pull request on %s: %s", repo.Site.Host, repo.TokenAdvice())
	}
	client, err := forge.NewClient(repo, token)
	return client, proposal, err
}

// locate finds a remote on its forge, by the address that git uses or else by the one that was written.
func (l *link) locate(ctx context.Context, remote git.Remote, written string) (forge.Repository, bool) {
	repo, ok := forge.Locate(remote.URL)
	if !ok {
		repo, ok = forge.Locate(written)
	}
	if ok && repo.SSHHost != "" {
		repo = repo.Unalias(strings.ToLower(l.getenv("GH_HOST")), func(alias string) string { return l.repo.SSHHost(ctx, alias) })
	}
	return repo, ok
}
