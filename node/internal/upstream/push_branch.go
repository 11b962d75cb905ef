package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
)

// ownBranches start the names of branches that are the mesh's, even after a reviewer has added to them.
const ownBranches = "agentmesh/"

// branch is what a push finds on the branch that it is to move, beyond the upstream's own branch.
// All of it is read from the commits, so any node can go on from any other's push.
type branch struct {
	// tip is zero if there is no such branch.
	tip     gitobj.Hash
	commits int
	// last is the latest version that it has, as it is or as a copy, or 0.
	last uint64
	// stale means that it has work which the upstream has taken in other commits.
	stale bool
	// foreign are people's commits. The mesh has them all, or the push is refused.
	foreign []gitobj.Hash
}

func errPullFirst(format string, args ...any) error {
	return &fault.Error{Kind: fault.Precondition, Message: fmt.Sprintf(format, args...), Details: map[string]string{"agentmesh-push": "branch_moved"}}
}

func (p *pusher) errBranchMoved() error {
	pull := "agentmesh pull --branch " + p.request.Branch
	return errPullFirst("the upstream's branch %s has commits that %s lacks, and a push never forces those away: bring them in with `%s`, "+
		"delete the branch if it is merged, or push to another", p.request.Branch, state.VersionName(p.head.Number), pull)
}

// onBase reports a push to the very branch that the codebase follows.
func (p *pusher) onBase() bool {
	return p.request.Branch == p.codebase.Upstream.Branch && p.offered.Tips[p.request.Branch] == p.tip
}

func (p *pusher) readBranch(ctx context.Context) (b branch, err error) {
	if b.tip, err = p.fetch(ctx, p.destination, p.offered, p.request.Branch); err != nil || b.tip == (gitobj.Hash{}) {
		return b, err
	}
	if !p.onBase() {
		if err := p.refuseOldHistory(b.tip); err != nil {
			return b, err
		}
	}
	beyond, err := p.revisions(ctx, b.tip, p.tip)
	if err != nil {
		return b, err
	}
	b.commits = len(beyond)
	pending := map[string]bool{}
	for _, version := range p.found.pending {
		pending[trailerOf(version)] = true
	}
	for _, commit := range beyond {
		version, err := p.versionOf(commit)
		if err != nil {
			return b, err
		}
		if version == nil || version.Number == 1 {
			b.foreign = append(b.foreign, commit)
			continue
		}
		object, err := p.objects.Object(commit)
		if err != nil {
			return b, err
		}
		b.last, b.stale = max(b.last, version.Number), b.stale || !pending[firstTrailer(object)]
	}
	return b, p.refuseUnknown(ctx, b.tip)
}

// firstTrailer is the Changeset trailer of the earliest version in one of our commits.
func firstTrailer(commit gitobj.Object) string {
	trailers := commit.Data[bytes.LastIndex(commit.Data, []byte("\n\n"))+1:]
	return string(changesetTrailer.Find(trailers))
}

// refuseUnknown stops at a commit of the branch that the push would lose, or has not seen.
func (p *pusher) refuseUnknown(ctx context.Context, tip gitobj.Hash) error {
	except := []gitobj.Hash{gitobj.HashFrom(p.head.Commit)}
	if !p.onBase() || p.request.Squash {
		except = append(except, p.tip)
	}
	unknown, err := p.revisions(ctx, tip, except...)
	if err != nil {
		return err
	}
	for _, commit := range unknown {
		if err := p.refuseOldHistory(commit); err != nil {
			return err
		}
		original, err := p.originalOf(commit)
		if err != nil {
			return err
		}
		if original == nil || original.Number > p.head.Number {
			return p.errBranchMoved()
		}
	}
	return nil
}

// refuseOldHistory stops at a commit that was a version's until a purge, or is a copy of one.
func (p *pusher) refuseOldHistory(commit gitobj.Hash) error {
	if p.config.Store.Purges(p.codebase.Name) == 0 {
		return nil
	}
	object, err := p.objects.Object(commit)
	if err != nil {
		return err
	}
	if original, isCopy := copyOf(object); isCopy {
		commit = original
	}
	version, err := p.lookupVersion(commit)
	if err != nil || version == nil || gitobj.HashFrom(version.Commit) == commit {
		return err
	}
	if p.onBase() {
		return fault.New(fault.Precondition, "the upstream's %s still has the history from before a purge: remove the same paths there, and pull", p.request.Branch)
	}
	return fault.New(fault.Precondition, "the upstream's branch %s still has the history from before a purge: delete that branch there, and push again", p.request.Branch)
}

// lookupVersion returns nil for a commit that never was a version's.
func (l *link) lookupVersion(commit gitobj.Hash) (*record.Version, error) {
	version, err := l.config.Store.FindVersion(l.codebase.Name, commit.String())
	if fault.KindOf(err) == fault.NotFound {
		return nil, nil
	}
	return version, err
}

// originalOf returns the version that a commit is a copy of, or nil.
func (l *link) originalOf(commit gitobj.Hash) (*record.Version, error) {
	object, err := l.objects.Object(commit)
	if original, isCopy := copyOf(object); isCopy {
		return l.lookupVersion(original)
	}
	return nil, err
}

// versionOf returns the version that a commit is, or is a copy of, or nil.
func (l *link) versionOf(commit gitobj.Hash) (*record.Version, error) {
	if version, err := l.lookupVersion(commit); version != nil || err != nil {
		return version, err
	}
	return l.originalOf(commit)
}

// wantsRestart reports that a branch with commits of its own should start anew, and may.
func (p *pusher) wantsRestart(ctx context.Context, b branch) (bool, error) {
	switch {
	case !b.stale && !p.request.Squash, p.target().Default:
		return false, nil
	case len(b.foreign) == 0:
		return true, nil
	case !strings.HasPrefix(p.request.Branch, ownBranches):
		return false, nil
	case p.request.Squash:
		return true, nil
	}
	return p.tookForeign(ctx, b)
}

// tookForeign reports that the upstream has what people added to a branch: with a version that pulled it, or with the whole branch.
func (p *pusher) tookForeign(ctx context.Context, b branch) (bool, error) {
	if p.found.returned == 0 {
		return false, nil
	}
	returned, err := p.config.Store.Version(p.codebase.Name, p.found.returned)
	if err != nil {
		return false, err
	}
	later, err := p.revisions(ctx, b.tip, p.tip, gitobj.HashFrom(returned.Commit))
	untaken := setOf(later)
	if err != nil || !slices.ContainsFunc(b.foreign, func(commit gitobj.Hash) bool { return untaken[commit] }) {
		return err == nil, err
	}
	bases, err := p.mergeBases(ctx, b.tip, p.found.footing)
	if err != nil || len(bases) != 1 {
		return false, err
	}
	base, baseErr := p.objects.treeOf(bases[0])
	offered, offeredErr := p.objects.treeOf(b.tip)
	upstream, upstreamErr := p.objects.treeOf(p.found.footing)
	if err := errors.Join(baseErr, offeredErr, upstreamErr); err != nil {
		return false, err
	}
	return (&homecoming{base: base}).holds(upstream, offered)
}
