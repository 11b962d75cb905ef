package workspace

import (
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

// Reset drops every draft and puts the workspace on a header's base, for a
// folder on disk to write its own edits again.
func (e *Edit) Reset(h Header) error {
	base, err := e.w.Version(h.Base)
	if err != nil {
		return err
	}
	e.header = h
	e.base = base
	for path := range e.w.drafts {
		e.drafts[path] = Draft{}
	}
	return nil
}

// WriteBased applies a write of a whole file as an edit of its Base. The content is as git stores it.
func (e *Edit) WriteBased(w BasedWrite) error {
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
		return e.write(path, rebase.File{})
	}
	return e.writeContent(path, w.Mode, w.Content)
}

// TreePath is one path of a workspace, as a folder needs it.
type TreePath struct {
	Path          string
	Base, Current gitobj.Entry
	// Reasons and IDs have an entry for each open conflict at the path.
	Reasons, IDs []string
	// Markers is set for a conflict of text.
	Markers     []byte
	AcrossFiles bool
}

// Listing returns every path of the base and the drafts, in order.
func (w *Workspace) Listing() ([]TreePath, error) {
	base, err := w.baseTree()
	if err != nil {
		return nil, err
	}
	all := map[string]*TreePath{}
	at := func(path string) *TreePath {
		if all[path] == nil {
			all[path] = &TreePath{Path: path}
		}
		return all[path]
	}
	err = base.Walk("", func(path string, e gitobj.Entry) error {
		all[path] = &TreePath{Path: path, Base: e, Current: e}
		return nil
	})
	if err != nil {
		return nil, err
	}
	for path, d := range w.drafts {
		if d.Edited != nil {
			at(path).Current = *d.Edited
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
	var paths []TreePath
	for _, path := range slices.Sorted(maps.Keys(all)) {
		paths = append(paths, *all[path])
	}
	return paths, nil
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
