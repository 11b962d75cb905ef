package search

import (
	_ "embed" // for the word lists
	"strings"
)

var (
	//go:embed synonyms.txt
	synonymList string
	//go:embed abbreviations.txt
	abbreviationList string

	synonyms      = parseGroups(synonymList)
	abbreviations = parseGroups(abbreviationList)
)

// parseGroups reads one group of words a line, and maps each word to its groups' words.
func parseGroups(list string) map[term][]string {
	groups := make(map[term][]string)
	for line := range strings.Lines(list) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		group := strings.Fields(line)
		for _, word := range group {
			groups[termOf(word)] = append(groups[termOf(word)], group...)
		}
	}
	return groups
}
