package search

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

const (
	runWords       = 4       // this many words in a row are a quotation, not chance
	quoteDepth     = 60      // how many of the best candidates have their text read
	maxErrorLines  = 4       // the last error messages are each searched for by themselves
	errorMatches   = 10      // and give this many symbols
	maxQuotedBytes = 4 << 20 // of files are read for one task
)

var errorLine = regexp.MustCompile(`(?i)(?:error|exception|warning|panic|fatal)\w*(?:\[\w+\])?: +(\S+ \S+ .*)`)

// run stands for up to runWords words in a row.
type run [runWords]term

func runsIn(text string, length int, visit func(run)) {
	var last run
	count := 0
	for w := nextWord(text, 0); w.start < len(text); w = nextWord(text, w.end) {
		copy(last[:], last[1:length])
		last[length-1] = term(w.hash)
		if count++; count >= length {
			visit(last)
		}
	}
}

// errorSources returns what may have written the task's error messages, whose words are often too common to stand out in the whole.
func (l *locator) errorSources(t task) []*candidate {
	var sources []*candidate
	var seen []string
	for _, line := range slices.Backward(t.lines) {
		message := errorLine.FindStringSubmatch(line.text)
		if message == nil || line.role == traceLine || slices.Contains(seen, message[1]) {
			continue
		}
		for _, h := range l.index.match(l.index.parseQuestion(message[1]), errorMatches) {
			if c := l.candidate(h.path, h.symbol); c != nil {
				sources = append(sources, c)
			}
		}
		if seen = append(seen, message[1]); len(seen) == maxErrorLines {
			break
		}
	}
	return sources
}

// noteQuotes credits the symbols whose code the task repeats: an error message, or lines that were pasted.
func (l *locator) noteQuotes(t task, content Content) {
	var lines []string
	for _, line := range t.lines {
		if line.role != traceLine { // its frame has counted already
			lines = append(lines, line.text)
		}
	}
	var hits []hit
	for _, c := range append(l.errorSources(t), l.best(quoteDepth)...) {
		if !slices.ContainsFunc(hits, c.sameSymbol) {
			hits = append(hits, c.hit)
		}
	}
	for i, runs := range quotedRuns(l.graph, content, lines, runWords, hits) {
		l.candidate(hits[i].path, hits[i].symbol).quotedRuns = runs
	}
}

// quotedRuns counts, for each hit, the runs of so many words that its code has in common
// with the lines. A run that several of them have is shared among them.
func quotedRuns(g *graph.Graph, content Content, lines []string, length int, hits []hit) []float32 {
	holders := make(map[run][]int)
	var runs []run
	for _, line := range lines {
		runsIn(line, length, func(r run) {
			if _, known := holders[r]; !known {
				holders[r], runs = nil, append(runs, r)
			}
		})
	}
	if content == nil || len(runs) == 0 {
		return nil
	}
	texts, room := make(map[string][]byte), maxQuotedBytes
	for i, h := range hits {
		file, _ := g.File(h.path)
		text, known := texts[h.path]
		if !known && room > 0 {
			text, _ = content(file.Blob) // see Query.Content
			texts[h.path], room = text, room-len(text)
		}
		if h.declared.End > len(text) {
			continue
		}
		for _, code := range codeOf(text, file.Facts.Symbols, h.symbol) {
			runsIn(string(code), length, func(r run) {
				if known, quoted := holders[r]; quoted && !slices.Contains(known, i) {
					holders[r] = append(known, i)
				}
			})
		}
	}
	counts := make([]float32, len(hits))
	for _, r := range runs {
		for _, i := range holders[r] {
			counts[i] += 1 / float32(len(holders[r]))
		}
	}
	return counts
}

// codeOf returns a symbol's lines but for its members and its documentation, whose examples look like any report's.
func codeOf(text []byte, symbols []syntax.Symbol, i int) [][]byte {
	documented := make(map[string]bool)
	for line := range strings.Lines(symbols[i].Doc) {
		documented[strings.TrimSpace(line)] = true
	}
	var pieces [][]byte
	ownText(symbols, i, func(start, end int, _ *syntax.Symbol) {
		at := start
		for line := range bytes.Lines(text[start:end]) {
			if bare := bytes.TrimSpace(line); len(bare) > 0 && documented[string(bare)] {
				pieces, start = append(pieces, text[start:at]), at+len(line)
			}
			at += len(line)
		}
		pieces = append(pieces, text[start:end])
	})
	return pieces
}
