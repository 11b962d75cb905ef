package search

import (
	"path"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

const (
	rerankDepth = 100 // how many of the best matches are read closely
	graphDepth  = 20  // how many of those have their users counted
	enoughUsers = 8
)

func (h hit) declaration(g *graph.Graph) *syntax.Symbol {
	file, ok := g.File(h.path)
	if !ok || file.Facts == nil || h.symbol >= len(file.Facts.Symbols) {
		return nil
	}
	return &file.Facts.Symbols[h.symbol]
}

func (h hit) resolve(g *graph.Graph) (graph.Symbol, bool) {
	s := h.declaration(g)
	if s == nil {
		return graph.Symbol{}, false
	}
	return graph.Symbol{ID: graph.SymbolID(h.path, s.QualifiedName), Path: h.path, Symbol: *s}, true
}

// rerank weighs what the postings do not hold: how much of a name the question
// explains, the order of words, and how much the rest of the code uses a symbol.
func rerank(g *graph.Graph, q *question, hits []hit) []hit {
	meanings := q.meanings()
	top := hits[:min(len(hits), rerankDepth)]
	for i, h := range top {
		if s := h.declaration(g); s != nil {
			top[i].score *= 1 + tune["namecover"]*meanings.share(s.Name)
			top[i].score *= 1 + tune["phrase"]*float32(meanings.phrases(s.Name+" "+summaryOf(s.Doc)))
		}
	}
	slices.SortFunc(top, bestFirst)
	demoteRepeats(g, top)
	weighUse(g, top)
	return hits
}

// weighUse raises the first hits by the number of symbols that use them.
func weighUse(g *graph.Graph, hits []hit) {
	hits = hits[:min(len(hits), graphDepth)]
	for i, h := range hits {
		if s, ok := h.resolve(g); ok && tune["graph"] > 0 {
			hits[i].score *= 1 + tune["graph"]*log2(float32(1+len(g.Incoming(s, enoughUsers))))
		}
	}
	slices.SortFunc(hits, bestFirst)
}

// demoteRepeats keeps overloads, and one function's copies for each platform,
// from filling the first page.
func demoteRepeats(g *graph.Graph, hits []hit) {
	type identity struct{ dir, owner, name string }
	factors := make(map[identity]float32, len(hits))
	for i, h := range hits {
		s := h.declaration(g)
		if s == nil {
			continue
		}
		dir, _ := path.Split(h.path)
		id := identity{dir, ownerOf(s), s.Name}
		factor, repeated := factors[id]
		if !repeated {
			factor = 1
		}
		hits[i].score *= factor
		factors[id] = factor * tune["repeat"]
	}
	slices.SortFunc(hits, bestFirst)
}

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
