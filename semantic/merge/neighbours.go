package merge

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// Members that merge one by one can still be wrong side by side. These checks
// turn such a member into a conflict once the list has its order.

// refuse puts a conflict in the place of one of the list's members.
func (l *list) refuse(at int, reason string) {
	if _, already := l.items[at].code.(*conflictPiece); !already {
		c := l.conflictOver(l.items[at].first, reason)
		c.firm, l.items[at].code = true, c
	}
}

// checkNumbering finds constants to which both sides gave the next number of one series.
func (l *list) checkNumbering() {
	type step struct {
		after *member
		value uint64
	}
	stepOf := func(e *member, side version) (step, bool) {
		at := e.index[side]
		if !e.added() || e.node[side.other()] != nil || at < 1 {
			return step{}, false
		}
		value, ok := l.nextInSeries(side, at)
		return step{l.members[side][at-1], value}, ok
	}
	taken := map[step]*member{}
	for _, e := range l.members[theirs] {
		if s, ok := stepOf(e, theirs); ok {
			taken[s] = e
		}
	}
	for at := 0; at < len(l.items) && len(taken) > 0; at++ {
		own := l.items[at].first
		s, ok := stepOf(own, ours)
		if !ok || taken[s] == nil {
			continue
		}
		// Variants that are spelled alike are found in the result, and shown side by side.
		if n, other := own.newest(), taken[s].newest(); n.Kind != "variant" || n.Value != other.Value {
			l.refuse(at, fmt.Sprintf("both sides took the next number, %d: the other for %s", s.value, other.Name))
		}
	}
}

// nextInSeries returns a member's number, if it continues those of the members above it.
func (l *list) nextInSeries(side version, at int) (uint64, bool) {
	numberAt := func(i int) (uint64, bool) {
		if i < 0 {
			return 0, false
		}
		return numberOf(l.files[side], l.lists[side].Nodes[i])
	}
	value, ok := numberAt(at)
	if !ok {
		return 0, false
	}
	last, ok := numberAt(at - 1)
	if !ok || value == last {
		return 0, false
	}
	earlier, ok := numberAt(at - 2)
	return value, value == last+1 || ok && (value-last == last-earlier || value == 2*last && last == 2*earlier)
}

// numbered matches the declaration of a name for a whole number, or for one bit.
var numbered = regexp.MustCompile(`\A(?:#\s*define\s+\w+\s|[^=(\n]+=)\s*(?:\w*\()?(1[uUlL]*\s*<<\s*)?(0[xXbBo][[:xdigit:]_]+|\d[\d_]*)[uUlL]*\)?;?\s*(?:(?://|/\*|#).*)?\z`)

func numberOf(file *outline.Outline, n *outline.Node) (uint64, bool) {
	const longestLine = 240
	if n.Role != outline.Definition || n.Members != nil || n.CodeEnd-n.Decl > longestLine {
		return 0, false
	}
	match := numbered.FindSubmatch(file.Source[n.Decl:n.CodeEnd])
	if match == nil {
		return 0, false
	}
	value, err := strconv.ParseUint(string(match[2]), 0, 64)
	if len(match[1]) > 0 {
		value = 1 << value
	}
	return value, err == nil
}

// initializeInOrder are the languages, besides scripts, in which a field's first value can use only the fields above it.
var initializeInOrder = []string{"java", "csharp", "kotlin", "scala", "c", "cpp"}

// checkLoadOrder finds code that one side made use a definition above it, which
// the other side's move has put below it.
func (l *list) checkLoadOrder() {
	for _, side := range sides {
		for at, it := range l.items {
			user := it.first
			if user.node[side] == nil {
				continue
			}
			text, known := l.runOnLoad(user, side), l.runOnLoad(user, side.other())
			if bytes.Equal(text, l.runOnLoad(user, base)) {
				continue
			}
			for _, later := range l.items[at+1:] {
				n := later.first.node[side]
				if l.comparisons++; n == nil || n.Role != outline.Definition || later.first.index[side] > user.index[side] {
					continue
				}
				if !l.language.Script && (n.Kind == "function" || n.Members != nil) {
					continue
				}
				l.comparisons += len(text)
				if l.comparisons > maxComparisons || hasWholeWord(text, n.Name) && !hasWholeWord(known, n.Name) {
					l.refuse(at, "one side uses "+n.Name+" here, and the other's order defines it later")
					break
				}
			}
		}
	}
}

// runOnLoad is the text of a member that may run when the file does: of a function, only its decorators.
func (l *list) runOnLoad(e *member, v version) []byte {
	switch n := e.node[v]; {
	case n == nil, !l.language.Script && (n.Kind == "function" || n.Members != nil):
		return nil
	case n.Kind == "function":
		return l.files[v].Source[n.Decl:max(n.Decl, n.NameAt)]
	default:
		return l.files[v].Source[n.Decl:n.CodeEnd]
	}
}
