package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/inert"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/forge"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// DefaultBranch is where a push goes unless it names a branch.
const DefaultBranch = "agentmesh/work"

// PushRequest asks for a codebase's landed work to go to its upstream.
type PushRequest struct {
	Codebase, Branch string
	// Version defaults to the head. It lets a person push just what they reviewed.
	Version string
	// PullRequest also opens one against the upstream's branch, or updates it.
	PullRequest bool
	Title, Body string
	// FromAgent means that an agent wrote those two, so they must command nothing.
	FromAgent bool
	// Squash sends one commit on the upstream's tip. Title and Body then make its message.
	Squash bool
	// Preview changes nothing upstream.
	Preview bool
	// Allow, if set, is asked just before the branch moves.
	Allow func(PushTarget) error
}

// PushTarget is what a push is about to do.
type PushTarget struct {
	Codebase, Branch string
	Version          uint64
	// Default marks the upstream's default branch, and the one that the codebase follows.
	Exists, Default bool
}

// PushResult describes a push, or with Preview what it would be.
type PushResult struct {
	Branch  string
	Version *record.Version
	// Commit is the branch's tip: the version's commit, or a copy. In a preview it is the version's.
	Commit gitobj.Hash
	// Replaced means that the branch was started anew.
	Replaced bool
	Warnings []string
	// Changesets are those whose work the upstream's branch lacks, oldest first.
	Changesets []string
	// Summary is Markdown.
	Summary        string
	PullRequestURL string
	// Behind means that the upstream's branch has commits to pull.
	Behind bool
}

// Push moves a branch of the upstream to a version. It replaces no commit that the mesh lacks.
func (s *Service) Push(ctx context.Context, request PushRequest) (result PushResult, err error) {
	request.Branch, request.Title = cmp.Or(request.Branch, DefaultBranch), oneLine(request.Title)
	if utf8.RuneCountInString(request.Title) > forge.MaxTitle || utf8.RuneCountInString(request.Body) > maxProposalText {
		return result, fault.New(fault.Limit, "a pull request's title may have %d characters and its text %d: shorten them", forge.MaxTitle, maxProposalText)
	}
	if request.FromAgent {
		request.Title, request.Body = shorten(inert.Text(request.Title), forge.MaxTitle), inert.Markdown(request.Body)
	}
	codebase, err := s.Current(ctx, request.Codebase)
	if err != nil {
		return result, err
	}
	if err := checkBranchName(ctx, git.Repo{Dir: "/"}, request.Branch); err != nil {
		return result, err
	}
	p := pusher{request: request, result: PushResult{Branch: request.Branch}}
	err = s.withLink(ctx, codebase, func(l *link) error {
		p.link = l
		return p.run(ctx)
	})
	return p.result, err
}

// pusher is one push.
type pusher struct {
	*link
	request PushRequest
	head    *record.Version
	// tip is that of the upstream's own branch, or zero.
	tip   gitobj.Hash
	found survey
	// offered are the branches of the repository that is pushed to.
	offered git.Branches
	scribe  scribe
	result  PushResult
}

func (p *pusher) run(ctx context.Context) error {
	work, err := p.review(ctx)
	if err != nil {
		return err
	}
	// A branch that cannot be pushed keeps nobody from reading the work, and the policy's refusal comes before its own.
	way, wayErr := p.findWay(ctx)
	if wayErr == nil {
		work.pushed = way.tree.Hash()
	}
	wayErr = cmp.Or(p.requireSourceAgrees(ctx, p.codebase.Name, pushURL(p.codebase.Upstream)), wayErr)
	p.result.Summary = work.markdown()
	if p.request.Preview {
		if wayErr != nil {
			p.warn("a push would fail: %v", wayErr)
		}
		return nil
	}
	var client *forge.Client
	var proposal forge.Proposal
	if p.request.PullRequest {
		if client, proposal, err = p.prepareProposal(ctx, work); err != nil {
			return err
		}
	}
	if p.request.Allow != nil && p.offered.Tips != nil {
		if err := p.request.Allow(p.target()); err != nil {
			return err
		}
	}
	if wayErr != nil {
		return wayErr
	}
	if err := p.move(ctx, &way); err != nil {
		return err
	}
	work.pushed = way.tree.Hash()
	if p.result.Summary = work.markdown(); client == nil {
		return nil
	}
	proposal.Summary = p.result.Summary
	p.result.PullRequestURL, err = client.Publish(ctx, proposal)
	if err != nil && ctx.Err() == nil {
		err = fault.New(fault.KindOf(err), "the branch %s is pushed, but its pull request is not up to date: %v", p.request.Branch, err)
	}
	return err
}

func (p *pusher) warn(format string, args ...any) {
	p.result.Warnings = append(p.result.Warnings, fmt.Sprintf(format, args...))
}

