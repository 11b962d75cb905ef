package merge

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// lines is a text cut into lines, each with its line ending.
type lines struct {
	source []byte
	starts []int // one more than there are lines
	// file and offset say where the text comes from, for finding its strings and comments.
	file   *outline.Outline
	offset int
	// counts is countLines of the text, made once.
	counts func() map[string]int
}

func splitLines(text []byte) lines {
	l := lines{source: text, starts: make([]int, 1, 2+bytes.Count(text, []byte{'\n'}))}
	l.counts = sync.OnceValue(func() map[string]int { return countLines(text) })
	for at := 0; at < len(text); {
		at = min(outline.LineEnd(text, at)+1, len(text))
		l.starts = append(l.starts, at)
	}
	return l
}

func (l lines) count() int        { return len(l.starts) - 1 }
func (l lines) all() stretch      { return stretch{0, l.count()} }
func (l lines) line(i int) []byte { return l.text(stretch{i, i + 1}) }

func (l lines) text(s stretch) []byte {
	return l.source[l.starts[s.start]:l.starts[s.end]:l.starts[s.end]]
}

func (l lines) number(ids numbering) []int {
	numbers := make([]int, l.count())
	for i := range numbers {
		numbers[i] = ids.of(l.line(i))
	}
	return numbers
}

// countLines counts each line of a text, without the space around it.
func countLines(text []byte) map[string]int {
	counts := map[string]int{}
	for line := range strings.Lines(string(text)) {
		counts[strings.TrimSpace(line)]++
	}
	return counts
}

func filledLines(text []byte) [][]byte {
	return slices.DeleteFunc(bytes.SplitAfter(text, []byte{'\n'}), isBlank)
}

func isBlank(text []byte) bool { return len(bytes.TrimSpace(text)) == 0 }

func hasWord(text []byte) bool { return slices.ContainsFunc(text, outline.IsWord) }

func indentation(line []byte) []byte { return line[:len(line)-len(bytes.TrimLeft(line, " \t"))] }

func (m *merger) wholeFile() trio[lines] {
	var text trio[lines]
	for _, v := range versions {
		text[v] = splitLines(m.texts[v])
		text[v].file = m.files[v]
	}
	return text
}

func textsOf(text trio[lines], in trio[stretch]) trio[[]byte] {
	return trio[[]byte]{text[base].text(in[base]), text[ours].text(in[ours]), text[theirs].text(in[theirs])}
}

func diffSides(text trio[lines]) trio[[]hunk] {
	// A line's number is the last place that it has in the base, if it has one.
	whole, size := string(text[base].source), text[base].count()
	ids, old := make(map[string]int, min(size, 4096)), make([]int, size)
	for i := size - 1; i >= 0; i-- {
		line := whole[text[base].starts[i]:text[base].starts[i+1]]
		id, ok := ids[line]
		if !ok {
			id, ids[line] = i, i
		}
		old[i] = id
	}
	var hunks trio[[]hunk]
	unused := size
	for _, side := range sides {
		changed := make([]int, text[side].count())
		// Most lines follow the one that they follow in the base, which is cheaper to see than to look up.
		next := 0
		for j := range changed {
			line := text[side].line(j)
			if next < size && bytes.Equal(line, text[base].line(next)) {
				changed[j] = old[next]
				next++
			} else if id, ok := ids[string(line)]; ok {
				changed[j], next = id, id+1
			} else {
				changed[j], ids[string(line)] = unused, unused
				unused++
			}
		}
		hunks[side] = diff(old, changed)
	}
	return hunks
}

// mergeLines is a line merge. With finely, lines in conflict get a closer look;
// without, the outcome of that look is only a proposal.
func (m *merger) mergeLines(text trio[lines], finely bool) sequence {
	var out sequence
	at := 0
	m.proceed()
	for _, r := range regions(diffSides(text), touching) {
		out = append(out, settled(text[base].text(stretch{at, r.in[base].start})))
		at = r.in[base].end
		m.proceed()
		if merged, ok := uncontested(text, r); ok {
			out = append(out, settled(merged))
			continue
		}
		merged, ok := m.refine(text, r)
		if ok && finely {
			out = append(out, settled(merged))
			continue
		}
		c := newConflict(placeName(r.in[base].start+1, r.in[base].end), "both sides changed these lines", textsOf(text, r.in))
		if ok {
			c.Proposal = append([]byte{}, merged...)
			c.narrow[ours], c.narrow[theirs] = c.Proposal, c.Proposal
		}
		out = append(out, c)
	}
	return append(out, settled(text[base].text(stretch{at, text[base].count()})))
}

