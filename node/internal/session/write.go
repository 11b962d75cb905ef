package session

import (
	"bytes"
	"errors"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/rebase"
	"github.com/agentmesh/agentmesh/node/internal/state"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

// written notes that the agent changed something, which voids the submission's
// approval. The conflicts between files close too: the write may have mended
// them anywhere, and the next Submit finds those that linger.
func (e *edit) written(changedContent bool) {
	e.Draft = e.s.changeset.GetSubmission() + 1
	if changedContent {
		e.Across = nil
	}
}

// writeContent is write for content whose mode, unless given, stays as it is.
func (e *edit) writeContent(path string, mode state.Mode, content []byte) error {
	if len(content) > state.MaxFileSize {
		return errTooLarge(path)
	}
	if mode == 0 {
		seen, seenErr := e.seen(path)
		current, err := e.current(path)
		if err = errors.Join(seenErr, err); err != nil {
			return err
		}
		switch {
		case current.Mode == state.ModeSubmodule:
			return fault.New(fault.Invalid, "%q is a submodule: change it in its own repository, or delete it first", path)
		case seen.HasBlob():
			mode = seen.Mode
		case current.HasBlob():
			mode = current.Mode
		default:
			mode = state.ModeFile
		}
	}
	const maxLinkTarget = 4095
	if mode == state.ModeSymlink && (len(content) == 0 || len(content) > maxLinkTarget || bytes.ContainsAny(content, "\x00\n")) {
		return fault.New(fault.Invalid, "%q is a symlink, so its content is the path that it points to: write to that file, or delete the link first", path)
	}
	return e.write(path, rebase.NewFile(mode, content))
}

// write takes a whole file from the agent as an edit of what it last saw. The
// zero File deletes.
func (e *edit) write(path string, file rebase.File) error {
	seen, seenErr := e.seen(path)
	current, err := e.current(path)
	if err = errors.Join(seenErr, err); err != nil {
		return err
	}
	if e.unknown(path) && seen.Entry != current.Entry && file.Entry != current.Entry {
		return fault.New(fault.Precondition, "%q has changed since this work began on another node: read it, then write it again", path)
	}
	e.unquote(path, "")
	e.written(file.Entry != current.Entry)
	open := e.draft(path).Clash
	e.update(path, func(d *draft) { d.Seen = e.keep(file) })
	switch {
	case open != nil && open.Read:
		return e.rewriteInformed(path, *open, file)
	case open != nil:
		return e.rewriteBlind(path, *open, seen, file)
	case seen.Entry == current.Entry:
		return e.show(path, file)
	}
	sides := rebase.Sides{Base: seen, Ours: file, Theirs: current}
	if !seen.Exists() && !file.Exists() {
		sides.Obstacle = "you deleted the file without having read it, and they added it"
	}
	options := mergeOptions(e.base)
	return e.settle(path, rebase.Merge(path, sides, options), options, nil)
}

// unknown reports that the session cannot tell what the agent has seen of a file.
func (e *edit) unknown(path string) bool { return e.Rebuilt && e.draft(path).Seen == nil }

// rewriteInformed takes a rewrite by an agent that has read the other side. It
// settles each conflict, apart from those where it repeats its earlier text:
// overwriting the other side with that takes a Resolve.
func (e *edit) rewriteInformed(path string, open clash, file rebase.File) error {
	before, err := e.reopen(path, open, nil)
	if err != nil {
		return err
	}
	after, err := e.reopen(path, open, &file)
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
		return e.settle(path, after, open.options(), choices)
	}
	e.update(path, func(d *draft) { d.Clash = nil })
	return e.show(path, file)
}

// rewriteBlind takes a rewrite from memory. It changes our side of the
// conflicts, and settles one only if the new text already holds their change.
func (e *edit) rewriteBlind(path string, open clash, seen, file rebase.File) error {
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
func (e *edit) replaceOurs(path string, open clash, ours rebase.File, informed func(symbol string) bool) error {
	before, err := e.reopen(path, open, nil)
	if err != nil {
		return err
	}
	if ours.Entry == open.Theirs {
		open.Obstacle = ""
	}
	after, err := e.reopen(path, open, &ours)
	if err != nil {
		return err
	}
	choices := map[string]rebase.Choice{}
	for _, c := range after.Conflicts {
		earlier, settled := open.Settled[c.Symbol]
		switch repeated := repeats(before, c); {
		case repeated && settled:
			choices[c.Symbol] = earlier
		case repeated:
		case informed(c.Symbol) || earlier.Side == rebase.Ours || c.Proposal != nil && bytes.Equal(c.Proposal, c.Ours):
			choices[c.Symbol] = rebase.Choice{Side: rebase.Ours}
		}
	}
	return e.settle(path, after, open.options(), choices)
}

// repeats reports that our text in a conflict is what it was in an earlier merge.
func repeats(earlier rebase.Merged, c merge.Conflict) bool {
	return slices.ContainsFunc(earlier.Conflicts, func(old merge.Conflict) bool {
		sameText := bytes.Equal(bytes.TrimSpace(old.Ours), bytes.TrimSpace(c.Ours))
		return sameText && (old.Symbol == c.Symbol || len(c.Ours) > 0)
	})
}

func (c clash) options() merge.Options { return merge.Options{WithinSymbols: c.Within} }

// reopen merges a clash's three versions again, with another for ours if given.
func (e *edit) reopen(path string, c clash, ours *rebase.File) (rebase.Merged, error) {
	base, baseErr := e.load(c.Base)
	stored, oursErr := e.load(c.Ours)
	theirs, theirsErr := e.load(c.Theirs)
	if err := errors.Join(baseErr, oursErr, theirsErr); err != nil {
		return rebase.Merged{}, err
	}
	if ours == nil {
		ours = &stored
	}
	return rebase.Merge(path, rebase.Sides{Base: base, Ours: *ours, Theirs: theirs, Obstacle: c.Obstacle}, c.options()), nil
}

// settle shows a merge under the choices made so far, and keeps its three
// versions for as long as a conflict has none.
func (e *edit) settle(path string, merged rebase.Merged, options merge.Options, choices map[string]rebase.Choice) error {
	var open *clash
	if len(choices) < len(merged.Conflicts) {
		open = &clash{
			Base:     *e.keep(merged.Base),
			Ours:     *e.keep(merged.Ours),
			Theirs:   *e.keep(merged.Theirs),
			Obstacle: merged.Obstacle,
			Within:   options.WithinSymbols,
			Settled:  choices,
		}
	}
	e.update(path, func(d *draft) { d.Clash = open })
	return e.show(path, merged.Result(choices))
}
