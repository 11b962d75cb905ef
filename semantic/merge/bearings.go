package merge

import (
	"bytes"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// keepsItsBearings reports whether every ordered member of an inner list still has a definite place. Statements have
// no names, so one that seems removed or edited may have been wrapped or rewritten, and what the other side added
// beside it has then lost its place.
func (l *list) keepsItsBearings() bool {
	old := l.members[base]
	var addsAlone trio[bool]
	sharesAddition := false
	for _, side := range sides {
		// lostBefore[i] counts the members before position i of the base that are no landmark any more.
		lostBefore := make([]int, len(old)+1)
		for i, e := range old {
			if lostBefore[i+1] = lostBefore[i]; l.isLostTo(e, side) {
				lostBefore[i+1]++
			}
		}
		inPlace := l.inPlace(side)
		for j, p := range l.placements(side, inPlace) {
			switch n := p.own(); {
			case inPlace[j] || !n.Ordered:
			case !p.added():
				if n.Family == "" {
					return false
				}
			case p.node[side.other()] != nil:
				sharesAddition = sharesAddition || n.Key == ""
			case lostBefore[min(p.before+1, len(old))] > lostBefore[max(p.after, 0)], l.cameOutOf(p, p.after), l.cameOutOf(p, p.before):
				return false
			default:
				addsAlone[side] = addsAlone[side] || n.Key == ""
			}
		}
	}
	// Partly the same statements are two versions of one change, and both together would make it twice.
	return !sharesAddition || !addsAlone[ours] || !addsAlone[theirs]
}

// isLostTo reports whether a side can no longer place anything by a member, for what the other did to it.
func (l *list) isLostTo(e *member, side version) bool {
	old, other := e.node[base], e.node[side.other()]
	if other == nil {
		return old.Ordered && (old.Family == "" || e.node[side] == nil)
	}
	return old.Ordered && old.Key == "" && !old.Listed && !bytes.Equal(l.firstWord(old, base), l.firstWord(other, side.other()))
}

func (l *list) firstWord(n *outline.Node, v version) []byte {
	code := l.files[v].Source[n.Decl:n.CodeEnd]
	return code[:tokenEnd(code, 0)]
}

// cameOutOf reports whether a member that seems new was taken out of one of the base, which the other side changed.
func (l *list) cameOutOf(p placement, at int) bool {
	if at < 0 || at >= len(l.members[base]) {
		return false
	}
	texts := l.slice(l.members[base][at].excerpt(codeOf))
	if l.comparisons += len(texts[base]); l.comparisons > maxComparisons {
		return true
	}
	line, _, _ := bytes.Cut(l.files[p.side].Source[p.own().Decl:p.own().CodeEnd], []byte{'\n'})
	return !bytes.Equal(texts[base], texts[p.side.other()]) && bytes.Count(texts[p.side], line) < bytes.Count(texts[base], line)
}
