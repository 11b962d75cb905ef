package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gates"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/landing"
	"github.com/agentmesh/agentmesh/node/internal/policy"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/upstream/internal/git"
)

// pullChangeset is the id, the owner and the agent of every pull. As submissions
// of one changeset, pulls from several nodes land one at a time, and each once.
const pullChangeset = "upstream"

const (
	maxPullAttempts = 3
	// maxSymbolBytes leaves room in a Raft entry.
	maxSymbolBytes = 16 << 10
)

// errOvertaken means that the head moved under a pull, which must merge again.
var errOvertaken = fault.New(fault.Unavailable, "other changes kept landing on what the pull changes: pull again")

// PullRequest asks for the upstream's new commits to be merged into the head.
type PullRequest struct {
	Codebase, Identity string
	// Branch defaults to the upstream's own.
	Branch string
	// AllowUnrelated merges a branch that shares no history with the mesh.
	AllowUnrelated bool

	// Keep settles the conflicts that Resolutions do not.
	Keep        Side
	Resolutions []Resolution
	// Version and Commit are those of the result whose conflicts Resolutions
	// settle. What landed since then is merged with them, not overwritten.
	Version string
	Commit  gitobj.Hash
}

// PullResult is the outcome of a pull. With Conflicts, nothing has changed.
type PullResult struct {
	Codebase, Branch string
	// Commit is the upstream's tip, and Commits how many it added.
	Commit  gitobj.Hash
	Commits int
	// Version is the one that the pull made, or else the one that it looked at.
	Version uint64
	Files   int
	// Returned is the last version whose work came back with this pull, or 0.
	Returned  uint64
	Conflicts []ConflictedFile
}

// Pull merges the upstream's commits through the landing queue and its gates.
// The new version's commit has the upstream's tip as its second parent.
func (s *Service) Pull(ctx context.Context, request PullRequest) (result PullResult, err error) {
	if request.Keep != "" && request.Keep != Mesh && request.Keep != Upstream {
		return result, fault.New(fault.Invalid, "%.50q is not a side to keep: say %s or %s", request.Keep, Mesh, Upstream)
	}
	if len(request.Resolutions) > 0 && (request.Version == "" || request.Commit == gitobj.Hash{}) {
		return result, fault.New(fault.Invalid, "resolved files need the version and the commit of the pull that reported their conflicts")
	}
	if err := checkResolutions(request.Resolutions); err != nil {
		return result, err
	}
	codebase, err := s.Current(ctx, request.Codebase)
	if err != nil {
		return result, err
	}
	for range maxPullAttempts {
		err = s.config.Store.DespiteErasures(codebase.Name, func() (err error) {
			result, err = s.pullOnce(ctx, request)
			return err
		})
		if !errors.Is(err, errOvertaken) {
			return result, err
		}
		if request.Version != "" {
			return result, errOutdated
		}
	}
	return result, err
}

var errOutdated = fault.New(fault.Precondition, "the mesh or the upstream has changed too much since these conflicts were saved: "+
	"save them again into a new folder, and carry your edits over")

func (s *Service) pullOnce(ctx context.Context, request PullRequest) (result PullResult, err error) {
	codebase, err := s.Current(ctx, request.Codebase)
	if err != nil {
		return result, err
	}
	p := puller{request: request}
	if p.previous, err = s.awaitPreviousPull(ctx, codebase.Name); err != nil {
		return result, err
	}
	// The head is read second, so that it has all that the previous pull landed.
	if codebase, err = s.config.Store.Codebase(codebase.Name); err != nil {
		return result, err
	}
	err = s.withLink(ctx, codebase, func(l *link) error {
		p.link, p.transfer = l, s.newTransfer(codebase.Name, nil)
		return p.run(ctx)
	})
	return p.result, err
}

// awaitPreviousPull lets a pull that is under way finish. Replacing it would
// start its gates again, and pulls at a short interval would never land.
func (s *Service) awaitPreviousPull(ctx context.Context, codebase string) (*record.Changeset, error) {
	previous, err := s.config.Store.Changeset(codebase, pullChangeset)
	if err != nil || previous.GetState() != state.Submitted && previous.GetState() != state.Approved {
		return previous, err
	}
	// A refusal is for whoever asked for that pull.
	if _, err := s.enqueue(ctx, codebase, previous.Submission, nil); err != nil && fault.KindOf(err) == fault.Internal {
		return nil, err
	}
	return s.config.Store.Changeset(codebase, pullChangeset)
}

