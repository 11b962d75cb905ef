package workdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/client"
)

// findBase asks git which version the files are an edit of, and not the folder's state:
// after a checkout of an older version, what has landed since is not the agent's to undo.
func (f *Folder) findBase(ctx context.Context, s *client.Session, snap *snapshot) (err error) {
	newest := f.state.Commit
	if snap.head == newest {
		snap.base = newest
		return nil
	}
	if err := f.refuseOldHistory(ctx); err != nil {
		return err
	}
	if s != nil {
		if newest, err = f.catchUp(ctx, s, ""); err != nil {
			return err
		}
	}
	if snap.base, err = f.git.run(ctx, "merge-base", snap.head, newest); err != nil {
		return errors.Join(fmt.Errorf("HEAD does not descend from the codebase: `git reset %s` puts it back, and keeps your files", f.state.Commit), ctx.Err())
	}
	f.followRewrite(ctx, snap, newest)
	if snap.local, err = f.localCommits(ctx, snap.head, snap.base); err != nil {
		return err
	}
	// A version has another hash than the commits that it was made of, so git cannot tell that they have landed.
	if i := slices.IndexFunc(snap.local, func(commit string) bool { return slices.Contains(f.state.LandedCommits, commit) }); i >= 0 {
		snap.obstacle = cmp.Or(snap.obstacle, error(&Refused{fmt.Sprintf("HEAD holds the commit %.12s, which has landed already and would land again. "+
			"Move what follows it onto the codebase: `git rebase --autostash --onto %.12s %.12[1]s`", snap.local[i], f.state.Commit)}))
	}
	return nil
}

// localCommits lists them newest first.
func (f *Folder) localCommits(ctx context.Context, head, base string) ([]string, error) {
	out, err := f.git.run(ctx, "rev-list", "--topo-order", "--ignore-missing", head, "^"+base, "--")
	return strings.Fields(out), err
}

// followRewrite deals with a branch that once held a later version than it does now. Its files may still hold that
// version's changes, and lack one on purpose. After an amend they certainly do. After a reset only the agent knows.
func (f *Folder) followRewrite(ctx context.Context, snap *snapshot, newest string) {
	all, beforeCommits := f.earlierHeads(ctx)
	highest := func(commits ...string) string {
		version, err := f.git.run(ctx, slices.Concat([]string{"merge-base", newest, snap.base}, commits)...)
		if err != nil {
			return snap.base
		}
		return version
	}
	held := highest(all...)
	switch {
	case held == snap.base:
	case beforeCommits != "" && highest(beforeCommits) == held:
		snap.base = held
	default:
		snap.obstacle = cmp.Or(snap.obstacle, error(&Refused{fmt.Sprintf("HEAD was moved back behind the commit %.12s, which has landed and cannot be rewritten. "+
			"To land your files as they are, taking back what they lack of it, run `git reset --soft %.12[1]s`. "+
			"To keep it, and put your edits on top, run `git rebase --autostash %.12[1]s`", held)}))
	}
}

// earlierHeads reads from git's log where the current branch has been, and where it was before its latest run of commits.
// A detached HEAD counts from its checkout.
func (f *Folder) earlierHeads(ctx context.Context) (all []string, beforeCommits string) {
	log, _ := f.git.run(ctx, "log", "--walk-reflogs", "--no-show-signature", "--max-count=200", "--format=%H %gs", cmp.Or(f.branch(ctx), "HEAD"), "--") // a user may keep none
	for line := range strings.Lines(log) {
		commit, cause, _ := strings.Cut(line, " ")
		all = append(all, commit)
		if beforeCommits == "" && !strings.HasPrefix(cause, "commit") {
			beforeCommits = commit
		}
		if strings.HasPrefix(cause, "checkout:") {
			break
		}
	}
	return all, beforeCommits
}

// noteCommits records what becomes of the local commits when HEAD moves away from them.
func (f *Folder) noteCommits(ctx context.Context, next *state, snap *snapshot, at *standing) error {
	const remembered = 1000
	folded := slices.Clone(snap.local)
	if at.landed == nil {
		next.FoldedCommits = slices.Concat(next.FoldedCommits, folded)
		return nil
	}
	landed := slices.Concat(next.LandedCommits, next.FoldedCommits)
	for _, one := range f.state.Sent {
		if one.Tree == at.landed.Tree && one.Head != snap.base {
			sent, err := f.localCommits(ctx, one.Head, at.commit)
			if err != nil {
				return err
			}
			landed = append(landed, sent...)
		}
	}
	next.LandedCommits = landed[max(0, len(landed)-remembered):]
	next.FoldedCommits = slices.DeleteFunc(folded, func(commit string) bool { return slices.Contains(landed, commit) })
	return nil
}
