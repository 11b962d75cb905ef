package merge

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// joinInsertions merges lines that both sides added at one place inside a
// symbol, where that takes no guess about their order.
func (m *merger) joinInsertions(text trio[lines], in trio[stretch]) ([]byte, bool) {
	texts := textsOf(text, in)
	for _, side := range sides {
		// One side added all that the other did, and then more.
		if whole, start := texts[side], texts[side.other()]; bytes.HasPrefix(whole, start) && isSelfContained(start) || isBlank(start) && !isBlank(whole) {
			return whole, true
		}
	}
	if m.language == nil || m.language.Verbatim || !bytes.Equal(depthOf(texts[ours]), depthOf(texts[theirs])) {
		return nil, false
	}
	keys := map[string]bool{}
	for _, side := range sides {
		if !text[side].betweenEntries(in[side].start) || !collectKeys(text[side].tokens(in[side]), keys) {
			return nil, false
		}
	}
	return slices.Concat(texts[theirs], texts[ours]), true
}

// entryKey is a name, a path or a plain literal: no pattern that could overlap another.
var entryKey = regexp.MustCompile(`^("[^"]*"|'[^']*'|[\pL\d]\w*(\.\w+|::\w+)*)$`)

// collectKeys reports whether tokens are whole entries, "key: value," or
// "key => value,", whose keys are new. Such entries mean the same in any order.
func collectKeys(tokens []token, keys map[string]bool) bool {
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
