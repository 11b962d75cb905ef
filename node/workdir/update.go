package workdir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
)

// Report says what bringing a folder up to date did.
type Report struct {
	Version string
	// Updated counts the files that were written or removed.
	Updated int
	// Skipped lists the files that were left as they are, with why. A later Sync tries them again.
	Skipped []Note
	// KeptOut lists the files that stay ignored, although the update has changed the rules.
	KeptOut []Note
	// Purged lists the files that an operator has removed from all history since the last command.
	Purged []Note
	// Conflicts lists those that now keep the folder from landing.
	Conflicts []Note
	// Overlaps are the symbols that other agents are changing too.
	Overlaps []*dkodv1.ConflictWarning
	// Folded counts the local commits that have become plain edits. Their messages go into the next landing.
	Folded int
	// Landed is set if the folder has taken in a landing of its own.
	Landed *agentmeshv1.LandedTree
	// Held is how a change stands that was stopped at Land, unless it has landed.
	Held *agentmeshv1.HeldChange
}

// Note is something to know about one path.
type Note struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

var errEditedMeanwhile = errors.New("files keep changing while the folder is brought up to date: stop what writes to them, and run `agentmesh sync`")

// update brings the folder to what its session holds, which was made from the snapshot.
// If the folder has changed since, in a way that matters, the session merges that in first.
func (f *Folder) update(ctx context.Context, s *client.Session, snap *snapshot) (Report, error) {
	const tries = 10
	for try := 1; ; try++ {
		at, err := f.readStanding(ctx, s, withContent)
		if err != nil {
			return Report{}, err
		}
		if _, err := f.catchUp(ctx, s, at.commit); err != nil {
			return Report{}, err
		}
		report, err := f.apply(ctx, snap, at)
		if !errors.Is(err, errEditedMeanwhile) || try == tries {
			return report, err
		}
		if snap, err = f.snapshot(ctx, s); err != nil {
			return Report{}, err
		} else if snap.obstacle != nil {
			return Report{}, snap.obstacle
		}
		if _, err := f.sendAndSync(ctx, s, snap); err != nil {
			return Report{}, err
		}
	}
}

// apply prepares all that will change, beside the folder. From the moment that it saves the state, the update is certain to be finished.
func (f *Folder) apply(ctx context.Context, snap *snapshot, at *standing) (Report, error) {
	p, err := f.plan(ctx, snap, at)
	if err != nil {
		return Report{}, err
	}
	if err := f.skipBlocked(ctx, snap, p); err != nil {
		return Report{}, err
	}
	report := Report{Version: at.version, Landed: at.landed, Held: at.held, Purged: f.state.Purged}
	next := f.state
	next.Purged = nil
	var unchanged byName[stamp]
	// While the version stays and no file changes, local commits and the index stay too.
	if at.commit != snap.base || len(p.steps) > 0 || snap.obstacle != nil {
		if next.Updating, err = f.prepare(ctx, snap, at, p); err != nil {
			return Report{}, err
		}
		messages, err := f.commitMessages(ctx, snap, at)
		if err != nil {
			return Report{}, err
		}
		if err := f.noteCommits(ctx, &next, snap, at); err != nil {
			return Report{}, err
		}
		if at.landed != nil {
			next.Folded = nil
		}
		next.Folded, report.Folded = slices.Concat(next.Folded, messages), len(messages)
		if unchanged, err = f.requireAsSnapshot(ctx, snap, next.Updating); err != nil {
			return Report{}, err
		}
	}
	next.moveTo(snap, at, p)
	if len(at.edited) == 0 && (next.Message != "" || len(next.Folded) > 0) && !f.hasStash(ctx) {
		next.Message, next.Folded, next.FoldedCommits = "", nil, nil
	}
	if err := next.saveIn(f.meta); err != nil {
		return Report{}, err
	}
	keptOut := maps.Clone(f.state.KeptOut)
	f.state = next
	err = f.finishUpdate(ctx, unchanged)
	for _, n := range f.state.KeptOut.names() {
		if !keptOut[n] {
			report.KeptOut = append(report.KeptOut, Note{string(n), whyKeptOut})
		}
	}
	report.Updated, report.Skipped, report.Conflicts = len(p.steps), p.skipped, f.conflictNotes()
	return report, err
}

// moveTo takes on the session's version, and carries over what the folder knows of the edits that are left.
func (s *state) moveTo(snap *snapshot, at *standing, p *plan) {
	if at.landed != nil {
		s.Sent, s.Message, s.Markers, s.Kept = nil, "", nil, nil
	}
	s.Origin = cmp.Or(s.Origin, snap.base)
	if len(at.edited) == 0 {
		s.Origin, s.Kept = "", nil
	}
	s.Markers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Markers, p.markers))))
	s.Version, s.Commit, s.Behind, s.Conflicts = at.version, at.commit, p.behind, p.conflicts
}

