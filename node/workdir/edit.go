package workdir

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// Edit has the node make an edit, which knows symbols and what the agent has read, and writes the result to disk.
// After an error the files are as they were.
func (f *Folder) Edit(ctx context.Context, c *client.Client, edit *agentmeshv1.FileEdit) (*agentmeshv1.EditResponse, error) {
	s, err := f.begin(ctx, c)
	if err != nil {
		return nil, err
	}
	target, source := name(path.Clean(string(edit.Path))), name(path.Clean(string(edit.GetRenameFrom())))
	before := byName[stamp]{target: stampOf(f.path(target))}
	if source != "." {
		before[source] = stampOf(f.path(source))
	}
	snap, err := f.snapshot(ctx, s)
	if err != nil {
		return nil, err
	}
	if err := f.requireInSnapshot(ctx, snap, before); err != nil {
		return nil, err
	}
	if at, err := f.share(ctx, s, snap); err != nil {
		return nil, err
	} else if at.commit != snap.base {
		return nil, errors.New("an earlier landing has gone through, and the folder is behind it: run `agentmesh sync`")
	}
	reply, err := s.Edit(ctx, edit)
	if err != nil {
		return nil, err
	}
	p, err := f.planEdit(ctx, s, snap, before.names())
	if err != nil {
		return nil, err
	}
	if err := f.writeEdit(ctx, snap, p, before); err != nil {
		return nil, err
	}
	if source != "." && !snap.untracked[source] {
		// Under its new name it must not pass for a file that nobody meant.
		_, err = f.git.run(ctx, "add", "--force", "--", string(target))
	}
	return reply, err
}

// requireInSnapshot refuses a file that is on disk and unknown to the session, which would take it for a new one.
func (f *Folder) requireInSnapshot(ctx context.Context, snap *snapshot, files byName[stamp]) error {
	for n, found := range files {
		if found == (stamp{}) || !filepath.IsLocal(string(n)) { // the node says what is wrong with a path
			continue
		}
		if held, err := f.git.withIndex(snap.index).names(ctx, "ls-files", "-z", "--", string(n)); err != nil {
			return err
		} else if len(held) == 0 {
			return &Refused{fmt.Sprintf("%q is ignored or left out, so it is no part of the codebase: edit it on disk, or `git add --force` it", n)}
		}
	}
	return nil
}

// planEdit finds what the session has made of some paths.
func (f *Folder) planEdit(ctx context.Context, s *client.Session, snap *snapshot, paths []name) (*plan, error) {
	at, err := f.readStanding(ctx, s, withContent)
	if err != nil {
		return nil, err
	}
	p, err := f.plan(ctx, snap, at)
	if err != nil {
		return nil, err
	}
	for _, n := range paths {
		if _, clashes := p.conflicts[n]; clashes {
			return nil, &Refused{fmt.Sprintf("%q has changed there since you read it, and is left as it is: read it, then edit it again", n)}
		}
	}
	maps.DeleteFunc(p.steps, func(n name, _ change) bool { return !slices.Contains(paths, n) })
	// No step may be skipped.
	p.edits = maps.Clone(p.steps)
	return p, f.skipBlocked(ctx, snap, p)
}

// writeEdit has git convert the files. It changes neither HEAD nor the user's index.
func (f *Folder) writeEdit(ctx context.Context, snap *snapshot, p *plan, before byName[stamp]) error {
	scratch, err := f.newScratch()
	if err != nil {
		return err
	}
	git, staged := f.git.withIndex(snap.index), filepath.Join(scratch, newFiles)
	if err := git.setEntries(ctx, after(p.steps)); err != nil {
		return err
	}
	written, err := stageFiles(ctx, git, staged, p)
	if err == nil {
		err = flush(written)
	}
	if err != nil {
		return err
	}
	for n, was := range before {
		if stampOf(f.path(n)) != was {
			return &Refused{fmt.Sprintf("%q changed on disk meanwhile, and is left as it is: read it, then edit it again", n)}
		}
	}
	// Writes go first, so that a rename which is cut short leaves two files, not none.
	for n, step := range p.steps {
		if step.to.exists() {
			if err := errors.Join(os.MkdirAll(filepath.Dir(f.path(n)), 0o777), moveIn(filepath.Join(staged, string(n)), f.path(n))); err != nil {
				return err
			}
		}
	}
	for n, step := range p.steps {
		// Where the file system folds case, the old name may now be the new file's.
		if !step.to.exists() && stampOf(f.path(n)) == before[n] {
			err = errors.Join(err, os.Remove(f.path(n)))
		}
	}
	return err
}
