package upstream

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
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
	// Changesets are those whose work the upstream's branch lacks, oldest first.
	Changesets []string
	// Summary is Markdown.
	Summary        string
	PullRequestURL string
	// Behind means that the upstream's branch has commits to pull.
	Behind bool
}

// Push moves a branch of the upstream to a version. It never forces.
func (s *Service) Push(ctx context.Context, request PushRequest) (result PushResult, err error) {
	request.Branch, request.Title = cmp.Or(request.Branch, DefaultBranch), oneLine(request.Title)
	if utf8.RuneCountInString(request.Title) > forge.MaxTitle || utf8.RuneCountInString(request.Body) > maxProposalText {
		return result, fault.New(fault.Limit, "a pull request's title may have %d characters and its text %d: shorten them", forge.MaxTitle, maxProposalText)
	}
	codebase, err := s.Current(ctx, request.Codebase)
	if err != nil {
		return result, err
	}
	if err := checkBranchName(ctx, git.Repo{Dir: "/"}, request.Branch); err != nil {
		return result, err
	}
	err = s.withLink(ctx, codebase, func(l *link) error {
		result, err = l.push(ctx, request)
		return err
	})
	return result, err
}

func (l *link) push(ctx context.Context, request PushRequest) (result PushResult, err error) {
	base := l.codebase.Upstream.Branch
	result.Branch = request.Branch
	if result.Version, err = l.version(request.Version); err != nil {
		return result, err
	}
	tip, err := l.fetch(ctx, base)
	if err != nil {
		return result, err
	}
	st, err := l.compare(ctx, result.Version, tip)
	if err != nil {
		return result, err
	}
	result.Behind = tip != gitobj.Hash{} && !slices.Contains(st.bases, tip)
	work, err := l.gather(ctx, result.Version, st)
	if err != nil {
		return result, err
	}
	for _, version := range work.landings {
		result.Changesets = append(result.Changesets, version.ChangesetId)
	}
	result.Summary = work.markdown()
	if request.Preview {
		return result, nil
	}
	if !request.PullRequest {
		return result, l.sendIfAllowed(ctx, result.Version, request)
	}

	// All that could stand in a pull request's way is checked before the branch moves.
	switch {
	case request.Branch == base:
		return result, fault.New(fault.Invalid, "a pull request needs a branch other than %s, which it asks to be merged into", base)
	case len(st.bases) == 0:
		return result, fault.New(fault.Precondition, "the upstream has no branch %s that shares history with %s: pull it, or create it with `agentmesh push --branch %[1]s`",
			base, l.codebase.Name)
	case len(work.changes) == 0:
		return result, fault.New(fault.Precondition, "there is nothing to propose: the upstream's %s has all of %s", base, state.VersionName(result.Version.Number))
	}
	client, err := l.forgeClient(ctx)
	if err != nil {
		return result, err
	}
	if err := l.sendIfAllowed(ctx, result.Version, request); err != nil {
		return result, err
	}
	result.PullRequestURL, err = client.Publish(ctx, forge.Proposal{
		Head: request.Branch, Base: base, Title: request.Title, DefaultTitle: work.title(), Text: request.Body, Summary: result.Summary,
	})
	if err != nil && ctx.Err() == nil {
		err = fault.New(fault.KindOf(err), "the branch %s is pushed, but its pull request is not up to date: %v", request.Branch, err)
	}
	return result, err
}

func (l *link) forgeClient(ctx context.Context) (*forge.Client, error) {
	repo, ok := forge.Locate(l.remote.URL)
	if !ok {
		return nil, fault.New(fault.Precondition, "the upstream %s is not a repository on GitHub or GitHub Enterprise: push a branch instead of a pull request", l.remote)
	}
	token := repo.Token(l.getenv)
	if token == "" {
		token = l.repo.StoredPassword(ctx, repo.Site.JoinPath(repo.Owner, repo.Name+".git").String())
	}
	if token == "" {
		return nil, fault.New(fault.Precondition, "this node has no token for a pull request on %s: %s", repo.Site.Host, repo.TokenAdvice())
	}
	return forge.NewClient(repo, token)
}

func (l *link) sendIfAllowed(ctx context.Context, version *record.Version, request PushRequest) error {
	branch := request.Branch
	target := PushTarget{Codebase: l.codebase.Name, Branch: branch, Version: version.Number}
	// An upstream on a file system that ignores letter case has one branch for every spelling.
	target.Default = strings.EqualFold(branch, l.codebase.Upstream.Branch) || strings.EqualFold(branch, l.branches.Head)
	for name := range l.branches.Tips {
		target.Exists = target.Exists || strings.EqualFold(name, branch)
	}
	if request.Allow != nil {
		if err := request.Allow(target); err != nil {
			return err
		}
	}
	return l.send(ctx, version, branch)
}

// wasRewritten reports a commit that was a version's until a purge.
func (l *link) wasRewritten(commit gitobj.Hash) bool {
	version, err := l.config.Store.FindVersion(l.codebase.Name, commit.String())
	return err == nil && gitobj.HashFrom(version.Commit) != commit
}

// send moves a branch forward, and explains the upstream's refusal.
func (l *link) send(ctx context.Context, version *record.Version, branch string) error {
	commit := gitobj.HashFrom(version.Commit)
	if l.branches.Tips[branch] == commit {
		return nil
	}
	var statuses strings.Builder
	// Objects go as the mirror holds them. A search for more deltas, and the
	// upstream's work to complete a thin pack, take longer than all the rest.
	_, err := l.repo.Reaching(l.remote).With("-c", "pack.window=0").Stream(ctx, nil, &statuses,
		"push", "--porcelain", "--no-thin", "--no-follow-tags", "--recurse-submodules=no", "--", l.remote.URL, fmt.Sprintf("%s:refs/heads/%s", commit, branch))
	if err == nil {
		return nil
	}
	_, reason, refused := strings.Cut(statuses.String(), ":refs/heads/"+branch+"\t")
	reason, _, _ = strings.Cut(reason, "\n")
	switch {
	case !refused:
		return l.remote.Failure(err)
	case strings.HasPrefix(reason, "[rejected]") && l.wasRewritten(l.branches.Tips[branch]):
		return fault.New(fault.Precondition, "the upstream's branch %s still has the history from before a purge, and a push never forces: delete that branch there, and push again", branch)
	case strings.HasPrefix(reason, "[rejected]"):
		message := fmt.Sprintf("the upstream's branch %s has commits that %s lacks, and a push never forces: "+
			"bring them in with `agentmesh pull --branch %[1]s`, or push to another branch", branch, state.VersionName(version.Number))
		return &fault.Error{Kind: fault.Precondition, Message: message, Details: map[string]string{"agentmesh-push": "branch_moved"}}
	case strings.Contains(reason, "shallow update not allowed"):
		return fault.New(fault.Precondition, "the upstream lacks the history before the import, and so does the mesh: push the original repository's branch to it first")
	}
	return fault.New(fault.Precondition, "the upstream refused the branch %s %s\n%v", branch, strings.TrimPrefix(reason, "[remote rejected] "), err)
}
