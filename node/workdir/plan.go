package workdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

// plan is how a folder gets from a snapshot to what its session holds.
type plan struct {
	// steps are what happens on disk.
	steps changes
	// edits are how the files will then differ from the new HEAD.
	edits     changes
	conflicts byName[conflict]
	markers   []string
	behind    byName[entry]
	skipped   []Note
}

func (f *Folder) plan(ctx context.Context, snap *snapshot, at *standing) (p *plan, err error) {
	p = &plan{steps: changes{}, edits: changes{}}
	if at.tree == snap.tree && len(at.edited) == 0 {
		return p, nil
	}
	if p.steps, err = f.git.diff(ctx, snap.tree, at.commit); err != nil {
		return nil, err
	}
	for _, path := range at.edited {
		if err := p.takeEdit(ctx, f.git, path); err != nil {
			return nil, err
		}
	}
	for n, c := range p.conflicts {
		if c.Kind == wholeFile && p.edits[n].to.exists() {
			p.displace(n)
		}
	}
	return p, nil
}

// takeEdit puts an edit of the session on top of the steps that lead to its version.
func (p *plan) takeEdit(ctx context.Context, git repo, path *agentmeshv1.EditedPath) (err error) {
	n, landed, content := name(path.Path), entryOf(path.Base), path.Content
	ours, next := landed, entryOf(path.Current)
	if step, differs := p.steps[n]; differs {
		ours = step.from
	}
	switch c := path.Conflict; {
	case c == nil:
	case c.AcrossFiles:
		put(&p.conflicts, n, conflict{Reasons: c.Reasons, Kind: acrossFiles, IDs: c.Ids})
	case c.Markers != nil:
		_, proposed := withProposals(c.Markers)
		put(&p.conflicts, n, conflict{Reasons: c.Reasons, Kind: inText, Proposal: proposed})
		p.markers = append(p.markers, markerLines(c.Markers)...)
		next.Hash, content = "", c.Markers
	default:
		put(&p.conflicts, n, conflict{Reasons: c.Reasons, Kind: wholeFile})
		// Ours may be the only copy, and theirs has landed, so ours stays on disk.
		if ours.exists() {
			next = ours
		}
	}
	if next.isFile() && next.Hash != ours.Hash && next.Hash != landed.Hash {
		if next.Hash, err = git.storeBlob(ctx, content); err != nil {
			return err
		}
	}
	setChange(p.steps, n, ours, next)
	setChange(p.edits, n, landed, next)
	return nil
}

func setChange(c changes, n name, from, to entry) {
	if from == to {
		delete(c, n)
	} else {
		c[n] = change{from, to}
	}
}

// displace leaves out the landed files above or below a path that stays ours, where it is a file on one side and a folder on the other.
func (p *plan) displace(kept name) {
	c := p.conflicts[kept]
	for n, step := range p.steps {
		if step.to.exists() && (n.isBelow(kept) || kept.isBelow(n)) {
			put(&c.Displaced, n, step.to)
			setChange(p.steps, n, step.from, entry{})
			setChange(p.edits, n, step.to, entry{})
		}
	}
	p.conflicts[kept] = c
}

// skip leaves a file as it is, for a later update. That is not possible if it should get an edit, which is nowhere else on disk.
func (p *plan) skip(n name, why string) error {
	if _, edited := p.edits[n]; edited {
		return fmt.Errorf("%q cannot be written, so the folder stays as it is: %s", n, why)
	}
	put(&p.behind, n, p.steps[n].from)
	p.skipped = append(p.skipped, Note{string(n), why})
	delete(p.steps, n)
	return nil
}

// skipBlocked skips the new files that would overwrite something which the snapshot does not hold.
func (f *Folder) skipBlocked(ctx context.Context, snap *snapshot, p *plan) error {
	way := way{Folder: f, leaving: byName[bool]{}, folders: byName[fs.FileInfo]{}, fold: func(n name) name { return n }}
	var added []name
	for _, n := range p.steps.names() {
		if step := p.steps[n]; !step.from.exists() && step.to.isFile() {
			added = append(added, n)
		}
	}
	folds := len(added) > 0 && f.git.foldsCase()
	if folds {
		way.fold = func(n name) name { return name(strings.ToLower(string(n))) }
	}
	for n, step := range p.steps {
		if step.from.exists() && !step.to.exists() {
			way.leaving[way.fold(n)] = true
		}
	}
	if folds {
		tracked, err := f.git.withIndex(snap.index).names(ctx, "ls-files", "-z")
		if err != nil {
			return err
		}
		way.spellings = byName[name]{}
		for _, n := range tracked {
			if step, changes := p.steps[n]; !changes || step.to.exists() {
				way.otherSpelling(n)
			}
		}
	}
	for _, n := range added {
		if why := way.obstacle(n); why != "" {
			if err := p.skip(n, why); err != nil {
				return err
			}
		}
	}
	return nil
}

// way finds what stands in the way of new files.
type way struct {
	*Folder
	fold      func(name) name
	leaving   byName[bool]        // folded
	folders   byName[fs.FileInfo] // nil for one that is not there
	spellings byName[name]        // of files and folders, by their folded names; nil unless the file system folds case
}

// otherSpelling returns what a path would be folded into. If there is nothing, the path has those names from now on.
func (w *way) otherSpelling(n name) name {
	if w.spellings == nil {
		return ""
	}
	for part := range (n + "/").folders {
		if known, taken := w.spellings[w.fold(part)]; taken && known != part {
			return known
		}
	}
	for part := range (n + "/").folders {
		w.spellings[w.fold(part)] = part
	}
	return ""
}

func (w *way) obstacle(n name) string {
	if other := w.otherSpelling(n); other != "" {
		return fmt.Sprintf("%q is in its way, since this file system ignores case: rename one of them", other)
	}
	const inTheWay = "a file, folder or link of yours is in its way: move that"
	for dir := range n.folders {
		info, known := w.folders[dir]
		if !known {
			info, _ = os.Lstat(w.path(dir))
			w.folders[dir] = info
		}
		if info == nil || !info.IsDir() && w.leaving[w.fold(dir)] {
			return ""
		}
		if !info.IsDir() {
			return inTheWay
		}
	}
	errStays := errors.New("it stays")
	err := filepath.WalkDir(w.path(n), func(full string, found fs.DirEntry, err error) error {
		if err == nil && !found.IsDir() && !w.leaving[w.fold(name(full[len(w.git.dir)+1:]))] {
			return errStays
		}
		return nil
	})
	if err != nil {
		return "a new or ignored file of yours has that name: move it"
	}
	return ""
}
