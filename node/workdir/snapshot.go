package workdir

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/agentmesh/agentmesh/node/client"
)

// maxNewFiles is a session's limit. Past it there is no point in reading them.
const maxNewFiles = 5000

// snapshot is the folder's work at one moment, as git would commit it.
type snapshot struct {
	// head is HEAD, and base the newest version that it descends from.
	head, base string
	// local are the commits between the two, newest first.
	local []string
	// tree has the tracked files as they are on disk, and the new files that land. index holds the same.
	tree, index string
	// usersIndex is how the user's own index stood.
	usersIndex stamp
	edits      changes
	// untracked are the new files of tree that the user has not added.
	untracked byName[bool]
	leftOut   []Note
	// leaks are the edits that add a withheld secret.
	leaks byName[Note]
	// obstacle, if set, is why the edits cannot be taken for what the agent means.
	obstacle error
}

// snapshot reads the folder. With no session, it does not look for versions that HEAD has gained by other means.
func (f *Folder) snapshot(ctx context.Context, s *client.Session) (*snapshot, error) {
	if err := f.requireGitAtRest(); err != nil {
		return nil, err
	}
	scratch, err := f.newScratch()
	if err != nil {
		return nil, err
	}
	snap := &snapshot{index: filepath.Join(scratch, "index"), usersIndex: stampOf(f.git.ownIndex()), untracked: byName[bool]{}}
	if err := copyIndex(f.git.ownIndex(), snap.index); err != nil {
		return nil, fmt.Errorf("%w: `git reset` makes the index anew, and keeps your files", err)
	}
	git := f.git.withIndex(snap.index)
	if git.isStandIn {
		if err := git.passOverSubmodules(ctx); err != nil {
			return nil, err
		}
	}
	// Looking for new files takes about as long as making a tree of the tracked ones, which is the result if there are none.
	var looks errgroup.Group
	looks.Go(func() (err error) {
		if _, err = git.run(ctx, "add", "--update"); err == nil {
			snap.tree, err = git.run(ctx, "write-tree")
		}
		return err
	})
	looks.Go(func() error { return f.findNewFiles(ctx, snap) })
	snap.head = f.head(ctx)
	if err := looks.Wait(); err != nil {
		return nil, err
	}
	if len(snap.untracked) > 0 {
		if _, err := git.feed(ctx, listed(snap.untracked.names()), "update-index", "--add", "--remove", "--replace", "-z", "--stdin"); err != nil {
			return nil, err
		}
		if snap.tree, err = git.run(ctx, "write-tree"); err != nil {
			return nil, err
		}
	}
	if err := f.findBase(ctx, s, snap); err != nil {
		return nil, err
	}
	return snap, f.findEdits(ctx, snap)
}

// requireGitAtRest refuses to take half of a rebase for the agent's work.
func (f *Folder) requireGitAtRest() error {
	for file, command := range map[string]string{
		"rebase-merge": "rebase", "rebase-apply": "rebase", "MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert", "BISECT_LOG": "bisect",
	} {
		if exists(filepath.Join(f.git.gitDir, file)) {
			return fmt.Errorf("a `git %s` is under way in the folder: finish it or abort it first", command)
		}
	}
	return nil
}

// findNewFiles sorts the untracked files into those that land and those that are left out.
func (f *Folder) findNewFiles(ctx context.Context, snap *snapshot) error {
	var out strings.Builder
	warnings, err := f.git.stream(ctx, nil, &out, "ls-files", "-z", "-t", "--others", "--exclude-standard", "--unmerged")
	if err != nil {
		return err
	}
	if strings.Contains(warnings, "could not open directory") {
		return fmt.Errorf("new files could be missed: make the folder readable, or add it to .gitignore: %s", strings.TrimSpace(warnings))
	}
	for _, record := range records(out.String()) {
		path, isNew := strings.CutPrefix(record, "? ")
		if !isNew {
			_, path, _ = strings.Cut(record, "\t")
			snap.obstacle = &Refused{fmt.Sprintf("git has a conflict of its own in %q: settle it, and `git add` the file", path)}
		} else if why := f.whyLeftOut(name(path)); why != "" {
			snap.leftOut = append(snap.leftOut, Note{path, why})
		} else {
			snap.untracked[name(path)] = true
		}
	}
	if len(snap.untracked) > maxNewFiles {
		return fmt.Errorf("the folder has %d new files, such as %q, and the limit is %d: add build output to .gitignore, or land them in parts",
			len(snap.untracked), snap.untracked.names()[len(snap.untracked)/2], maxNewFiles)
	}
	return nil
}

func (f *Folder) findEdits(ctx context.Context, snap *snapshot) (err error) {
	if snap.edits, err = f.git.diff(ctx, snap.base, snap.tree); err != nil {
		return err
	}
	for n, edit := range snap.edits {
		if behind, ok := f.state.Behind[n]; ok && snap.base == f.state.Commit {
			edit.from = behind
			snap.edits[n] = edit
		}
		if edit.from == edit.to {
			delete(snap.edits, n)
		} else if edit.from.Mode == modeSubmodule || edit.to.Mode == modeSubmodule {
			snap.leftOut = append(snap.leftOut, Note{string(n), "a submodule changes only upstream, and comes in with `agentmesh pull`"})
			delete(snap.edits, n)
		}
	}
	return f.findLeaks(ctx, snap)
}

// requireFilters refuses a file under a filter that git has no program for. Git would store it raw, with no word.
func (f *Folder) requireFilters(ctx context.Context, snap *snapshot) error {
	written := slices.DeleteFunc(snap.edits.names(), func(n name) bool { return !snap.edits[n].to.isRegular() })
	if len(written) == 0 {
		return nil
	}
	// The attribute files are on disk, so git need not load an index.
	out, err := f.git.withIndex(snap.index+".none").feed(ctx, listed(written), "check-attr", "-z", "--stdin", "filter")
	if err != nil {
		return err
	}
	ready := map[string]bool{"unspecified": true, "unset": true, "set": true}
	for answer := range slices.Chunk(records(out), 3) {
		file, filter := answer[0], answer[len(answer)-1]
		for _, key := range []string{"clean", "process"} {
			if !ready[filter] {
				program, _ := f.git.run(ctx, "config", "filter."+filter+"."+key) // it fails if there is none
				ready[filter] = program != ""
			}
		}
		if !ready[filter] {
			return &Refused{fmt.Sprintf("%q is under the filter %q of .gitattributes, which git is not set up for here, so it would land raw. "+
				"Set that up in the folder, as with `git lfs install` or `git-crypt unlock`, then run `git add --renormalize` on the file", file, filter)}
		}
	}
	return nil
}

// Refused is the error for edits that the folder itself will not send.
type Refused struct{ why string }

func (e *Refused) Error() string { return e.why }
