package merge

import (
	"bytes"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// Two edits to one expression are often two ways to one end, as `a <= n` and `a < n + 1` are, and together they
// overshoot it. So each expression of a merge must be one that a side wrote. What a call, a subscript or a literal
// holds in its brackets is an expression of its own.

// expression is the words and signs between two separators, cut where its lines are.
type expression [][]string

var (
	separators = strings.Fields(", ; = := : =>")
	// operatorWords may stand beside a name in an expression. Two other words side by side make a declaration.
	operatorWords = strings.Fields(`if elif elsif else unless while until for in of is as not and or return yield await new try
		typeof instanceof sizeof delete assert raise throw match switch case when range`)
)

func isName(word string) bool {
	return outline.IsWord(word[0]) && (word[0] < '0' || word[0] > '9') && !slices.Contains(operatorWords, word)
}

// expressionsIn takes tokens whose brackets need not match. spell gives the form in which a name is compared.
func expressionsIn(tokens []token, spell func(name string) string) (all []expression) {
	type bracket struct {
		outer  expression
		groups bool // it only sets precedence, so the expression goes on inside
	}
	var open []bracket
	var current expression
	end := func() {
		if len(current) > 0 {
			all, current = append(all, current), nil
		}
	}
	last, beforeLast := ";", ";"
	for _, t := range tokens {
		word := string(bytes.TrimSpace(t.text))
		if word == "" || t.comment || t.prose && last == `"` {
			continue
		}
		if t.prose {
			word = `"`
		}
		if breaksLine(t.space) {
			continues := strings.ContainsAny(last[len(last)-1:], "+-*/%&|?.(") || strings.ContainsAny(word[:1], "+-%&|?.)") || word == "and" || word == "or"
			if !continues {
				end()
			} else if len(current) > 0 {
				current = append(current, nil)
			}
		}
		add := func(word string) {
			if len(current) == 0 {
				current = expression{nil}
			}
			current[len(current)-1] = append(current[len(current)-1], word)
		}
		switch {
		case slices.Contains(separators, word):
			end()
		case word == "(" && !isName(last) && !strings.ContainsAny(last[:1], ")]>") && (last != "!" || !isName(beforeLast)):
			open = append(open, bracket{groups: true})
			add(word)
		case word == "(" || word == "[" || word == "{":
			add(word + "…")
			open, current = append(open, bracket{outer: current}), nil
		case word == ")" || word == "]" || word == "}":
			top := len(open) - 1
			if top >= 0 && open[top].groups {
				add(word)
			} else if end(); top >= 0 {
				current = open[top].outer
			}
			open = open[:max(top, 0)]
		case !t.literal && isName(word):
			add(spell(word))
		default:
			add(word)
		}
		last, beforeLast = word, last
	}
	end()
	for _, b := range open {
		current = b.outer
		end()
	}
	return all
}

func (e expression) text() string { return strings.Join(slices.Concat(e...), " ") }

func (e expression) isDeclaration() bool {
	words := slices.Concat(e...)
	for i := 1; i < len(words); i++ {
		if isName(words[i]) && (isName(words[i-1]) || words[i-1] == "(…") {
			return true
		}
	}
	return false
}

// blendsExpression reports whether merged tokens have an expression that is made of both sides' edits. Those to
// different lines of one do not count, and neither does a rename. scope is the text in which a local name has its meaning.
func (m *merger) blendsExpression(tokens trio[[]token], merged []token, scope trio[[]byte]) bool {
	if m.language == nil || m.language.Data {
		return false
	}
	blends := func(spell func(string) string) bool {
		written := map[string]bool{}
		for _, side := range sides {
			for _, e := range expressionsIn(tokens[side], spell) {
				written[e.text()] = true
				for _, line := range e {
					written[strings.Join(line, " ")] = true
				}
			}
		}
		return slices.ContainsFunc(expressionsIn(merged, spell), func(e expression) bool {
			isNew := func(line []string) bool { return len(line) > 0 && !written[strings.Join(line, " ")] }
			return !written[e.text()] && slices.ContainsFunc(e, isNew) && !e.isDeclaration()
		})
	}
	return blends(strings.Clone) && blends(m.withoutRenames(scope))
}

// withoutRenames spells alike the names that are new and those that a side has done away with.
func (m *merger) withoutRenames(scope trio[[]byte]) func(name string) string {
	spellings := map[string]string{}
	return func(name string) string {
		if known, ok := spellings[name]; ok {
			return known
		}
		spellings[name] = name
		if m.comparisons += len(m.texts[base]); m.comparisons > maxComparisons {
			return name
		}
		uses := countWholeWord(scope[base], name)
		if uses == 0 || slices.ContainsFunc(sides[:], func(side version) bool {
			return !hasWholeWord(scope[side], name) && (uses > 1 || !hasWholeWord(m.texts[side], name))
		}) {
			spellings[name] = "_"
		}
		return spellings[name]
	}
}

// blendsAround is blendsExpression for the text around some lists, whose parts are merged one by one.
func (m *merger) blendsAround(whole excerpt, lists []trio[*outline.List]) bool {
	var tokens, merged trio[[]token] // merged has one side's text for a part that both changed
	add := func(x excerpt, list *outline.List) {
		standIn := []token{{text: []byte(";")}}
		if list != nil && list.Start > list.Open {
			standIn = []token{{text: m.texts[base][list.Open:list.Start]}, {text: m.texts[base][list.End:list.Close]}}
		}
		texts := m.slice(x)
		var part trio[[]token]
		for _, side := range sides {
			part[side] = append(tokenize(texts[side], m.files[side], x[side].Start), standIn...)
			tokens[side] = append(tokens[side], part[side]...)
		}
		for _, side := range sides {
			taken, ok := pick(texts)
			if !ok {
				taken = side
			}
			merged[side] = append(merged[side], part[taken]...)
		}
	}
	rest := whole
	for _, versionsOf := range lists {
		var before excerpt
		for v, list := range versionsOf {
			before[v], rest[v].Start = outline.Span{Start: rest[v].Start, End: list.Open}, list.Close
		}
		add(before, versionsOf[base])
	}
	add(rest, nil)
	return m.blendsExpression(tokens, slices.Concat(merged[ours], merged[theirs]), m.slice(*m.symbol))
}
