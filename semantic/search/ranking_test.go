package search

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var (
	corpus        = flag.String("corpus", "", "a folder that holds the repositories named in the questions")
	questionsFile = flag.String("questions", "testdata/questions.tsv", "the questions for TestRanking")
	half          = flag.String("half", "tuning", "the questions to run: tuning, held-out or all")
)

type labelledQuestion struct {
	repository, text string
	answers          []string
}

func readQuestions(t testing.TB, file, half string) []labelledQuestion {
	t.Helper()
	content, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	var questions []labelledQuestion
	count := 0
	for line := range strings.Lines(string(content)) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		columns := strings.Split(strings.TrimSpace(line), "\t")
		if half == "all" || half == [2]string{"tuning", "held-out"}[count%2] {
			questions = append(questions, labelledQuestion{columns[0], columns[1], columns[2:]})
		}
		count++
	}
	if len(questions) == 0 {
		t.Fatalf("%s has no questions in the half %q", file, half)
	}
	return questions
}

// rankIn is the place of the first right answer, from 1, or 0. Any overload counts.
func (q labelledQuestion) rankIn(results []string) int {
	return 1 + slices.IndexFunc(results, func(result string) bool {
		name, _ := cutRepeat(result)
		return slices.Contains(q.answers, name)
	})
}

type ranks []int

func (r ranks) within(place int) int {
	return len(slices.DeleteFunc(slices.Clone(r), func(rank int) bool { return rank == 0 || rank > place }))
}

func (r ranks) String() string {
	reciprocal := 0.0
	for _, rank := range r {
		if rank > 0 {
			reciprocal += 1 / float64(rank)
		}
	}
	return fmt.Sprintf("of %d: first %d, top three %d, top ten %d, MRR %.3f",
		len(r), r.within(1), r.within(3), r.within(10), reciprocal/float64(len(r)))
}

// TestRanking measures the ranking on real repositories, beside BM25.
// docs/context.md says how to run it.
func TestRanking(t *testing.T) {
	if *corpus == "" {
		t.Skip("needs -corpus")
	}
	var ours, unlisted, plain, stemmed ranks
	var repository string
	var tr tree
	var plainBM25, stemmedBM25 *bm25
	for _, q := range readQuestions(t, *questionsFile, *half) {
		if q.repository != repository {
			repository = q.repository
			tr = readTree(t, filepath.Join(*corpus, repository))
			plainBM25, stemmedBM25 = newBM25(tr, plainTerms), newBM25(tr, stemmedTerms)
		}
		for _, answer := range q.answers {
			if len(tr.index.Lookup(tr.graph, answer, 1)) == 0 {
				t.Errorf("%s has no symbol %s", repository, answer)
			}
		}
		ours = append(ours, q.rankIn(tr.search(q.text, DefaultLimit)))
		unlisted = append(unlisted, q.rankIn(searchWithoutWordLists(tr, q.text)))
		plain = append(plain, q.rankIn(plainBM25.search(q.text, DefaultLimit)))
		stemmed = append(stemmed, q.rankIn(stemmedBM25.search(q.text, DefaultLimit)))
		t.Logf("rank %2d  %s: %s", ours[len(ours)-1], repository, q.text)
	}
	t.Log("search                    ", ours)
	t.Log("search without word lists ", unlisted)
	t.Log("BM25, split and stemmed   ", stemmed)
	t.Log("BM25, words as they stand ", plain)
	if ours.within(10)*100 < 85*len(ours) {
		t.Error("fewer than 85% of the questions have their answer in the top ten")
	}
}

// searchWithoutWordLists shows how much rests on lists that were written by the
// same model as the questions.
func searchWithoutWordLists(tr tree, text string) []string {
	keptSynonyms, keptAbbreviations := synonyms, abbreviations
	defer func() { synonyms, abbreviations = keptSynonyms, keptAbbreviations }()
	synonyms, abbreviations = nil, nil
	return tr.search(text, DefaultLimit)
}
