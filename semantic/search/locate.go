package search

import (
	"math"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// What each kind of evidence counts for, where the best match of a symbol's own words counts 1.
const (
	fileWordsWeight = 0.5
	namedFileWeight = 0.3
	nameWeight      = 2
	placeWeight     = 1
	failedWeight    = 2 // more than a caller's frame and words can add up to; it is not passed on to callees
	quoteWeight     = 1
)

// What a symbol's kind and size multiply its evidence by. A fix changes lines, and most lines are in long functions.
const (
	notFunctionFactor = 0.8
	taskSizeBonus     = 0.02 // for each doubling of the lines, up to largeSymbol
)

// wordMatches is how many symbols become candidates by their words alone.
const wordMatches = 300

// candidate is a symbol with what a task says for it. Each kind of evidence is about 1 at its strongest.
type candidate struct {
	hit
	prior      float32 // how likely such a symbol is to need a change, whatever the task
	words      float32
	fileWords  float32
	named      float32
	placed     float32
	failed     float32 // it is a bare trace's innermost frame in the codebase
	quotedRuns float32
	linked     float32 // what has reached it through the graph
}

type symbolAt struct {
	path   string
	symbol int
}

// locator finds the code that one task is about.
type locator struct {
	index      *Index
	graph      *graph.Graph
	question   *question
	symbols    int          // in the tree
	scores     []wordScores // by part
	namedFiles map[string]float32
	candidates map[symbolAt]*candidate
}

// locate returns the symbols that a task most likely needs changed, best first.
func (ix *Index) locate(g *graph.Graph, t task, content Content, limit int) []hit {
	l := &locator{
		index: ix, graph: g, question: ix.parseTask(t), symbols: ix.liveSymbols(),
		namedFiles: make(map[string]float32), candidates: make(map[symbolAt]*candidate),
	}
	l.scores = ix.scoreWords(l.question)
	l.notePlaces(t.places, t.isBareTrace())
	l.noteWords(max(limit, wordMatches))
	l.noteMentions(t)
	l.noteQuotes(t, content)
	l.followLinks()
	var hits []hit
	for _, c := range l.best(limit) {
		hits = append(hits, c.hit)
	}
	return hits
}

func (l *locator) noteWords(limit int) {
	top := leaders{limit: limit}
	for n, p := range l.index.parts {
		for i, file := range p.files {
			ofFile := fileWordsWeight*l.scores[n].files[i] + namedFileWeight*l.namedFiles[file.path]
			for s := file.first; s < file.first+file.symbols; s++ {
				own := l.scores[n].symbols[s]
				if score := (own + ofFile) * l.question.traitFactors[p.traits[s]]; own > 0 && score >= top.floor {
					top.offer(p.hit(s, score))
				}
			}
		}
	}
	for _, h := range top.best() {
		l.candidate(h.path, h.symbol)
	}
}

func (l *locator) symbolsOf(path string) []syntax.Symbol {
	if file, ok := l.graph.File(path); ok && file.Facts != nil {
		return file.Facts.Symbols
	}
	return nil
}

// candidate returns the record of a symbol, making it at the first call. It is nil if the index lacks the symbol.
func (l *locator) candidate(path string, symbol int) *candidate {
	if c, ok := l.candidates[symbolAt{path, symbol}]; ok {
		return c
	}
	for n, p := range l.index.parts {
		file, ok := p.byPath[path]
		if !ok || p.dead.has(file) || symbol >= int(p.files[file].symbols) {
			continue
		}
		number := p.files[file].first + uint32(symbol)
		c := &candidate{hit: hit{path: path, symbol: symbol}, words: l.scores[n].symbols[number], fileWords: l.scores[n].files[file]}
		if !c.declare(l.graph) {
			break
		}
		c.prior = l.question.traitFactors[p.traits[number]&^private] * substance(c.declared)
		l.candidates[symbolAt{path, symbol}] = c
		return c
	}
	return nil
}

func substance(s *syntax.Symbol) float32 {
	if s.Kind != syntax.Function {
		return notFunctionFactor
	}
	return 1 + taskSizeBonus*log2(float32(min(1+s.EndLine-s.Line, largeSymbol)))
}

// pointedAt is the evidence that singles a symbol out, as its words do not.
func (c *candidate) pointedAt() float32 {
	return nameWeight*c.named + placeWeight*c.placed + quoteWeight*c.quotedRuns/(c.quotedRuns+2)
}

// best scores the candidates by the evidence so far.
func (l *locator) best(limit int) []*candidate {
	all := make([]*candidate, 0, len(l.candidates))
	for _, c := range l.candidates {
		c.score = c.prior * (c.words + fileWordsWeight*c.fileWords + namedFileWeight*l.namedFiles[c.path] + c.pointedAt() + failedWeight*c.failed + c.linked)
		if c.score > 0 {
			all = append(all, c)
		}
	}
	slices.SortFunc(all, func(a, b *candidate) int { return bestFirst(a.hit, b.hit) })
	return all[:min(len(all), limit)]
}

// share divides a weight among symbols by their fit. The best of n equals gets 1/√n of it, since several may be meant.
func share(weight float32, among []*candidate, give func(*candidate, float32)) {
	among = slices.DeleteFunc(among, func(c *candidate) bool { return c == nil })
	fit := func(c *candidate) float32 {
		const unmatched = 0.1 // so that one with none of the words gets a little
		words := unmatched + c.words + fileWordsWeight*c.fileWords
		return c.prior * words * words
	}
	var squares float32
	for _, c := range among {
		squares += fit(c) * fit(c)
	}
	for _, c := range among {
		give(c, weight*fit(c)/float32(math.Sqrt(float64(squares))))
	}
}
