package merge

import (
	"bytes"
	"slices"
	"sort"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// maxTokenText is the most text, in bytes, that is merged token by token.
const maxTokenText = 64 << 10

// minProse is the length from which a string is taken for prose, and merged word by word.
const minProse = 48

// token is a word, an operator, a bracket or a short string. In a comment or in
// prose it is a word with the whitespace before it, which is content there.
type token struct {
	space, text      []byte
	literal, comment bool
	prose            bool // a word of a long string
	endsLine         bool // a comment that runs to the end of its line
}

// tokenize cuts text that starts at an offset of a file. The last token has no
// text, and holds the trailing whitespace.
func tokenize(text []byte, file *outline.Outline, offset int) []token {
	var literals []outline.Span
	indented := false
	if file != nil {
		literals, indented = literalsFrom(file, offset), file.Language.Indented
	}
	var tokens []token
	for at := 0; ; {
		for len(literals) > 0 && literals[0].End-offset <= at {
			literals = literals[1:]
		}
		limit := len(text)
		if len(literals) > 0 {
			limit = min(max(literals[0].Start-offset, at), limit)
		}
		start := at
		for start < limit && outline.IsSpace(text[start]) {
			start++
		}
		t, end := token{space: text[at:start]}, start
		switch {
		case start == len(text):
			return append(tokens, t)
		case indented && start > at && (at == 0 && startsLine(file.Source, offset) || bytes.IndexByte(t.space, '\n') >= 0):
			t.space, start = nil, at
		case start == limit:
			literal := file.Source[literals[0].Start:literals[0].End]
			t.literal = true
			t.comment = file.Language.StartsWithComment(literal[:min(2, len(literal))]) || bytes.HasPrefix(literal, []byte("/*"))
			t.prose = !t.comment && len(literal) >= minProse
			if end = min(literals[0].End-offset, len(text)); t.comment || t.prose {
				end = wordEnd(text[:end], start)
			}
			t.endsLine = t.comment && end == literals[0].End-offset && !breaksLine(literal) && !bytes.HasPrefix(literal, []byte("/*"))
		default:
			end = tokenEnd(text[:limit], start)
		}
		t.text, at = text[start:end], end
		tokens = append(tokens, t)
	}
}

func literalsFrom(file *outline.Outline, offset int) []outline.Span {
	literals := file.Literals()
	return literals[sort.Search(len(literals), func(i int) bool { return literals[i].End > offset }):]
}

func wordEnd(text []byte, at int) int {
	for at < len(text) && outline.IsSpace(text[at]) {
		at++
	}
	for at < len(text) && !outline.IsSpace(text[at]) {
		at++
	}
	return at
}

func startsLine(src []byte, offset int) bool {
	return offset == 0 || offset <= len(src) && src[offset-1] == '\n'
}

func tokenEnd(text []byte, start int) int {
	isOperator := func(b byte) bool { return strings.IndexByte("+-*/%=!&|^:", b) >= 0 }
	isNumber := '0' <= text[start] && text[start] <= '9'
	end := start + 1
	for ; end < len(text); end++ {
		previous, b := text[end-1], text[end]
		switch {
		case outline.IsWord(text[start]) && (outline.IsWord(b) || isNumber && b == '.'):
		case isOperator(previous) && (isOperator(b) || b == '>'):
		case (previous == '<' || previous == '>') && b == '=':
		default:
			return end
		}
	}
	return end
}

func (l lines) tokens(s stretch) []token {
	return tokenize(l.text(s), l.file, l.offset+l.starts[s.start])
}

func sameTokens(a, b []token) bool {
	return slices.EqualFunc(a, b, func(x, y token) bool { return bytes.Equal(x.text, y.text) })
}

// sameCode reports whether two versions of an excerpt differ in nothing but layout.
func (m *merger) sameCode(e excerpt, a, b version) bool {
	texts := m.slice(e)
	if bytes.Equal(texts[a], texts[b]) {
		return true
	}
	// A line break can end a statement, so only the space within lines is free.
	if m.language.Verbatim || len(texts[a]) > maxTokenText || bytes.Count(texts[a], []byte{'\n'}) != bytes.Count(texts[b], []byte{'\n'}) {
		return false
	}
	return slices.EqualFunc(tokenize(texts[a], m.files[a], e[a].Start), tokenize(texts[b], m.files[b], e[b].Start), func(x, y token) bool {
		return bytes.Equal(x.text, y.text) && breaksLine(x.space) == breaksLine(y.space)
	})
}

func breaksLine(space []byte) bool { return bytes.IndexByte(space, '\n') >= 0 }

// pickSpace is pick for whitespace. Two different changes give the wider, whichever side it is on.
func pickSpace(spaces trio[[]byte]) []byte {
	if side, ok := pick(spaces); ok {
		return spaces[side]
	}
	return wider(spaces[ours], spaces[theirs])
}

func wider(a, b []byte) []byte {
	breaksA, breaksB := bytes.Count(a, []byte{'\n'}), bytes.Count(b, []byte{'\n'})
	switch {
	case breaksA != breaksB && breaksA > breaksB:
		return a
	case breaksA != breaksB || len(a) < len(b) || len(a) == len(b) && bytes.Compare(a, b) < 0:
		return b
	}
	return a
}

// mergeTokens merges edits that are in different expressions, with at least one unchanged token between them.
func (m *merger) mergeTokens(text trio[lines], in trio[stretch]) ([]byte, bool) {
	if m.language != nil && m.language.Verbatim || m.addsToMovedImport(textsOf(text, in)) {
		return nil, false
	}
	var tokens trio[[]token]
	var numbers trio[[]int]
	ids := numbering{}
	for _, v := range versions {
		if len(text[v].text(in[v])) > maxTokenText {
			return nil, false
		}
		tokens[v] = text[v].tokens(in[v])
		for _, t := range tokens[v] {
			numbers[v] = append(numbers[v], ids.of(t.text))
		}
	}
	hunks := trio[[]hunk]{ours: diff(numbers[base], numbers[ours]), theirs: diff(numbers[base], numbers[theirs])}
	for _, side := range sides {
		hunks[side] = widenToDoubt(hunks[side], numbers[base], numbers[side], tokens[base])
	}
	var merged []token
	var at trio[int]
	keepUntil := func(end int) {
		for ; at[base] < end; at[base], at[ours], at[theirs] = at[base]+1, at[ours]+1, at[theirs]+1 {
			t := tokens[base][at[base]]
			t.space = pickSpace(trio[[]byte]{t.space, tokens[ours][at[ours]].space, tokens[theirs][at[theirs]].space})
			merged = append(merged, t)
		}
	}
	for _, r := range regions(hunks, touching) {
		keepUntil(r.in[base].start)
		var changed trio[[]token]
		for _, v := range versions {
			size := r.in[base].size()
			if len(r.hunks[v]) > 0 {
				size = r.in[v].size()
			}
			changed[v] = tokens[v][at[v] : at[v]+size]
			at[v] += size
		}
		side := ours
		if len(r.hunks[ours]) == 0 {
			side = theirs
		}
		if r.contested() && !sameTokens(changed[ours], changed[theirs]) {
			return nil, false
		}
		for i, t := range changed[side] {
			if r.contested() {
				t.space = wider(t.space, changed[theirs][i].space)
			} else if len(changed[side]) == len(changed[base]) {
				t.space = pickSpace(trio[[]byte]{changed[base][i].space, changed[ours][i].space, changed[theirs][i].space})
			}
			merged = append(merged, t)
		}
	}
	keepUntil(len(tokens[base]))
	scope := trio[[]byte]{text[base].source, text[ours].source, text[theirs].source}
	if m.symbol != nil {
		scope = m.slice(*m.symbol)
	}
	if m.blendsExpression(tokens, merged, scope) {
		return nil, false
	}
	return joinTokens(merged)
}

// widenToDoubt grows each hunk over the tokens whose match may be chance: the
// places to which it could slide, and mere punctuation between two changes.
func widenToDoubt(hunks []hunk, old, changed []int, tokens []token) []hunk {
	var widened []hunk
	for _, h := range hunks {
		floor := 0
		last := len(widened) - 1
		if last >= 0 {
			floor = widened[last].base.end
		}
		moving, run := changed, h.side
		if h.side.size() == 0 {
			moving, run = old, h.base
		}
		if h.side.size() == 0 || h.base.size() == 0 {
			for ; h.base.start > floor && moving[run.start-1] == moving[run.end-1]; run.start, run.end = run.start-1, run.end-1 {
				h.base.start, h.side.start = h.base.start-1, h.side.start-1
			}
		}
		if last >= 0 && !slices.ContainsFunc(tokens[floor:h.base.start], func(t token) bool { return hasWord(t.text) }) {
			widened[last].base.end, widened[last].side.end = h.base.end, h.side.end
		} else {
			widened = append(widened, h)
		}
	}
	return widened
}

// joinTokens fails where the spacing would run two words together, or pull code into a comment.
func joinTokens(tokens []token) ([]byte, bool) {
	var out []byte
	for i, t := range tokens {
		if i > 0 && len(t.text) > 0 {
			glued := len(t.space) == 0 && outline.IsWord(out[len(out)-1]) && outline.IsWord(t.text[0])
			if glued || tokens[i-1].endsLine && !breaksLine(t.space) && !breaksLine(t.text) {
				return nil, false
			}
		}
		out = append(append(out, t.space...), t.text...)
	}
	return out, true
}
