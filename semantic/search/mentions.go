package search

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

const (
	maxMentions  = 64  // the most telling names of a task are looked up
	maxNamesakes = 200 // and this many symbols of each
)

const (
	plainShare       = 0.3 // of its weight is left to a name that may be only a word of English
	constructorShare = 0.7 // of a class's weight goes to its constructor too
)

var dottedName = regexp.MustCompile(`[\pL_$][\pL\d_$]*(?:(?:\.|::|#|->)[\pL_$][\pL\d_$]*)*`)

// mention is a word of a task that may be a symbol's name.
type mention struct {
	name, qualifier string
	weight          float32
	asCode          bool
}

// mentionsIn weighs each name by where it stands, how it is written, and how rare its words are.
func (l *locator) mentionsIn(t task) []mention {
	var mentions []mention
	position := make(map[string]int)
	for _, line := range t.lines {
		if line.role == traceLine {
			continue
		}
		ticks, counted := 0, 0
		for _, at := range dottedName.FindAllStringIndex(line.text, -1) {
			ticks, counted = ticks+strings.Count(line.text[counted:at[0]], "`"), at[0]
			parts := nameParts(line.text[at[0]:at[1]])
			asCode := len(parts) > 1 || ticks%2 == 1 || strings.HasPrefix(line.text[at[1]:], "(")
			for i, name := range parts {
				m := mention{name: name, weight: emphasis[line.role] / emphasis[titleLine], asCode: asCode || isCompound(name)}
				if !m.asCode && isStopWord(name) {
					continue
				}
				if i > 0 {
					m.qualifier = parts[i-1]
				}
				n, known := position[name]
				if !known {
					position[name], mentions = len(mentions), append(mentions, m)
					continue
				}
				mentions[n].weight = max(mentions[n].weight, m.weight)
				mentions[n].asCode = mentions[n].asCode || m.asCode
				mentions[n].qualifier = cmp.Or(mentions[n].qualifier, m.qualifier)
			}
		}
	}
	mentions = slices.DeleteFunc(mentions, func(m mention) bool { return l.index.count(nameTerm(m.name)) == 0 })
	for i, m := range mentions {
		mentions[i].weight *= l.rarityOf(m.name)
		if !m.asCode {
			mentions[i].weight *= plainShare
		}
	}
	slices.SortStableFunc(mentions, func(a, b mention) int { return cmp.Compare(b.weight, a.weight) })
	return mentions[:min(len(mentions), maxMentions)]
}

// rarityOf is near 0 for a name that is used everywhere, as what sets up an example is, and at most 1.
func (l *locator) rarityOf(name string) float32 {
	var sum float32
	for word := range words(name) {
		sum += inverseFrequency(l.index.count(termOf(word)), l.symbols)
	}
	return min(1, sum/inverseFrequency(1, l.symbols))
}

// noteMentions shares each name's weight among the symbols that have it, by how well they fit the rest of the task.
func (l *locator) noteMentions(t task) {
	for _, m := range l.mentionsIn(t) {
		var hits []hit
		if m.qualifier != "" {
			hits = l.index.withName(l.graph, m.name, []string{m.qualifier}, maxNamesakes)
		}
		if len(hits) == 0 { // the qualifier is a variable or a subclass
			hits = l.index.withName(l.graph, m.name, nil, maxNamesakes)
		}
		var namesakes []*candidate
		for _, h := range hits {
			if h.declared.Name == m.name {
				namesakes = append(namesakes, l.candidate(h.path, h.symbol))
			}
		}
		share(m.weight, namesakes, func(c *candidate, part float32) {
			c.named = max(c.named, part)
			for _, member := range l.membersOf(c) {
				if isConstructor(member.declared.Name, c.declared.Name) {
					member.named = max(member.named, constructorShare*part)
				}
			}
		})
	}
}

func isConstructor(name, class string) bool {
	return name == class || slices.Contains([]string{"__init__", "__new__", "constructor", "initialize", "__construct", "init"}, name)
}
