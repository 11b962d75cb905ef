package workspace

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
)

// ourLabel marks our side of a conflict in a folder's file.
const ourLabel = "this folder"

// BasedWrite is a Write that says what it is an edit of.
type BasedWrite struct {
	Write
	Base gitobj.Entry
}

// Replace puts the workspace on a header's base, with exactly the edits of a folder on disk.
// What the agent has read of a file still counts, unless the file is now another.
func (e *Edit) Replace(h Header, writes []BasedWrite) error {
	type knowledge struct{ shown, seen gitobj.Entry }
	known := map[string]knowledge{}
	for path := range e.w.read {
		shown, shownErr := e.entry(path)
		seen, seenErr := e.w.seenEntry(path, e.draft(path))
		if err := errors.Join(shownErr, seenErr); err != nil {
			return err
		}
		known[path] = knowledge{shown, seen}
	}
	if err := e.reset(h); err != nil {
		return err
	}
	for _, w := range writes {
		if err := e.writeBased(w); err != nil {
			return err
		}
	}
	for path, before := range known {
		shown, err := e.entry(path)
		if err != nil {
			return err
		}
		if shown == before.shown {
			e.update(path, func(d *Draft) { d.Seen = &before.seen })
		} else {
			delete(e.w.read, path)
			e.dropQuote(path, "")
		}
	}
	for _, path := range e.w.modified {
		if e.draft(path).Modified() {
			e.update(path, func(d *Draft) { d.Rationale = e.w.drafts[path].Rationale })
		}
	}
	return nil
}

func (e *Edit) reset(h Header) error {
	base, err := e.w.Version(h.Base)
	if err != nil {
		return err
	}
	h.Combined = e.header.Combined // a folder's files still hold those merges
	e.header = h
	e.base = base
	for path := range e.w.drafts {
		e.drafts[path] = Draft{}
	}
	return nil
}

// writeBased applies a write of a whole file as an edit of its Base. The content is as git stores it.
func (e *Edit) writeBased(w BasedWrite) error {
	path, err := gitobj.CleanPath(w.Path)
	if err != nil {
		return err
	}
	if w.Base.HasBlob() {
		if o, err := e.base.Object(w.Base.Hash); err != nil || o.Type != gitobj.BlobObject {
			return fault.New(fault.NotFound, "the codebase has no file %s for %q to be an edit of: is the folder from another codebase?", w.Base.Hash, path)
		}
	}
	e.update(path, func(d *Draft) { d.Seen, d.FromGit = &w.Base, true })
	if w.Delete {
		return e.write(path, rebase.File{}, "")
	}
	return e.writeContent(path, w.Mode, w.Content)
}

// EditedPath is a path that is changed or has a conflict, as a folder needs it.
type EditedPath struct {
	Path          string
	Base, Current gitobj.Entry
	// Reasons and IDs have an entry for each open conflict at the path.
	Reasons, IDs []string
	// Markers is set for a conflict of text.
	Markers     []byte
	AcrossFiles bool
}

// EditedPaths returns them in order.
func (w *Workspace) EditedPaths() ([]EditedPath, error) {
	base, err := w.baseTree()
	if err != nil {
		return nil, err
	}
	all := map[string]*EditedPath{}
	var unread error
	at := func(path string) *EditedPath {
		if all[path] == nil {
			entry, err := base.File(path)
			unread = errors.Join(unread, err)
			all[path] = &EditedPath{Path: path, Base: entry, Current: entry}
		}
		return all[path]
	}
	for _, path := range w.modified {
		if edited := w.drafts[path].Edited; edited != nil {
			at(path).Current = *edited
		}
	}
	conflicts, err := w.Conflicts()
	if err != nil {
		return nil, err
	}
	for _, c := range conflicts {
		p := at(c.Path)
		p.IDs = append(p.IDs, c.ID())
		p.Reasons = append(p.Reasons, fmt.Sprintf("%s, with %s (%.200s): %s", c.Symbol, c.Agent, c.Intent, c.Reason))
		p.AcrossFiles = w.drafts[c.Path].Conflict == nil
		if p.AcrossFiles || p.Markers != nil {
			continue
		}
		p.Markers, err = w.markers(c.Path, c.Agent)
		if err != nil {
			return nil, err
		}
	}
	var paths []EditedPath
	for _, path := range slices.Sorted(maps.Keys(all)) {
		paths = append(paths, *all[path])
	}
	return paths, unread
}

// MarkedTrees is Trees for a person: a file with a conflict of text shows both sides, between markers.
func (w *Workspace) MarkedTrees() (base, marked gitobj.Tree, err error) {
	if base, marked, err = w.Trees(); err != nil || w.conflictedFiles == 0 {
		return base, marked, err
	}
	paths, err := w.EditedPaths()
	if err != nil {
		return base, marked, err
	}
	var puts []gitobj.Put
	for _, p := range paths {
		if p.Markers != nil && p.Current.Mode.IsRegular() {
			puts = append(puts, gitobj.Put{Path: p.Path, Entry: gitobj.Entry{Mode: p.Current.Mode, Hash: gitobj.BlobHash(p.Markers)}, Content: p.Markers})
		}
	}
	marked, err = marked.With(puts)
	return base, marked, err
}

func (w *Workspace) markers(path, theirAgent string) ([]byte, error) {
	e, err := w.Begin()
	if err != nil {
		return nil, err
	}
	merged, err := e.remerge(path, *w.drafts[path].Conflict, nil)
	if err != nil {
		return nil, err
	}
	return merged.Markers(ourLabel, theirAgent), nil
}
