package merge

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// The similarity from which two nodes are one that was changed.
const (
	likeNamesake  = 0.3  // they have one name
	likeInPlace   = 0.5  // they stand in the same place
	likeSameForm  = 0.65 // two imports in the same place, which always share their keyword
	likeElsewhere = 0.85 // renamed and moved
	// maxCandidates bounds the pairs of nodes that are compared at once.
	maxCandidates = 40_000
)

// matching finds, for the members of one side, the members of the base that they came from.
type matching struct {
	*merger
	side         version
	old, changed []*outline.Node
	origin       []int // for each of changed, an index into old, or -1
	matched      []bool
}

func (m *merger) match(side version, old, changed []*outline.Node) []int {
	x := matching{merger: m, side: side, old: old, changed: changed, origin: make([]int, len(changed)), matched: make([]bool, len(old))}
	for j := range x.origin {
		x.origin[j] = -1
	}
	x.byKey()
	if slices.Contains(x.matched, false) && slices.Contains(x.origin, -1) {
		hunks := x.byPlace()
		x.byText(x.leftOver(hunk{stretch{0, len(old)}, stretch{0, len(changed)}}))
		x.byLikeness(hunks)
	}
	return x.origin
}

func (x *matching) pair(i, j int) { x.origin[j], x.matched[i] = i, true }

func (x *matching) oldText(i int) []byte     { return x.files[base].Code(x.old[i]) }
func (x *matching) changedText(j int) []byte { return x.files[x.side].Code(x.changed[j]) }

// candidates are indexes into old and into changed.
type candidates struct{ old, changed []int }

func (x *matching) leftOver(h hunk) candidates {
	var c candidates
	for i := h.base.start; i < h.base.end; i++ {
		c.old = append(c.old, i)
	}
	for j := h.side.start; j < h.side.end; j++ {
		c.changed = append(c.changed, j)
	}
	return x.unmatched(c)
}

func (x *matching) unmatched(c candidates) candidates {
	return candidates{
		slices.DeleteFunc(c.old, func(i int) bool { return x.matched[i] }),
		slices.DeleteFunc(c.changed, func(j int) bool { return x.origin[j] >= 0 }),
	}
}

func (x *matching) byKey() {
	groups := make(map[string]*candidates, len(x.old))
	for i, n := range x.old {
		if n.Key == "" {
			continue
		}
		if groups[n.Key] == nil {
			groups[n.Key] = new(candidates)
		}
		groups[n.Key].old = append(groups[n.Key].old, i)
	}
	for j, n := range x.changed {
		if group := groups[n.Key]; group != nil {
			group.changed = append(group.changed, j)
		}
	}
	for i, n := range x.old {
		if group := groups[n.Key]; group != nil && group.old[0] == i {
			x.amongNamesakes(*group)
			delete(groups, n.Key)
		}
	}
}

func (x *matching) amongNamesakes(c candidates) {
	if len(c.old) > 1 || len(c.changed) > 1 {
		x.byText(c)
		x.pairBest(x.unmatched(candidates{slices.Clone(c.old), slices.Clone(c.changed)}), func(_, _ *outline.Node) float64 { return likeNamesake })
		c = x.unmatched(c)
	}
	if len(c.old) == 1 && len(c.changed) == 1 {
		x.pair(c.old[0], c.changed[0])
	}
}

// byText pairs the nodes that did not change, wherever they are now.
func (x *matching) byText(c candidates) {
	waiting := map[string][]int{}
	for _, i := range c.old {
		waiting[string(x.oldText(i))] = append(waiting[string(x.oldText(i))], i)
	}
	for _, j := range c.changed {
		if same := waiting[string(x.changedText(j))]; len(same) > 0 {
			x.pair(same[0], j)
			waiting[string(x.changedText(j))] = same[1:]
		}
	}
}

// byPlace pairs the nameless nodes that kept their text and their order, and returns what lies between.
func (x *matching) byPlace() []hunk {
	ids := numbering{}
	old, changed := make([]int, len(x.old)), make([]int, len(x.changed))
	for i := range old {
		if old[i] = i; !x.matched[i] {
			old[i] = len(old) + ids.of(x.oldText(i))
		}
	}
	for j := range changed {
		if changed[j] = x.origin[j]; x.origin[j] < 0 {
			changed[j] = len(old) + ids.of(x.changedText(j))
		}
	}
	hunks := diff(old, changed)
	i, j := 0, 0
	for _, h := range append(hunks, hunk{base: stretch{len(old), len(old)}}) {
		for ; i < h.base.start; i, j = i+1, j+1 {
			x.pair(i, j)
		}
		i, j = h.base.end, h.side.end
	}
	return hunks
}

