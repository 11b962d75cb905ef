package outline

import (
	"bytes"
	"regexp"
	"sort"
)

// layout is the structure that a text shows by its indentation and braces alone. It needs no
// grammar, so it holds for syntax that the grammar does not know. It may be wrong.
type layout struct {
	language *Language
	src      []byte
	lines    []codeLine
	root     stanza
}

// codeLine is a line of code, with the further lines of any string or comment that starts in it.
type codeLine struct {
	Span
	level int // the braces around it, then its indentation
	in    *stanza
}

// stanza is a line with all that is indented below it or continues it: a declaration, a member or a statement.
type stanza struct {
	first, last int // lines
	head        int // the first line after its decorators
	parent      *stanza
	inner       []*stanza
}

const levelsPerBrace = 1 << 12

var (
	continuation = regexp.MustCompile(`\A([)\]}{>.?:|&]|/>|</|(end|else|elif|elsif|except|finally|catch|rescue|ensure|where|then|do|fi|done|esac)(\z|[^\w]))`)
	decoration   = regexp.MustCompile(`\A(@|#\[|template\b|\[[A-Z])`)
	preprocessor = regexp.MustCompile(`\A#\s*(if|ifn?def|elif|else|endif|region|endregion)\b`)
)

// layoutOf takes the strings and comments of the text, in order.
func layoutOf(language *Language, src []byte, literals []Span) *layout {
	l := &layout{language: language, src: src}
	l.readLines(literals)
	open := &l.root
	for i := range l.lines {
		line := &l.lines[i]
		for open != &l.root && l.lines[open.first].level > line.level {
			open.last, open = i-1, open.parent
		}
		beside := open != &l.root && l.lines[open.first].level == line.level
		switch {
		case beside && continuation.Match(src[line.Start:line.End]):
		case beside && decoration.Match(src[l.lines[open.head].Start:]) && !bytes.ContainsAny(src[l.lines[i-1].End-1:][:1], "};"):
			open.head = i
		default:
			if beside {
				open.last, open = i-1, open.parent
			}
			next := &stanza{first: i, head: i, parent: open}
			open.inner, open = append(open.inner, next), next
		}
		line.in = open
	}
	for ; open != nil; open = open.parent {
		open.last = len(l.lines) - 1
	}
	return l
}

func (l *layout) readLines(literals []Span) {
	src := l.src
	var opened []int // the line of each open brace
	var nested [][2]int
	for at := bomLength(src); at < len(src); at++ {
		start, _ := trim(src, at, LineEnd(src, at))
		line, isCode := codeLine{Span: Span{start, start}, level: min(start-at, levelsPerBrace-1)}, false
		skipped := preprocessor.Match(src[start:LineEnd(src, start)])
		for at = start; at < len(src) && src[at] != '\n'; at++ {
			for len(literals) > 0 && literals[0].End <= at {
				literals = literals[1:]
			}
			switch b := src[at]; {
			case len(literals) > 0 && literals[0].Start <= at:
				isCode = isCode || l.language.commentEnd(src[:literals[0].End], at) == at
				_, end := trim(src, at, literals[0].End)
				at = max(at, end-1)
			case IsSpace(b) || skipped:
				continue
			case b == '{':
				isCode, opened = true, append(opened, len(l.lines))
			case b == '}' && len(opened) > 0:
				from := opened[len(opened)-1]
				if at == start && from < len(l.lines) && l.lines[from].level == line.level {
					nested = append(nested, [2]int{from + 1, len(l.lines)})
				}
				isCode, opened = true, opened[:len(opened)-1]
			default:
				isCode = true
			}
			if !IsSpace(src[at]) {
				line.End = at + 1
			}
		}
		if isCode && !skipped {
			l.lines = append(l.lines, line)
		}
	}
	// A brace counts only if its partner starts a line at the same indentation, so one that is left open changes nothing.
	change, depth := make([]int, len(l.lines)+1), 0
	for _, lines := range nested {
		change[lines[0]]++
		change[lines[1]]--
	}
	for i := range l.lines {
		depth += change[i]
		l.lines[i].level += depth * levelsPerBrace
	}
}

// lineAt returns the last line that starts at or before an offset, or else the first.
func (l *layout) lineAt(offset int) int {
	return max(sort.Search(len(l.lines), func(i int) bool { return l.lines[i].Start > offset })-1, 0)
}

func (l *layout) span(first, last int) Span { return Span{l.lines[first].Start, l.lines[last].End} }

// fills reports whether a span is a stanza, but for its decorators and for what separates it from the next.
func (l *layout) fills(s *stanza, span Span) bool {
	first, last := l.lineAt(span.Start), l.lines[s.last]
	if first < s.first || first > s.head || l.lines[first].Start != span.Start || span.End <= last.Start || l.lineAt(span.End-1) != s.last {
		return false
	}
	rest := bytes.TrimLeft(l.src[min(span.End, last.End):last.End], ",; \t")
	return len(rest) == 0 || l.language.StartsWithComment(rest)
}
