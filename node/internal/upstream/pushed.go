package upstream

import (
	"context"
	"fmt"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/landing"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// NetChange is what a client's commits add to the codebase, as an edit of one version.
type NetChange struct {
	// Version is the first that holds all which the commits build on. While
	// they stay the same so does it, and with it a submission and its approval.
	Version uint64
	// Plan is the edit. It has no changes if there is nothing to land.
	rebase.Plan
	// Pushed and Commits are those that have not landed, oldest first.
	Pushed  landing.Pushed
	Commits []Commit
}

// Commit is what a person wrote into a pushed commit.
type Commit struct {
	Name, Email, Time, Message string
	Merge                      bool
}

// NetChange works out what the history of tip holds that has never landed.
func (q *Quarantine) NetChange(ctx context.Context, tip gitobj.Hash) (NetChange, error) {
	version, err := q.service.config.Store.ClusterVersion()
	if err != nil {
		return NetChange{}, err
	}
	if version < landing.PushedVersion {
		return NetChange{}, fault.New(fault.Precondition, "a git push needs cluster version %d, and the cluster is at %d: upgrade and start the members that `agentmesh doctor` names", landing.PushedVersion, version)
	}
	if infos, err := q.repo.Describe(ctx, []gitobj.Hash{tip}); err != nil || infos[0].Type != gitobj.CommitObject {
		return NetChange{}, fault.New(fault.Invalid, "%s is not a commit that was sent: push a commit, as in `git push REMOTE HEAD:refs/for/main`", tip)
	}
	history, err := q.readHistory(ctx, tip)
	if err != nil {
		return NetChange{}, err
	}
	change := NetChange{Version: history.version(), Pushed: landing.Pushed{Commits: history.unlanded, CheckedTo: q.codebase.Version}}
	switch count := len(history.unlanded); {
	case count == 0:
		return change, nil
	case count > landing.MaxPushedCommits:
		return change, fault.New(fault.Limit, "these are %d new commits, and a push may have %d: push an earlier one first, or squash them", count, landing.MaxPushedCommits)
	}
	change.Plan, err = q.plan(ctx, tip, history)
	if err != nil {
		return change, err
	}
	change.Commits, err = q.readCommits(ctx, history.unlanded)
	return change, err
}

func (q *Quarantine) plan(ctx context.Context, tip gitobj.Hash, history pushedHistory) (rebase.Plan, error) {
	trees, err := q.newTreeReader(ctx, tip, history.version())
	if err != nil {
		return rebase.Plan{}, err
	}
	base, err := trees.join(ctx, history.bases)
	if err != nil {
		return rebase.Plan{}, err
	}
	ours, err := trees.read(ctx, tip)
	if err != nil {
		return rebase.Plan{}, err
	}
	plan, err := rebase.NewPlan(q.service.config.Indexes, q.codebase.Name, base, ours, trees.stored, q.service.config.Queue.MergeRules(q.codebase.Name, trees.stored).Until(ctx))
	if err != nil {
		return plan, err
	}
	for _, c := range plan.Changes {
		if c.After.Mode == gitobj.ModeSubmodule {
			return plan, fault.New(fault.Invalid, "%.200q adds or moves a submodule, which a push to a node cannot carry: "+
				"take that out of these commits, push it to the upstream, and have an operator run `agentmesh pull`", c.Path)
		}
	}
	return plan, nil
}

func (q *Quarantine) readCommits(ctx context.Context, hashes []gitobj.Hash) ([]Commit, error) {
	output, err := q.list(ctx, git.Lines("", hashes, ""),
		"log", "--stdin", "--no-walk=unsorted", "--no-show-signature", "--encoding=UTF-8", "-z", "--format=%an%n%ae%n%at%n%P%n%B")
	if err != nil {
		return nil, err
	}
	var commits []Commit
	for _, text := range git.Split(output, 0) {
		fields := strings.SplitN(text, "\n", 5)
		if len(fields) != 5 {
			return nil, fmt.Errorf("git log printed %.200q", text)
		}
		commits = append(commits, Commit{Name: fields[0], Email: fields[1], Time: fields[2], Merge: strings.Contains(fields[3], " "), Message: strings.TrimSpace(fields[4])})
	}
	return commits, nil
}
