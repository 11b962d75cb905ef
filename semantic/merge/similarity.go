package merge

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// maxComparisons bounds the tokens that one merge compares in search of similar
// texts. Past it nothing is similar, which can only add conflicts.
const maxComparisons = 100 << 20

// bytesPerComparison is how much text a search gets through in the time of one comparison.
const bytesPerComparison = 8

// Similarity is the share of two texts that they have in common, from 0 to 1,
// by whole lines without their indentation. It is meant for finding renamed files.
func Similarity(a, b []byte) float64 {
	if bytes.Equal(a, b) {
		return 1
	}
	return bagOfLines(a).likeness(bagOfLines(b))
}

// bag is a text's tokens or lines in no order, each with a weight.
type bag struct {
	entries []bagEntry // by hash
	weight  int
}

type bagEntry struct {
	hash   uint64
	weight int
}

func (b *bag) add(text []byte, weight int) {
	b.entries = append(b.entries, bagEntry{xxhash.Sum64(text), weight})
	b.weight += weight
}

func (b *bag) sorted() bag {
	slices.SortFunc(b.entries, func(x, y bagEntry) int { return cmp.Compare(x.hash, y.hash) })
	return *b
}

func bagOfLines(text []byte) bag {
	var b bag
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) > 0 {
			b.add(line, len(line))
		}
	}
	return b.sorted()
}

// bagOf counts a word as two signs of punctuation.
func bagOf(text []byte) bag {
	var b bag
	text = text[:min(len(text), maxTokenText)]
	for at := 0; at < len(text); {
		end := at + 1
		if outline.IsWord(text[at]) {
			for end < len(text) && outline.IsWord(text[end]) {
				end++
			}
			b.add(text[at:end], 2)
		} else if !outline.IsSpace(text[at]) {
			b.add(text[at:end], 1)
		}
		at = end
	}
	return b.sorted()
}

// common is the weight of the entries that both bags have.
func (b bag) common(other bag) int {
	weight := 0
	for x, y := b.entries, other.entries; len(x) > 0 && len(y) > 0; {
		switch {
		case x[0].hash < y[0].hash:
			x = x[1:]
		case x[0].hash > y[0].hash:
			y = y[1:]
		default:
			weight += x[0].weight
			x, y = x[1:], y[1:]
		}
	}
	return weight
}

func (b bag) likeness(other bag) float64 {
	if b.weight+other.weight == 0 {
		return 0
	}
	return float64(2*b.common(other)) / float64(b.weight+other.weight)
}

// compare is likeness, within the merge's budget.
func (m *merger) compare(a, b bag) float64 {
	if m.comparisons += 1 + len(a.entries) + len(b.entries); m.comparisons > maxComparisons {
		return 0
	}
	return a.likeness(b)
}
