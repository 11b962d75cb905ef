package workspace

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

// Write replaces or deletes one whole file, unless Replace, Symbol or From is set.
type Write struct {
	Path    string
	Content []byte
	// Mode, if zero, stays as it is.
	Mode   gitobj.Mode
	Delete bool
	// RequireRead refuses to replace what the agent has not read in this session.
	RequireRead bool

	Replace *Replacement
	Symbol  *Change
	// From is the file that moves to Path.
	From string
}

// Effect is what one Write did to the file that the workspace shows.
type Effect struct {
	Path          string
	Before, After gitobj.Entry
	Symbols       []SymbolChange
}

// Write applies one Write.
func (e *Edit) Write(w Write) (Effect, error) {
	path, err := gitobj.CleanPath(w.Path)
	if err != nil {
		return Effect{}, err
	}
	before, err := e.current(path)
	if err != nil {
		return Effect{}, err
	}
	if err := e.dispatch(path, before, w); err != nil {
		return Effect{}, err
	}
	after, afterErr := e.current(path)
	symbols, diffErr := e.diff(path, before, after)
	return Effect{path, before.Entry, after.Entry, symbols}, errors.Join(afterErr, diffErr)
}

func (e *Edit) dispatch(path string, current rebase.File, w Write) error {
	if w.RequireRead {
		if err := e.requireRead(path, current, w); err != nil {
			return err
		}
	}
	switch {
	case w.Replace != nil:
		return e.replace(path, current, *w.Replace)
	case w.Symbol != nil:
		change := *w.Symbol
		change.Path = path
		if err := e.Change(change); err != nil {
			return err
		}
		return e.CheckRationales()
	case w.From != "":
		return e.rename(w.From, path, current)
	case !w.Delete:
		return e.writeTyped(path, w.Mode, w.Content)
	case current.Exists() || e.draft(path).Conflict != nil:
		return e.write(path, rebase.File{}, "")
	}
	return errNoFile(path)
}

// noteWrite records that the agent changed something. New content closes the
// conflicts between files: it may have mended them from anywhere, and the next
// Submit finds again those that remain.
func (e *Edit) noteWrite(changedContent bool) {
	e.wrote = true
	if changedContent {
		e.header.CrossFile = nil
	}
}

// writeContent is write for content whose mode, unless given, stays as it is.
func (e *Edit) writeContent(path string, mode gitobj.Mode, content []byte) error {
	if len(content) > state.MaxFileSize {
		return errTooLarge(path)
	}
	if mode == 0 {
		seen, current, err := e.seenAndCurrent(path)
		if err != nil {
			return err
		}
		switch {
		case current.Mode == gitobj.ModeSubmodule:
			return fault.New(fault.Invalid, "%q is a submodule: change it in its own repository, or delete it first", path)
		case seen.HasBlob():
			mode = seen.Mode
		case current.HasBlob():
			mode = current.Mode
		default:
			mode = gitobj.ModeFile
		}
	}
	const maxLinkTarget = 4095
	if mode == gitobj.ModeSymlink && (len(content) == 0 || len(content) > maxLinkTarget || bytes.ContainsAny(content, "\x00\n")) {
		return fault.New(fault.Invalid, "%q is a symlink, so its content is the path that it points to: write to that file, or delete the link first", path)
	}
	return e.writeFromMemory(path, rebase.NewFile(mode, content))
}

// write takes a whole file from the agent as an edit of what it last saw. The
// zero File deletes. An obstacle makes a conflict of any merge with what it has not seen.
func (e *Edit) write(path string, file rebase.File, obstacle string) error {
	seen, current, err := e.seenAndCurrent(path)
	if err != nil {
		return err
	}
	if e.seenUnknown(path) && seen.Entry != current.Entry && file.Entry != current.Entry {
		return fault.New(fault.Precondition, "%q has changed since this work began on another node: read it, then write it again", path)
	}
	e.dropQuote(path, "")
	e.noteWrite(file.Entry != current.Entry)
	open := e.draft(path).Conflict
	e.setSeen(path, file)
	switch {
	case open != nil && open.Read && open.Untold:
		return e.rewriteUntold(path, *open, seen, file)
	case open != nil && open.Read:
		return e.rewriteInformed(path, *open, file)
	case open != nil:
		return e.rewriteBlind(path, *open, seen, file)
	case seen.Entry == current.Entry:
		return e.put(path, file)
	}
	sides := rebase.Sides{Base: seen, Ours: file, Theirs: current, Obstacle: obstacle}
	if !seen.Exists() && !file.Exists() {
		sides.Obstacle = "you deleted the file without having read it, and they added it"
	}
	merged, err := e.w.source.MergeRules(e.base).Merge(e.base, path, sides)
	if err != nil {
		return err
	}
	e.header.Combined = rebase.JoinPlaces(e.header.Combined, merged.Combined)
	return e.putMerge(path, merged, nil)
}

// seenUnknown reports that the workspace cannot tell what the agent has seen of a file.
func (e *Edit) seenUnknown(path string) bool { return e.header.Rebuilt && e.draft(path).Seen == nil }

// rewriteInformed takes a rewrite by an agent that has read the other side. It
// settles each conflict, apart from those where it repeats its earlier text:
// overwriting the other side with that takes a Resolve.
func (e *Edit) rewriteInformed(path string, open FileConflict, file rebase.File) error {
	before, err := e.remerge(path, open, nil)
	if err != nil {
		return err
	}
	after, err := e.remerge(path, open, &file)
	if err != nil {
		return err
	}
	choices := map[string]rebase.Choice{}
	for _, c := range after.Conflicts {
		if _, settled := open.Settled[c.Symbol]; settled || !repeats(before, c) {
			choices[c.Symbol] = rebase.Choice{Side: rebase.Ours}
		}
	}
	if len(choices) < len(after.Conflicts) && file.Entry != open.Theirs {
		return e.putMerge(path, after, choices)
	}
	e.update(path, func(d *Draft) { d.Conflict = nil })
	return e.put(path, file)
}

