package merge

import (
	"bytes"
	"regexp"
	"slices"
)

// isDocumentation reports whether lines lie within comments, or within the docstring of a function or a class.
func (l lines) isDocumentation(s stretch) bool {
	if l.file == nil || l.file.Language.Data {
		return false
	}
	src, at, end := l.file.Source, l.offset+l.starts[s.start], min(l.offset+l.starts[s.end], len(l.file.Source))
	for _, literal := range literalsFrom(l.file, at) {
		if literal.Start >= end {
			break
		}
		text := src[literal.Start:literal.End]
		isDocstring := l.file.Language.Name == "python" && literal.Start < at && literal.End > end && followsHeading(src[:literal.Start])
		if !isDocstring && (!l.file.Language.StartsWithComment(text) || directive.Match(text)) || literal.Start > at && !isBlank(src[at:literal.Start]) {
			return false
		}
		at = literal.End
	}
	return at > l.offset+l.starts[s.start] && (at >= end || isBlank(src[at:end]))
}

// followsHeading reports whether what comes next is the first thing in a file or in a block.
func followsHeading(before []byte) bool {
	code := bytes.TrimRight(before, " \t\r\n")
	return len(code) == 0 || code[len(code)-1] == ':' && breaksLine(before[len(code):])
}

var (
	// directive is a comment that a tool obeys.
	directive = regexp.MustCompile(`\A(?://[a-z]+:|// ?(?:\+build|@ts-|eslint|Output:)|# ?(?:!|type:|noqa|pylint:|fmt:|pragma))`)
	// topic is what a line of documentation is about: ":param name:", "@param {T} name", "name (T):", "* `name` -".
	topic = regexp.MustCompile("\\A[\\s/*#!-]*(?:[:@](?:param|arg|raises?|throws)\\s+(?:\\{.*?\\}\\s*)?\\[?([\\w$.]+)|[:@](returns?|rtype|deprecated)\\b|`(\\w+)`\\s*[-:]|(\\w+)(?: \\(.*\\))? ?:(?:\\s|\\z))")
)

// joinDocumentation keeps what both sides wrote at one place, unless they wrote about one thing. What continues the
// paragraph above, such as one more parameter, comes before the new paragraphs of either.
func joinDocumentation(texts trio[[]byte]) ([]byte, bool) {
	var continued, paragraphs trio[[]byte]
	topics, again := trio[map[string]bool]{ours: {}, theirs: {}}, false
	for _, side := range sides {
		for line := range bytes.Lines(texts[side]) {
			if !hasWord(line) || paragraphs[side] != nil {
				paragraphs[side] = append(paragraphs[side], line...)
			} else {
				continued[side] = append(continued[side], line...)
			}
			if match := topic.FindSubmatch(line); match != nil {
				name := string(bytes.Join(match[1:], nil))
				topics[side][name], again = true, again || topics[side.other()][name]
			}
		}
	}
	// One is the other with a correction.
	const reworded = 0.85
	if again || len(topics[ours])+len(topics[theirs]) == 0 && bagOf(texts[ours]).likeness(bagOf(texts[theirs])) >= reworded {
		return nil, false
	}
	if endsParagraph(texts[ours]) || endsParagraph(texts[theirs]) {
		if !endsParagraph(texts[ours]) || !endsParagraph(texts[theirs]) {
			return nil, false
		}
		return slices.Concat(texts[ours], texts[theirs]), true
	}
	return slices.Concat(continued[ours], continued[theirs], paragraphs[ours], paragraphs[theirs]), true
}

func endsParagraph(text []byte) bool {
	text = bytes.TrimSuffix(text, []byte{'\n'})
	return !hasWord(text[bytes.LastIndexByte(text, '\n')+1:])
}
