package merge

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// list is a merged container. Its commas and whitespace are worked out when it
// is rendered, as they depend on which members the conflicts leave in it.
type list struct {
	*merger
	lists   trio[*outline.List] // nil where a version lacks the container
	members trio[[]*member]
	code    map[*member]piece // nil for a member that is gone
	placed  map[*member]bool
	items   []item

	head, tail  piece
	vanishes    bool // left out altogether when it has no members
	needsMember bool
}

// item is one member in the merged list, or the members of a conflict about order.
type item struct {
	first, last *member
	code, trail piece
	complete    bool // the code includes its comma
}

// mergeList merges member by member. It returns nil if the members have no order that suits both sides.
func (m *merger) mergeList(lists trio[*outline.List]) *list {
	l := &list{merger: m, lists: lists, head: settled(nil), tail: settled(nil)}
	var nodes trio[[]*outline.Node]
	for v, own := range lists {
		if own != nil {
			nodes[v] = own.Nodes
			l.needsMember = l.needsMember || own.NeedsMember
		}
	}
	if m.language.Indented && !l.indentedAlike() {
		return nil
	}
	l.members = m.correlate(nodes)
	l.code, l.placed = make(map[*member]piece, len(nodes[ours])), make(map[*member]bool, len(nodes[ours]))
	for _, side := range sides {
		for _, e := range l.members[side] {
			if side == ours || e.node[ours] == nil {
				l.code[e] = m.mergeMember(e)
			}
		}
	}
	if !l.arrange() {
		return nil
	}
	return l
}

// indentedAlike reports whether members from different versions can stand side by side.
func (l *list) indentedAlike() bool {
	var depths [][]byte
	for v, own := range l.lists {
		if own == nil || own.Open < own.Start || !own.NeedsMember {
			continue
		}
		if at := slices.IndexFunc(own.Nodes, func(n *outline.Node) bool { return n.Role != outline.Note }); at >= 0 && own.Nodes[at].Role != outline.Import {
			src, start := l.files[v].Source, own.Nodes[at].Decl
			depths = append(depths, src[outline.LineStart(src, start):start])
		}
	}
	return len(slices.CompactFunc(depths, bytes.Equal)) <= 1
}

func (l *list) add(e *member) {
	l.placed[e] = true
	if l.code[e] == nil {
		return
	}
	trail := l.mergeFrame(e, e.excerpt(trailOf))
	if c, ok := trail.(*clash); ok {
		c.Symbol, c.Kind, c.fit = "comment after "+c.Symbol, "", nil
	}
	l.items = append(l.items, item{first: e, last: e, code: l.code[e], trail: trail})
}

func (l *list) isEmpty() bool {
	return !l.vanishes && !slices.ContainsFunc(l.items, func(it item) bool { return it.first.newest().Role != outline.Note })
}

// gapBefore is the whitespace before member j of a version, or after the last for j one past it.
func (l *list) gapBefore(v version, j int) []byte {
	own := l.lists[v]
	start, end := own.Start, own.End
	if j > 0 {
		start = own.Nodes[j-1].End
	}
	if j < len(own.Nodes) {
		end = own.Nodes[j].Start
	}
	return l.files[v].Source[start:end]
}

type renderedItem struct {
	item
	text, comment []byte
}

func (l *list) appendTo(out []byte, choose func(*clash) []byte) []byte {
	start := len(out)
	out = l.head.appendTo(out, choose)
	items := make([]renderedItem, 0, len(l.items))
	lastListed := -1
	for _, it := range l.items {
		r := renderedItem{it, rendered(it.code, choose), rendered(it.trail, choose)}
		if _, chosen := it.code.(*clash); chosen {
			r.text = bytes.Trim(r.text, " \t\r\n")
		}
		if len(r.text) == 0 {
			continue
		}
		if it.last.newest().Listed {
			lastListed = len(items)
		}
		items = append(items, r)
	}
	if len(items) == 0 && l.vanishes {
		return out[:start]
	}
	style := l.layoutFor(len(items))
	out = append(out, style.open...)
	for k, it := range items {
		if k == 0 {
			out = append(out, style.gapAtStart()...)
		} else {
			out = append(out, style.gapBetween(items[k-1].last, it.first)...)
		}
		out = append(out, it.text...)
		if it.last.newest().Listed && !it.complete && (k < lastListed || style.trailingComma) {
			out = append(out, l.commaOf(it.last)...)
		}
		out = append(out, it.comment...)
	}
	var last *member
	if len(items) > 0 {
		last = items[len(items)-1].last
	}
	out = append(append(out, style.gapAtEnd(last)...), style.closing...)
	return l.tail.appendTo(out, choose)
}

func rendered(p piece, choose func(*clash) []byte) []byte {
	if text, ok := p.(settled); ok {
		return text
	}
	return p.appendTo(nil, choose)
}

// commaOf is a member's comma with the space before it.
func (l *list) commaOf(e *member) []byte {
	commas := l.slice(e.excerpt(func(n *outline.Node) outline.Span { return outline.Span{Start: n.CodeEnd, End: n.Trail} }))
	if comma := wider(commas[ours], commas[theirs]); len(comma) > 0 {
		return comma
	}
	return []byte{','}
}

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

// gapBetweenStrangers takes the narrower of the gap that x had after it and the one that y had before it.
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
		if after = withIndentOf(after, before); breaksLine(after) && bytes.Equal(wider(after, before), before) && sameRole(x, y) {
			return after
		} else if !sameRole(x, y) {
			return wider(after, before)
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