// byLikeness finds nodes that were renamed, given other parameters, or edited without having a name.
func (x *matching) byLikeness(hunks []hunk) {
	const never = 2
	everywhere := hunk{stretch{0, len(x.old)}, stretch{0, len(x.changed)}}
	x.pairBest(x.leftOver(everywhere), func(old, changed *outline.Node) float64 {
		if old.Role == outline.Definition && old.Name == changed.Name && old.Owner == changed.Owner {
			return likeInPlace
		}
		return never
	})
	for _, h := range hunks {
		x.pairBest(x.leftOver(h), func(old, _ *outline.Node) float64 {
			if old.Members == nil && (old.Binds != "" || old.Role == outline.Import && old.Listed) || old.Sorted {
				return never // these are replaced, never renamed
			}
			if old.Role == outline.Import && old.Members == nil {
				return likeSameForm
			}
			return likeInPlace
		})
		if c := x.leftOver(h); len(c.old) == 1 && len(c.changed) == 1 {
			old, changed := x.old[c.old[0]], x.changed[c.changed[0]]
			if old.Key == "" && changed.Key == "" && old.Role == changed.Role {
				x.pair(c.old[0], c.changed[0])
			}
		}
	}
	x.pairBest(x.leftOver(everywhere), func(old, _ *outline.Node) float64 {
		if old.Role == outline.Import && old.Members != nil || bytes.Count(x.files[base].Code(old), []byte{'\n'}) >= 2 {
			return likeElsewhere
		}
		return never
	})
}

