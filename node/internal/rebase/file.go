// Package rebase carries one side's changes over to a tree that has moved. It
// adds to semantic/merge what only a tree can tell: deletions, modes, renames
// and clashes between files.
package rebase

import (
	"bytes"
	"context"

	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

// File is an entry with its content. The zero value is no file.
type File struct {
	gitobj.Entry
	Content []byte
}

// NewFile hashes content into a File.
func NewFile(mode gitobj.Mode, content []byte) File {
	put := gitobj.PutFile("", mode, content)
	return File{put.Entry, put.Content}
}

// Load reads an entry's content from a tree.
func Load(tree gitobj.Tree, e gitobj.Entry) (File, error) {
	if !e.HasBlob() {
		return File{Entry: e}, nil
	}
	content, err := tree.Blob(e.Hash)
	return File{e, content}, err
}

// Sides are the three versions of a file.
type Sides struct {
	Base, Ours, Theirs File
	// Obstacle, if set, makes the whole file a conflict, for a reason that the
	// three versions do not show.
	Obstacle string
}

// Merged is the merge of one file.
type Merged struct {
	Sides
	Conflicts []merge.Conflict
	// Options are those under which the texts were merged.
	Options merge.Options
	// Combined lists the symbols in which both sides' edits were merged.
	Combined []Place

	whole *File         // the result, where one side's file is taken as it is
	text  *merge.Result // the result, where the texts were merged
	mode  gitobj.Mode
}

// Merge merges one file, with no regard for attributes.
func Merge(path string, s Sides, opt merge.Options) Merged {
	m, _ := mergeUntil(context.Background(), path, s, opt) // fails only with its context
	return m
}

func mergeUntil(ctx context.Context, path string, s Sides, opt merge.Options) (Merged, error) {
	m := Merged{Sides: s, Options: opt}
	base, ours, theirs := s.Base, s.Ours, s.Theirs
	switch {
	case s.Obstacle != "":
		return m.wholeFileConflict(s.Obstacle), nil
	case ours.Entry == theirs.Entry || base.Entry == theirs.Entry:
		m.whole = &ours
		return m, nil
	case base.Entry == ours.Entry:
		m.whole = &theirs
		return m, nil
	case !ours.Exists():
		return m.wholeFileConflict("you deleted the file and they changed it"), nil
	case !theirs.Exists():
		return m.wholeFileConflict("they deleted the file and you changed it"), nil
	case !ours.Mode.IsRegular() || !theirs.Mode.IsRegular() || base.Exists() && !base.Mode.IsRegular():
		return m.wholeFileConflict("both changed a symlink or submodule, or the kind of file"), nil
	case ours.Mode == theirs.Mode || base.Mode == theirs.Mode:
		m.mode = ours.Mode
	case base.Mode == ours.Mode:
		m.mode = theirs.Mode
	default:
		return m.wholeFileConflict("both added the file, and only one made it executable"), nil
	}
	text, err := merge.FilesContext(ctx, path, base.Content, ours.Content, theirs.Content, opt)
	m.text, m.Conflicts = &text, text.Conflicts
	return m, err
}

func (m Merged) wholeFileConflict(reason string) Merged {
	m.Conflicts = []merge.Conflict{{
		Symbol: merge.EntireFile,
		Reason: reason,
		Base:   m.Base.Content,
		Ours:   m.Ours.Content,
		Theirs: m.Theirs.Content,
	}}
	return m
}

// AsProposal makes one conflict of the whole file, which offers the merge under some choices.
func (m Merged) AsProposal(reason string, choices map[string]Choice) Merged {
	whole := Merged{Sides: m.Sides, Options: m.Options}.wholeFileConflict(reason)
	whole.Conflicts[0].Proposal = m.Result(choices).Content
	return whole
}

// Clean reports that there is no conflict.
func (m Merged) Clean() bool { return len(m.Conflicts) == 0 }

// Side names whose text settles a conflict.
type Side string

// The sides. A conflict with no choice shows Theirs, since that is what landed.
const (
	Ours   Side = "ours"
	Theirs Side = "theirs"
	Manual Side = "manual"
	// Proposal asks for the conflict's own proposal. It is kept as Manual, with that text.
	Proposal Side = "proposal"
)

// Choice settles one conflict.
type Choice struct {
	Side Side   `json:"side"`
	Text []byte `json:"text,omitempty"` // for Manual
}

// Result is the merged file under the given choices, by the conflicts' symbols.
func (m Merged) Result(choices map[string]Choice) File {
	switch {
	case m.whole != nil:
		return *m.whole
	case m.text == nil:
		return m.wholeFile(choices[merge.EntireFile])
	}
	return NewFile(m.mode, m.text.Render(func(c merge.Conflict) []byte {
		switch choice := choices[c.Symbol]; choice.Side {
		case Ours:
			return c.Ours
		case Manual:
			return choice.Text
		}
		return c.Theirs
	}))
}

func (m Merged) wholeFile(choice Choice) File {
	switch choice.Side {
	case Ours:
		return m.Ours
	case Manual:
		mode := gitobj.ModeFile
		if m.Ours.HasBlob() {
			mode = m.Ours.Mode
		} else if m.Theirs.HasBlob() {
			mode = m.Theirs.Mode
		}
		return NewFile(mode, choice.Text)
	}
	return m.Theirs
}

// Markers is the merged text with git's conflict markers, or nil where the
// conflict is not one of text.
func (m Merged) Markers(oursLabel, theirsLabel string) []byte {
	binary := bytes.Contains(m.Ours.Content, []byte{0}) || bytes.Contains(m.Theirs.Content, []byte{0})
	if m.text == nil || binary {
		return nil
	}
	return m.text.Markers(oursLabel, theirsLabel)
}