// prepare has git write the new files and the new index into a scratch folder.
func (f *Folder) prepare(ctx context.Context, snap *snapshot, at *standing, p *plan) (*updating, error) {
	dir, err := f.newScratch()
	if err != nil {
		return nil, err
	}
	u := &updating{Dir: dir[len(f.meta)+1:], Head: snap.head}
	git := f.git.withIndex(filepath.Join(dir, newIndex))
	if exists(snap.index) {
		if err = copyIndex(snap.index, git.index); err == nil && len(p.steps) > 0 {
			err = errors.Join(copyIndex(snap.index, filepath.Join(dir, oldIndex)), git.setEntries(ctx, after(p.steps)))
		}
	} else {
		_, err = git.run(ctx, "read-tree", at.commit)
	}
	if err != nil {
		return nil, err
	}
	written, err := stageFiles(ctx, git, filepath.Join(dir, newFiles), p)
	if err != nil {
		return nil, err
	}
	newRules := snap.head != "" && changesIgnoreRules(p.steps)
	if newRules {
		if u.Ignored, err = ignoredNow(ctx, f.git.withIndex(snap.index)); err != nil {
			return nil, err
		}
	}
	if err := git.setEntries(ctx, unstaged(snap, p, newRules)); err != nil {
		return nil, err
	}
	for n, step := range p.steps {
		if step.from.exists() && step.to.isFile() {
			put(&u.Replaced, n, step.from)
		} else if step.from.isFile() || !step.to.exists() {
			put(&u.Removed, n, step.from)
		}
	}
	// A new folder holds no work yet, and is not synced by git's own checkout either.
	if snap.head == "" {
		return u, nil
	}
	// A file that a power cut left empty would look like the user's edit.
	return u, flush(append(written, git.index, dir, filepath.Dir(dir)))
}

// stageFiles has git convert and write the files of the steps below dir, and returns them with their folders.
func stageFiles(ctx context.Context, git repo, dir string, p *plan) (written []string, err error) {
	names := slices.DeleteFunc(p.steps.names(), func(n name) bool { return !p.steps[n].to.exists() })
	if err := os.Mkdir(dir, 0o777); err != nil || len(names) == 0 {
		return nil, err
	}
	git.dir = dir
	_, failure := git.feed(ctx, listed(names), "-c", "checkout.workers=0", "checkout-index", "--index", "--force", "-z", "--stdin")
	if failure != nil && (exitCode(failure) != 1 || strings.Contains(failure.Error(), "No space left") || strings.Contains(failure.Error(), "unable to write")) {
		return nil, failure
	}
	folders := map[string]bool{dir: true}
	for _, n := range names {
		file := filepath.Join(dir, string(n))
		if failure != nil && !exists(file) {
			if err := p.skip(n, fmt.Sprintf("git cannot write it: %.300v", failure)); err != nil {
				return nil, err
			}
		}
		if p.steps[n].to.isRegular() {
			written = append(written, file)
		}
		for above := filepath.Dir(file); !folders[above]; above = filepath.Dir(above) {
			folders[above] = true
		}
	}
	return slices.AppendSeq(written, maps.Keys(folders)), nil
}

// unstaged returns the index's entries that must differ from the files, so that `git diff` shows the agent's edits.
// Deletions and new files stay in the index, since that is how git knows that they are meant. A file that
// the user has not added goes in only if new ignore rules might hide it.
func unstaged(snap *snapshot, p *plan, newRules bool) byName[entry] {
	entries := byName[entry]{}
	maps.Copy(entries, p.behind)
	for n, edit := range p.edits {
		switch {
		case edit.from.isRegular() && edit.to.isRegular():
			entries[n] = entry{edit.to.Mode, edit.from.Hash}
		case !edit.from.exists() && snap.untracked[n] && !newRules && p.conflicts[n].Kind == "":
			entries[n] = entry{}
		}
	}
	return entries
}

// requireAsSnapshot checks that the update overwrites nothing which the session was not told of, and returns how those files look.
func (f *Folder) requireAsSnapshot(ctx context.Context, snap *snapshot, u *updating) (byName[stamp], error) {
	unchanged, err := f.unchangedFiles(ctx, u)
	if err != nil {
		return nil, err
	}
	if len(unchanged) < len(u.Replaced)+len(u.Removed) || snap.head != "" && (stampOf(f.git.ownIndex()) != snap.usersIndex || f.head(ctx) != snap.head) {
		return nil, errEditedMeanwhile
	}
	return unchanged, nil
}

// hasStash reports that edits which are gone from the files may come back.
func (f *Folder) hasStash(ctx context.Context) bool {
	_, none := f.git.run(ctx, "rev-parse", "--quiet", "--verify", "refs/stash")
	return none == nil
}

// head is "" before the first checkout.
func (f *Folder) head(ctx context.Context) string {
	head, _ := f.git.run(ctx, "rev-parse", "--quiet", "--verify", "HEAD")
	return head
}
