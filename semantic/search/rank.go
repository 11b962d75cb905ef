package search

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// coverageWeight is the share of a score that depends on having all the question's words.
const coverageWeight = 0.2

// presenceWeights says what each presence is worth.
var presenceWeights = func() (table [1 << presenceBits]float32) {
	const docWeight, bodyWeight = 0.6, 1.0
	for i := range table {
		where := presence(i)
		table[i] = saturate(where, docWeight*float32(where>>docShift&docLevels)/docLevels+bodyWeight*float32(where>>bodyShift)/bodyLevels)
	}
	return table
}()

// saturate adds a presence's flags to the worth of its text. The fields add up and then
// saturate, as in BM25F, so one word found everywhere is worth less than two words.
func saturate(where presence, sum float32) float32 {
	for _, f := range [...]struct {
		flag   presence
		weight float32
	}{{inName, 1.1}, {inOwner, 0.6}, {inPath, 1}, {inSummary, 0.6}, {inSignature, 0.2}} {
		if where&f.flag != 0 {
			sum += f.weight
		}
	}
	return sum / (sum + 1.1)
}

// hit is a symbol that matches, by its file and its position in the file's facts.
type hit struct {
	path     string
	symbol   int
	score    float32
	traits   traits
	declared *syntax.Symbol // nil until it is looked up
}

func bestFirst(a, b hit) int {
	if a.score != b.score {
		return cmp.Compare(b.score, a.score)
	}
	return cmp.Or(strings.Compare(a.path, b.path), cmp.Compare(a.symbol, b.symbol))
}

func (p part) hit(symbol uint32, score float32) hit {
	file := &p.files[p.fileOf[symbol]]
	return hit{path: file.path, symbol: int(symbol - file.first), score: score, traits: p.traits[symbol]}
}

// leaders keeps the best hits of those offered.
type leaders struct {
	hits  []hit
	limit int
	floor float32 // a lower score cannot be among them
}

func (l *leaders) offer(h hit) {
	if l.hits = append(l.hits, h); len(l.hits) == 2*l.limit {
		l.floor = l.best()[l.limit-1].score
	}
}

func (l *leaders) best() []hit {
	slices.SortFunc(l.hits, bestFirst)
	l.hits = l.hits[:min(len(l.hits), l.limit)]
	return l.hits
}

// progress is one symbol's score while the concepts are taken in turn.
type progress struct {
	score   float32
	covered float32 // the weight of the concepts that it has at all
	best    float32 // its score for the concept below
	concept uint32  // the last that it matched, from 1
}

// raise counts a match, if it is the best so far of its concept.
func (p *progress) raise(concept uint32, score float32) {
	if p.concept != concept {
		p.concept, p.best = concept, 0
	}
	if score > p.best {
		p.score += score - p.best
		p.best = score
	}
}

// scoreboard is all zero between uses.
type scoreboard struct {
	bySymbol []progress
	touched  []uint32
}

var scoreboards = sync.Pool{New: func() any { return new(scoreboard) }}

// match returns the symbols whose words fit the question best.
func (ix *Index) match(q *question, limit int) []hit {
	board := scoreboards.Get().(*scoreboard)
	top := leaders{limit: limit}
	for n, p := range ix.parts {
		if len(board.bySymbol) < len(p.traits) {
			board.bySymbol = make([]progress, len(p.traits))
		}
		for i, c := range q.concepts {
			for _, s := range c.spellings {
				board.add(s.postings[n], uint32(i+1), s)
			}
		}
		for _, symbol := range board.touched {
			got := board.bySymbol[symbol]
			board.bySymbol[symbol] = progress{}
			if got.score*1.01 < top.floor { // no factor is above one, but for rounding
				continue
			}
			score := got.score * q.traitFactors[p.traits[symbol]] * (1 - coverageWeight + coverageWeight*got.covered/q.total)
			if score > 0 && score >= top.floor && !p.dead.has(p.fileOf[symbol]) {
				top.offer(p.hit(symbol, score))
			}
		}
		board.touched = board.touched[:0]
	}
	scoreboards.Put(board)
	return top.best()
}

func (b *scoreboard) add(postings []posting, concept uint32, s spelling) {
	for _, post := range postings {
		if !s.counts(post) {
			continue
		}
		got := &b.bySymbol[post.symbol()]
		if got.concept != concept {
			if got.concept == 0 {
				b.touched = append(b.touched, post.symbol())
			}
			got.covered += s.weight
		}
		got.raise(concept, s.weight*presenceWeights[post.presence()])
	}
}
