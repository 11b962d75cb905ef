package workspace

import (
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/semantic/merge"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// The JSON names in this file and in Conflict are part of the data folder's format.

// Header is what is stored of a workspace besides its drafts.
type Header struct {
	// Origin is the version that the work began on, and so what the agent may
	// know of a file that it never read. Base is the version that it is on now.
	Origin uint64 `json:"origin"`
	Base   uint64 `json:"base"`
	// Rebuilt means that the workspace was made from another node's submission, and
	// so does not know what its agent has seen of a file with no Seen.
	Rebuilt bool `json:"rebuilt,omitempty"`
	// Landed is the latest landing of its own that the workspace has taken in.
	Landed uint64 `json:"landed,omitempty"`
	// Reverts are the versions that Revert has written into the unmerged edits.
	Reverts []uint64 `json:"reverts,omitempty"`
	// CrossFile holds the open conflicts between files.
	CrossFile []Conflict `json:"across,omitempty"`
	// Waived holds the ids of those that the agent settled by keeping its side.
	Waived []string `json:"waived,omitempty"`
	// Combined lists symbols in which the unmerged edits were merged with others'.
	Combined []rebase.Place `json:"combined,omitempty"`
}

// Draft is what a workspace keeps for one path. What it points to is shared, and
// never changed in place.
type Draft struct {
	// Seen is what the agent last read or wrote; nil means the origin's entry.
	Seen *gitobj.Entry `json:"seen,omitempty"`
	// Edited is what the workspace has instead of the base's entry, or nil.
	Edited *gitobj.Entry `json:"edit,omitempty"`
	// Symbols is how Edited differs from the base.
	Symbols []SymbolChange `json:"symbols,omitempty"`
	// Rationale is by symbol; "" is the whole file.
	Rationale map[string]string `json:"rationale,omitempty"`
	Conflict  *FileConflict     `json:"clash,omitempty"`
	// FromGit means that git made the content, and so has converted and filtered it.
	FromGit bool `json:"from_git,omitempty"`
}

// SymbolChange is one symbol that differs between two versions of a file.
type SymbolChange struct {
	Name   string        `json:"name"`
	Kind   syntax.Kind   `json:"kind"`
	Change syntax.Change `json:"change"`
}

// FileConflict is the three versions of a file whose merge has open conflicts.
// The workspace shows their text for each, and keeps ours here. The conflicts
// themselves are found again by merging the three.
type FileConflict struct {
	Base   gitobj.Entry `json:"base"`
	Ours   gitobj.Entry `json:"ours"`
	Theirs gitobj.Entry `json:"theirs"`
	// Obstacle and WithinSymbols are those of the first merge, so that each later one agrees.
	Obstacle      string `json:"obstacle,omitempty"`
	WithinSymbols bool   `json:"within,omitempty"`
	// Settled holds the choices made so far, by symbol.
	Settled map[string]rebase.Choice `json:"settled,omitempty"`
	// Read means that the agent has read the file since the conflict arose.
	Read bool `json:"read,omitempty"`
	// Untold means that the conflict arose in a call that succeeded, and no other has returned it yet.
	Untold bool `json:"untold,omitempty"`
}

func (c FileConflict) options() merge.Options { return merge.Options{WithinSymbols: c.WithinSymbols} }

// Empty reports that the draft need not be kept.
func (d Draft) Empty() bool { return d.Seen == nil && !d.Modified() }

// Modified reports that the file differs from the base, or has a conflict.
func (d Draft) Modified() bool { return d.Edited != nil || d.Conflict != nil }

// Touched names what the draft changes: its symbols, or else the whole file.
func (d Draft) Touched() []string {
	var names []string
	for _, symbol := range d.Symbols {
		names = append(names, symbol.Name)
	}
	if len(names) == 0 && d.Modified() {
		return []string{merge.EntireFile}
	}
	return names
}

// blobs lists the content that the draft keeps alive.
func (d Draft) blobs() []gitobj.Hash {
	entries := []*gitobj.Entry{d.Seen, d.Edited}
	if d.Conflict != nil {
		entries = append(entries, &d.Conflict.Base, &d.Conflict.Ours, &d.Conflict.Theirs)
	}
	var hashes []gitobj.Hash
	for _, e := range entries {
		if e != nil && e.HasBlob() {
			hashes = append(hashes, e.Hash)
		}
	}
	return hashes
}
