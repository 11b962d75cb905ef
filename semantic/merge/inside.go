package merge

import (
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// A member that both sides changed is merged as text first. Where that fails, the lists inside it, such as its
// parameters, its statements and the arguments in those, are merged member by member like any container.

// attempt is a merged part of the file.
type attempt struct {
	// texts holds the merge twice, with what is in conflict taken from each side.
	texts trio[[]byte]
	clean bool
	// reason is set for a conflict that no other way of merging would prove wrong.
	reason string
}

// mergeInside merges a member, or the part of it outside its own list.
func (m *merger) mergeInside(e *member, x excerpt) attempt {
	if e.broken() {
		texts, ok := m.mergeText(x, false)
		if !ok && m.read[base].IsComponent() {
			if merged, ok := m.mergeWithStyle(x); ok {
				return attempt{texts: trio[[]byte]{ours: merged, theirs: merged}, clean: true}
			}
		}
		return attempt{texts: texts, clean: ok}
	}
	return m.textOrMembers(x, func() piece {
		var lists trio[[]*outline.List]
		for v, n := range e.node {
			if lists[v] = n.Inner; m.symbol == nil {
				lists[v] = m.read[v].Within(x[v])
			} else if x[v] != codeOf(n) {
				return nil
			}
		}
		if m.symbol == nil {
			policy := m.Options
			m.symbol, m.WithinSymbols = &x, true
			defer func() { m.symbol, m.Options = nil, policy }()
		}
		return m.mergeAround(x, commonLists(lists))
	})
}

// mergeWithStyle merges the markup of a component by line, and the style sheet in it as a file of its own.
func (m *merger) mergeWithStyle(x excerpt) ([]byte, bool) {
	var before, sheet, after excerpt
	for v, span := range x {
		var ok bool
		if sheet[v], ok = m.read[v].Style(span); !ok {
			return nil, false
		}
		before[v], after[v] = outline.Span{Start: span.Start, End: sheet[v].Start}, outline.Span{Start: sheet[v].End, End: span.End}
	}
	top, topOK := m.mergeText(before, false)
	bottom, bottomOK := m.mergeText(after, false)
	style := mergeFile(m.done, "style.scss", m.slice(sheet), m.Options)
	if !topOK || !bottomOK || !style.Clean() {
		return nil, false
	}
	return slices.Concat(top[ours], style.Render(nil), bottom[ours]), true
}

// textOrMembers takes the better of a merge as text and one by members, which may be nil.
func (m *merger) textOrMembers(x excerpt, byMembers func() piece) attempt {
	var byText attempt
	byText.texts, byText.clean = m.mergeText(x, true)
	// The records of a data format look alike, so that a merge of lines can give one's edit to another.
	if byText.clean && !m.language.Data && !m.holdsDisputedClaim(x) {
		return byText
	}
	tree := byMembers()
	if tree == nil {
		return byText
	}
	conflicts, text := survey(tree)
	if len(conflicts) == 0 {
		return attempt{texts: trio[[]byte]{ours: text, theirs: text}, clean: true}
	}
	listed := attempt{texts: trio[[]byte]{ours: render(tree, narrowed(ours)), theirs: render(tree, narrowed(theirs))}}
	if at := slices.IndexFunc(conflicts, func(c *conflictPiece) bool { return c.firm }); at >= 0 {
		listed.reason = conflicts[at].Reason
		return listed
	}
	if byText.clean || byText.disagreement() <= listed.disagreement() {
		return byText
	}
	return listed
}

func (m *merger) holdsDisputedClaim(x excerpt) bool {
	return len(m.claimedTwice) > 0 && slices.ContainsFunc(m.read[ours].Claims(x[ours], false), func(claim string) bool { return m.claimedTwice[claim] })
}

// disagreement counts the lines that would stand between markers.
func (a attempt) disagreement() (count int) {
	ids := numbering{}
	for _, h := range diff(splitLines(a.texts[ours]).number(ids), splitLines(a.texts[theirs]).number(ids)) {
		count += h.base.size() + h.side.size()
	}
	return count
}

// commonLists pairs the lists that every version has as often, and in one order.
func commonLists(lists trio[[]*outline.List]) []trio[*outline.List] {
	counts := map[string]trio[int]{}
	for v, own := range lists {
		for _, list := range own {
			count := counts[list.Opener]
			count[v]++
			counts[list.Opener] = count
		}
	}
	for v, own := range lists {
		lists[v] = slices.DeleteFunc(slices.Clone(own), func(list *outline.List) bool {
			count := counts[list.Opener]
			return count[base] != count[ours] || count[base] != count[theirs]
		})
	}
	common := make([]trio[*outline.List], len(lists[base]))
	for i, old := range lists[base] {
		if common[i] = (trio[*outline.List]{old, lists[ours][i], lists[theirs][i]}); common[i][ours].Opener != old.Opener || common[i][theirs].Opener != old.Opener {
			return nil
		}
	}
	return common
}

// mergeAround merges some lists, and as text all that is around them. It returns nil if there are none,
// or if both sides changed an expression that they are part of.
func (m *merger) mergeAround(whole excerpt, lists []trio[*outline.List]) piece {
	if len(lists) == 0 || !m.language.Data && m.blendsAround(whole, lists) {
		return nil
	}
	var out sequence
	add := func(x excerpt, byMembers func() piece) {
		texts := m.slice(x)
		if side, ok := pick(texts); ok {
			out = append(out, settled(texts[side]))
		} else if merged := m.textOrMembers(x, byMembers); merged.clean {
			out = append(out, settled(merged.texts[ours]))
		} else {
			out = append(out, &conflictPiece{Conflict: Conflict{Reason: merged.reason}, narrow: merged.texts, firm: merged.reason != ""})
		}
	}
	asText := func() piece { return nil }
	rest := whole
	for _, versionsOf := range lists {
		var before, within excerpt
		for v, list := range versionsOf {
			before[v], within[v] = outline.Span{Start: rest[v].Start, End: list.Open}, outline.Span{Start: list.Open, End: list.Close}
			rest[v].Start = list.Close
		}
		add(before, asText)
		add(within, func() piece { return m.mergeInnerList(versionsOf) })
	}
	add(rest, asText)
	return out
}

func (m *merger) mergeInnerList(lists trio[*outline.List]) piece {
	withCommas, without := false, false
	for _, list := range lists {
		for _, n := range list.Nodes {
			withCommas, without = withCommas || n.Listed, without || !n.Listed && n.Role != outline.Note
		}
	}
	if withCommas && without {
		return nil
	}
	if l := m.mergeList(lists); l != nil && (!l.needsMember || !l.isEmpty()) {
		return l
	}
	return nil
}