// pairBest pairs the most similar nodes first, down to the similarity that a pair needs.
func (x *matching) pairBest(c candidates, needed func(old, changed *outline.Node) float64) {
	if len(c.old)*len(c.changed) > maxCandidates {
		return
	}
	type scored struct {
		i, j  int
		score float64
	}
	var pairs []scored
	bags := map[*outline.Node]bag{}
	for _, i := range c.old {
		for _, j := range c.changed {
			old, changed := x.old[i], x.changed[j]
			if (old.Fixed || changed.Fixed) && old.Key != changed.Key {
				continue
			}
			if least := needed(old, changed); least <= 1 && old.Role == changed.Role && (old.Kind == changed.Kind || old.Name == changed.Name) {
				if score := x.likeness(old, changed, bags); score >= least {
					pairs = append(pairs, scored{i, j, score})
				}
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b scored) int { return cmp.Compare(b.score, a.score) })
	for _, p := range pairs {
		if !x.matched[p.i] && x.origin[p.j] < 0 {
			x.pair(p.i, p.j)
		}
	}
}

// likeness compares text, except for imports and groups, which are what their members are.
func (x *matching) likeness(old, changed *outline.Node, bags map[*outline.Node]bag) float64 {
	byMembers := (old.Role == outline.Import || old.Role == outline.Group) && old.Members != nil
	cached := func(v version, n *outline.Node) bag {
		b, ok := bags[n]
		if !ok {
			if b = bagOf(x.files[v].Code(n)); byMembers {
				b = bagOfMembers(n)
			}
			bags[n] = b
		}
		return b
	}
	a, b := cached(base, old), cached(x.side, changed)
	score := x.compare(a, b)
	if byMembers && score > 0 {
		// A list that only grew, or only shrank, is still that list.
		score = 0.8*float64(a.common(b))/float64(min(a.weight, b.weight)) + 0.2*score
	}
	return score
}

func bagOfMembers(n *outline.Node) bag {
	var b bag
	if n.Binds != "" {
		b.add([]byte(n.Binds), 1)
	}
	n.Walk(func(member, _ *outline.Node) {
		if member.Key != "" {
			b.add([]byte(member.Key), 1)
		}
	})
	return b.sorted()
}

// member is one thing in a container, as each version has it.
type member struct {
	node  trio[*outline.Node] // nil where it is absent
	index trio[int]           // its position in each list, or -1
	// rival is what two new members both claim, which makes one member of them although their names differ.
	rival string
}

// newest is the member as a side has it, or else as the base did.
func (e *member) newest() *outline.Node { return cmp.Or(e.node[ours], e.node[theirs], e.node[base]) }

func (e *member) added() bool { return e.node[base] == nil }

// correlate gives the members of each version of a list, the same value for the same thing.
func (m *merger) correlate(nodes trio[[]*outline.Node]) trio[[]*member] {
	var members trio[[]*member]
	for _, v := range versions {
		members[v] = make([]*member, len(nodes[v]))
	}
	place := func(e *member, v version, index int) {
		if e == nil {
			e = &member{index: trio[int]{-1, -1, -1}}
		}
		e.node[v], e.index[v], members[v][index] = nodes[v][index], index, e
	}
	for i := range nodes[base] {
		place(nil, base, i)
	}
	origins := trio[[]int]{ours: m.match(ours, nodes[base], nodes[ours]), theirs: m.match(theirs, nodes[base], nodes[theirs])}
	preferAddedByBoth(nodes, origins)
	if m.language.Data {
		m.forgetIdleRenames(nodes, origins)
	}
	additions, claimants := map[string][]*member{}, map[string]*member{}
	for _, side := range sides {
		for j, n := range nodes[side] {
			if i := origins[side][j]; i >= 0 {
				place(members[base][i], side, j)
				continue
			}
			identity := m.identity(side, n)
			if side == ours {
				place(nil, side, j)
				additions[identity] = append(additions[identity], members[ours][j])
				for _, claim := range m.disputedClaims(side, n) {
					claimants[claim] = members[ours][j]
				}
				continue
			}
			var twin *member
			for waiting := additions[identity]; len(waiting) > 0 && (twin == nil || twin.node[theirs] != nil); waiting = additions[identity] {
				twin, additions[identity] = waiting[0], waiting[1:]
			}
			if twin == nil || twin.node[theirs] != nil {
				twin = rivalAmong(claimants, m.disputedClaims(side, n))
			}
			place(twin, side, j)
		}
	}
	return members
}

// disputedClaims lists those of a member's claims that the first pass found twice.
func (m *merger) disputedClaims(side version, n *outline.Node) []string {
	if len(m.claimedTwice) == 0 {
		return nil
	}
	claims := m.read[side].Claims(outline.Span{Start: n.Start, End: n.End}, true)
	return slices.DeleteFunc(claims, func(claim string) bool { return !m.claimedTwice[claim] })
}

// rivalAmong finds our new member that has one of some claims, or nil.
func rivalAmong(claimants map[string]*member, claims []string) *member {
	for _, claim := range claims {
		if e := claimants[claim]; e != nil && e.node[theirs] == nil {
			e.rival = claim
			return e
		}
	}
	return nil
}

// identity is what two additions must share to be one.
func (m *merger) identity(side version, n *outline.Node) string {
	// Rust has a statement for each name, where Go has one block for all.
	single := n.Members != nil && n.Members.Single && m.language.Name == "rust"
	if n.Key == "" || n.Repeatable || single {
		return "\x00" + string(m.files[side].Code(n))
	}
	return n.Key
}

// preferAddedByBoth gives up a rename to a name that the other side added.
func preferAddedByBoth(nodes trio[[]*outline.Node], origins trio[[]int]) {
	var added trio[map[string]bool]
	for _, side := range sides {
		added[side] = map[string]bool{}
		for j, n := range nodes[side] {
			if origins[side][j] < 0 && n.Key != "" {
				added[side][n.Key] = true
			}
		}
	}
	for _, side := range sides {
		for j, n := range nodes[side] {
			if i := origins[side][j]; i >= 0 && nodes[base][i].Key != n.Key && added[side.other()][n.Key] {
				origins[side][j] = -1
			}
		}
	}
}

// forgetIdleRenames reads a renamed key as a new one where the other side left
// the old one alone, so that it can take its place among sorted keys.
func (m *merger) forgetIdleRenames(nodes trio[[]*outline.Node], origins trio[[]int]) {
	for _, side := range sides {
		untouched := make([]bool, len(nodes[base]))
		for j, i := range origins[side.other()] {
			if i >= 0 {
				untouched[i] = bytes.Equal(m.files[base].Code(nodes[base][i]), m.files[side.other()].Code(nodes[side.other()][j]))
			}
		}
		for j, i := range origins[side] {
			if n := nodes[side][j]; i >= 0 && untouched[i] && n.Kind == "key" && n.Members == nil && n.Key != nodes[base][i].Key {
				origins[side][j] = -1
			}
		}
	}
}