// rewriteUntold takes a rewrite by an agent that has read the other side, and may not have noticed that its own earlier
// text is missing there. That text stays on our side, and in conflict, unless the rewrite replaces the same lines.
func (e *Edit) rewriteUntold(path string, open FileConflict, seen, file rebase.File) error {
	ours, err := e.load(open.Ours)
	if err != nil {
		return err
	}
	update := rebase.Merge(path, rebase.Sides{Base: seen, Ours: file, Theirs: ours}, merge.Options{WithinSymbols: true})
	replaced := map[string]rebase.Choice{}
	for _, c := range update.Conflicts {
		replaced[c.Symbol] = rebase.Choice{Side: rebase.Ours}
	}
	_, wholly := replaced[merge.EntireFile]
	if merged := update.Result(replaced); merged.Entry != file.Entry && !wholly {
		err = e.replaceOurs(path, open, merged, func(symbol string) bool { return replaced[symbol].Side != "" })
		e.markConflictRead(path)
		return err
	}
	return e.rewriteInformed(path, open, file)
}

// rewriteBlind takes a rewrite from memory. It changes our side of the
// conflicts, and settles one only if the new text already holds their change.
func (e *Edit) rewriteBlind(path string, open FileConflict, seen, file rebase.File) error {
	ours, err := e.load(open.Ours)
	if err != nil {
		return err
	}
	update := rebase.Merge(path, rebase.Sides{Base: seen, Ours: file, Theirs: ours}, open.options())
	if !update.Clean() {
		return fault.New(fault.Precondition, "%q has a conflict, and this write meets further changes that you have not seen: read the file, then write it again", path)
	}
	return e.replaceOurs(path, open, update.Result(nil), func(string) bool { return false })
}

// replaceOurs gives a file with conflicts a new version of our side. informed
// says for which symbols the agent is known to have seen theirs.
func (e *Edit) replaceOurs(path string, open FileConflict, ours rebase.File, informed func(symbol string) bool) error {
	before, err := e.remerge(path, open, nil)
	if err != nil {
		return err
	}
	if ours.Entry == open.Theirs {
		open.Obstacle = ""
	}
	after, err := e.remerge(path, open, &ours)
	if err != nil {
		return err
	}
	choices := map[string]rebase.Choice{}
	for _, c := range after.Conflicts {
		earlier, settled := open.Settled[c.Symbol]
		switch repeated := repeats(before, c); {
		case repeated && settled:
			choices[c.Symbol] = earlier
		case repeated: // stays open
		case informed(c.Symbol) || earlier.Side == rebase.Ours || c.Proposal != nil && bytes.Equal(c.Proposal, c.Ours):
			choices[c.Symbol] = rebase.Choice{Side: rebase.Ours}
		}
	}
	return e.putMerge(path, after, choices)
}

// repeats reports that our text in a conflict is what it was in an earlier merge.
func repeats(earlier rebase.Merged, c merge.Conflict) bool {
	return slices.ContainsFunc(earlier.Conflicts, func(old merge.Conflict) bool {
		sameText := bytes.Equal(bytes.TrimSpace(old.Ours), bytes.TrimSpace(c.Ours))
		return sameText && (old.Symbol == c.Symbol || len(c.Ours) > 0)
	})
}

// remerge merges a file's three versions again, with another for ours if given.
func (e *Edit) remerge(path string, c FileConflict, ours *rebase.File) (rebase.Merged, error) {
	base, baseErr := e.load(c.Base)
	stored, oursErr := e.load(c.Ours)
	theirs, theirsErr := e.load(c.Theirs)
	if err := errors.Join(baseErr, oursErr, theirsErr); err != nil {
		return rebase.Merged{}, err
	}
	sides := rebase.Sides{Base: base, Ours: *cmp.Or(ours, &stored), Theirs: theirs, Obstacle: c.Obstacle}
	merged := rebase.Merge(path, sides, c.options())
	isOpen := func(found merge.Conflict) bool { return c.Settled[found.Symbol].Side == "" }
	if ours != nil || slices.ContainsFunc(merged.Conflicts, isOpen) {
		return merged, nil
	}
	// An earlier build opened the conflict, and this one merges more. The agent still has it to settle.
	return merged.AsProposal("both sides changed the file, and their merge needs your word", c.Settled), nil
}

// putMerge shows a merge under the choices made so far, and keeps its three
// versions until every conflict has one.
func (e *Edit) putMerge(path string, merged rebase.Merged, choices map[string]rebase.Choice) error {
	var open *FileConflict
	earlier := e.draft(path).Conflict
	if len(choices) < len(merged.Conflicts) {
		open = &FileConflict{
			Base:          *e.keep(merged.Base),
			Ours:          *e.keep(merged.Ours),
			Theirs:        *e.keep(merged.Theirs),
			Obstacle:      merged.Obstacle,
			WithinSymbols: merged.Options.WithinSymbols,
			Untold:        earlier == nil || earlier.Untold,
			Settled:       choices,
		}
	}
	e.update(path, func(d *Draft) { d.Conflict = open })
	return e.put(path, merged.Result(choices))
}
