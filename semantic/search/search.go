package search

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/graph"
)

// DefaultLimit is the number of results for a Query that sets none.
const DefaultLimit = 50

// maxQuestionBytes is how much of a name or a question is read.
const maxQuestionBytes = 4096

var symbolID = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)

// Query is a question in English, a whole task with its code and stack traces,
// or a name, a symbol id or a path. No text is an error.
type Query struct {
	Text  string
	Limit int
	// Content, if set, lets quotations of code and error messages count.
	// A file that it fails to read is taken to hold none.
	Content Content
}

// Search returns the symbols that answer the query, best first. The graph must
// be that of the index's tree.
func (ix *Index) Search(g *graph.Graph, q Query) []graph.Symbol {
	text := strings.TrimSpace(q.Text)
	text = text[:min(len(text), maxQuestionBytes)]
	limit := q.Limit
	if limit <= 0 {
		limit = DefaultLimit
	}
	var found []graph.Symbol
	if !strings.Contains(text, "\n") {
		found = ix.Lookup(g, text, limit)
	}
	// A plain word may be a name or a topic, so it gets both answers.
	if len(found) > 0 && !isPlainWords(text) || symbolID.MatchString(text) {
		return found
	}
	named := len(found)
	var hits []hit
	if t := readTask(q.Text); t.isQuestion() {
		hits = ix.answer(g, text, q.Content, limit)
	} else {
		hits = ix.locate(g, t, q.Content, limit)
	}
	for _, h := range hits {
		if len(found) == limit {
			break
		}
		s := h.result()
		if !slices.ContainsFunc(found[:named], func(other graph.Symbol) bool { return other.ID == s.ID }) {
			found = append(found, s)
		}
	}
	return found
}

func isPlainWords(text string) bool {
	for field := range strings.FieldsSeq(text) {
		if isCompound(field) || strings.ContainsFunc(field, func(r rune) bool { return !isNameRune(r) }) {
			return false
		}
	}
	return true
}
