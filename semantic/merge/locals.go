package merge

import (
	"bytes"
	"maps"
	"regexp"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// lostLocal finds a variable or parameter of a symbol that one side removed or renamed, with
// all its uses, while the other side added a use. It returns "" if there is none.
func (m *merger) lostLocal(x excerpt, merged []byte) string {
	texts := m.slice(x)
	if m.language.Data || slices.ContainsFunc(texts[:], func(text []byte) bool { return len(text) > maxTokenText }) {
		return ""
	}
	var names trio[map[string]mentions]
	for _, v := range versions {
		names[v] = mentionsIn(tokenize(texts[v], m.files[v], x[v].Start))
	}
	for _, name := range slices.Sorted(maps.Keys(names[base])) {
		old := names[base][name]
		for _, side := range sides {
			kept := names[side.other()][name]
			// A string can use a variable too, so the name must be gone from the whole text.
			if kept.uses > old.uses && kept.declarations <= old.declarations && !hasWholeWord(texts[side], name) &&
				(old.declarations > 0 || slices.Contains(m.read[base].Parameters(x[base]), name)) && hasWholeWord(merged, name) {
				return name
			}
		}
	}
	return ""
}

// usedOnceClosed finds what a with statement of Python has closed where the merge uses it, and neither side does.
func (m *merger) usedOnceClosed(texts trio[[]byte], merged []byte) string {
	if m.language.Name != "python" || len(merged) > maxTokenText {
		return ""
	}
	late, a, b := usesAfterWith(merged), usesAfterWith(texts[ours]), usesAfterWith(texts[theirs])
	for _, name := range slices.Sorted(maps.Keys(late)) {
		if late[name] > a[name]+b[name] {
			return name
		}
	}
	return ""
}

var (
	opensWith = regexp.MustCompile(`\A\s*(?:async\s+)?with\b`)
	boundAs   = regexp.MustCompile(`\bas\s+(\w+)`)
)

// usesAfterWith counts the mentions of each name that a with statement binds, below the end of its block.
func usesAfterWith(text []byte) map[string]int {
	depths, closed, uses := map[string]int{}, map[string]bool{}, map[string]int{}
	for _, line := range filledLines(text) {
		depth := len(indentation(line))
		for name, opened := range depths {
			if depth <= opened {
				closed[name] = true
				delete(depths, name)
			}
		}
		if opensWith.Match(line) {
			for _, match := range boundAs.FindAllSubmatch(line, -1) {
				depths[string(match[1])], closed[string(match[1])] = depth, false
			}
		}
		for _, word := range wordsOf(line) {
			if closed[string(word)] {
				uses[string(word)]++
			}
		}
	}
	return uses
}

type mentions struct{ declarations, uses int }

// mentionsIn counts the names that stand alone: no members, keys or named arguments.
func mentionsIn(tokens []token) map[string]mentions {
	found := map[string]mentions{}
	text := func(i int) string {
		if i < 0 || i >= len(tokens) {
			return ""
		}
		return string(tokens[i].text)
	}
	for i, t := range tokens {
		if t.literal || len(t.text) == 0 || !outline.IsWord(t.text[0]) {
			continue
		}
		name, before, after := text(i), text(i-1), text(i+1)
		counts := found[name]
		switch {
		case before == "." || before == "::" || before == "->":
		case slices.Contains([]string{"let", "var", "val", "const", "mut", "for"}, before),
			after == ":=" || after == "," && text(i+3) == ":=",
			after == "=" && before != "(" && before != ",":
			counts.declarations++
		case after != ":" && after != "=":
			counts.uses++
		}
		found[name] = counts
	}
	return found
}

func wordsOf(text []byte) [][]byte {
	return bytes.FieldsFunc(text, func(r rune) bool { return r < 0x80 && !outline.IsWord(byte(r)) })
}

func hasWholeWord(text []byte, word string) bool { return countWholeWord(text, word) > 0 }

func countWholeWord(text []byte, word string) (count int) {
	for end := 0; word != ""; {
		i := bytes.Index(text[end:], []byte(word))
		if i < 0 {
			break
		}
		start := end + i
		end = start + len(word)
		if (start == 0 || !outline.IsWord(text[start-1])) && (end == len(text) || !outline.IsWord(text[end])) {
			count++
		}
	}
	return count
}
