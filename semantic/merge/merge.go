// Package merge is a three-way merge of one file that knows its structure.
//
// Containers merge member by member, and the bytes that neither side touched
// stay as they are. Where order has a meaning, or the structure is in doubt, the
// answer is a conflict. A clean result has been parsed and checked.
package merge

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// maxLines is the longest file that gets a line merge.
const maxLines = 2_000_000

// Options selects how much is merged.
type Options struct {
	// WithinSymbols merges disjoint edits to one symbol. Without it they are a
	// conflict, which offers that merge as its Proposal.
	WithinSymbols bool
}

// version indexes a trio.
type version int

const (
	base version = iota
	ours
	theirs
)

var (
	sides    = [...]version{ours, theirs}
	versions = [...]version{base, ours, theirs}
)

func (v version) other() version { return ours + theirs - v }

// trio holds something of each version.
type trio[T any] [3]T

// pick is the three-way rule: take the side that changed. It fails if both did, differently.
func pick(texts trio[[]byte]) (version, bool) {
	if bytes.Equal(texts[base], texts[ours]) {
		return theirs, true
	}
	return ours, bytes.Equal(texts[base], texts[theirs]) || bytes.Equal(texts[ours], texts[theirs])
}

// Files merges two versions of the file at path. A nil base means that both
// sides added the file. The result depends on nothing but the arguments, and
// may share memory with them.
func Files(path string, baseText, ourText, theirText []byte, opt Options) (result Result) {
	texts := trio[[]byte]{baseText, ourText, theirText}
	// A fault here must stop one merge, with both sides kept, and not the node.
	defer func() {
		if fault := recover(); fault != nil {
			result = entireFile(fmt.Sprintf("a bug in agentmesh stopped the merge, so please report it: %v", fault), texts)
		}
	}()
	return mergeFile(path, texts, opt)
}

func mergeFile(path string, texts trio[[]byte], opt Options) Result {
	if texts[base] == nil && !bytes.Equal(texts[ours], texts[theirs]) {
		return entireFile("both sides added the file, with different content", texts)
	}
	if side, ok := pick(texts); ok {
		return clean(texts[side])
	}
	for _, text := range texts {
		if outline.IsBinary(text) {
			return entireFile("both sides changed a binary file", texts)
		}
		if len(text) > maxLines && bytes.Count(text, []byte{'\n'}) > maxLines {
			return entireFile(fmt.Sprintf("both sides changed a file of more than %d lines", maxLines), texts)
		}
	}
	m := &merger{Options: opt, path: path, language: outline.LanguageOf(path), texts: withOneLineEnding(texts)}
	for _, v := range versions {
		m.files[v] = outline.Of(m.language, m.texts[v])
	}
	return m.merge()
}

// withOneLineEnding applies one side's conversion between LF and CRLF to the
// other versions, so that it does not count as a change to every line.
func withOneLineEnding(texts trio[[]byte]) trio[[]byte] {
	lf, crlf := []byte("\n"), []byte("\r\n")
	var endings trio[[]byte]
	for v, text := range texts {
		switch returns := bytes.Count(text, crlf); {
		case returns == 0 && bytes.Contains(text, lf):
			endings[v] = lf
		case returns > 0 && returns == bytes.Count(text, lf):
			endings[v] = crlf
		default:
			return texts
		}
	}
	side, _ := pick(endings)
	for v, ending := range endings {
		if !bytes.Equal(ending, endings[side]) {
			texts[v] = bytes.ReplaceAll(texts[v], ending, endings[side])
		}
	}
	return texts
}

// merger holds the state of one merge.
type merger struct {
	Options
	path     string
	language *outline.Language // nil without a grammar
	texts    trio[[]byte]
	files    trio[*outline.Outline] // each nil without an outline
	// stillUsed holds the names that one side removed and the other began to use.
	stillUsed map[string]bool
	// symbolInConflict says that the policy has refused two edits to one symbol.
	symbolInConflict bool
	// mergedAsText says that the result may have both sides' lines within one member.
	mergedAsText bool
	// comparisons counts the work spent on finding similar texts.
	comparisons int
	baseLines   lines // made when the first conflict needs a line number
}

func (m *merger) parsed() bool { return !slices.Contains(m.files[:], nil) }

// structured reports whether the members of every version can be trusted.
func (m *merger) structured() bool {
	return m.parsed() && !slices.ContainsFunc(m.files[:], func(o *outline.Outline) bool {
		return o.Root.Members == nil || o.Root.Broken
	})
}

func (m *merger) merge() Result {
	if !m.structured() {
		return m.mergeByLine()
	}
	tree := m.mergeRoot()
	if tree == nil {
		if byLine := m.mergeByLine(); !byLine.Clean() || !m.symbolInConflict {
			return byLine
		}
		return entireFile("both sides changed one symbol, and the order of the file", m.texts)
	}
	conflicts, text := survey(tree)
	if len(conflicts) > 0 {
		if !m.symbolInConflict && !slices.ContainsFunc(conflicts, func(c *conflictPiece) bool { return c.firm }) {
			if byLine := m.mergeByLine(); byLine.Clean() {
				return byLine
			}
		}
		return conflicted(tree, conflicts)
	}
	text = m.withBlankLinesOfLineMerge(text)
	fault := m.fault(text)
	if fault == "" {
		return clean(text)
	}
	if len(m.stillUsed) > 0 {
		// A second pass turns the removals into conflicts of their own.
		tree = m.mergeRoot()
		if conflicts, _ = survey(tree); len(conflicts) > 0 {
			return conflicted(tree, conflicts)
		}
	}
	return m.mergeByLine()
}

// withBlankLinesOfLineMerge leaves the spacing to a line merge where that agrees on all else.
func (m *merger) withBlankLinesOfLineMerge(text []byte) []byte {
	conflicts, byLine := survey(m.mergeLines(m.wholeFile(), false))
	if len(conflicts) == 0 && !bytes.Equal(text, byLine) && slices.EqualFunc(filledLines(text), filledLines(byLine), bytes.Equal) {
		return byLine
	}
	return text
}

// mergeByLine is what git would do, followed by the checks that git lacks.
func (m *merger) mergeByLine() Result {
	m.mergedAsText = true
	tree := m.mergeLines(m.wholeFile(), false)
	conflicts, text := survey(tree)
	if len(conflicts) > 0 {
		return conflicted(tree, conflicts)
	}
	if fault := m.fault(text); fault != "" {
		return entireFile(fault, m.texts)
	}
	return clean(text)
}

// outlineOfResult parses through Extract, because the caller asks for the facts
// of a merged file next, and they then come from the same parse.
func (m *merger) outlineOfResult(text []byte) *outline.Outline {
	if syntax.Extract(m.path, text) == nil {
		return nil
	}
	return outline.Of(m.language, text)
}
