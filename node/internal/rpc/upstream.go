package rpc

import (
	"context"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

const (
	// maxPushedIDs keeps a reply under the 4 MiB that clients take. The newest stay.
	maxPushedIDs    = 50_000
	maxConflictText = 32 << 20
)

// Push sends the codebase's landed work, from any session on it.
func (s agentService) Push(ctx context.Context, req *dkodv1.PushRequest) (*dkodv1.PushResponse, error) {
	request := upstream.PushRequest{
		Branch: req.BranchName, PullRequest: req.Mode == dkodv1.PushMode_PUSH_MODE_PR, Title: req.PrTitle, Body: req.PrBody, FromAgent: true,
	}
	attempt, err := s.Sessions.Attempt(ctx, req.SessionId)
	request.Codebase = attempt.Codebase
	switch {
	case err != nil:
		return nil, err
	case req.Mode != dkodv1.PushMode_PUSH_MODE_BRANCH && !request.PullRequest:
		return nil, fault.New(fault.Invalid, "the push has no mode: ask for a branch or a pull request")
	case req.BranchName == "":
		return nil, fault.New(fault.Invalid, "the push has no branch_name: give one such as %s", upstream.DefaultBranch)
	case request.PullRequest && strings.TrimSpace(req.PrTitle) == "":
		return nil, fault.New(fault.Invalid, "a pull request needs a pr_title")
	}
	result, err := s.pushAs(ctx, attempt, request)
	if err != nil {
		return nil, err
	}
	return &dkodv1.PushResponse{
		BranchName:   result.Branch,
		PrUrl:        clean(result.PullRequestURL),
		CommitHash:   result.Commit.String(),
		ChangesetIds: pushedIDs(result),
	}, nil
}

func pushedIDs(result upstream.PushResult) []string {
	return result.Changesets[max(0, len(result.Changesets)-maxPushedIDs):]
}

func (s codebaseService) GetUpstream(ctx context.Context, req *agentmeshv1.GetUpstreamRequest) (*agentmeshv1.Upstream, error) {
	codebase, err := s.Upstream.Current(ctx, req.Codebase)
	if err != nil {
		return nil, err
	}
	return upstreamOf(codebase, nil), nil
}

func upstreamOf(codebase *record.Codebase, warnings []string) *agentmeshv1.Upstream {
	origin := codebase.Upstream
	return &agentmeshv1.Upstream{Url: origin.GetUrl(), Branch: origin.GetBranch(), PushUrl: origin.GetPushUrl(), Author: codebase.Author, Warnings: cleanWarnings(warnings)}
}

func cleanWarnings(warnings []string) (cleaned []string) {
	for _, warning := range warnings {
		cleaned = append(cleaned, clean(warning))
	}
	return cleaned
}

func (s codebaseService) SetUpstream(ctx context.Context, req *agentmeshv1.SetUpstreamRequest) (*agentmeshv1.Upstream, error) {
	codebase, warnings, err := s.Upstream.SetUpstream(ctx, upstream.Change{
		Codebase: req.Codebase, URL: req.Url, Branch: req.Branch, PushURL: req.PushUrl, Author: req.Author, Clone: string(req.Clone),
	})
	if err != nil {
		return nil, err
	}
	return upstreamOf(codebase, warnings), nil
}

func (s codebaseService) Push(ctx context.Context, req *agentmeshv1.PushRequest) (*agentmeshv1.PushResponse, error) {
	result, err := s.pushAs(ctx, oversight.Attempt{By: callerOf(principalOf(ctx))}, upstream.PushRequest{
		Codebase: req.Codebase, Branch: req.Branch, Version: req.Version,
		PullRequest: req.PullRequest, Title: req.Title, Body: req.Body, Preview: req.Preview, Squash: req.Squash,
	})
	if err != nil {
		return nil, err
	}
	return &agentmeshv1.PushResponse{
		Branch:         result.Branch,
		Version:        state.VersionName(result.Version.Number),
		Commit:         result.Commit.String(),
		ChangesetIds:   pushedIDs(result),
		Summary:        clean(result.Summary),
		PullRequestUrl: clean(result.PullRequestURL),
		Behind:         result.Behind,
		Replaced:       result.Replaced,
		Warnings:       cleanWarnings(result.Warnings),
	}, nil
}

func (s codebaseService) Pull(ctx context.Context, req *agentmeshv1.PullRequest) (*agentmeshv1.PullResponse, error) {
	request := upstream.PullRequest{
		Codebase: req.Codebase, Identity: principalOf(ctx).Identity, Branch: req.Branch,
		AllowUnrelated: req.AllowUnrelated, Keep: upstream.Side(req.Keep), Version: req.Version,
	}
	if req.Commit != "" {
		if err := request.Commit.UnmarshalText([]byte(req.Commit)); err != nil {
			return nil, fault.New(fault.Invalid, "%.80q is not a full commit hash", req.Commit)
		}
	}
	for _, r := range req.Resolutions {
		request.Resolutions = append(request.Resolutions, upstream.Resolution{Path: string(r.Path), Content: r.Content, Deleted: r.Deleted})
	}
	result, err := s.Upstream.Pull(ctx, request)
	if err != nil {
		return nil, err
	}
	reply := &agentmeshv1.PullResponse{
		Codebase:        result.Codebase,
		Branch:          clean(result.Branch),
		Commits:         uint64(result.Commits),
		Version:         state.VersionName(result.Version),
		Files:           uint64(result.Files),
		ReturnedVersion: versionOrNone(result.Returned),
		Conflicts:       conflictedFiles(result.Conflicts),
	}
	if result.Commit != (gitobj.Hash{}) {
		reply.Commit = result.Commit.String()
	}
	return reply, nil
}

func conflictedFiles(files []upstream.ConflictedFile) (described []*agentmeshv1.PullConflictedFile) {
	room := maxConflictText
	for _, file := range files {
		d := &agentmeshv1.PullConflictedFile{Path: []byte(file.Path)}
		if len(file.Text) <= room {
			d.Text, room = file.Text, room-len(file.Text)
		}
		for _, c := range file.Conflicts {
			d.Conflicts = append(d.Conflicts, &agentmeshv1.PullConflict{
				Symbol: clean(c.Symbol), Reason: text(c.Reason, maxMessageText), Agent: clean(c.Agent), Version: versionOrNone(c.Version),
			})
		}
		described = append(described, d)
	}
	return described
}

func versionOrNone(number uint64) string {
	if number == 0 {
		return ""
	}
	return state.VersionName(number)
}
