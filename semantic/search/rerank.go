package search

import (
	"math"
	"path"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

const (
	rerankDepth = 100 // how many of the best matches are read closely
	voters      = 20  // how many of those have their calls followed
)

// What each signal adds to a score, as a share of it.
const (
	wholeNameBonus = 0.1  // when the question explains every word of the name
	phraseBonus    = 0.06 // for each pair of words in the question's order
	functionBonus  = 0.1
	sizeBonus      = 0.04 // for each doubling of the lines, up to largeSymbol
	callBonus      = 0.2  // for each doubling of the matches that call it

	largeSymbol = 100
)

// A name that was seen higher up loses this share, and more within one folder.
const (
	namesakeFactor = 0.9
	variantFactor  = 0.85
)

// declare looks the hit up in the graph, and reports whether it is there.
func (h *hit) declare(g *graph.Graph) bool {
	file, ok := g.File(h.path)
	if ok = ok && file.Facts != nil && h.symbol < len(file.Facts.Symbols); ok {
		h.declared = &file.Facts.Symbols[h.symbol]
	}
	return ok
}

// result is for a hit that is declared.
func (h hit) result() graph.Symbol {
	return graph.Symbol{ID: graph.SymbolID(h.path, h.declared.QualifiedName), Path: h.path, Symbol: *h.declared}
}

// rerank weighs what the postings do not hold: how much of a name the question
// explains, the order of words, a symbol's substance, and the call graph.
func rerank(g *graph.Graph, q *question, matches []hit) []hit {
	hits := matches[:0]
	for _, h := range matches {
		if h.declare(g) {
			hits = append(hits, h)
		}
	}
	meanings := q.meanings()
	top := hits[:min(len(hits), rerankDepth)]
	names := make(map[string]bool, len(top))
	for i, h := range top {
		s := h.declared
		names[s.Name] = true
		top[i].score *= 1 + wholeNameBonus*meanings.share(s.Name)
		top[i].score *= 1 + phraseBonus*float32(meanings.phrases(s.Name+" "+summaryOf(s.Doc)))
	}
	slices.SortFunc(top, bestFirst)

	called := callsAmong(g, top[:min(len(top), voters)], names)
	for i, h := range top {
		s := h.declared
		top[i].score *= 1 + callBonus*log2(1+called[symbolName{h.path, s.QualifiedName}])
		top[i].score *= 1 + sizeBonus*log2(float32(min(1+s.EndLine-s.Line, largeSymbol)))
		if s.Kind == syntax.Function {
			top[i].score *= 1 + functionBonus
		}
	}
	slices.SortFunc(top, bestFirst)
	demoteRepeats(top)
	return hits
}

type symbolName struct{ path, qualified string }

// callsAmong gives each symbol with one of the names a vote from every hit that
// calls it, worth the hit's share of the best score. Wrappers and tests often
// describe in plain words what the function that they call really does.
func callsAmong(g *graph.Graph, hits []hit, names map[string]bool) map[symbolName]float32 {
	votes := make(map[symbolName]float32)
	for _, h := range hits {
		caller := h.result()
		for _, edge := range g.CallsNamed(caller, names) {
			if edge.To.ID != caller.ID {
				votes[symbolName{edge.To.Path, edge.To.QualifiedName}] += h.score / hits[0].score
			}
		}
	}
	return votes
}

// demoteRepeats keeps overloads, one function's copy for each platform, and one
// method's copy in each class from filling the first page.
func demoteRepeats(hits []hit) {
	type variant struct{ folder, name string }
	seen := make(map[string]bool, len(hits))
	variants := make(map[variant]int, len(hits))
	for i, h := range hits {
		s := h.declared
		if seen[s.Name] {
			hits[i].score *= namesakeFactor
		}
		folder, _ := path.Split(h.path)
		for range variants[variant{folder, s.Name}] {
			hits[i].score *= variantFactor
		}
		seen[s.Name] = true
		variants[variant{folder, s.Name}]++
	}
	slices.SortFunc(hits, bestFirst)
}

func log2(x float32) float32 { return float32(math.Log2(float64(x))) }

// meanings maps each term that stands for a word of the question to that word.
type meanings map[term]meaning

type meaning struct {
	concept  int
	likeness float32
}

func (q *question) meanings() meanings {
	m := make(meanings)
	for i, c := range q.concepts {
		for _, s := range c.spellings {
			if s.likeness > m[s.term].likeness {
				m[s.term] = meaning{concept: i, likeness: s.likeness}
			}
		}
	}
	return m
}

// share is how much of a name the question accounts for, from 0 to 1.
func (m meanings) share(name string) float32 {
	var explained, count float32
	for word := range words(name) {
		if !isStopWord(word) {
			explained += m[termOf(word)].likeness
			count++
		}
	}
	return explained / max(count, 1)
}

// phrases counts the neighbouring words of the question that are neighbours in text too.
func (m meanings) phrases(text string) int {
	var pairs [maxConcepts]bool
	count, previous := 0, meaning{}
	for word := range words(text) {
		if isStopWord(word) {
			continue
		}
		current := m[termOf(word)]
		if previous.likeness > 0 && current.concept == previous.concept+1 && !pairs[current.concept] {
			pairs[current.concept] = true
			count++
		}
		previous = current
	}
	return count
}
