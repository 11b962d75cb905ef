package search

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// bm25 is the baseline: Okapi BM25 with one document for each symbol, made of
// its path and its text.
type bm25 struct {
	termsOf func(string) []term
	names   []string
	lengths []int
	total   int
	counts  map[term]map[int]int
}

func plainTerms(text string) []term {
	var terms []term
	for _, word := range nameParts(text) {
		terms = append(terms, term(foldedHash(word)))
	}
	return terms
}

func stemmedTerms(text string) []term {
	var terms []term
	for word := range words(text) {
		if !isStopWord(word) {
			terms = append(terms, termOf(word))
		}
	}
	return terms
}

func newBM25(tr tree, termsOf func(string) []term) *bm25 {
	b := &bm25{termsOf: termsOf, counts: make(map[term]map[int]int)}
	for _, file := range tr.files {
		if file.Facts == nil {
			continue
		}
		for _, s := range file.Facts.Symbols {
			terms := termsOf(file.Path + " " + string(tr.blobs[file.Blob][s.Start:s.End]))
			for _, t := range terms {
				if b.counts[t] == nil {
					b.counts[t] = make(map[int]int)
				}
				b.counts[t][len(b.names)]++
			}
			b.names = append(b.names, file.Path+"::"+s.QualifiedName)
			b.lengths = append(b.lengths, len(terms))
			b.total += len(terms)
		}
	}
	return b
}

func (b *bm25) search(text string, limit int) []string {
	const k1, lengthWeight = 1.2, 0.75
	mean := float32(b.total) / float32(len(b.names))
	scores := make(map[int]float32)
	for _, t := range b.termsOf(text) {
		rarity := inverseFrequency(len(b.counts[t]), len(b.names))
		for symbol, count := range b.counts[t] {
			norm := 1 - lengthWeight + lengthWeight*float32(b.lengths[symbol])/mean
			scores[symbol] += rarity * float32(count) * (k1 + 1) / (float32(count) + k1*norm)
		}
	}
	best := slices.SortedFunc(maps.Keys(scores), func(x, y int) int {
		return cmp.Or(cmp.Compare(scores[y], scores[x]), strings.Compare(b.names[x], b.names[y]))
	})
	var names []string
	for _, symbol := range best[:min(len(best), limit)] {
		names = append(names, b.names[symbol])
	}
	return names
}