// union is a line merge that takes our lines and then theirs in the place of a conflict. Lines with which both start or end stand once.
func union(texts trio[[]byte]) []byte {
	text := trio[lines]{splitLines(texts[base]), splitLines(texts[ours]), splitLines(texts[theirs])}
	out, at := []byte{}, 0
	for _, r := range regions(diffSides(text), touching) {
		out, at = append(out, text[base].text(stretch{at, r.in[base].start})...), r.in[base].end
		if merged, ok := uncontested(text, r); ok {
			out = append(out, merged...)
			continue
		}
		a, b := r.in[ours], r.in[theirs]
		same := func(i, j int) bool {
			return bytes.Equal(bytes.TrimRight(text[ours].line(i), "\r\n"), bytes.TrimRight(text[theirs].line(j), "\r\n"))
		}
		for i := a.start; i < a.end && b.size() > 0 && same(i, b.start); i++ {
			b.start++
		}
		for j, shared := b.end-1, b.start-r.in[theirs].start; j >= b.start && a.size() > shared && same(a.end-1, j); j-- {
			a.end--
		}
		if out = append(out, text[ours].text(a)...); a.size() > 0 && b.size() > 0 && !bytes.HasSuffix(out, []byte{'\n'}) {
			out = append(out, outline.Newline(texts[theirs])...)
		}
		out = append(out, text[theirs].text(b)...)
	}
	return append(out, text[base].text(stretch{at, text[base].count()})...)
}

// uncontested gives the text of a region that only one side changed, or both alike.
func uncontested(text trio[lines], r region) ([]byte, bool) {
	if len(r.hunks[ours]) == 0 {
		return text[theirs].text(r.in[theirs]), true
	}
	ourText := text[ours].text(r.in[ours])
	return ourText, !r.contested() || bytes.Equal(ourText, text[theirs].text(r.in[theirs]))
}

// excerpt is a part of each version of the file.
type excerpt trio[outline.Span]

func (m *merger) slice(e excerpt) trio[[]byte] {
	var texts trio[[]byte]
	for v, span := range e {
		texts[v] = m.files[v].Source[span.Start:span.End:span.End]
	}
	return texts
}

// mergeText merges a part of the file as text. It returns the merge twice, with
// the lines in conflict taken from each side, and whether there were none.
func (m *merger) mergeText(e excerpt, finely bool) (merged trio[[]byte], ok bool) {
	// The excerpt is widened to whole lines, so that its first and last compare like any other.
	texts, newline := m.slice(e), []byte(outline.Newline(m.texts[ours]))
	startsWithCode := !slices.ContainsFunc(texts[:], func(t []byte) bool { return len(t) == 0 || outline.IsSpace(t[0]) })
	var text trio[lines]
	for v, span := range e {
		src := m.files[v].Source
		start := span.Start
		for startsWithCode && start > 0 && (src[start-1] == ' ' || src[start-1] == '\t') {
			start--
		}
		text[v] = splitLines(slices.Concat(src[start:span.End], newline))
		text[v].file, text[v].offset = m.files[v], start
	}
	tree := m.mergeLines(text, finely)
	conflicts, _ := survey(tree)
	if len(conflicts) > 0 && finely {
		if refined, ok := m.refineReindented(text); ok {
			tree, conflicts = sequence{settled(refined)}, nil
		}
	}
	for _, side := range sides {
		merged[side] = bytes.TrimSuffix(render(tree, narrowed(side)), newline)
		if startsWithCode {
			merged[side] = bytes.TrimLeft(merged[side], " \t")
		}
	}
	return merged, len(conflicts) == 0
}
