package merge

import (
	"bytes"
	"slices"
)

const (
	// maxPairings bounds the lines of one hunk that are compared each with each.
	maxPairings = 10_000
	// sameLine is the similarity from which a new line counts as an edit of an old one.
	sameLine = 0.55
)

// refine takes a closer look at lines on which a line merge gives up. It tells
// edited lines from added and removed ones, so that edits to neighbouring lines
// merge, and edits to one line merge token by token.
func (m *merger) refine(text trio[lines], whole region) ([]byte, bool) {
	var edits trio[[]hunk]
	for _, side := range sides {
		for _, h := range whole.hunks[side] {
			edits[side] = append(edits[side], m.pairLines(text[base], text[side], h)...)
		}
	}
	meet := func(ourEdit, theirEdit hunk) bool {
		return m.interferes(text, ours, ourEdit, theirEdit) || m.interferes(text, theirs, theirEdit, ourEdit)
	}
	var out []byte
	var added trio[[][]byte]
	at := whole.in[base].start
	for _, r := range regions(edits, meet) {
		merged, ok := uncontested(text, r)
		if !ok {
			if merged, ok = m.settle(text, r); !ok {
				return nil, false
			}
		}
		if !r.contested() {
			for _, side := range sides {
				added[side] = append(added[side], filledLines(text[side].text(r.in[side]))...)
			}
		}
		out = slices.Concat(out, text[base].text(stretch{at, r.in[base].start}), merged)
		at = r.in[base].end
		if len(merged) > 0 && !bytes.HasSuffix(merged, []byte{'\n'}) && at < text[base].count() {
			return nil, false
		}
	}
	// One line added by both sides, a little apart, is one change that would be made twice.
	if sharesLine(added[ours], added[theirs]) {
		return nil, false
	}
	return append(out, text[base].text(stretch{at, whole.in[base].end})...), true
}

func sharesLine(a, b [][]byte) bool {
	seen := map[string]bool{}
	for _, line := range a {
		seen[string(bytes.TrimSpace(line))] = true
	}
	return slices.ContainsFunc(b, func(line []byte) bool { return hasWord(line) && seen[string(bytes.TrimSpace(line))] })
}

// settle merges edits that touch the same lines.
func (m *merger) settle(text trio[lines], r region) ([]byte, bool) {
	if r.in[base].size() == 0 {
		return nil, false
	}
	return m.mergeTokens(text, r.in)
}

// interferes reports whether a side's edit depends on how the other's, which it touches, is read.
func (m *merger) interferes(text trio[lines], side version, edit, other hunk) bool {
	if edit.base.start < other.base.end && other.base.start < edit.base.end {
		return true
	}
	if edit.base.size() > 0 {
		return false
	}
	// New lines have a definite place only beside a line that stayed where it was, as deep as it was.
	if other.base.size() != 1 || other.side.size() != 1 {
		return true
	}
	before, after := text[base].text(other.base), text[side.other()].text(other.side)
	return !bytes.Equal(indentation(before), indentation(after)) || m.compare(bagOf(before), bagOf(after)) < sameLine
}

// pairLines splits a hunk into edits of one line each, and what lies between them.
func (m *merger) pairLines(old, changed lines, h hunk) []hunk {
	rows, columns := h.base.size(), h.side.size()
	if rows == 0 || columns == 0 || rows*columns > maxPairings {
		return []hunk{h}
	}
	bags := make([]bag, columns)
	for j := range bags {
		bags[j] = bagOf(changed.line(h.side.start + j))
	}
	// best[i][j] is the greatest total similarity of pairs from old line i and new line j on.
	best := make([][]float64, rows+1)
	best[rows] = make([]float64, columns+1)
	for i := rows - 1; i >= 0; i-- {
		best[i] = make([]float64, columns+1)
		oldBag := bagOf(old.line(h.base.start + i))
		for j := columns - 1; j >= 0; j-- {
			best[i][j] = max(best[i+1][j], best[i][j+1])
			if score := m.compare(oldBag, bags[j]); score >= sameLine {
				best[i][j] = max(best[i][j], score+best[i+1][j+1])
			}
		}
	}
	var edits []hunk
	rest := h
	for i, j := 0, 0; i < rows && j < columns; {
		switch best[i][j] {
		case best[i+1][j]:
			i++
		case best[i][j+1]:
			j++
		default:
			pair := hunk{stretch{h.base.start + i, h.base.start + i + 1}, stretch{h.side.start + j, h.side.start + j + 1}}
			edits = append(edits, hunk{stretch{rest.base.start, pair.base.start}, stretch{rest.side.start, pair.side.start}}, pair)
			rest.base.start, rest.side.start = pair.base.end, pair.side.end
			i, j = i+1, j+1
		}
	}
	return slices.DeleteFunc(append(edits, rest), func(e hunk) bool { return bytes.Equal(old.text(e.base), changed.text(e.side)) })
}