// enqueue has the queue run a submitted pull's gates and land it. It may be repeated.
func (s *Service) enqueue(ctx context.Context, codebase string, submission uint64, combined []rebase.Place) (landing.Outcome, error) {
	approve := &record.Approve{ChangesetId: pullChangeset, Submission: submission}
	err := s.config.Log.Do(ctx, &record.Command{Codebase: codebase, Action: &record.Command_Approve{Approve: approve}})
	// If it has landed or failed already, the queue says so.
	if err != nil && !state.Refused(err, record.Refusal_REFUSAL_STALE) {
		return landing.Outcome{}, err
	}
	return s.config.Queue.Merge(ctx, landing.Request{
		Codebase: codebase, Changeset: pullChangeset, Submission: submission, Combined: combined,
	})
}

// puller is one attempt at a pull.
type puller struct {
	*link
	transfer
	request PullRequest
	// previous is the last pull's changeset, or nil.
	previous *record.Changeset
	result   PullResult
}

func (p *puller) run(ctx context.Context) error {
	head, err := p.version(p.request.Version)
	if err != nil {
		return err
	}
	if head.Number < p.previous.GetLandedVersion() {
		return errOvertaken
	}
	p.result = PullResult{Codebase: p.codebase.Name, Branch: cmp.Or(p.request.Branch, p.codebase.Upstream.Branch), Version: head.Number}
	tip, err := p.findTip(ctx)
	if err != nil || tip == (gitobj.Hash{}) {
		return err
	}
	p.result.Commit = tip
	div, err := p.compare(ctx, head, tip)
	if err != nil || slices.Contains(div.bases, tip) {
		return err
	}
	if err := p.checkRelated(div); err != nil {
		return err
	}

	arrived, err := p.listArrivals(ctx, gitobj.HashFrom(head.Commit), tip)
	if err != nil {
		return err
	}
	stored, cuts, err := p.storeArrivals(ctx, p.transfer, arrived, gitobj.HashFrom(head.Commit))
	if err != nil {
		return err
	}
	found, err := p.findBase(ctx, div, tip, arrived, arrived.mainLine(stored, div.bases))
	if err != nil {
		return err
	}
	returned := found.returned
	plan, err := p.merge(found.base, p.tree(head.Tree), tip)
	if err != nil {
		return err
	}
	if !plan.Clean() {
		p.result.Conflicts, err = p.describeConflicts(plan, returned, head.Number)
		return err
	}
	p.result.Commits = len(stored)
	if known, err := p.returnedBefore(); err != nil {
		return err
	} else if returned > known {
		p.result.Returned = returned
	}
	return p.land(ctx, head, plan.Result, &record.Pull{Commit: tip[:], Returned: returned, Shallow: cuts})
}

// source is the repository that has the branch. Any branch but the upstream's own is looked for first where pushes
// go, since that is where a reviewer adds to it.
func (p *puller) source(ctx context.Context) (git.Remote, git.Branches, error) {
	if p.result.Branch == p.codebase.Upstream.Branch || p.destination.URL == p.remote.URL {
		return p.remote, p.branches, nil
	}
	offered, err := p.repo.Branches(ctx, p.destination)
	_, inFork := offered.Tips[p.result.Branch]
	if _, inParent := p.branches.Tips[p.result.Branch]; inFork || err != nil && !inParent {
		return p.destination, offered, err
	}
	return p.remote, p.branches, nil
}

// findTip fetches the branch. It returns the zero hash if the upstream is empty.
func (p *puller) findTip(ctx context.Context) (gitobj.Hash, error) {
	remote, offered, err := p.source(ctx)
	if err != nil {
		return gitobj.Hash{}, err
	}
	tip, err := p.fetch(ctx, remote, offered, p.result.Branch)
	switch {
	case err != nil, len(offered.Tips) == 0:
		return tip, err
	case tip == gitobj.Hash{}:
		return tip, fault.New(fault.NotFound, "the upstream has no branch %.200q: name another with --branch, or for good with `agentmesh upstream --branch`", p.result.Branch)
	case p.request.Commit == gitobj.Hash{}:
		return tip, nil
	}
	if _, err := p.repo.Run(ctx, "merge-base", "--is-ancestor", p.request.Commit.String(), tip.String()); git.Exited(err, 1) || git.Exited(err, 128) {
		return tip, errOutdated
	} else if err != nil {
		return tip, err
	}
	return p.request.Commit, nil
}

// checkRelated lets the first commits of an upstream that was empty come in.
func (p *puller) checkRelated(div divergence) error {
	if len(div.bases) > 0 || p.request.AllowUnrelated {
		return nil
	}
	first, err := p.config.Store.VersionTree(p.codebase.Name, 1)
	if err != nil || first.Hash() == p.empty.Hash() && p.previous.GetLandedVersion() == 0 {
		return err
	}
	if p.config.Store.Purges(p.codebase.Name) > 0 {
		return fault.New(fault.Precondition, "the upstream's %s shares no history with %s since a purge. Remove the same paths from the upstream's history, "+
			"as with `git filter-repo`, then pull with --allow-unrelated", p.result.Branch, p.codebase.Name)
	}
	return fault.New(fault.Precondition, "the upstream's %s shares no history with %s: it is another repository, or was rewritten. "+
		"With --allow-unrelated, the files of both are kept, and those that differ are conflicts", p.result.Branch, p.codebase.Name)
}

