package search

import (
	"math"
	"slices"
	"strings"
	"unicode"
)

// maxConcepts bounds the work for a question that is a pasted page.
const maxConcepts = 32

// How much a match counts when it is not of the word that was asked.
const (
	relatedWeight = 0.8 // parser for parse, cfg for configuration
	synonymWeight = 0.75
	acronymWeight = 0.6
)

// rarityPower flattens inverse document frequency. Code is poor in English, so
// a question's filler is often its rarest word.
const rarityPower = 0.6

// concept is one word of a question, with the terms that can stand for it. A
// symbol scores by the best of them, so synonyms never add up.
type concept struct {
	spellings []spelling
	weight    float32 // of the word as asked
}

type spelling struct {
	term     term
	likeness float32
	weight   float32     // likeness times rarity
	nameOnly bool        // it counts in names and paths, not in text
	postings [][]posting // by part of the index
}

func (s spelling) counts(post posting) bool {
	return !s.nameOnly || post.presence()&(inName|inOwner|inPath) != 0
}

type question struct {
	concepts     []concept
	total        float32 // of the concepts' weights
	traitFactors *[256]float32
}

func (ix *Index) parseQuestion(text string) *question {
	all := lowerWords(text)
	q := &question{traitFactors: traitFactors(all)}
	onlyStopWords := !slices.ContainsFunc(all, func(word string) bool { return !isStopWord(word) })
	seen := make(map[term]bool)
	for i, word := range all {
		if t := termOf(word); !seen[t] && (onlyStopWords || !isStopWord(word)) {
			seen[t] = true
			q.concepts = append(q.concepts, conceptOf(all, i))
		}
	}
	for _, name := range identifiersIn(text) {
		whole := spelling{term: nameTerm(name), likeness: 1}
		q.concepts = append(q.concepts, concept{spellings: []spelling{whole}})
	}
	q.concepts = q.concepts[:min(len(q.concepts), maxConcepts)]
	ix.weigh(q, rarityPower)
	return q
}

func conceptOf(all []string, i int) concept {
	var c concept
	add := func(word string, likeness float32, nameOnly bool) {
		t := termOf(word)
		if !slices.ContainsFunc(c.spellings, func(s spelling) bool { return s.term == t }) {
			c.spellings = append(c.spellings, spelling{term: t, likeness: likeness, nameOnly: nameOnly})
		}
	}
	word := all[i]
	add(word, 1, false)
	var joined []string
	if i > 0 {
		joined = append(joined, all[i-1]+word)
	}
	if i+1 < len(all) {
		joined = append(joined, word+all[i+1])
	}
	for _, compound := range joined {
		add(compound, 1, false)
	}
	for _, related := range relatedForms(word) {
		add(related, relatedWeight, false)
	}
	for _, short := range abbreviations[termOf(word)] {
		add(short, relatedWeight, false)
	}
	for _, asked := range append(joined, word) {
		for _, synonym := range synonyms[termOf(asked)] {
			add(synonym, synonymWeight, false)
		}
	}
	for _, initials := range acronymsAround(all, i) {
		add(initials, acronymWeight, true)
	}
	return c
}

// acronymsAround returns the initials of each run of two or three words that has word i.
func acronymsAround(all []string, i int) []string {
	var acronyms []string
	for size := 2; size <= 3; size++ {
		for start := max(0, i-size+1); start <= i && start+size <= len(all); start++ {
			run := all[start : start+size]
			initials := ""
			for _, word := range run {
				initials += word[:1]
			}
			if !slices.ContainsFunc(run, isStopWord) && !isStopWord(initials) {
				acronyms = append(acronyms, initials)
			}
		}
	}
	return acronyms
}

// relatedForms links a verb with what does it, which the stemmer keeps apart:
// parse and parser, scan and scanner.
func relatedForms(word string) []string {
	root := stem(word)
	if len(root) < 4 || strings.ContainsFunc(root, func(r rune) bool { return r < 'a' || r > 'z' }) {
		return nil
	}
	if verb, ok := strings.CutSuffix(root, "er"); ok && len(verb) >= 4 {
		return []string{verb + "ing"}
	}
	return []string{root + "er", root + root[len(root)-1:] + "er", root + "or"}
}

// identifiersIn returns the parts of text that are written as code, not as English.
func identifiersIn(text string) []string {
	fields := strings.FieldsFunc(text, func(r rune) bool { return !isNameRune(r) })
	return slices.DeleteFunc(fields, func(field string) bool { return !isCompound(field) })
}

func isNameRune(r rune) bool {
	return r == '_' || r == '$' || unicode.IsLetter(r) || unicode.IsDigit(r)
}

// isCompound reports whether a name has an underscore or a capital that opens a second word.
func isCompound(name string) bool {
	first, size := classAt(name, 0)
	end := wordEnd(name, size, first)
	next, _ := classAt(name, end)
	return strings.Contains(name, "_") || next == upper
}

// weigh gives each spelling its inverse document frequency. No spelling counts
// as rarer than the word that was asked, or an odd synonym would outweigh it.
func (ix *Index) weigh(q *question, power float64) {
	symbols := ix.liveSymbols()
	for i := range q.concepts {
		c := &q.concepts[i]
		limit := float32(math.Inf(1))
		found := c.spellings[:0]
		for j, s := range c.spellings {
			count := 0
			s.postings = make([][]posting, len(ix.parts))
			for n, p := range ix.parts {
				s.postings[n] = p.postingsOf(s.term)
				count += p.liveCount(s.postings[n])
			}
			rarity := float32(math.Pow(float64(inverseFrequency(count, symbols)), power))
			if j == 0 {
				limit = rarity
			}
			if count > 0 {
				s.weight = s.likeness * min(rarity, limit)
				c.weight = max(c.weight, s.weight)
				found = append(found, s)
			}
		}
		c.spellings = found
		q.total += c.weight
	}
}

func (ix *Index) liveSymbols() int {
	symbols := 0
	for _, p := range ix.parts {
		symbols += p.liveSymbols()
	}
	return symbols
}

// count is the number of symbols that have a term.
func (ix *Index) count(t term) int {
	count := 0
	for _, p := range ix.parts {
		count += p.liveCount(p.postingsOf(t))
	}
	return count
}

func inverseFrequency(count, symbols int) float32 {
	return float32(math.Log(1 + (float64(symbols-count)+0.5)/(float64(count)+0.5)))
}
