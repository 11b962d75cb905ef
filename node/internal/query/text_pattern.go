package query

import (
	"bytes"
	"context"
	"iter"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/semantic/search"
)

// maxBlindSteps is the most work that a match may do without looking whether its caller is still there.
const maxBlindSteps = 1 << 22

// linePattern matches one line at a time, as grep does.
type linePattern struct {
	parsed *syntax.Regexp
	re     *regexp.Regexp
	// steps is the most that re does for one byte of a line.
	steps int
	// needle is text that every match holds, in lower case if ASCII case is
	// ignored. Looking for it is many times quicker than the regexp.
	needle []byte
	folded bool
}

func compilePattern(req *agentmeshv1.SearchTextRequest) (*linePattern, error) {
	expression := req.GetPattern()
	switch {
	case expression == "":
		return nil, fault.New(fault.Invalid, "the pattern is empty: give the text to look for")
	case len(expression) > maxPatternBytes:
		return nil, fault.New(fault.Invalid, "the pattern has %d bytes, and can have at most %d", len(expression), maxPatternBytes)
	case strings.Contains(expression, "\n"):
		return nil, fault.New(fault.Invalid, "the pattern has a line break, but lines are matched one at a time: search for one of its lines")
	case !req.GetRegex():
		expression = regexp.QuoteMeta(expression)
	}
	p, err := newLinePattern(expression, req.GetIgnoreCase())
	if err != nil {
		return nil, fault.New(fault.Invalid, "%v: write it in RE2 syntax, or search for it as plain text", err)
	}
	return p, nil
}

func newLinePattern(expression string, ignoreCase bool) (*linePattern, error) {
	flags, prefix := syntax.Perl, ""
	if ignoreCase {
		flags, prefix = flags|syntax.FoldCase, "(?i)"
	}
	parsed, err := syntax.Parse(expression, flags)
	if err != nil {
		return nil, err
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return nil, err
	}
	p := &linePattern{parsed: parsed, steps: len(program.Inst)}
	p.chooseNeedle(parsed)
	p.re, err = regexp.Compile(prefix + expression)
	return p, err
}

func (p *linePattern) chooseNeedle(re *syntax.Regexp) {
	switch re.Op {
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		for _, sub := range re.Sub {
			p.chooseNeedle(sub)
		}
	case syntax.OpLiteral:
		literal, folded := []byte(string(re.Rune)), re.Flags&syntax.FoldCase != 0
		if len(literal) <= len(p.needle) || !isASCII(literal) {
			return
		}
		if p.needle, p.folded = literal, folded; folded {
			p.needle = bytes.ToLower(literal)
		}
	}
}

func isASCII(text []byte) bool {
	return !slices.ContainsFunc(text, func(c byte) bool { return c >= utf8.RuneSelf })
}

// haystack returns where to look for the needle, at the offsets of content, and the needle.
func (p *linePattern) haystack(content []byte) (haystack, needle []byte) {
	if !p.folded {
		return content, p.needle
	}
	if search.FoldsToASCII(content) {
		return content, nil
	}
	lowered := slices.Clone(content)
	for i, c := range lowered {
		if 'A' <= c && c <= 'Z' {
			lowered[i] += 'a' - 'A'
		}
	}
	return lowered, p.needle
}

// matchedLine is content[start:end], without its line feed.
type matchedLine struct{ number, start, end, column int }

// lines ends early once ctx has.
func (p *linePattern) lines(ctx context.Context, content []byte) iter.Seq[matchedLine] {
	return func(yield func(matchedLine) bool) {
		haystack, needle := p.haystack(content)
		for at, number := 0, 1; at < len(content) && ctx.Err() == nil; number++ {
			skip := bytes.Index(haystack[at:], needle)
			if skip < 0 {
				return
			}
			number += bytes.Count(content[at:at+skip], []byte("\n"))
			start := lineStart(content, at+skip)
			end := lineEnd(content, start)
			found := p.find(ctx, bytes.TrimSuffix(content[start:end], []byte("\r")))
			if found != nil && !yield(matchedLine{number, start, end, found[0]}) {
				return
			}
			at = end + 1
		}
	}
}

// find returns the place of a line's first match. Its answer is nil if ctx ends meanwhile.
func (p *linePattern) find(ctx context.Context, line []byte) []int {
	if len(line) <= maxBlindSteps/p.steps {
		return p.re.FindIndex(line)
	}
	// A regexp cannot be interrupted, but its input can end.
	found := p.re.FindReaderIndex(runesUntil{ctx, bytes.NewReader(line)})
	if ctx.Err() != nil {
		return nil
	}
	return found
}

// runesUntil reads a text until a context ends.
type runesUntil struct {
	ctx  context.Context
	text *bytes.Reader
}

func (r runesUntil) ReadRune() (char rune, size int, err error) {
	if err := r.ctx.Err(); err != nil {
		return 0, 0, err
	}
	return r.text.ReadRune()
}

func lineStart(content []byte, at int) int { return bytes.LastIndexByte(content[:at], '\n') + 1 }

func lineEnd(content []byte, at int) int {
	if length := bytes.IndexByte(content[at:], '\n'); length >= 0 {
		return at + length
	}
	return len(content)
}
