package workdir

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/node/client"
)

// Resolve settles the conflicts at and below some paths with the files as they are on disk. A path is absolute,
// or from the current folder. Files that still have markers stay in conflict, and make the error an *Unsettled.
func (f *Folder) Resolve(ctx context.Context, c *client.Client, paths ...string) error {
	return f.resolve(ctx, c, paths, f.keepAsItIs)
}

// TakeProposals is Resolve that puts each proposal in the place of its markers, and settles nothing else.
// With no paths it takes all of the folder's.
func (f *Folder) TakeProposals(ctx context.Context, c *client.Client, paths ...string) error {
	if len(paths) == 0 {
		paths = []string{f.git.dir}
	}
	return f.resolve(ctx, c, paths, f.takeProposals)
}

func (f *Folder) resolve(ctx context.Context, c *client.Client, paths []string, settle func(context.Context, name) error) error {
	s, err := f.begin(ctx, c)
	if err != nil {
		return err
	}
	chosen, err := f.conflictsAt(paths)
	if err != nil {
		return err
	}
	for _, n := range chosen.names() {
		if err := settle(ctx, n); err != nil {
			return err
		}
	}
	snap, err := f.snapshot(ctx, s)
	if err != nil {
		return err
	}
	if _, err := f.openConflicts(ctx, snap); err != nil {
		return err
	}
	if err := f.save(); err != nil {
		return err
	}
	_, _ = f.share(ctx, s, snap) // only so that people stop seeing the conflict
	if left := slices.DeleteFunc(f.conflictNotes(), func(note Note) bool { return !chosen[name(note.Path)] }); len(left) > 0 {
		return &Unsettled{left}
	}
	return nil
}

func (f *Folder) conflictsAt(paths []string) (byName[bool], error) {
	chosen := byName[bool]{}
	for _, given := range paths {
		absolute, err := filepath.Abs(given)
		if err != nil {
			return nil, err
		}
		// The folder's root is above every path.
		top, found := name(strings.TrimPrefix(absolute, f.git.dir+"/")), false
		for n := range f.state.Conflicts {
			if n == top || n.isBelow(top) || absolute == f.git.dir {
				chosen[n], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("%q has no conflict: `agentmesh folder` lists those that are open", given)
		}
	}
	return chosen, nil
}

func (f *Folder) keepAsItIs(ctx context.Context, n name) error {
	open := f.state.Conflicts[n]
	if open.Kind == inText {
		return nil // only its markers can settle it
	}
	if len(open.Displaced) > 0 && !exists(f.path(n)) {
		if _, err := f.git.feed(ctx, listed(open.Displaced.names()), "checkout", "--quiet", f.state.Commit, "--pathspec-from-file=-", "--pathspec-file-nul"); err != nil {
			return err
		}
	}
	f.state.Kept = append(f.state.Kept, open.IDs...)
	delete(f.state.Conflicts, n)
	return nil
}

func (f *Folder) takeProposals(_ context.Context, n name) error {
	open := f.state.Conflicts[n]
	if info, err := os.Lstat(f.path(n)); open.Kind != inText || err != nil || !info.Mode().IsRegular() {
		return nil // the snapshot tells what has become of it
	}
	text, err := os.ReadFile(f.path(n))
	if err != nil {
		return err
	}
	taken, found := withProposals(text)
	if !found {
		return nil
	}
	open.Proposal = false
	f.state.Conflicts[n] = open
	return atomicfile.Rewrite(f.path(n), taken)
}

// withProposals replaces the markers that have the same two halves, which is how a proposal is shown, with one of those.
func withProposals(text []byte) (taken []byte, found bool) {
	var kept [][]byte
	opening := -1
	for line := range bytes.Lines(text) {
		marker := string(bytes.TrimRight(line, "\r\n"))
		if marker == openingMarker {
			opening = len(kept)
		}
		if opening >= 0 && strings.HasPrefix(marker, ">>>>>>> ") {
			inside := kept[opening+1:]
			half := len(inside) / 2
			if len(inside)%2 == 1 && string(bytes.TrimSpace(inside[half])) == "=======" && slices.EqualFunc(inside[:half], inside[half+1:], bytes.Equal) {
				kept, opening, found = append(kept[:opening], inside[:half]...), -1, true
				continue
			}
			opening = -1
		}
		kept = append(kept, line)
	}
	return bytes.Join(kept, nil), found
}
