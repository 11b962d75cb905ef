package search

import (
	"slices"

	"github.com/agentmesh/agentmesh/semantic/graph"
)

const (
	codePlaces = 3   // at the top are kept for code
	codeShare  = 0.4 // of the best score is the least that earns one
	codeDepth  = 20  // matches in code are read for the question's phrases

	phraseWords = 3
)

// answer returns the symbols that fit a question, best first.
//
// Tests and changelogs say in English what code only does, so their words often fit better by more than any
// fixed factor allows for. Unless the question asks for them, code that fits at all well goes before them.
func (ix *Index) answer(g *graph.Graph, text string, content Content, limit int) []hit {
	q := ix.parseQuestion(text)
	hits := rerank(g, q, ix.match(q, max(limit, rerankDepth)))
	unasked := func(t traits) bool { return q.traitFactors[t&(inTests|notCode)] < 1 }
	if !slices.ContainsFunc(hits[:min(len(hits), codePlaces)], func(h hit) bool { return unasked(h.traits) }) {
		return hits
	}
	inCode := *q
	inCode.traitFactors = new(*q.traitFactors)
	for t := range inCode.traitFactors {
		if unasked(traits(t)) {
			inCode.traitFactors[t] = 0
		}
	}
	code := rerank(g, &inCode, ix.match(&inCode, codeDepth))
	for i, h := range code {
		if at := slices.IndexFunc(hits, h.sameSymbol); at >= 0 {
			code[i].score = hits[at].score // which has the tests' calls in it
		}
	}
	// The question may hold a part of a message, which is mostly stop words.
	for i, runs := range quotedRuns(g, content, []string{text}, phraseWords, code) {
		code[i].score *= 1 + min(runs, 1)
	}
	slices.SortFunc(code, bestFirst)
	code = slices.DeleteFunc(code[:min(len(code), codePlaces)], func(h hit) bool { return h.score < codeShare*hits[0].score })
	return append(code, slices.DeleteFunc(hits, func(h hit) bool { return slices.ContainsFunc(code, h.sameSymbol) })...)
}

func (h hit) sameSymbol(other hit) bool { return h.symbol == other.symbol && h.path == other.path }
