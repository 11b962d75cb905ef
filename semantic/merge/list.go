package merge

import (
	"bytes"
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
	// reordered says that a side moved a member.
	reordered bool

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
	l.items = make([]item, 0, len(l.code))
	if m.symbol != nil && !l.keepsItsBearings() || !l.arrange() {
		return nil
	}
	if !m.language.Data {
		l.checkNumbering()
	}
	if l.reordered && (m.language.Script || slices.Contains(initializeInOrder, m.language.Name)) {
		l.checkLoadOrder()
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
	if c, ok := trail.(*conflictPiece); ok {
		c.Symbol, c.Kind, c.fit = "comment after "+c.Symbol, "", nil
	}
	l.items = append(l.items, item{first: e, last: e, code: l.code[e], trail: trail})
}

// changesFields reports whether a side added a member that may be a value in a call or a literal.
func (l *list) changesFields() bool {
	return slices.ContainsFunc(l.items, func(it item) bool {
		n := it.first.newest()
		return it.first.added() && n.Role == outline.Definition && (n.Kind == "field" || n.Ordered)
	})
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

// roomForTheirs is a guess, in bytes, at how much the other side adds to a list.
const roomForTheirs = 512

type renderedItem struct {
	item
	text, comment []byte
}

func (l *list) appendTo(out []byte, choose func(*conflictPiece) []byte) []byte {
	start := len(out)
	out = l.head.appendTo(out, choose)
	items := make([]renderedItem, 0, len(l.items))
	lastListed := -1
	for _, it := range l.items {
		r := renderedItem{it, rendered(it.code, choose), rendered(it.trail, choose)}
		if _, chosen := it.code.(*conflictPiece); chosen {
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
	if own := l.lists[ours]; own != nil {
		out = slices.Grow(out, own.Close-own.Open+roomForTheirs)
	}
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

func rendered(p piece, choose func(*conflictPiece) []byte) []byte {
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
