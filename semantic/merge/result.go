package merge

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// EntireFile is the Symbol of a conflict that cannot be narrowed down.
const EntireFile = "<entire file>"

// Conflict is one place where the two sides cannot both have their way.
type Conflict struct {
	// Symbol is a qualified name, EntireFile, or for text outside symbols its
	// place in the base, such as "lines 4-9". It is unique in a Result.
	Symbol string
	// Kind is empty for what is not a symbol.
	Kind   syntax.Kind
	Reason string
	// Base, Ours and Theirs are nil where that version has no such text.
	Base, Ours, Theirs []byte
	// Proposal is the token-level merge of the two, where there is one.
	Proposal []byte
}

// Result is a merged file, with a hole for each conflict.
type Result struct {
	Conflicts []Conflict
	text      piece
}

// Clean reports whether there is no conflict.
func (r Result) Clean() bool { return len(r.Conflicts) == 0 }

// Render gives the merged text, with what choose returns in the place of each
// conflict. An empty choice leaves a symbol out, with its separator and blank
// lines; new text for a symbol gets the file's indentation and line endings.
// choose may be nil for a clean result.
func (r Result) Render(choose func(Conflict) []byte) []byte {
	return render(r.text, func(c *conflictPiece) []byte {
		text := choose(c.Conflict)
		offered := slices.ContainsFunc([][]byte{c.Base, c.Ours, c.Theirs, c.Proposal}, func(t []byte) bool { return bytes.Equal(t, text) })
		if offered || c.fit == nil || isBlank(text) {
			return text
		}
		return c.fit(text)
	})
}

// Markers gives the merged text with git's markers around the lines in conflict. Either side of them has all of the
// other's changes that fit.
// A binary file cannot hold them, and is given as our side has it.
func (r Result) Markers(oursLabel, theirsLabel string) []byte {
	if r.Clean() {
		return r.Render(nil)
	}
	// All that merged is the same in both renderings, so what differs is in conflict.
	ourText, theirText := render(r.text, narrowed(ours)), render(r.text, narrowed(theirs))
	if outline.IsBinary(ourText) || outline.IsBinary(theirText) {
		return ourText
	}
	newline := outline.Newline(ourText)
	ourLines, theirLines := splitLines(ourText), splitLines(theirText)
	ids := numbering{}
	hunks := joinClose(diff(r.withProposalsApart(ourLines, ids), theirLines.number(ids)), ourLines)
	if len(hunks) == 0 {
		hunks = []hunk{{ourLines.all(), theirLines.all()}}
	}
	var out bytes.Buffer
	marker := func(text string) {
		if out.Len() > 0 && !bytes.HasSuffix(out.Bytes(), []byte("\n")) {
			out.WriteString(newline)
		}
		out.WriteString(text + newline)
	}
	at := 0
	for _, h := range hunks {
		out.Write(ourLines.text(stretch{at, h.base.start}))
		marker("<<<<<<< " + oursLabel)
		out.Write(ourLines.text(h.base))
		marker("=======")
		out.Write(theirLines.text(h.side))
		marker(">>>>>>> " + theirsLabel)
		at = h.base.end
	}
	out.Write(ourLines.text(stretch{at, ourLines.count()}))
	return out.Bytes()
}

// withProposalsApart numbers the lines of our rendering. Those that a proposal changes get numbers of their own:
// both sides have them, so either choice keeps both changes, and they still stand between markers for review.
func (r Result) withProposalsApart(text lines, ids numbering) []int {
	numbers := text.number(ids)
	before := splitLines(render(r.text, func(c *conflictPiece) []byte {
		if c.Proposal != nil {
			return c.Base
		}
		return c.narrow[ours]
	}))
	apart := ids.of(nil) // no line is empty
	for _, h := range diff(before.number(ids), numbers) {
		for i := max(0, min(h.side.start, h.side.end-1)); i < h.side.end; i++ {
			numbers[i] = apart
		}
	}
	return numbers
}

// joinClose makes one conflict of those with little between them, as git does.
func joinClose(hunks []hunk, text lines) []hunk {
	const nearby = 3
	var joined []hunk
	for _, h := range hunks {
		if last := len(joined) - 1; last >= 0 {
			between := stretch{joined[last].base.end, h.base.start}
			if between.size() <= nearby || !hasWord(text.text(between)) {
				joined[last].base.end, joined[last].side.end = h.base.end, h.side.end
				continue
			}
		}
		joined = append(joined, h)
	}
	return joined
}

// piece is a part of the merged text.
type piece interface {
	appendTo(out []byte, choose func(*conflictPiece) []byte) []byte
}

type (
	settled  []byte
	sequence []piece
)

// conflictPiece is a conflict in its place.
type conflictPiece struct {
	Conflict
	// narrow holds each side's text with those of the other's edits that fit. With a proposal, all of them do.
	narrow trio[[]byte]
	// fit prepares new text for this place. It is nil where text is taken as it is.
	fit func(text []byte) []byte
	// firm says that a clean line merge would not prove this conflict wrong.
	firm bool
}

func (s settled) appendTo(out []byte, _ func(*conflictPiece) []byte) []byte { return append(out, s...) }

func (c *conflictPiece) appendTo(out []byte, choose func(*conflictPiece) []byte) []byte {
	return append(out, choose(c)...)
}

func (s sequence) appendTo(out []byte, choose func(*conflictPiece) []byte) []byte {
	size := 0
	for _, p := range s {
		text, _ := p.(settled)
		size += len(text)
	}
	out = slices.Grow(out, size)
	for _, p := range s {
		out = p.appendTo(out, choose)
	}
	return out
}

func newConflict(symbol, reason string, texts trio[[]byte]) *conflictPiece {
	return &conflictPiece{
		Conflict: Conflict{Symbol: symbol, Reason: reason, Base: texts[base], Ours: texts[ours], Theirs: texts[theirs]},
		narrow:   texts,
	}
}

func narrowed(side version) func(*conflictPiece) []byte {
	return func(c *conflictPiece) []byte { return c.narrow[side] }
}

func render(p piece, choose func(*conflictPiece) []byte) []byte {
	if p == nil {
		return []byte{}
	}
	return p.appendTo([]byte{}, choose)
}

// survey lists the conflicts of a piece. The text is the merge if there are none.
func survey(p piece) (conflicts []*conflictPiece, text []byte) {
	text = render(p, func(c *conflictPiece) []byte {
		conflicts = append(conflicts, c)
		return []byte("?")
	})
	return conflicts, text
}

func clean(text []byte) Result { return Result{text: settled(text)} }

func conflicted(p piece, conflicts []*conflictPiece) Result {
	result, taken := Result{text: p}, map[string]int{}
	for _, c := range conflicts {
		c.Symbol = outline.Unique(taken, c.Symbol)
		result.Conflicts = append(result.Conflicts, c.Conflict)
	}
	return result
}

func entireFile(reason string, texts trio[[]byte]) Result {
	c := newConflict(EntireFile, reason, texts)
	return conflicted(c, []*conflictPiece{c})
}

// placeName names lines first to last of the base, or with last < first the place between two lines.
func placeName(first, last int) string {
	switch {
	case last < first && last == 0:
		return "before line 1"
	case last < first:
		return fmt.Sprintf("after line %d", last)
	case last == first:
		return fmt.Sprintf("line %d", first)
	}
	return fmt.Sprintf("lines %d-%d", first, last)
}
