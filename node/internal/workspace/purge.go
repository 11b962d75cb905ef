package workspace

import (
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
)

// Purge begins the edit that follows a rewrite of history. Versions keep their numbers, so the
// workspace stays where it is. It loses what it has at the purged paths, and any copy of their content.
func (w *Workspace) Purge(covers func(path string) bool, wasPurged func(gitobj.Hash) bool) (*Edit, error) {
	w.base, w.view = nil, nil
	e, err := w.Begin()
	if err != nil {
		return nil, err
	}
	for path, d := range w.drafts {
		unseen := d
		unseen.Seen = d.Edited
		switch {
		case covers(path) || slices.ContainsFunc(unseen.blobs(), wasPurged):
			e.drafts[path] = Draft{}
		case slices.ContainsFunc(d.blobs(), wasPurged):
			e.drafts[path] = unseen
		}
	}
	for path := range w.read {
		if _, changed := e.drafts[path]; changed || covers(path) {
			delete(w.read, path)
		}
	}
	for path := range w.quoted {
		if covers(path) {
			e.dropQuote(path, "")
		}
	}
	e.header.CrossFile = slices.DeleteFunc(slices.Clone(w.CrossFile), func(c Conflict) bool { return covers(c.Path) || covers(c.OtherPath) })
	return e, nil
}
