package workspace

import (
	"errors"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
)

// File is a file as a workspace sees it.
type File struct {
	Content  []byte
	Mode     gitobj.Mode
	Modified bool
}

// Read returns a file. The agent's next write of it is an edit of this content.
// If that is news to the workspace, Read first passes an edit to commit, which
// must finish, store and apply it.
func (w *Workspace) Read(path string, commit func(*Edit) error) (File, error) {
	path, err := gitobj.CleanPath(path)
	if err != nil {
		return File{}, err
	}
	e, err := w.Begin()
	if err != nil {
		return File{}, err
	}
	entry, entryErr := e.entry(path)
	isFolder, folderErr := e.isFolder(path, nil)
	switch err := errors.Join(entryErr, folderErr); {
	case err != nil:
		return File{}, err
	case isFolder:
		return File{}, fault.New(fault.NotFound, "%q is a folder: list it with FileList and the prefix %q", path, path+"/")
	case entry.Mode == gitobj.ModeSubmodule:
		return File{}, fault.New(fault.NotFound, "%q is a submodule at commit %s: its files are in another repository", path, entry.Hash)
	}
	// Learning that a file is gone counts as reading it.
	if err := w.markSeen(e, path, entry, commit); err != nil {
		return File{}, err
	}
	if !entry.Exists() {
		return File{}, errNoFile(path)
	}
	w.noteRead(path, "")
	content, err := e.base.Blob(entry.Hash)
	return File{content, entry.Mode, w.drafts[path].Modified()}, err
}

func (w *Workspace) markSeen(e *Edit, path string, entry gitobj.Entry, commit func(*Edit) error) error {
	delete(w.quoted, path)
	d := w.drafts[path]
	seen, err := w.seenEntry(path, d)
	if err != nil || seen == entry && (d.Conflict == nil || d.Conflict.Read) {
		return err
	}
	e.setSeen(path, rebase.File{Entry: entry})
	e.markConflictRead(path)
	return commit(e)
}

// markConflictRead notes that the agent has seen their side of a file's conflicts, if it has any.
func (e *Edit) markConflictRead(path string) {
	if open := e.draft(path).Conflict; open != nil {
		read := *open
		read.Read = true
		e.update(path, func(d *Draft) { d.Conflict = &read })
	}
}

// A quote is a symbol whose text the agent was given without the rest of its
// file. With no symbol, it stands for all of the file's quotes.
type quote struct{ path, symbol string }

// Quote notes that the agent was given a symbol's whole text, so that it may
// replace that symbol. It says nothing of the rest of the file, which the agent
// may still remember wrongly.
func (w *Workspace) Quote(path, symbol string) error {
	w.noteRead(path, symbol)
	if w.Base == w.Origin && w.drafts[path].Empty() {
		return nil // The agent is taken to know this version of the file already.
	}
	e, err := w.Begin()
	if err != nil {
		return err
	}
	entry, err := e.entry(path)
	if err != nil {
		return err
	}
	if w.quoted[path] == nil {
		w.quoted[path] = map[string]gitobj.Hash{}
	}
	w.quoted[path][symbol] = entry.Hash
	return nil
}

// dropQuote forgets a quote once the edit is applied, because the edit overwrites that text.
func (e *Edit) dropQuote(path, symbol string) {
	e.staleQuotes = append(e.staleQuotes, quote{path, symbol})
}
