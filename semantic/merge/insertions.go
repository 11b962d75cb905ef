package merge

import (
	"bytes"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/members"
)

// containing finds the side that made the other's whole change, line for line,
// and then added lines. That is what a cherry-pick with a follow-up leaves. The
// shared change must have at least so many new lines.
func containing(texts trio[[]byte], least int) ([]byte, bool) {
	old := map[string]bool{}
	for line := range bytes.Lines(texts[base]) {
		old[string(bytes.TrimSpace(line))] = true
	}
	for _, side := range sides {
		rest, shared, extra, restores := filledLines(texts[side.other()]), 0, 0, false
		for _, line := range filledLines(texts[side]) {
			isOld := old[string(bytes.TrimSpace(line))]
			if len(rest) == 0 || !bytes.Equal(line, rest[0]) {
				extra, restores = extra+1, restores || isOld && hasWord(line)
			} else if rest = rest[1:]; !isOld && hasWord(line) {
				shared++
			}
		}
		if len(rest) == 0 && shared >= least && extra > 0 && !restores {
			return texts[side], true
		}
	}
	return nil, false
}

// joinInsertions merges lines that both sides added at one place inside a
// symbol, where that takes no guess about their order.
func (m *merger) joinInsertions(text trio[lines], in trio[stretch]) ([]byte, bool) {
	texts := textsOf(text, in)
	for _, side := range sides {
		if isBlank(texts[side.other()]) && !isBlank(texts[side]) && !text[side].touchesLongString(in[side]) {
			return texts[side], true
		}
	}
	if text[ours].isDocumentation(in[ours]) && text[theirs].isDocumentation(in[theirs]) {
		return joinDocumentation(texts)
	}
	if m.language != nil && !m.language.Data && areFreeLinks(text[ours], in[ours]) && areFreeLinks(text[theirs], in[theirs]) &&
		bytes.Equal(depthOf(texts[ours]), depthOf(texts[theirs])) {
		return slices.Concat(texts[ours], texts[theirs]), true
	}
	return nil, false
}

// areFreeLinks reports whether lines are whole links of a chain of calls, whose order among themselves means nothing.
func areFreeLinks(text lines, s stretch) bool {
	added := text.text(s)
	open, closes := openBrackets(added)
	return open == 0 && !closes && !text.touchesLongString(s) && !slices.ContainsFunc(filledLines(added), func(line []byte) bool {
		deeper := len(indentation(line)) > len(depthOf(added))
		line = bytes.TrimSpace(line)
		return !members.IsFreeLink(line) && (line[0] == '.' || !deeper && hasWord(line))
	})
}

// touchesLongString reports whether any of some lines starts inside a string.
func (l lines) touchesLongString(s stretch) bool {
	if l.file == nil {
		return true
	}
	start, end := l.offset+l.starts[s.start], l.offset+l.starts[s.end]
	for _, literal := range literalsFrom(l.file, start) {
		if literal.Start >= end {
			break
		}
		if text := l.file.Source[literal.Start:literal.End]; breaksLine(text) && !l.file.Language.StartsWithComment(text) {
			return true
		}
	}
	return false
}
