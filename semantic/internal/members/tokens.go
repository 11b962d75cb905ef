package members

import (
	"bytes"
	"sort"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

type tokenKind uint8

const (
	sign tokenKind = iota
	word
	literal
	comment
)

type token struct {
	outline.Span
	kind       tokenKind
	startsLine bool
	indent     int // of its line
	closer     int // the index of the bracket that closes this one, or 0
}

func (r *reader) text(i int) []byte { return r.src[r.tokens[i].Start:r.tokens[i].End] }

// is reports whether there is a token at an index, and it is one of some signs or words.
func (r *reader) is(i int, texts ...string) bool {
	if i < 0 || i >= len(r.tokens) {
		return false
	}
	for _, text := range texts {
		if string(r.text(i)) == text {
			return true
		}
	}
	return false
}

func (r *reader) isWord(i int) bool { return i >= 0 && i < len(r.tokens) && r.tokens[i].kind == word }

// after steps over a token, or over a pair of brackets.
func (r *reader) after(i int) int { return max(i, r.tokens[i].closer) + 1 }

// joined reports whether a token follows the one before it without a space.
func (r *reader) joined(i int) bool {
	return i > 0 && i < len(r.tokens) && r.tokens[i-1].End == r.tokens[i].Start
}

// tokensIn is the range of the tokens that start in a span.
func (r *reader) tokensIn(span outline.Span) extent {
	from := func(offset int) int {
		return sort.Search(len(r.tokens), func(i int) bool { return r.tokens[i].Start >= offset })
	}
	return extent{from(span.Start), from(span.End)}
}

// tokenize adds the tokens of a region, and returns their range.
func (r *reader) tokenize(region outline.Span) extent {
	first, src := len(r.tokens), r.src[:region.End]
	literals := r.literals[sort.Search(len(r.literals), func(i int) bool { return r.literals[i].End > region.Start }):]
	lineStart, startsLine, indent := outline.LineStart(src, region.Start), true, 0
	for at := region.Start; at < len(src); {
		if outline.IsSpace(src[at]) {
			if at++; src[at-1] == '\n' {
				lineStart, startsLine = at, true
			}
			continue
		}
		for len(literals) > 0 && literals[0].End <= at {
			literals = literals[1:]
		}
		t := token{Span: outline.Span{Start: at}}
		switch {
		case len(literals) == 0:
			t.kind, t.End = r.plainToken(src, at)
		case literals[0].Start > at:
			t.kind, t.End = r.plainToken(src[:min(literals[0].Start, len(src))], at)
		default:
			text := bytes.TrimRight(src[at:min(literals[0].End, len(src))], " \t\r\n")
			if t.kind, t.End = literal, at+len(text); r.file.Language.StartsWithComment(text) {
				t.kind = comment
			}
		}
		if startsLine {
			indent = at - lineStart
		}
		t.startsLine, t.indent, startsLine = startsLine, indent, false
		// YAML lets a sequence stand as deep as its key, and an item start on the line of its dash.
		if r.dialect.dashes && t.startsLine && t.kind == sign && src[at] == '-' {
			t.indent, startsLine = indent+1, true
		}
		r.tokens, at = append(r.tokens, t), t.End
	}
	all := extent{first, len(r.tokens)}
	r.pairBrackets(all)
	return all
}

func (r *reader) plainToken(src []byte, at int) (tokenKind, int) {
	end := at + 1
	switch {
	case r.dialect.words:
		for end < len(src) && !outline.IsSpace(src[end]) {
			end++
		}
		return word, end
	case outline.IsWord(src[at]):
		for end < len(src) && outline.IsWord(src[end]) {
			end++
		}
		return word, end
	}
	const operators = "=!<>+-*/%&|^:"
	if end < len(src) && (src[end] == '=' && strings.IndexByte(operators, src[at]) >= 0 ||
		src[end] == '>' && (src[at] == '=' || src[at] == '-') || src[end] == src[at] && strings.IndexByte("&|:+-", src[at]) >= 0) {
		end++
	}
	return sign, end
}

func (r *reader) pairBrackets(all extent) {
	var open []int
	for i := all.start; i < all.end; i++ {
		if r.tokens[i].kind != sign {
			continue
		}
		b := r.src[r.tokens[i].Start]
		switch closing := strings.IndexByte(")]}", b); {
		case b == '(' || b == '[' || b == '{':
			open = append(open, i)
		case closing < 0:
		case len(open) > 0 && r.text(open[len(open)-1])[0] == "([{"[closing]:
			r.tokens[open[len(open)-1]].closer, open = i, open[:len(open)-1]
		default:
			r.balanced = false
		}
	}
	r.balanced = r.balanced && len(open) == 0
	for i := all.end - 1; i > all.start && r.dialect.generics; i-- {
		if r.is(i, "<") && r.joined(i) && (r.isWord(i-1) || r.is(i-1, "::")) {
			r.tokens[i].closer = r.typeArgumentsEnd(i, all.end)
		}
	}
}

// typeArgumentsEnd finds the ">" of a "<" that is no comparison, so that the commas between them separate nothing.
func (r *reader) typeArgumentsEnd(open, end int) int {
	const longest = 64
	for i, steps := open+1, 0; i < end && steps < longest; i, steps = r.after(i), steps+1 {
		switch {
		case r.is(i, ">"):
			return i
		case r.tokens[i].kind == sign && r.tokens[i].closer == 0 && !r.is(i, ",", ".", "::", "?", "&", "|", "*", "'", "+"):
			return 0
		}
	}
	return 0
}

// scan finds the comments and strings of a format that has no parser. A comment starts after a space, as "//" and
// "#" also occur in addresses and colours; in a format of words it takes a whole line.
func (d *dialect) scan(src []byte) []outline.Span {
	if d.markup {
		return attributeValues(src, 0, len(src))
	}
	var spans []outline.Span
	marker, startsLine := []byte(d.language.LineComment), true
	for at := outline.Body(src).Start; at < len(src); {
		rest, end := src[at:], at
		switch {
		case len(marker) > 0 && bytes.HasPrefix(rest, marker) && (startsLine || !d.words && outline.IsSpace(src[at-1])):
			end = outline.LineEnd(src, at)
		case d.words:
		case bytes.HasPrefix(rest, []byte("/*")):
			end = closedBy(src, at+2, "*/")
		case bytes.HasPrefix(rest, []byte(`"""`)):
			end = closedBy(src, at+3, `"""`)
		case bytes.HasPrefix(rest, []byte("$$")):
			end = closedBy(src, at+2, "$$")
		case rest[0] == '"' || rest[0] == '\'':
			end = outline.StringEnd(src, at, true)
		}
		if end > at {
			spans = append(spans, outline.Span{Start: at, End: end})
		}
		startsLine = rest[0] == '\n' || startsLine && outline.IsSpace(rest[0])
		at = max(end, at+1)
	}
	return spans
}

func closedBy(src []byte, at int, closing string) int {
	if i := bytes.Index(src[at:], []byte(closing)); i >= 0 {
		return at + i + len(closing)
	}
	return len(src)
}
