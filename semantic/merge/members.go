package merge

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/members"
	"github.com/agentmesh/agentmesh/semantic/internal/outline"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// mergeRoot merges the file member by member, or returns nil if it cannot.
func (m *merger) mergeRoot() piece {
	var root member
	for _, v := range versions {
		root.node[v] = m.files[v].Root
	}
	body := m.mergeList(root.lists())
	if body == nil {
		return nil
	}
	return body
}

func (e *member) lists() trio[*outline.List] {
	var lists trio[*outline.List]
	for v, n := range e.node {
		if n != nil {
			lists[v] = n.Members
		}
	}
	return lists
}

// excerpt takes a span from each version that has the member.
func (e *member) excerpt(span func(*outline.Node) outline.Span) excerpt {
	var x excerpt
	for v, n := range e.node {
		if n != nil {
			x[v] = span(n)
		}
	}
	return x
}

func codeOf(n *outline.Node) outline.Span  { return outline.Span{Start: n.Start, End: n.CodeEnd} }
func trailOf(n *outline.Node) outline.Span { return outline.Span{Start: n.Trail, End: n.End} }
func headOf(n *outline.Node) outline.Span  { return outline.Span{Start: n.Start, End: n.Members.Open} }
func tailOf(n *outline.Node) outline.Span {
	return outline.Span{Start: n.Members.Close, End: n.CodeEnd}
}

// mergeMember gives the code of a member, or nil if it is gone.
func (m *merger) mergeMember(e *member) piece {
	m.proceed()
	code := e.excerpt(codeOf)
	texts := m.slice(code)
	if old := e.node[base]; old != nil && len(m.stillUsed) > 0 {
		if c := m.removalInUse(e); c != nil {
			return c
		}
		if (old.Role == outline.Import || old.Key == members.Script) && e.allHaveMembers() {
			return m.mergeContainer(e)
		}
	}
	switch {
	case e.node[ours] == nil && e.node[theirs] == nil:
		return nil
	case !e.added() && (e.node[ours] == nil || e.node[theirs] == nil):
		return m.mergeRemoval(e)
	}
	if side, ok := pick(texts); ok {
		return settled(texts[side])
	}
	if e.added() {
		return m.mergeAdditions(e)
	}
	if m.addsToMovedImport(texts) {
		c := m.conflictOver(e, "one side changed the module, and the other takes a further name from it")
		c.firm = true
		return c
	}
	if e.allHaveMembers() {
		return m.mergeContainer(e)
	}
	return m.mergeLeaf(e, code)
}

func (e *member) allHaveMembers() bool {
	return !slices.ContainsFunc(e.node[:], func(n *outline.Node) bool { return n != nil && (n.Members == nil || n.Broken) })
}

// removalInUse is the conflict for a member that provided a name which is still used.
func (m *merger) removalInUse(e *member) piece {
	old := e.node[base]
	name := old.Binds
	if old.Role == outline.Definition {
		name = old.Name
	}
	kept := func(n *outline.Node) bool { return n != nil && n.Binds == old.Binds && n.Name == old.Name }
	isMethod := old.Kind == "function" && old.Qualified != old.Name
	used := m.stillUsed[name] || isMethod && m.stillUsed[m.language.Self+name]
	if !used || kept(e.node[ours]) == kept(e.node[theirs]) {
		return nil
	}
	c := m.conflictOver(e, "one side removed "+name+", which the other began to use")
	if old.Role == outline.Import {
		c.Symbol = "import of " + name
	}
	return c
}

// mergeRemoval handles a member that one side removed.
func (m *merger) mergeRemoval(e *member) piece {
	keeper := ours
	if e.node[ours] == nil {
		keeper = theirs
	}
	if m.sameCode(e.excerpt(codeOf), base, keeper) && m.sameCode(e.excerpt(trailOf), base, keeper) {
		return nil
	}
	// To remove an import is to remove its names; those that the other side added stay.
	if n := e.node[keeper]; n.Role == outline.Import && n.Binds == "" && n.Key == e.node[base].Key && e.allHaveMembers() &&
		m.sameCode(e.excerpt(headOf), base, keeper) {
		return m.mergeContainer(e)
	}
	c := m.conflictOver(e, "one side removed it and the other changed it")
	m.symbolInConflict = m.symbolInConflict || e.node[base].Fixed
	c.firm = e.node[base].Fixed || m.isOneSymbol(e) && m.files[ours].Errors+m.files[theirs].Errors == 0
	return c
}

