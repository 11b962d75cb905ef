package workdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/client"
)

// commitNow returns what a version's commit is after any purges, and fetches nothing.
func (f *Folder) commitNow(ctx context.Context, s *client.Session, commit string) (string, error) {
	return f.fetch(ctx, s, commit, commit)
}

// followPurge moves the folder to the same version of the new history, if an operator has rewritten
// that. Its edits stay, and local commits become plain edits, as in any update. It can be repeated.
func (f *Folder) followPurge(ctx context.Context, s *client.Session) error {
	old := f.state.Commit
	now, err := f.commitNow(ctx, s, old)
	if err != nil || now == old {
		return err
	}
	if err := f.requireGitAtRest(); err != nil {
		return err
	}
	if _, err := f.fetch(ctx, s, f.linkMirror(ctx, s), now); err != nil {
		return err
	}
	lost, err := f.git.run(ctx, "rev-list", "--first-parent", "--reverse", old, "^"+now, "--")
	if err != nil {
		return err
	}
	firstLost, _, _ := strings.Cut(lost, "\n")
	next, oldHead := f.state, f.head(ctx)
	if f.descendsFrom(ctx, firstLost) {
		if err := f.moveToNewHistory(ctx, s, &next); err != nil {
			return err
		}
	}
	if _, err := f.git.run(ctx, "update-ref", baseRef, now); err != nil {
		return err
	}
	next.Commit, next.PurgedCommits = now, append(next.PurgedCommits, firstLost)
	f.state, f.fetched = next, ""
	if err := f.save(); err != nil {
		return err
	}
	if f.dropOldHistory(ctx, firstLost, old, oldHead) {
		return nil
	}
	f.state.Purged = append(f.state.Purged, Note{".git", "it still has the old history, which a branch, a tag, a stash, discarded edits or git's reflog keeps: `git log --all --reflog --graph` shows where"})
	return f.save()
}

func (f *Folder) descendsFrom(ctx context.Context, commit string) bool {
	_, err := f.git.run(ctx, "merge-base", "--is-ancestor", commit, "HEAD")
	return err == nil
}

func (f *Folder) moveToNewHistory(ctx context.Context, s *client.Session, next *state) error {
	snap := &snapshot{head: f.head(ctx)}
	if err := f.findBase(ctx, nil, snap); err != nil {
		return err
	}
	if snap.obstacle != nil {
		return snap.obstacle
	}
	base, err := f.commitNow(ctx, s, snap.base)
	if err != nil {
		return err
	}
	messages, err := f.commitMessages(ctx, snap, &standing{})
	if err != nil {
		return err
	}
	purged, err := f.git.diff(ctx, snap.base, base)
	if err != nil {
		return err
	}
	if err := f.dropPurged(ctx, snap.base, purged.names(), next); err != nil {
		return err
	}
	next.Folded = slices.Concat(next.Folded, messages)
	for n := range purged {
		delete(next.Behind, n)
		delete(next.Conflicts, n)
	}
	_, err = f.git.run(ctx, "update-ref", "-m", "agentmesh: move to the history after a purge", "HEAD", base, snap.head)
	return err
}

// dropPurged deletes those files. One that the agent has edited may be the only copy of that edit, so it stays, ignored.
func (f *Folder) dropPurged(ctx context.Context, base string, names []name, next *state) error {
	changed, err := f.git.names(ctx, "diff", "--name-only", "-z", "--no-renames", "--no-ext-diff", "--ignore-submodules=all", base, "--")
	if err != nil {
		return err
	}
	edited, untracked := byName[bool]{}, byName[entry]{}
	for _, n := range changed {
		edited[n] = true
	}
	var kept []name
	for _, n := range names {
		untracked[n] = entry{}
		if edited[n] && exists(f.path(n)) {
			kept = append(kept, n)
			next.Purged = append(next.Purged, Note{string(n), "an operator has removed it from all history. You had edited it, so it stays here, ignored"})
			continue
		}
		next.Purged = append(next.Purged, Note{string(n), "an operator has removed it from all history, so it is deleted here"})
		if err := os.Remove(f.path(n)); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			return err
		}
		for dir := filepath.Dir(f.path(n)); dir != f.git.dir && os.Remove(dir) == nil; {
			dir = filepath.Dir(dir)
		}
	}
	if err := f.git.exclude(kept); err != nil {
		return err
	}
	return f.git.setEntries(ctx, untracked)
}

// dropOldHistory deletes the objects that lead to some tips, and reports whether they are gone. Other commits that only
// the reflog holds may be the user's one copy, so they stay, with whatever they stand on.
func (f *Folder) dropOldHistory(ctx context.Context, firstLost string, tips ...string) bool {
	replaced, _ := f.git.run(ctx, slices.Concat([]string{"rev-list"}, tips, []string{"^" + f.state.Commit, "^HEAD", "--"})...)
	isReplaced := map[string]bool{}
	for commit := range strings.FieldsSeq(replaced) {
		isReplaced[commit] = true
	}
	for _, ref := range []string{"HEAD", baseRef, f.branch(ctx)} {
		log, _ := f.git.run(ctx, "log", "--walk-reflogs", "--no-show-signature", "--format=%H", ref, "--") // a user may keep none
		args := []string{"reflog", "delete", "--rewrite"}
		// Oldest first, so that the numbers of the rest hold.
		for i, commit := range slices.Backward(strings.Fields(log)) {
			if isReplaced[commit] {
				args = append(args, fmt.Sprintf("%s@{%d}", ref, i))
			}
		}
		if len(args) > 3 {
			_, _ = f.git.run(ctx, args...) // the last check tells of a failure
		}
	}
	_, _ = f.git.run(ctx, "gc", "--quiet", "--prune=now")
	_, missing := f.git.run(ctx, "cat-file", "-e", firstLost)
	return missing != nil
}

// branch is "" for a detached HEAD.
func (f *Folder) branch(ctx context.Context) string {
	branch, _ := f.git.run(ctx, "symbolic-ref", "--quiet", "HEAD")
	return branch
}

// refuseOldHistory stops a branch that was left behind by a purge. All that has landed since it forked would count as its edits.
func (f *Folder) refuseOldHistory(ctx context.Context) error {
	if !slices.ContainsFunc(f.state.PurgedCommits, func(commit string) bool { return f.descendsFrom(ctx, commit) }) {
		return nil
	}
	return &Refused{fmt.Sprintf("HEAD is on history that an operator has rewritten, to purge a file. Move your own commits to the new one: "+
		"`git rebase --autostash --onto %.12s COMMIT`, where COMMIT is the last one in `git log` that is not yours", f.state.Commit)}
}
