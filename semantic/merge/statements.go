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

// depthOf is the indentation of a text's first line that is not blank.
func depthOf(text []byte) []byte {
	for line := range bytes.Lines(text) {
		if !isBlank(line) {
			return indentation(line)
		}
	}
	return nil
}

// openBrackets counts the brackets that a text leaves open, and tells whether it closes any from before it.
func openBrackets(text []byte) (open int, closes bool) {
	for _, b := range text {
		switch b {
		case '(', '[', '{':
			open++
		case ')', ']', '}':
			open--
			closes = closes || open < 0
		}
	}
	return open, closes
}

// isSelfContained reports whether lines neither continue what is above them nor lead into what is below.
func isSelfContained(text []byte) bool {
	filled := filledLines(text)
	if open, closes := openBrackets(text); open != 0 || closes || len(filled) == 0 {
		return false
	}
	first, last := bytes.TrimSpace(filled[0]), bytes.TrimSpace(filled[len(filled)-1])
	startsWithAny := func(line []byte, prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return bytes.HasPrefix(line, []byte(p)) })
	}
	continues := startsWithAny(first, ".", "?", ":", "&&", "||", "+", "else", "elif", "except", "catch", "finally", "rescue")
	ending := last[len(last)-1:]
	isHeading := startsWithAny(last, "@", "#", "//", "/*", "if ", "else", "for ", "while ") && !bytes.ContainsAny(ending, ";}")
	leads := isHeading || bytes.ContainsAny(ending, `:\=.+&|`)
	depth := len(indentation(filled[0]))
	return !continues && !leads && !slices.ContainsFunc(filled, func(line []byte) bool { return len(indentation(line)) < depth })
}

// isOneStatement reports whether all lines after the first are inside it, or close it.
func isOneStatement(text []byte) bool {
	filled := filledLines(text)
	return isSelfContained(text) && !slices.ContainsFunc(filled[1:], func(line []byte) bool {
		return len(indentation(line)) == len(indentation(filled[0])) && !bytes.ContainsAny(bytes.TrimSpace(line)[:1], ")]}")
	})
}

// joinContinuations gives an edited line the new lines that close the brackets it now opens.
func joinContinuations(old, changed lines, edits []hunk) []hunk {
	var joined []hunk
	for _, e := range edits {
		if last := len(joined) - 1; last >= 0 && e.base.size() == 0 && joined[last].base.end == e.base.start {
			whole := hunk{joined[last].base, stretch{joined[last].side.start, e.side.end}}
			if _, closes := openBrackets(changed.text(e.side)); closes && isOneStatement(old.text(whole.base)) && isOneStatement(changed.text(whole.side)) {
				joined[last] = whole
				continue
			}
		}
		joined = append(joined, e)
	}
	return joined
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
			if m.hasRival(bagOf(old.text(pair.base)), bags[max(j-1, rest.side.start-h.side.start):j], bags[j]) {
				i, j = i+1, j+1
				continue
			}
			edits = append(edits, hunk{stretch{rest.base.start, pair.base.start}, stretch{rest.side.start, pair.side.start}}, pair)
			rest.base.start, rest.side.start = pair.base.end, pair.side.end
			i, j = i+1, j+1
		}
	}
	return slices.DeleteFunc(append(edits, rest), func(e hunk) bool { return bytes.Equal(old.text(e.base), changed.text(e.side)) })
}

// hasRival reports whether an unpaired new line is about as like an old line as
// the one chosen for it, so that it is open which of the two was added.
func (m *merger) hasRival(old bag, unpaired []bag, chosen bag) bool {
	const margin = 0.1
	return slices.ContainsFunc(unpaired, func(rival bag) bool { return m.compare(old, rival) > m.compare(old, chosen)-margin })
}