// isOneSymbol reports whether any two changes to a member conflict, as it is a symbol and the policy says so.
func (m *merger) isOneSymbol(e *member) bool {
	return !m.WithinSymbols && e.newest().Role == outline.Definition && !e.broken()
}

func (e *member) broken() bool {
	return slices.ContainsFunc(e.node[:], func(n *outline.Node) bool { return n != nil && n.Broken })
}

// mergeAdditions handles a member that both sides added, differently.
func (m *merger) mergeAdditions(e *member) piece {
	code := e.excerpt(codeOf)
	if texts := m.slice(code); m.sameCode(code, ours, theirs) {
		return settled(wider(texts[ours], texts[theirs]))
	}
	if e.rival != "" {
		c := m.conflictOver(e, "both sides added "+e.rival)
		c.firm = true
		return c
	}
	if e.allHaveMembers() && e.node[ours].Members.Extensible && e.node[theirs].Members.Extensible {
		return m.mergeContainer(e)
	}
	// Two sides do not write so many equal lines by chance: one copied the other's, and went on.
	const copiedLines = 5
	if whole, ok := containing(m.slice(code), copiedLines); ok && m.WithinSymbols {
		return settled(whole)
	}
	c := m.conflictOver(e, "both sides added it, differently")
	n := e.newest()
	if c.firm = n.Role == outline.Definition || n.Fixed || m.symbol != nil; m.symbol != nil || n.Fixed && n.Role == outline.Definition {
		c.Reason = "both sides added the " + cmp.Or(n.Key, "same thing") + ", differently"
	}
	return c
}

// mergeLeaf merges a member, or the part of it outside its list, as text.
func (m *merger) mergeLeaf(e *member, x excerpt) piece {
	texts := m.slice(x)
	if side, ok := pick(texts); ok {
		return settled(texts[side])
	}
	c := m.conflictOver(e, "both sides changed it")
	c.Base, c.Ours, c.Theirs, c.narrow = texts[base], texts[ours], texts[theirs], texts
	if e.added() {
		c.Reason, c.Base, c.firm = "both sides added it, differently", nil, e.newest().Fixed
		return c
	}
	// Another key with the same value is as likely a replacement as a new name.
	if m.language.Data && e.node[ours].Key != e.node[theirs].Key && !breaksLine(texts[base]) {
		return c
	}
	m.mergedInside = true
	inside := m.mergeInside(e, x)
	merged, ok := inside.texts, inside.clean
	if inside.reason != "" {
		c.Reason, c.firm = inside.reason, true
	}
	if name := m.lostLocal(x, merged[ours]); ok && name != "" {
		c.Reason, c.firm = "one side removed "+name+", which the other began to use", true
		return c
	}
	if name := m.usedOnceClosed(texts, merged[ours]); ok && name != "" {
		c.Reason, c.firm = "one side closes "+name+" at the end of a with block, and the other uses it below", true
		return c
	}
	// A change of layout alone, such as realigned fields, is no change to the symbol.
	switch ourLayout, theirLayout := m.sameCode(x, base, ours), m.sameCode(x, base, theirs); {
	case ok && (m.WithinSymbols || ourLayout || theirLayout || m.sameCode(x, ours, theirs)):
		return settled(merged[ours])
	case ourLayout && !theirLayout:
		return settled(texts[theirs])
	case theirLayout && !ourLayout:
		return settled(texts[ours])
	}
	if ok && !m.isOneSymbol(e) {
		if m.language.Data {
			return settled(merged[ours])
		}
		if byLine, ok := m.mergeText(x, false); ok {
			return settled(byLine[ours])
		}
	}
	m.symbolInConflict = m.symbolInConflict || m.isOneSymbol(e)
	if c.narrow = merged; ok {
		c.Proposal = merged[ours]
	}
	return c
}