// review finds the work that the upstream lacks.
func (p *pusher) review(ctx context.Context) (_ *work, err error) {
	if p.head, err = p.version(p.request.Version); err != nil {
		return nil, err
	}
	if p.tip, err = p.fetch(ctx, p.remote, p.branches, p.codebase.Upstream.Branch); err != nil {
		return nil, err
	}
	if p.found, err = p.survey(ctx, p.head, p.tip); err != nil {
		return nil, err
	}
	if err := p.dropCancelled(ctx, &p.found); err != nil {
		return nil, err
	}
	if p.scribe, err = p.link.scribe(ctx); err != nil {
		return nil, err
	}
	work, err := p.gather(p.head, p.found)
	if err != nil {
		return nil, err
	}
	p.result.Version, p.result.Commit, p.result.Behind = p.head, gitobj.HashFrom(p.head.Commit), p.found.behind
	for _, version := range work.landings {
		p.result.Changesets = append(p.result.Changesets, version.ChangesetId)
	}
	if p.scribe.author == gitobj.Nobody && len(work.landings) > 0 {
		p.warn("git has no user.name and user.email for the node's user, so the commits are by %s: "+
			"set those, or name the team with `agentmesh upstream --author \"NAME <EMAIL>\"`", gitobj.Nobody.Email)
	}
	return work, nil
}

func (p *pusher) target() PushTarget {
	name := p.request.Branch
	target := PushTarget{Codebase: p.codebase.Name, Branch: name, Version: p.head.Number}
	// An upstream on a file system that ignores letter case has one branch for every spelling.
	for _, guarded := range []string{p.codebase.Upstream.Branch, p.branches.Head, p.offered.Head} {
		target.Default = target.Default || strings.EqualFold(name, guarded)
	}
	for other := range p.offered.Tips {
		target.Exists = target.Exists || strings.EqualFold(name, other)
	}
	return target
}

// way is how a push will move its branch.
type way struct {
	route
	branch branch
	// anew means that the route does not start from the branch, which has commits of its own.
	anew bool
}

func (p *pusher) findWay(ctx context.Context) (w way, err error) {
	if p.offered = p.branches; p.destination.URL != p.remote.URL {
		if p.offered, err = p.repo.Branches(ctx, p.destination); err != nil {
			return w, fault.New(fault.KindOf(err), "%v. It is where git would push; `agentmesh upstream --push-url URL` names another", err)
		}
	}
	if w.branch, err = p.readBranch(ctx); err != nil {
		return w, err
	}
	if w.branch.commits > 0 {
		p.warnOfUnsigned(w.branch.tip)
		if w.anew, err = p.wantsRestart(ctx, w.branch); err != nil {
			return w, err
		}
	}
	if w.anew || w.branch.commits == 0 {
		w.route, err = p.restart(ctx, w.branch)
	} else {
		w.route, err = p.extend(ctx, w.branch)
	}
	return w, err
}

// move takes the branch along a way. If the upstream lets no branch be replaced, it changes the way to one that adds to the branch.
func (p *pusher) move(ctx context.Context, w *way) error {
	commit, err := p.follow(ctx, *w)
	if refused, _ := errors.AsType[*refusal](err); w.anew && refused != nil && refused.byRemote() {
		adding := way{branch: w.branch}
		var otherErr error
		if adding.route, otherErr = p.extend(ctx, w.branch); otherErr == nil {
			_, otherErr = p.follow(ctx, adding)
		}
		if otherErr == nil {
			*w = adding
			p.warn("the upstream refused to let %s start anew %s, so it keeps its earlier commits: delete it there, or push to another branch",
				p.request.Branch, strings.TrimPrefix(refused.status, "[remote rejected] "))
			return nil
		}
	}
	return p.explain(ctx, err, commit)
}

// follow makes a way's commits and sends them. It returns the last.
func (p *pusher) follow(ctx context.Context, w way) (commit gitobj.Hash, err error) {
	if done, err := p.isThere(w); done || err != nil {
		p.result.Commit = w.branch.tip
		return w.branch.tip, err
	}
	if commit, err = p.build(ctx, w.route); err != nil {
		return commit, err
	}
	var replaces gitobj.Hash
	if w.anew {
		replaces = w.branch.tip
	}
	if commit != w.branch.tip {
		err = p.send(ctx, commit, replaces)
	}
	p.result.Commit, p.result.Replaced = commit, w.anew && commit != w.branch.tip
	return commit, err
}

// isThere reports that starting anew would gain nothing: there is no new work, or the branch is this very squash.
func (p *pusher) isThere(w way) (bool, error) {
	if !w.anew || len(w.versions) == 0 {
		return w.anew && w.branch.last <= p.found.returned, nil
	}
	if !p.request.Squash || w.branch.commits != 1 || w.branch.last != p.head.Number {
		return false, nil
	}
	object, err := p.objects.Object(w.branch.tip)
	if err != nil {
		return false, err
	}
	has, err := gitobj.DecodeCommit(object)
	if _, isCopy := copyOf(object); err != nil || !isCopy {
		return false, err
	}
	message, err := p.joinedMessage(w.versions)
	return slices.Equal(has.Parents, []gitobj.Hash{w.start}) && strings.HasPrefix(has.Message, message) && (isSigned(object) || !p.scribe.signs), err
}
