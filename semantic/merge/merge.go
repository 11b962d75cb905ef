// Package merge is a three-way merge of one file that knows its structure.
//
// Containers merge member by member, and the bytes that neither side touched
// stay as they are. Where order has a meaning, or the structure is in doubt, the
// answer is a conflict. A clean result has been parsed and checked.
package merge

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/members"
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
	// Union merges by line, and keeps the lines of both sides where they conflict, as git's merge=union does.
	Union bool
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
func Files(path string, baseText, ourText, theirText []byte, opt Options) Result {
	result, _ := FilesContext(context.Background(), path, baseText, ourText, theirText, opt)
	return result
}

// FilesContext is Files for a caller that may go away. Its only error is that of the context, and a result
// that comes with one is a conflict over the entire file.
func FilesContext(ctx context.Context, path string, baseText, ourText, theirText []byte, opt Options) (result Result, err error) {
	texts := trio[[]byte]{baseText, ourText, theirText}
	// A fault here must stop one merge, with both sides kept, and not the node.
	defer func() {
		switch fault := recover(); fault {
		case nil:
		case abandoned{}:
			result, err = entireFile("the merge was stopped", texts), ctx.Err()
		default:
			result = entireFile(fmt.Sprintf("a bug in agentmesh stopped the merge, so please report it: %v", fault), texts)
		}
	}()
	return mergeFile(ctx.Done(), path, texts, opt), nil
}

// abandoned is the panic that unwinds a merge whose context has ended.
type abandoned struct{}

// proceed is called between the steps of a merge, each of which has a bound of its own.
func (m *merger) proceed() {
	select {
	case <-m.done:
		panic(abandoned{})
	default:
	}
}

func mergeFile(done <-chan struct{}, path string, texts trio[[]byte], opt Options) Result {
	if texts[base] == nil && !opt.Union && !bytes.Equal(texts[ours], texts[theirs]) {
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
	if opt.Union {
		return clean(union(withOneLineEnding(texts)))
	}
	m := newMerger(done, path, withOneLineEnding(texts), opt)
	result := m.merge()
	if !result.Clean() {
		if plain := m.byBrackets(); plain != nil {
			if second := plain.merge(); second.Clean() {
				return second
			}
		}
	}
	return result
}

func newMerger(done <-chan struct{}, path string, texts trio[[]byte], opt Options) *merger {
	opt.WithinSymbols = opt.WithinSymbols || !members.HasSymbols(path)
	m := &merger{Options: opt, done: done, path: path, language: outline.LanguageOf(path), texts: texts}
	var read trio[*members.File]
	for _, v := range versions {
		m.proceed()
		read[v] = members.Read(path, texts[v])
	}
	if !slices.Contains(read[:], nil) && slices.ContainsFunc(read[:], (*members.File).HasDocuments) {
		for _, f := range read {
			f.ListDocuments()
		}
	}
	m.use(read)
	return m
}

func (m *merger) use(read trio[*members.File]) {
	for v, f := range read {
		if m.read[v] = f; f != nil {
			m.files[v], m.language = f.Outline, f.Language
		}
	}
}

// byBrackets is a merger for code whose base the grammar cannot read, as its syntax is newer. It is nil for
// any other file, and if a side has errors of its own.
func (m *merger) byBrackets() *merger {
	if !m.parsed() || m.symbolInConflict || m.files[base].Errors == 0 || max(m.files[ours].Errors, m.files[theirs].Errors) > m.files[base].Errors {
		return nil
	}
	var read trio[*members.File]
	for v, f := range m.read {
		if read[v] = f.ByBrackets(); read[v] == nil {
			return nil
		}
	}
	plain := &merger{Options: m.Options, done: m.done, path: m.path, texts: m.texts, parsedAs: &m.files}
	plain.use(read)
	return plain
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
	done     <-chan struct{}
	path     string
	language *outline.Language // nil for a kind of file that is only lines
	texts    trio[[]byte]
	read     trio[*members.File]    // each nil without an outline
	files    trio[*outline.Outline] // the outlines of those
	// parsedAs holds the grammar's outlines, where files has others.
	parsedAs *trio[*outline.Outline]
	// symbol is the member whose inner lists are being merged, or nil.
	symbol *excerpt
	// claimedTwice holds what both sides' new members claim, as the first pass found.
	claimedTwice map[string]bool
	// stillUsed holds the names that one side removed and the other began to use.
	stillUsed map[string]bool
	// symbolInConflict says that two changes to one symbol or record were refused, whatever their lines.
	symbolInConflict bool
	// mergedInside says that the result may have both sides' lines within one member, or their changes to one type's fields.
	mergedInside bool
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
		// Nothing checks the file once its conflicts are settled, so what lies between them is checked now.
		m.stillUsed, m.claimedTwice = nil, nil
		if m.doubleClaim(members.Read(m.path, render(tree, narrowed(ours)))) == "" {
			return m.withConflicts(tree, conflicts)
		}
		return m.secondPass(func() Result { return m.withConflicts(tree, conflicts) })
	}
	text = m.withBlankLinesOfLineMerge(text)
	fault := m.fault(text)
	if fault == "" {
		return clean(text)
	}
	return m.secondPass(func() Result {
		byLine := m.mergeByLine()
		for i := range byLine.Conflicts {
			byLine.Conflicts[i].Reason = fault
		}
		return byLine
	})
}

// secondPass merges again with what the checks have found. A removal whose name is still used becomes a conflict
// of its own, and two members that claim one thing count as one that both sides added.
func (m *merger) secondPass(otherwise func() Result) Result {
	if len(m.stillUsed)+len(m.claimedTwice) == 0 {
		return otherwise()
	}
	if tree := m.mergeRoot(); tree != nil {
		conflicts, text := survey(tree)
		if len(conflicts) > 0 {
			return m.withConflicts(tree, conflicts)
		}
		if m.fault(text) == "" {
			return clean(text)
		}
	}
	return otherwise()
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
	m.mergedInside = true
	tree := m.mergeLines(m.wholeFile(), false)
	conflicts, text := survey(tree)
	if len(conflicts) > 0 {
		return m.withConflicts(tree, conflicts)
	}
	if fault := m.fault(text); fault != "" {
		return m.faultyFile(fault)
	}
	return clean(text)
}

// readResult parses through Extract, because the caller asks for the facts
// of a merged file next, and they then come from the same parse.
func (m *merger) readResult(text []byte) *members.File {
	m.proceed()
	syntax.Extract(m.path, text)
	return members.Read(m.path, text)
}
