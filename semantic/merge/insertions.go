package merge

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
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
	if m.language == nil || m.language.Verbatim || !bytes.Equal(depthOf(texts[ours]), depthOf(texts[theirs])) {
		return nil, false
	}
	keys := map[string]bool{}
	for _, side := range sides {
		if !text[side].betweenEntries(in[side].start) || !collectKeys(text[side].tokens(in[side]), keys, m.language.Shorthand) {
			return nil, false
		}
	}
	return slices.Concat(texts[ours], texts[theirs]), true
}

// entryKey is a name, a path or a plain literal: no pattern that could overlap another.
var entryKey = regexp.MustCompile(`^("[^"]*"|'[^']*'|[\pL\d]\w*(\.\w+|::\w+)*)$`)

// collectKeys reports whether tokens are whole entries, "key: value," or
// "key => value,", whose keys are new. Such entries mean the same in any order.
func collectKeys(tokens []token, keys map[string]bool, shorthand bool) bool {
	var key []byte
	depth, inValue, count := 0, false, 0
	for _, t := range tokens {
		text := string(bytes.TrimSpace(t.text))
		switch {
		case text == "" || t.comment:
		case !inValue && (text == ":" || text == "=>"):
			// A lone lower-case name before => may be a pattern that matches everything.
			catchAll := text == "=>" && !bytes.ContainsAny(key, `"':.`) && len(key) > 0 && key[0] >= 'a'
			name := string(bytes.Trim(key, `"'`))
			if !entryKey.Match(key) || catchAll || keys[name] || name == "default" {
				return false
			}
			keys[name], key, inValue = true, nil, true
		case !inValue && text == ",":
			if !shorthand || !entryKey.Match(key) || key[0] < 'a' || keys[string(key)] {
				return false
			}
			keys[string(key)], key, count = true, nil, count+1
		case !inValue:
			if len(key) > 0 && len(t.space) > 0 {
				return false
			}
			key = append(key, t.text...)
		case text == "(" || text == "[" || text == "{":
			depth++
		case text == ")" || text == "]" || text == "}":
			if depth--; depth < 0 {
				return false
			}
		case text == "," && depth == 0:
			inValue, count = false, count+1
		}
	}
	return count > 0 && !inValue && len(key) == 0
}

// betweenEntries reports whether a line starts after a comma or an opening
// brace, directly inside braces. In round or square brackets position matters.
func (l lines) betweenEntries(line int) bool {
	if l.touchesLongString(stretch{line, line + 1}) || l.starts[line] > maxTokenText*16 {
		return false
	}
	depth, last := 0, true
	for _, t := range slices.Backward(l.tokens(stretch{0, line})) {
		text := string(bytes.TrimSpace(t.text))
		if text == "" || t.comment {
			continue
		}
		if last && text != "," && text != "{" {
			return false
		}
		last = false
		switch text {
		case ")", "]", "}":
			depth++
		case "(", "[", "{":
			if depth--; depth < 0 {
				return text == "{"
			}
		}
	}
	return false
}

// touchesLongString reports whether any of some lines starts inside a string.
func (l lines) touchesLongString(s stretch) bool {
	if l.file == nil {
		return true
	}
	start, end := l.offset+l.starts[s.start], l.offset+l.starts[s.end]
	return slices.ContainsFunc(literalsFrom(l.file, start), func(literal outline.Span) bool {
		if literal.Start >= end {
			return false
		}
		text := l.file.Source[literal.Start:literal.End]
		return breaksLine(text) && !l.file.Language.StartsWithComment(text)
	})
}
