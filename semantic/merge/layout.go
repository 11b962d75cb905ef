package merge

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// layout is how a list is written: its brackets, and the versions whose spacing suits them.
type layout struct {
	*list
	open, closing []byte
	trailingComma bool
	models        []version
}

// shape is what a version's spacing depends on.
type shape struct {
	open, closing       string
	multiline, isSingle bool
}

func (l *list) shapeOf(v version) shape {
	own, src := l.lists[v], l.files[v].Source
	return shape{
		open: string(src[own.Open:own.Start]), closing: string(src[own.End:own.Close]),
		multiline: own.Start > own.Open && own.End < own.Close && breaksLine(l.gapBefore(v, 0)), isSingle: own.Single,
	}
}

// layoutFor follows the side that changed the shape of the list, if that can hold so many members.
func (l *list) layoutFor(count int) layout {
	var usable []version
	for _, v := range versions {
		if own := l.lists[v]; own != nil && (count == 0 || len(own.Nodes) > 0) && (count == 1 || !own.Single) {
			usable = append(usable, v)
		}
	}
	if len(usable) == 0 {
		return l.bracketedLayout()
	}
	chosen := slices.MaxFunc(usable, func(a, b version) int {
		x, y := l.shapeOf(a), l.shapeOf(b)
		isNew := func(s shape) bool { return l.lists[base] == nil || s != l.shapeOf(base) }
		return cmp.Or(compareBools(isNew(x), isNew(y)), compareBools(x.multiline, y.multiline), cmp.Compare(x.open, y.open))
	})
	s := l.shapeOf(chosen)
	style := layout{list: l, open: []byte(s.open), closing: []byte(s.closing)}
	style.models = slices.DeleteFunc(usable, func(v version) bool { return l.shapeOf(v) != s })
	style.trailingComma = len(style.agree(func(v version) ([]byte, bool) {
		for _, n := range slices.Backward(l.lists[v].Nodes) {
			if n.Listed {
				return l.files[v].Source[n.CodeEnd:n.Trail], true
			}
		}
		return nil, false
	})) > 0
	return style
}

// bracketedLayout is for two members where every version had room for only one.
func (l *list) bracketedLayout() layout {
	if l.language.Name == "go" {
		newline := outline.Newline(l.texts[ours])
		return layout{list: l, open: []byte("(" + newline + "\t"), closing: []byte(newline + ")")}
	}
	return layout{list: l, open: []byte("{"), closing: []byte("}")}
}

// agree merges the whitespace that the model versions have at some place. It is nil if none has that place.
func (s layout) agree(find func(version) ([]byte, bool)) []byte {
	var found trio[[]byte]
	var has trio[bool]
	for _, v := range s.models {
		if found[v], has[v] = find(v); has[v] && found[v] == nil {
			found[v] = []byte{}
		}
	}
	switch {
	case has[ours] && has[theirs] && has[base]:
		return pickSpace(found)
	case has[ours] && has[theirs]:
		return wider(found[ours], found[theirs])
	case has[ours]:
		return found[ours]
	case has[theirs]:
		return found[theirs]
	}
	return found[base]
}

func (s layout) gapAtStart() []byte {
	return s.agree(func(v version) ([]byte, bool) { return s.gapBefore(v, 0), true })
}

func (s layout) gapAtEnd(last *member) []byte {
	gap := s.agree(func(v version) ([]byte, bool) { return s.gapBefore(v, len(s.members[v])), true })
	if len(s.closing) > 0 && last != nil {
		return s.endingComment(last, gap)
	}
	return gap
}

// gapBetween is the whitespace between two members: what a version has there, or the likeliest.
func (s layout) gapBetween(x, y *member) []byte {
	if gap := s.agree(func(v version) ([]byte, bool) {
		if x.index[v] < 0 || y.index[v] != x.index[v]+1 {
			return nil, false
		}
		return s.gapBefore(v, y.index[v]), true
	}); gap != nil {
		return s.endingComment(x, gap)
	}
	// With the members between them gone, the widest gap stays, as it may separate two groups.
	const reach = 64
	gap := s.agree(func(v version) ([]byte, bool) {
		if v == base || x.index[v] < 0 || y.index[v] <= x.index[v] {
			return nil, false
		}
		widest := s.gapBefore(v, y.index[v])
		for j := x.index[v] + 1; j < min(y.index[v], x.index[v]+reach); j++ {
			widest = wider(widest, withIndentOf(s.gapBefore(v, j), widest))
		}
		return widest, true
	})
	if gap == nil {
		gap = s.gapBetweenStrangers(x, y)
	}
	return s.endingComment(x, gap)
}

// gapBetweenStrangers takes the narrower of the gap that x had after it and the one
// that y had before it. Between the imports and what follows them it takes the wider.
func (s layout) gapBetweenStrangers(x, y *member) []byte {
	inner := func(v version, j int) ([]byte, bool) {
		if j <= 0 || j >= len(s.members[v]) {
			return nil, false
		}
		return s.gapBefore(v, j), true
	}
	after := s.agree(func(v version) ([]byte, bool) { return inner(v, x.index[v]+1) })
	before := s.agree(func(v version) ([]byte, bool) { return inner(v, y.index[v]) })
	switch {
	case after != nil && before != nil:
		after = withIndentOf(after, before)
		if !sameRole(x, y) {
			return wider(after, before)
		}
		if breaksLine(after) && len(after) < len(before) {
			return after
		}
		return before
	case before != nil:
		return before
	case after != nil:
		return after
	}
	if gap := s.agree(func(v version) ([]byte, bool) { return inner(v, 1) }); gap != nil {
		return gap
	}
	return s.firstGap(x, y)
}

func sameRole(x, y *member) bool {
	return (x.newest().Role == outline.Import) == (y.newest().Role == outline.Import)
}

// firstGap is for a list in which no version has two members.
func (s layout) firstGap(x, y *member) []byte {
	opening := s.gapAtStart()
	if !breaksLine(opening) {
		if x.newest().Listed || len(s.closing) > 0 && len(s.models) > 0 {
			return []byte{' '}
		}
		opening = s.newLine()
	}
	if s.language.Data || x.newest().Role == outline.Import && sameRole(x, y) || x.newest().Kind == "field" || x.newest().Listed ||
		bytes.Count(opening, []byte{'\n'}) > 1 {
		return opening
	}
	return slices.Concat([]byte(outline.Newline(s.texts[ours])), opening)
}

func (s layout) newLine() []byte {
	if len(s.models) == 0 {
		return []byte(outline.Newline(s.texts[ours]) + "\t")
	}
	return []byte(outline.Newline(s.texts[ours]))
}

// withIndentOf keeps the line breaks of a gap, and takes the indentation of another.
func withIndentOf(gap, other []byte) []byte {
	if !breaksLine(gap) || !breaksLine(other) {
		return gap
	}
	return slices.Concat(gap[:bytes.LastIndexByte(gap, '\n')], other[bytes.LastIndexByte(other, '\n'):])
}

// endingComment breaks the line after a member that ends in a line comment.
func (s layout) endingComment(e *member, gap []byte) []byte {
	if breaksLine(gap) {
		return gap
	}
	for _, side := range sides {
		if n := e.node[side]; n != nil && n.EndsInComment {
			return wider(s.newLine(), s.gapBefore(side, e.index[side]+1))
		}
	}
	return gap
}