func (p *puller) merge(base, head gitobj.Tree, tip gitobj.Hash) (rebase.Plan, error) {
	theirs, err := p.treeOf(tip)
	if err != nil {
		return rebase.Plan{}, err
	}
	plan, err := rebase.NewPlan(p.config.Indexes, p.codebase.Name, base, head, theirs, p.config.Queue.MergeRules(p.codebase.Name, head))
	if err != nil {
		return plan, err
	}
	undecided, decided := plan.Tree, len(p.request.Resolutions) > 0 || len(plan.Conflicted) > 0
	if err = settle(&plan, p.request.Keep, p.request.Resolutions); err == nil && decided && len(plan.Conflicted) == 0 {
		plan.Clashes, err = p.remainingClashes(plan, undecided, base, head, theirs)
	}
	return plan, err
}

// returnedBefore is the last version that an earlier pull found upstream. The
// import came from there.
func (p *puller) returnedBefore() (uint64, error) {
	if p.previous.GetLandedVersion() == 0 {
		return 1, nil
	}
	version, err := p.config.Store.Version(p.codebase.Name, p.previous.LandedVersion)
	return max(1, version.GetPull().GetReturned()), err
}

// land submits the merged tree as a change to head, and waits for the queue.
func (p *puller) land(ctx context.Context, head *record.Version, merged rebase.Result, pull *record.Pull) error {
	submit, err := p.submission(ctx, head, merged.Tree, pull)
	if err != nil {
		return err
	}
	name, number := p.codebase.Name, submit.Changeset.Submission
	err = p.upload.Do(ctx, &record.Command{Action: &record.Command_Submit{Submit: submit}})
	var outcome landing.Outcome
	if err == nil {
		outcome, err = p.enqueue(ctx, name, number, merged.Combined)
	}
	switch {
	case err != nil:
		return p.explainRefusal(err, number)
	case outcome.Conflict:
		return errOvertaken
	}
	p.result.Version = outcome.Version
	return nil
}

func (p *puller) submission(ctx context.Context, head *record.Version, merged gitobj.Tree, pull *record.Pull) (*record.Submit, error) {
	before, tree := p.tree(head.Tree), merged.Hash()
	changes, err := before.Diff(merged)
	if err != nil {
		return nil, err
	}
	p.result.Files = len(changes)
	if err := p.upload.AddTree(ctx, before, merged); err != nil {
		return nil, err
	}
	changeset := &record.Changeset{
		Id:            pullChangeset,
		Submission:    p.previous.GetSubmission() + 1,
		LandedVersion: p.previous.GetLandedVersion(),
		Owner:         []byte(pullChangeset),
		Identity:      p.request.Identity,
		Agent:         pullChangeset,
		Intent:        fmt.Sprintf("Merge the upstream's %s at %.12s", oneLine(p.result.Branch), p.result.Commit),
		BaseVersion:   head.Number,
		OriginVersion: head.Number,
		Tree:          tree[:],
		Pull:          pull,
	}
	changeset.Symbols, err = symbolRecords(before, merged, changes)
	if err != nil {
		return nil, err
	}
	return &record.Submit{Changeset: changeset, Edits: state.EditRecords(changes)}, p.upload.Flush(ctx)
}

// symbolRecords lets a later conflict name the upstream as the other side.
func symbolRecords(from, to gitobj.Tree, changes []gitobj.Change) (records []*record.SymbolChange, err error) {
	const overhead = 32
	size := 0
	for _, change := range changes {
		symbols, err := symbolChanges(from, to, change)
		if err != nil {
			return nil, err
		}
		for _, s := range symbols {
			if size += len(change.Path) + len(s.QualifiedName) + overhead; size > maxSymbolBytes {
				return records, nil
			}
			records = append(records, &record.SymbolChange{Path: []byte(change.Path), Name: oneLine(s.QualifiedName), Kind: string(s.Kind), Change: string(s.Change)})
		}
	}
	return records, nil
}

// explainRefusal puts the queue's refusal, which is worded for an agent's
// session, in terms of a pull.
func (p *puller) explainRefusal(refusal error, submission uint64) error {
	changeset, err := p.config.Store.Changeset(p.codebase.Name, pullChangeset)
	switch {
	case err != nil:
		return refusal
	case state.Refused(refusal, record.Refusal_REFUSAL_STALE), changeset.GetSubmission() > submission:
		return errOvertaken
	case changeset.GetSubmission() == submission && changeset.State == state.Rejected:
		return fault.Coded(fault.Precondition, policy.ValidationFailed, "the upstream's commits were not merged, because %sLand a fix in the mesh or upstream, and pull again",
			gates.DescribeFailure(changeset.Evidence))
	}
	return refusal
}
