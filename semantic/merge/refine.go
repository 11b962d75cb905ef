package merge

import (
	"bytes"
	"slices"
)

// maxSearched is the longest text, in bytes, that is searched once for each of many lines.
const maxSearched = 4 << 10

// refine takes a closer look at lines on which a line merge gives up. It tells
// edited lines from added and removed ones, so that edits to neighbouring lines
// merge, and edits to one line merge token by token.
func (m *merger) refine(text trio[lines], whole region) ([]byte, bool) {
	if whole, ok := containing(textsOf(text, whole.in), 1); ok {
		return whole, true
	}
	r := refiner{merger: m, text: text}
	for _, side := range sides {
		for _, h := range whole.hunks[side] {
			r.edits[side] = append(r.edits[side], m.pairLines(text[base], text[side], h)...)
		}
		r.edits[side] = joinContinuations(text[base], text[side], r.edits[side])
	}
	var out []byte
	var added trio[[][]byte]
	at := whole.in[base].start
	for _, part := range regions(r.edits, r.meet) {
		m.proceed()
		merged, ok := uncontested(text, part)
		if !ok {
			if merged, ok = r.settle(part); !ok {
				return nil, false
			}
		}
		for _, side := range sides {
			if !part.contested() && len(part.hunks[side]) > 0 {
				added[side] = append(added[side], newLines(text[base].text(part.in[base]), merged)...)
				merged = r.reindented(side, part.hunks[side][0], merged)
			}
		}
		out = append(append(out, text[base].text(stretch{at, part.in[base].start})...), merged...)
		at = part.in[base].end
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

// refineReindented is refine over a whole text, with lines matched whatever their
// indentation. It follows an edit into a block that the other side wrapped or unwrapped.
func (m *merger) refineReindented(text trio[lines]) ([]byte, bool) {
	var whole region
	var numbers trio[[]int]
	ids := numbering{}
	for _, v := range versions {
		whole.in[v] = text[v].all()
		for i := range text[v].count() {
			numbers[v] = append(numbers[v], ids.of(bytes.TrimLeft(text[v].line(i), " \t")))
		}
	}
	shifted := false
	for _, side := range sides {
		i, j := 0, 0
		end := hunk{base: stretch{text[base].count(), text[base].count()}}
		for _, h := range append(diff(numbers[base], numbers[side]), end) {
			for ; i < h.base.start; i, j = i+1, j+1 {
				if !bytes.Equal(text[base].line(i), text[side].line(j)) {
					whole.hunks[side], shifted = append(whole.hunks[side], hunk{stretch{i, i + 1}, stretch{j, j + 1}}), true
				}
			}
			if i, j = h.base.end, h.side.end; h != end {
				whole.hunks[side] = append(whole.hunks[side], h)
			}
		}
	}
	if !shifted {
		return nil, false
	}
	return m.refine(text, whole)
}

// refiner holds the edits of both sides, split as finely as they can be.
type refiner struct {
	*merger
	text  trio[lines]
	edits trio[[]hunk]
}

func newLines(old, changed []byte) [][]byte {
	had := func(line []byte) bool { return bytes.Contains(old, bytes.TrimSpace(line)) }
	if len(old) > maxSearched {
		counts := countLines(old)
		had = func(line []byte) bool { return counts[string(bytes.TrimSpace(line))] > 0 }
	}
	return slices.DeleteFunc(filledLines(changed), had)
}

func sharesLine(a, b [][]byte) bool {
	seen := map[string]bool{}
	for _, line := range a {
		seen[string(bytes.TrimSpace(line))] = true
	}
	return slices.ContainsFunc(b, func(line []byte) bool { return hasWord(line) && seen[string(bytes.TrimSpace(line))] })
}

func (r refiner) meet(ourEdit, theirEdit hunk) bool {
	overlap := ourEdit.base.start < theirEdit.base.end && theirEdit.base.start < ourEdit.base.end
	return overlap || ourEdit.base.size() == 0 && !r.hasPlace(ours, ourEdit, theirEdit) ||
		theirEdit.base.size() == 0 && !r.hasPlace(theirs, theirEdit, ourEdit)
}

// hasPlace reports whether new lines keep a definite place beside the other side's edit.
func (r refiner) hasPlace(side version, insertion, edit hunk) bool {
	inserted := r.text[side].text(insertion.side)
	before, after := r.text[base].text(edit.base), r.text[side.other()].text(edit.side)
	switch {
	case edit.base.size() == 0:
		return false
	case isBlank(inserted) || isBlank(before) && isBlank(after):
		return true
	case edit.side.size() == 0:
		// They must neither belong to what was removed nor lead into it.
		return isSelfContained(inserted) && isSelfContained(before) && bytes.Equal(depthOf(inserted), depthOf(before))
	case !bytes.Equal(depthOf(before), depthOf(after)):
		_, _, ok := r.shiftAround(side, insertion)
		return ok
	case edit.base.size() == 1 && edit.side.size() == 1 && r.compare(bagOf(before), bagOf(after)) >= sameLine:
		return true
	}
	return isOneStatement(before) && isOneStatement(after) && isSelfContained(inserted) &&
		bytes.Equal(depthOf(inserted), depthOf(before)) && bytes.Equal(bytes.Fields(before)[0], bytes.Fields(after)[0])
}

// shiftAround finds the change of indentation that the other side made to the lines on both sides of an edit.
func (r refiner) shiftAround(side version, edit hunk) (from, to []byte, ok bool) {
	above, below := edit.base.start-1, edit.base.end
	for above >= 0 && isBlank(r.text[base].line(above)) {
		above--
	}
	for below < r.text[base].count() && isBlank(r.text[base].line(below)) {
		below++
	}
	others := r.edits[side.other()]
	var shifts []int
	for _, line := range []int{above, below} {
		at, _ := slices.BinarySearchFunc(others, line, func(e hunk, line int) int { return e.base.end - 1 - line })
		if at == len(others) || others[at].base != (stretch{line, line + 1}) || others[at].side.size() != 1 {
			return nil, nil, false
		}
		old, changed := indentation(r.text[base].line(line)), indentation(r.text[side.other()].text(others[at].side))
		if shifts = append(shifts, len(changed)-len(old)); from == nil || len(old) < len(from) {
			from, to = old, changed
		}
	}
	own := r.text[side].text(edit.side)
	fits := !slices.ContainsFunc(filledLines(own), func(line []byte) bool { return !bytes.HasPrefix(line, from) })
	return from, to, shifts[0] == shifts[1] && fits && !r.text[side].touchesLongString(edit.side)
}

// reindented moves new lines along with the block that the other side moved in or out.
func (r refiner) reindented(side version, edit hunk, text []byte) []byte {
	from, to, ok := r.shiftAround(side, edit)
	if !ok || edit.base.size() > 0 {
		return text
	}
	var out []byte
	for line := range bytes.Lines(text) {
		if !isBlank(line) {
			out, line = append(out, to...), line[len(from):]
		}
		out = append(out, line...)
	}
	return out
}

// settle merges edits that touch the same lines.
func (r refiner) settle(part region) ([]byte, bool) {
	texts := textsOf(r.text, part.in)
	if whole, ok := containing(texts, 1); ok {
		return whole, true
	}
	if part.in[base].size() == 0 {
		return r.joinInsertions(r.text, part.in)
	}
	removes := func(side version) bool {
		return !slices.ContainsFunc(part.hunks[side], func(h hunk) bool { return h.side.size() > 0 })
	}
	// Removals that overlap remove all that either does, if each takes whole statements.
	if removes(ours) && removes(theirs) && isSelfContained(texts[base]) && (len(texts[ours]) == 0 || len(texts[theirs]) == 0) {
		return nil, true
	}
	if r.movedAway(ours, texts) || r.movedAway(theirs, texts) || r.shiftsBesideNewLines(texts) {
		return nil, false
	}
	return r.mergeTokens(r.text, part.in)
}

// movedAway reports whether a line that a side seems to have edited is in fact
// elsewhere in its text now. The other side's edit would hit the wrong line.
func (r refiner) movedAway(side version, texts trio[[]byte]) bool {
	here, before, now := countLines(texts[side]), r.text[base].counts(), r.text[side].counts()
	return slices.ContainsFunc(filledLines(texts[base]), func(line []byte) bool {
		line = bytes.TrimSpace(line)
		return hasWord(line) && here[string(line)] == 0 && now[string(line)] >= before[string(line)]
	})
}

// shiftsBesideNewLines reports whether one side changed the depth of a line, where
// that is syntax, and the other added lines, whose depth is then in doubt.
func (r refiner) shiftsBesideNewLines(texts trio[[]byte]) bool {
	if r.language == nil || !r.language.Indented {
		return false
	}
	old := filledLines(texts[base])
	sameDepth := func(a, b []byte) bool { return bytes.Equal(indentation(a), indentation(b)) }
	return slices.ContainsFunc(sides[:], func(side version) bool {
		own := filledLines(texts[side])
		return len(own) == len(old) && !slices.EqualFunc(own, old, sameDepth) && len(filledLines(texts[side.other()])) > len(old)
	})
}