func (m *merger) mergeContainer(e *member) piece {
	body := m.mergeList(e.lists())
	if body == nil {
		return m.mergeUnlisted(e)
	}
	m.mergedInside = m.mergedInside || body.changesFields()
	body.vanishes = e.newest().Role == outline.Import && e.newest().Binds == ""
	head, tail := e.excerpt(headOf), e.excerpt(tailOf)
	body.head, body.tail = m.mergeFrame(e, head), m.mergeFrame(e, tail)
	if m.addsToTypeImport(e) {
		c := m.conflictOver(e, "one side made it an import of types, and the other added a name to it")
		c.firm = true
		return c
	}
	if body.needsMember && body.isEmpty() {
		c := m.conflictOver(e, "each side removed what the other left in it")
		c.firm = true
		return c
	}
	for _, frame := range []piece{body.head, body.tail} {
		if inner, ok := frame.(*conflictPiece); ok {
			return m.enclose(e, body, inner)
		}
	}
	return body
}

// mergeFrame merges the text before or after a container's list.
func (m *merger) mergeFrame(e *member, x excerpt) piece {
	for _, side := range sides {
		if e.node[side] == nil {
			return settled(m.slice(x)[side.other()])
		}
	}
	return m.mergeLeaf(e, x)
}

// mergeUnlisted handles a container whose members have no order that suits both sides.
func (m *merger) mergeUnlisted(e *member) piece {
	c := m.conflictOver(e, "the two sides arranged its members in ways that do not combine")
	c.firm = m.isOneSymbol(e)
	return c
}

// enclose widens a conflict over a container's declaration to the container.
// Each side's text then has those of the other's changes to members that fit.
func (m *merger) enclose(e *member, body piece, inner *conflictPiece) piece {
	c := m.conflictOver(e, "both sides changed its declaration")
	c.firm = inner.firm
	c.Ours = render(body, func(c *conflictPiece) []byte { return c.Ours })
	c.Theirs = render(body, func(c *conflictPiece) []byte { return c.Theirs })
	c.narrow = trio[[]byte]{ours: render(body, narrowed(ours)), theirs: render(body, narrowed(theirs))}
	if conflicts, _ := survey(body); !slices.ContainsFunc(conflicts, func(c *conflictPiece) bool { return c.Proposal == nil }) {
		c.Proposal = render(body, func(c *conflictPiece) []byte { return c.Proposal })
	}
	return c
}

// conflictOver makes a conflict of a whole member.
func (m *merger) conflictOver(e *member, reason string) *conflictPiece {
	texts := m.slice(e.excerpt(codeOf))
	for v, n := range e.node {
		if n == nil {
			texts[v] = nil
		}
	}
	named := e.node[base]
	if named == nil {
		named = e.newest()
	}
	c := newConflict(named.Qualified, reason, texts)
	c.Kind = syntax.Kind(named.Kind)
	switch {
	case named.Qualified != "":
		c.fit = m.fitter(e)
	case e.added():
		c.Symbol = cmp.Or(named.Key, e.rival, "a new statement")
	default:
		first := m.baseLine(named.Start)
		c.Symbol = placeName(first, first+bytes.Count(texts[base], []byte{'\n'}))
	}
	return c
}

func (m *merger) fitter(e *member) func(text []byte) []byte {
	side := ours
	if e.node[ours] == nil {
		side = theirs
	}
	file, n := m.files[side], e.node[side]
	return func(text []byte) []byte {
		fitted := []byte(file.Fit(text, file.IndentAt(n.Decl)))
		if n.Listed {
			return bytes.TrimSuffix(fitted, []byte{','})
		}
		return fitted
	}
}

// baseLine is the line of the base, counted from 1, that holds an offset.
func (m *merger) baseLine(offset int) int {
	if m.baseLines.starts == nil {
		m.baseLines = splitLines(m.texts[base])
	}
	line, _ := slices.BinarySearch(m.baseLines.starts, offset+1)
	return line
}
