package session

import (
	"cmp"
	"context"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
)

// Folder is all that a folder on disk holds and remembers.
type Folder struct {
	// Origin, unless empty, is the earlier version that the edits were begun on.
	Version, Origin string
	Writes          []workspace.BasedWrite
	// Kept lists the conflicts between files that its user has waived.
	Kept []string
}

// Replace puts the session on a folder's version with exactly its edits.
func (m *Manager) Replace(ctx context.Context, id string, folder Folder) error {
	m.catchUp(ctx)
	return m.with(id, writing, func(s *session) error {
		found, err := m.Store.FindVersion(s.Codebase, folder.Version)
		if err != nil {
			return err
		}
		origin, err := m.Store.FindVersion(s.Codebase, cmp.Or(folder.Origin, folder.Version))
		if err != nil {
			return err
		}
		return s.edit(func(e *workspace.Edit) error {
			err := e.Reset(workspace.Header{
				Origin: min(origin.Number, found.Number),
				Base:   found.Number,
				Landed: s.changeset.GetLandedVersion(),
				Waived: folder.Kept,
			})
			if err != nil {
				return err
			}
			for _, w := range folder.Writes {
				if err := e.WriteBased(w); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// Tree lists the session's paths, and returns the version that it is on.
func (m *Manager) Tree(id string) (version uint64, paths []workspace.TreePath, err error) {
	err = m.with(id, reading, func(s *session) error {
		version = s.work.Base
		paths, err = s.work.Listing()
		return err
	})
	return version, paths, err
}

// Blob returns a file's content by its hash.
func (m *Manager) Blob(id string, hash gitobj.Hash) (content []byte, err error) {
	err = m.with(id, reading, func(s *session) error {
		_, view, err := s.work.Trees()
		if err != nil {
			return err
		}
		o, err := view.Object(hash)
		if content = o.Data; err != nil || o.Type != gitobj.BlobObject {
			return fault.New(fault.NotFound, "the session has no file with the hash %s", hash)
		}
		return nil
	})
	return content, err
}
