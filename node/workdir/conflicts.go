package workdir

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/client"
)

// ourLabel marks our side of a conflict in a file. The node writes the same.
const ourLabel = "this folder"

// conflict keeps a folder from landing until it is settled.
type conflict struct {
	Reasons []string     `json:"reasons"`
	Kind    conflictKind `json:"kind"`
	// Proposal says that the file has markers around one.
	Proposal bool `json:"proposal,omitempty"`
	// IDs are the node's, for a conflict across files.
	IDs [][]byte `json:"ids,omitempty"`
	// Displaced holds the landed files above or below the path, where it is a file
	// on one side and a folder on the other. Keeping ours deletes them.
	Displaced byName[entry] `json:"displaced,omitempty"`
}

type conflictKind string

const (
	// inText is settled by removing the markers.
	inText conflictKind = "text"
	// acrossFiles is put to the node again each time.
	acrossFiles conflictKind = "across_files"
	// wholeFile has no markers to show it, so only Resolve settles it.
	wholeFile conflictKind = "whole_file"
)

// Unsettled is the error for a folder that has conflicts.
type Unsettled struct{ Conflicts []Note }

func (e *Unsettled) Error() string {
	lines := []string{"the folder has conflicts to settle:"}
	for _, c := range e.Conflicts {
		lines = append(lines, fmt.Sprintf("  %s: %s", c.Path, c.Text))
	}
	return strings.Join(lines, "\n")
}

const openingMarker = "<<<<<<< " + ourLabel

// markerLines returns our opening marker, and the closing markers that follow it. A file may quote others.
func markerLines(text []byte) (lines []string) {
	open := false
	for line := range bytes.Lines(text) {
		marker := string(bytes.TrimRight(line, "\r\n"))
		open = open || marker == openingMarker
		if open && (marker == openingMarker || strings.HasPrefix(marker, ">>>>>>> ")) {
			lines = append(lines, marker)
		}
	}
	return lines
}

// countMarkers counts, in each file, the lines that the folder has written as markers.
func (f *Folder) countMarkers(ctx context.Context, files byName[entry]) (byName[int], error) {
	isMarker := map[string]bool{}
	for _, line := range f.state.Markers {
		isMarker[line] = true
	}
	counts := byName[int]{}
	return counts, f.git.eachBlob(ctx, files, func(n name, content []byte) error {
		for line := range bytes.Lines(content) {
			if isMarker[string(bytes.TrimRight(line, "\r\n"))] {
				counts[n]++
			}
		}
		return nil
	})
}

// marked returns the edited files that have more markers than they had. It looks at all, since one with a conflict may have been moved.
func (f *Folder) marked(ctx context.Context, snap *snapshot) (byName[int], error) {
	if len(f.state.Markers) == 0 {
		return nil, nil
	}
	counts, err := f.countMarkers(ctx, after(snap.edits))
	if err != nil {
		return nil, err
	}
	earlier := byName[entry]{}
	for n := range counts {
		earlier[n] = snap.edits[n].from
	}
	quoted, err := f.countMarkers(ctx, earlier)
	for n, count := range counts {
		if count <= quoted[n] {
			delete(counts, n)
		}
	}
	return counts, err
}

// openConflicts forgets those that the edits have settled, and returns those that the node need not be asked about.
func (f *Folder) openConflicts(ctx context.Context, snap *snapshot) (notes []Note, err error) {
	marked, err := f.marked(ctx, snap)
	if err != nil {
		return nil, err
	}
	for _, n := range f.state.Conflicts.names() {
		switch c := f.state.Conflicts[n]; {
		case c.Kind == inText && marked[n] == 0:
			delete(f.state.Conflicts, n)
		case c.Kind != acrossFiles:
			notes = append(notes, c.note(n))
			delete(marked, n)
		}
	}
	for _, n := range marked.names() {
		notes = append(notes, Note{string(n), "it still has conflict markers: edit it to remove them"})
	}
	return notes, nil
}

// allConflicts is openConflicts, and those across files as the node last found them.
func (f *Folder) allConflicts(ctx context.Context, snap *snapshot) ([]Note, error) {
	notes, err := f.openConflicts(ctx, snap)
	for _, n := range f.state.Conflicts.names() {
		if open := f.state.Conflicts[n]; open.Kind == acrossFiles {
			notes = append(notes, open.note(n))
		}
	}
	return notes, err
}

// unsettled lists, in order, as many of the files with a conflict as a node keeps.
func (f *Folder) unsettled(ctx context.Context, snap *snapshot) (paths [][]byte, err error) {
	const most = 100
	notes, err := f.allConflicts(ctx, snap)
	for _, note := range notes {
		paths = append(paths, []byte(note.Path))
	}
	slices.SortFunc(paths, bytes.Compare)
	paths = slices.CompactFunc(paths, bytes.Equal)
	return paths[:min(len(paths), most)], err
}

// settledSnapshot is snapshot, for a command that must not go on past a conflict.
func (f *Folder) settledSnapshot(ctx context.Context, s *client.Session) (*snapshot, error) {
	snap, err := f.snapshot(ctx, s)
	if err != nil {
		return nil, err
	}
	if snap.obstacle != nil {
		return nil, snap.obstacle
	}
	notes, err := f.openConflicts(ctx, snap)
	if err == nil && len(notes) > 0 {
		err = &Unsettled{notes}
	}
	return snap, err
}

func (c conflict) note(n name) Note {
	next := map[conflictKind]string{
		inText:      "Edit the file to remove the conflict markers",
		acrossFiles: "Adapt your change, or keep it with `agentmesh resolve PATH`",
		wholeFile:   "`git show HEAD:PATH` shows theirs. Leave the file as it should be, then run `agentmesh resolve PATH`",
	}
	if c.Proposal {
		next[inText] = "Markers whose two halves are the same hold a proposal, which has both edits: " +
			"run `agentmesh resolve --keep proposal` to take it, or edit the file to remove the conflict markers"
	}
	return Note{string(n), strings.Join(c.Reasons, "; ") + ". " + next[c.Kind]}
}

func (f *Folder) conflictNotes() (notes []Note) {
	for _, n := range f.state.Conflicts.names() {
		notes = append(notes, f.state.Conflicts[n].note(n))
	}
	return notes
}
