package outline

import (
	"bytes"
	"slices"
)

// A parser that meets syntax it does not know may misread all that follows. So a text is
// taken apart by its layout, and parts of it are parsed alone until the smallest stanzas that
// fail are found. With those blanked out, the rest parses as it would have without them.

// The search may parse so many bytes for each of the file's, and some more. A parse counts for at least leastTrial.
const (
	trialBytesPerByte, spareTrialBytes = 8, 64 << 10
	groupSize                          = 1 << 10
	leastTrial                         = 256
)

// verdict is what a parser makes of a text, from the worst to the best.
type verdict uint8

const (
	fails    verdict = iota
	recovers         // with no harm to the text around its faults
	parses
)

type unreadPart struct {
	Span
	verdict verdict
}

type unreadParts []unreadPart

// spans returns the parts that have this verdict or a worse one.
func (parts unreadParts) spans(atBest verdict) (spans []Span) {
	for _, part := range parts {
		if part.verdict <= atBest {
			spans = append(spans, part.Span)
		}
	}
	return spans
}

type unreadSearch struct {
	*layout
	text   []byte // the source, with any semicolons that it needs
	try    func(text []byte) verdict
	budget int
	unread unreadParts
}

// findUnread returns, in order, the stanzas that keep a text from parsing, and the text in which to blank them out.
func findUnread(language *Language, src []byte, literals []Span, try func([]byte) verdict) (unreadParts, []byte) {
	s := unreadSearch{layout: layoutOf(language, src, literals), text: bytes.Clone(src), try: try, budget: trialBytesPerByte*len(src) + spareTrialBytes}
	var frame []int
	stanzas := s.root.inner
	if language.opensWithClause && len(stanzas) > 0 {
		frame, stanzas = []int{0}, stanzas[1:]
	}
	s.search(frame, stanzas)
	return s.unread, s.text
}

func blanked(src []byte, spans []Span) []byte {
	text := bytes.Clone(src)
	for _, span := range spans {
		Blank(text[span.Start:span.End])
	}
	return text
}

// Blank overwrites a text with spaces, and keeps its lines.
func Blank(text []byte) {
	for i, b := range text {
		if b != '\n' {
			text[i] = ' '
		}
	}
}

// search looks among stanzas that do not parse within the lines of a frame, and reports whether it found the cause.
func (s *unreadSearch) search(frame []int, stanzas []*stanza) (found bool) {
	for failing := s.failingAlone(frame, stanzas); len(failing) > 0; {
		count := 1
		for count < len(failing) && failing[count].first == failing[count-1].last+1 {
			count++
		}
		found = s.blame(frame, stanzas, failing[:count]) || found
		failing = failing[count:]
	}
	return found
}

// blame narrows down neighbours that each fail alone. They may be the halves of one
// declaration, or need the stanza before them, as an enum's methods need its constants.
func (s *unreadSearch) blame(frame []int, siblings, neighbours []*stanza) (found bool) {
	at, _ := slices.BinarySearchFunc(siblings, neighbours[0].first, func(b *stanza, line int) int { return b.first - line })
	if s.budget > 0 && (at > 0 || len(neighbours) > 1) {
		wider := linesOf(frame, siblings[max(at-1, 0):at])
		if s.trial(wider, neighbours) == parses {
			return false
		}
		if len(neighbours) > 1 {
			frame, neighbours = wider, s.failingAlone(wider, neighbours)
		}
	}
	for _, b := range neighbours {
		s.narrow(frame, b)
	}
	return len(neighbours) > 0
}

// failingAlone tries small stanzas in groups first.
func (s *unreadSearch) failingAlone(frame []int, stanzas []*stanza) (failing []*stanza) {
	for len(stanzas) > 0 {
		count := 1
		for count < len(stanzas) && s.lines[stanzas[count].last].End-s.lines[stanzas[0].first].Start < groupSize {
			count++
		}
		if group := stanzas[:count]; s.trial(frame, group) != parses {
			for i := range group {
				if count == 1 || s.trial(frame, group[i:i+1]) != parses {
					failing = append(failing, group[i])
				}
			}
		}
		stanzas = stanzas[count:]
	}
	return failing
}

// narrow gives up a whole stanza only if its own lines do not parse, or nothing within it is the cause.
func (s *unreadSearch) narrow(frame []int, b *stanza) {
	if len(b.inner) > 0 && s.budget > 0 {
		shell := slices.Clone(frame)
		for i := b.first; i <= b.last; i++ {
			if s.lines[i].in == b {
				shell = append(shell, i)
			}
		}
		body := len(b.inner) - 1
		for body > 0 && b.inner[body-1].last+1 == b.inner[body].first {
			body--
		}
		inner, stands := b.inner, s.trial(shell, nil) == parses
		if !stands && body > 0 { // a list in its first lines may not be empty
			shell, inner = linesOf(shell, inner[:body]), inner[body:]
			stands = s.trial(shell, nil) == parses
		}
		if stands && (s.separate(shell, inner) || s.search(shell, inner)) {
			return
		}
	}
	s.unread = append(s.unread, unreadPart{s.span(b.first, b.last), s.trial(frame, []*stanza{b})})
}

// separate puts semicolons in the indentation between stanzas, and keeps them if the
// stanzas then parse: where semicolons are optional, a grammar may miss the end of one.
func (s *unreadSearch) separate(frame []int, stanzas []*stanza) bool {
	if !s.language.optionalSemicolons || len(stanzas) < 2 {
		return false
	}
	whole := s.span(stanzas[0].first, stanzas[len(stanzas)-1].last)
	before := bytes.Clone(s.text[whole.Start:whole.End])
	inBraces := false
	for i, b := range stanzas {
		if i == 0 || stanzas[i-1].last+1 < b.first {
			inBraces = s.text[s.lines[b.first-1].End-1] == '{'
		} else if at := s.lines[b.first].Start - 1; inBraces && s.text[at] != '\n' {
			s.text[at] = ';'
		}
	}
	if s.trial(frame, stanzas) == parses {
		return true
	}
	copy(s.text[whole.Start:], before)
	return false
}

// trial parses some stanzas within a frame. Once the budget is spent, all fail.
func (s *unreadSearch) trial(frame []int, stanzas []*stanza) verdict {
	if s.budget <= 0 {
		return fails
	}
	var text []byte
	for _, i := range linesOf(frame, stanzas) {
		text = append(append(text, s.text[LineStart(s.src, s.lines[i].Start):s.lines[i].End]...), '\n')
	}
	s.budget -= max(len(text), leastTrial)
	return s.try(text)
}

func linesOf(frame []int, stanzas []*stanza) []int {
	lines := slices.Clone(frame)
	for _, b := range stanzas {
		for i := b.first; i <= b.last; i++ {
			lines = append(lines, i)
		}
	}
	slices.Sort(lines)
	return lines
}

// anotherReading starts the outline of the same text without its unread parts.
func (o *Outline) anotherReading() *Outline {
	size := len(o.Source)
	return &Outline{Language: o.Language, Source: o.Source, Root: &Node{Role: Group, CodeEnd: size, Trail: size, End: size}}
}

// Best is the outline that has the most of a file right. A merge uses the plain one, which says what it cannot trust.
func (o *Outline) Best() *Outline {
	if o.mended != nil {
		return o.mended
	}
	return o
}
