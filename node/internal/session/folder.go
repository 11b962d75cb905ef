package session

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/oversight"
	"github.com/agentmesh/agentmesh/node/internal/session/presence"
	"github.com/agentmesh/agentmesh/node/internal/state/record"
	"github.com/agentmesh/agentmesh/node/internal/workspace"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

// Folder is all that a folder on disk holds and remembers.
type Folder struct {
	// Origin, unless empty, is the earlier version that the edits were begun on.
	Version, Origin string
	Writes          []workspace.BasedWrite
	// Kept lists the conflicts between files that its user has waived.
	Kept []string
	Sent []SentTree
	// Unsettled are the files whose conflicts it has yet to settle.
	Unsettled []string
}

// SentTree is what a folder has asked to land, and does not know the outcome of.
type SentTree struct {
	Changeset string
	Tree      gitobj.Hash
}

// is also knows the submission by the trees that it had before purges.
func (t SentTree) is(c *record.Changeset) bool {
	same := func(tree []byte) bool { return gitobj.HashFrom(tree) == t.Tree }
	return t.Changeset == c.Id && (same(c.Tree) || slices.ContainsFunc(c.EarlierTrees, same))
}

// Replace puts the session on a folder's version with exactly its edits. If some of those have
// landed since, it goes on to the head with the rest.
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
		h := workspace.Header{Origin: min(origin.Number, found.Number), Base: found.Number, Landed: s.changeset.GetLandedVersion(), Waived: folder.Kept}
		// The header is stored with the edit, or put back.
		before := s.header
		s.Unsettled, s.FolderDeleted = s.conflictsIn(folder.Unsettled), false
		err = s.edit(func(e *workspace.Edit) error { return e.Replace(h, folder.Writes) })
		if err != nil {
			s.header = before
			return err
		}
		landed, _, err := s.landedOf(folder.Sent)
		if err != nil || landed.GetLandedVersion() <= found.Number || s.work.HasConflicts() {
			return err
		}
		return s.takeLanding(landed)
	})
}

// conflictsIn gives what is known of the conflicts in some files. A folder sends them as
// markers, which the workspace takes for text.
func (s *session) conflictsIn(paths []string) (conflicts []presence.Conflict) {
	known := s.openConflicts()
	paths = slices.Compact(slices.Sorted(slices.Values(paths)))
	for _, path := range paths[:min(len(paths), maxAnnouncedConflicts)] {
		found := slices.DeleteFunc(slices.Clone(known), func(c presence.Conflict) bool { return c.Path != path })
		if len(found) == 0 {
			found = append(found, presence.Conflict{Path: path, Symbol: merge.EntireFile})
		}
		conflicts = append(conflicts, found...)
	}
	return conflicts
}

// NoteDeleted shows a session whose folder is gone as idle. It keeps its work: the folder may only have moved
// to another disk, and what waits for a person can still land.
func (m *Manager) NoteDeleted(id string) error {
	s, err := m.lockOwned(id)
	if err != nil {
		return err
	}
	defer s.mu.Unlock()
	if err := s.editHeader(func(h *header) { h.FolderDeleted = true }); err != nil {
		return err
	}
	s.showUnused(time.Now())
	return nil
}

// landedOf returns the changeset whose latest submission is one of the trees and has landed, with that version, or nil.
// A folder may have outlived its session, so the changeset need not be this one's.
func (s *session) landedOf(sent []SentTree) (*record.Changeset, *record.Version, error) {
	for _, one := range sent {
		c := s.changeset
		if one.Changeset != s.Changeset {
			var err error
			if c, err = s.m.Store.Changeset(s.Codebase, one.Changeset); err != nil {
				return nil, nil, err
			}
		}
		if c.GetLandedVersion() == 0 || !one.is(c) {
			continue
		}
		version, err := s.m.Store.Version(s.Codebase, c.LandedVersion)
		if err != nil || version.Submission == c.Submission {
			return c, version, err
		}
	}
	return nil, nil, nil
}

// Overlaps returns, for the session's changed files, where other sessions are at work too.
func (m *Manager) Overlaps(id string) (files []Written, err error) {
	err = m.with(id, polling, func(s *session) error {
		for _, path := range s.work.Modified() {
			warnings, err := s.warnings(path)
			if err != nil {
				return err
			}
			files = append(files, Written{Path: path, Warnings: warnings})
		}
		return nil
	})
	return files, err
}

// Edits is how a session stands, as a folder needs it.
type Edits struct {
	Codebase, Changeset string
	Version             *record.Version
	// Tree is the version's with the edits. Submitted is zero before the first Submit.
	Tree, Submitted gitobj.Hash
	// SameAsSubmitted says that the latest submission has not landed, and holds these same edits.
	SameAsSubmitted bool
	Paths           []workspace.EditedPath
	// Unsettled is as the folder last gave it, cut if long.
	Unsettled []string
	// Landed is what one of the sent trees has become, up to Version. LandedTree is that one.
	Landed     *record.Version
	LandedTree gitobj.Hash
	// Held is the latest of its changes that is or was held, if any.
	Held *oversight.Held
}

// Edits returns them for a folder that has sent some trees.
func (m *Manager) Edits(id string, sent []SentTree) (edits Edits, err error) {
	err = m.with(id, polling, func(s *session) error {
		_, view, err := s.work.Trees()
		if err != nil {
			return err
		}
		edits = Edits{Codebase: s.Codebase, Changeset: s.Changeset, Tree: view.Hash(), Submitted: gitobj.HashFrom(s.changeset.GetTree())}
		for _, open := range s.Unsettled {
			edits.Unsettled = append(edits.Unsettled, open.Path)
		}
		edits.Unsettled = slices.Compact(edits.Unsettled)
		c, landed, err := s.landedOf(sent)
		if err != nil {
			return err
		}
		if landed != nil && landed.Number <= s.work.Base {
			edits.Landed, edits.LandedTree = landed, sent[slices.IndexFunc(sent, func(one SentTree) bool { return one.is(c) })].Tree
		}
		if edits.Version, err = m.Store.Version(s.Codebase, s.work.Base); err != nil {
			return err
		}
		if s.awaitsMerge() {
			if edits.SameAsSubmitted, err = s.sameAsSubmitted(); err != nil {
				return err
			}
		}
		if edits.Held, err = s.heldOf(sent); err != nil {
			return err
		}
		edits.Paths, err = s.work.EditedPaths()
		return err
	})
	return edits, err
}

// heldOf also looks at the changeset of a folder's earlier session, until this one has submitted.
func (s *session) heldOf(sent []SentTree) (*oversight.Held, error) {
	if s.changeset == nil && len(sent) > 0 {
		return s.m.overseer().Held(s.Codebase, sent[len(sent)-1].Changeset)
	}
	return s.m.overseer().Held(s.Codebase, s.Changeset)
}

// Blob returns a file's content by its hash.
func (m *Manager) Blob(id string, hash gitobj.Hash) (content []byte, err error) {
	err = m.with(id, polling, func(s *session) error {
		_, view, err := s.work.Trees()
		if err != nil {
			return err
		}
		content, err = view.Blob(hash)
		if err != nil {
			return fault.New(fault.NotFound, "the session has no file with the hash %s", hash)
		}
		return nil
	})
	return content, err
}

// CodebaseOf returns the name of a session's codebase.
func (m *Manager) CodebaseOf(id string) (codebase string, err error) {
	err = m.with(id, polling, func(s *session) error {
		codebase = s.Codebase
		return nil
	})
	return codebase, err
}
