package search

import (
	"cmp"
	"slices"
	"strings"
)

// maxTaskConcepts is how many of a task's words are matched: the rarest and most stressed.
const maxTaskConcepts = 96

// taskWeights is presenceWeights for a task. A long doc comment with examples has most words of any
// report, so a word counts for less if it is there, though a docstring is in the body too.
var taskWeights = func() (table [1 << presenceBits]float32) {
	const docWeight, documentedShare = 0.2, 0.5
	for i := range table {
		where := presence(i)
		// The middle of each level: rounding up would add much over a hundred words.
		doc, body := max(float32(where>>docShift&docLevels)-0.5, 0), max(float32(where>>bodyShift)-0.5, 0)
		if doc > 0 {
			body *= documentedShare
		}
		table[i] = saturate(where&^inSignature, docWeight*doc/docLevels+body/bodyLevels)
	}
	return table
}()

// parseTask weighs each word by its rarity in the tree, and by how often and where the task has it.
// Only the title's words get synonyms: a long text brings its own.
func (ix *Index) parseTask(t task) *question {
	title := lowerWords(t.title())
	q := &question{traitFactors: traitFactors(title)}
	for i, usual := range traitFactors(nil) {
		// Tests and documents repeat a report's example and prose, so they match it far better than a question.
		q.traitFactors[i] *= usual
	}
	var stress []float32
	position := make(map[term]int)
	for _, line := range t.lines {
		inLine := make(map[term]bool)
		i := -1
		for word := range words(line.text) {
			i++
			key := termOf(word)
			if isStopWord(word) || inLine[key] {
				continue
			}
			inLine[key] = true
			if _, known := position[key]; !known {
				c := concept{spellings: []spelling{{term: key, likeness: 1}}}
				if line.role == titleLine && i < maxConcepts {
					c = conceptOf(title, i)
				}
				position[key], q.concepts, stress = len(stress), append(q.concepts, c), append(stress, 0)
			}
			stress[position[key]] += emphasis[line.role] * emphasis[line.role]
		}
	}
	ix.weigh(q, 1)
	for i := range q.concepts {
		c, factor := &q.concepts[i], log2(1+stress[i])
		c.weight *= factor
		for j := range c.spellings {
			c.spellings[j].weight *= factor
		}
	}
	slices.SortStableFunc(q.concepts, func(a, b concept) int { return cmp.Compare(b.weight, a.weight) })
	q.concepts = q.concepts[:min(len(q.concepts), maxTaskConcepts)]
	return q
}

func lowerWords(text string) []string {
	all := slices.Collect(words(strings.ToValidUTF8(text, " ")))
	for i, word := range all {
		all[i] = strings.ToLower(word)
	}
	return all
}

// wordScores says how well the words of each symbol and file of one part fit a task, from 0 to 1 for the best in the tree.
type wordScores struct{ symbols, files []float32 }

func (ix *Index) scoreWords(q *question) []wordScores {
	scores := make([]wordScores, len(ix.parts))
	var bestSymbol, bestFile float32
	for n, p := range ix.parts {
		symbols, files := make([]progress, len(p.traits)), make([]progress, len(p.files))
		for i, c := range q.concepts {
			for _, s := range c.spellings {
				for _, post := range s.postings[n] {
					if s.counts(post) {
						score := s.weight * taskWeights[post.presence()]
						symbols[post.symbol()].raise(uint32(i+1), score)
						files[p.fileOf[post.symbol()]].raise(uint32(i+1), score)
					}
				}
			}
		}
		scores[n] = wordScores{make([]float32, len(symbols)), make([]float32, len(files))}
		for i, file := range p.files {
			if p.dead.has(uint32(i)) {
				continue
			}
			for s := file.first; s < file.first+file.symbols; s++ {
				scores[n].symbols[s] = symbols[s].score
				bestSymbol = max(bestSymbol, symbols[s].score*q.traitFactors[p.traits[s]])
			}
			if file.symbols > 0 {
				scores[n].files[i] = files[i].score
				bestFile = max(bestFile, files[i].score*q.traitFactors[file.traits|p.traits[file.first]&notCode])
			}
		}
	}
	for _, s := range scores {
		scale(s.symbols, bestSymbol)
		scale(s.files, bestFile)
	}
	return scores
}

// scale keeps a test or a document that repeats the task from fitting better than the best code does.
func scale(scores []float32, best float32) {
	for i, score := range scores {
		if score > 0 {
			scores[i] = min(score/best, 1)
		}
	}
}
