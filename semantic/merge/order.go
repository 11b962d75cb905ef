package merge

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/members"
	"github.com/agentmesh/agentmesh/semantic/internal/outline"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// placement is a member where one side has it, among the members that neither side moved.
type placement struct {
	*member
	side version
	// after and before are the positions in the base of the nearest members that this side left in place.
	after, before int
	// paragraph counts the blank lines, and labelled tells of a label, since the last fixed member.
	paragraph int
	labelled  bool
}

func (p placement) own() *outline.Node { return p.node[p.side] }

// precedes reports whether the base alone puts p before q.
func (p placement) precedes(q placement) bool { return p.before <= q.after }

// arrange orders the members that remain. It fails if the sides moved things in ways that do not combine.
func (l *list) arrange() bool {
	inPlace := trio[[]bool]{ours: l.inPlace(ours), theirs: l.inPlace(theirs)}
	stays := func(e *member, side version) bool { return e.node[side] != nil && inPlace[side][e.index[side]] }
	moves := func(e *member, side version) bool { return !e.added() && e.node[side] != nil && !stays(e, side) }

	// slots[side][k] is what a side has between the fixed members k-1 and k.
	var slots trio[[][]placement]
	var fixed []*member
	var moved, placed trio[bool]
	for _, side := range sides {
		slots[side] = make([][]placement, 1)
		for _, p := range l.placements(side, inPlace[side]) {
			e, last := p.member, len(slots[side])-1
			l.reordered = l.reordered || moves(e, side)
			switch {
			case stays(e, ours) && stays(e, theirs):
				slots[side] = append(slots[side], nil)
				if side == ours {
					fixed = append(fixed, e)
				}
			case l.code[e] != nil && (!stays(e, side) || !moves(e, side.other())):
				slots[side][last] = append(slots[side][last], p)
				alone := p.own().Ordered && !stays(e, side) && (e.node[side.other()] == nil || stays(e, side.other()))
				placed[side] = placed[side] || alone
				moved[side] = moved[side] || alone && !e.added()
			}
		}
	}
	if moved[ours] && placed[theirs] || moved[theirs] && placed[ours] {
		return false
	}
	for k := range slots[ours] {
		if !l.fillSlot(slots[ours][k], slots[theirs][k]) {
			return false
		}
		if k < len(fixed) {
			l.add(fixed[k])
		}
	}
	return true
}

// inPlace marks the members that a side neither added nor moved.
func (l *list) inPlace(side version) []bool {
	origins := make([]int, len(l.members[side]))
	for j, e := range l.members[side] {
		origins[j] = e.index[base]
	}
	return rising(origins)
}

func (l *list) placements(side version, inPlace []bool) []placement {
	all := make([]placement, len(l.members[side]))
	before := len(l.members[base])
	for j := len(all) - 1; j >= 0; j-- {
		if inPlace[j] {
			before = l.members[side][j].index[base]
		}
		all[j].before = before
	}
	at := placement{side: side, after: -1}
	for j, e := range l.members[side] {
		if j > 0 && bytes.Count(l.gapBefore(side, j), []byte{'\n'}) > 1 {
			at.paragraph++
		}
		at.labelled = at.labelled || e.node[side].Role == outline.Label
		if inPlace[j] {
			at = placement{side: side, after: e.index[base]}
		}
		at.member, at.before = e, all[j].before
		all[j] = at
	}
	return all
}

// fillSlot joins what the two sides have between the same two fixed members.
func (l *list) fillSlot(ourRun, theirRun []placement) bool {
	if len(ourRun)+len(theirRun) == 0 {
		return true
	}
	theirIndex := make(map[*member]int, len(theirRun))
	for k, p := range theirRun {
		theirIndex[p.member] = k + 1
	}
	targets := make([]int, len(ourRun))
	for k, p := range ourRun {
		targets[k] = theirIndex[p.member] - 1
	}
	// What both sides put here, in one order, divides the slot.
	i, j := 0, 0
	for k, isShared := range rising(targets) {
		if isShared {
			if !l.joinRuns(ourRun[i:k], theirRun[j:targets[k]]) {
				return false
			}
			l.add(ourRun[k].member)
			i, j = k+1, targets[k]+1
		}
	}
	return l.joinRuns(ourRun[i:], theirRun[j:])
}

func (l *list) joinRuns(ourRun, theirRun []placement) bool {
	runs := trio[[]placement]{ours: ourRun, theirs: theirRun}
	for _, side := range sides {
		var run []placement
		for _, p := range runs[side] {
			// The other side has this one too, somewhere else.
			if both := p.node[side.other()] != nil; both && (p.added() && p.own().Ordered && !l.mayStandAtEither(p.member) || l.placed[p.member] && !p.added()) {
				return false
			}
			if l.stillToPlace(p.member) {
				run = append(run, p)
			}
		}
		runs[side] = run
	}
	contested, ok := l.contestedOrder(runs)
	if !ok {
		return l.interleave(runs)
	}
	var before, within, after trio[[]placement]
	for _, side := range sides {
		run, s := runs[side], contested[side]
		before[side], within[side], after[side] = run[:s.start], run[s.start:s.end], run[s.end:]
	}
	order := l.orderOf(within)
	if order == members.Any && l.language.Data {
		return l.interleave(runs)
	}
	for _, side := range sides {
		if order == members.Unknown && (slices.ContainsFunc(within[side], func(p placement) bool { return !p.added() || p.node[side.other()] != nil }) ||
			runs[side][0].own().Listed && len(after[side]) > 0) {
			return false
		}
	}
	return l.interleave(before) && l.addInOrder(within, order) && l.interleave(after)
}

// orderOf asks the language how two runs of ordered members can stand together.
func (l *list) orderOf(runs trio[[]placement]) members.Order {
	var described trio[members.Run]
	for _, side := range sides {
		described[side] = members.Run{File: l.read[side], Symbol: outline.Span{End: len(l.texts[side])}}
		if l.symbol != nil {
			described[side].Symbol = l.symbol[side]
		}
		for _, p := range runs[side] {
			if !p.added() {
				return members.Unknown
			}
			described[side].Nodes = append(described[side].Nodes, p.own())
		}
	}
	return members.Combine(described[ours], described[theirs])
}

func (l *list) addInOrder(runs trio[[]placement], order members.Order) bool {
	only := func(side version) (one trio[[]placement]) {
		one[side] = runs[side]
		return one
	}
	switch {
	case order == members.Unknown:
		l.addContested(runs)
		return true
	case order == members.TheirsFirst:
		return l.interleave(only(theirs)) && l.interleave(only(ours))
	case order == members.Any && runs[ours][0].own().Family != "":
		return l.interleave(runs)
	}
	return l.interleave(only(ours)) && l.interleave(only(theirs))
}

// mayStandAtEither reports whether a member that both sides added, in different places, means the same in both:
// only its own family stands between them. One that is a conflict anyway may stand anywhere.
func (l *list) mayStandAtEither(e *member) bool {
	if _, inConflict := l.code[e].(*conflictPiece); inConflict {
		return true
	}
	family := e.newest().Family
	var passed trio[int]
	for _, side := range sides {
		if l.comparisons += e.index[side]; l.comparisons > maxComparisons {
			return false
		}
		for _, other := range l.members[side][:e.index[side]] {
			if n := other.node[side]; n.Ordered && n.Family != family && other.node[side.other()] != nil {
				passed[side]++
			}
		}
	}
	return family != "" && passed[ours] == passed[theirs]
}

// stillToPlace is false for the second of two equal additions. A comment, such
// as a dividing line, stays wherever a side put it.
func (l *list) stillToPlace(e *member) bool {
	return !l.placed[e] || e.added() && e.newest().Role == outline.Note
}

// contestedOrder finds in each run the members whose order matters and is not known.
func (l *list) contestedOrder(runs trio[[]placement]) (contested trio[stretch], found bool) {
	// A record that one side removed and the other changed is a conflict of its own, wherever it stands.
	ordered := func(p placement) bool {
		return p.own().Ordered && (p.added() || !p.own().Fixed || p.node[p.side.other()] != nil)
	}
	isNew := func(p placement) bool { return p.added() && p.node[p.side.other()] == nil }
	setsUp := func(p placement) bool { return isNew(p) && l.read[p.side].SetsUp(p.own()) }
	// A variable has no order among definitions, but its value may depend on the other side's statement.
	var facesSetUp trio[bool]
	for _, side := range sides {
		facesSetUp[side] = len(runs[side]) > 0 && slices.ContainsFunc(runs[side.other()], setsUp)
	}
	contests := func(p placement) bool {
		return ordered(p) || facesSetUp[p.side] && isNew(p) && l.read[p.side].ReadsOnLoad(p.own())
	}
	for _, side := range sides {
		// Runs are in the order of the base, so neighbours with one place need one comparison.
		var rivals []placement
		for _, q := range runs[side.other()] {
			if last := len(rivals) - 1; contests(q) && (last < 0 || rivals[last].after != q.after || rivals[last].before != q.before) {
				rivals = append(rivals, q)
			}
		}
		for k, p := range runs[side] {
			if contests(p) && slices.ContainsFunc(rivals, func(q placement) bool { return !p.precedes(q) && !q.precedes(p) }) {
				if contested[side].end == 0 {
					contested[side].start = k
				}
				contested[side].end = k + 1
			}
		}
	}
	return contested, contested[ours].end > 0
}

func (l *list) addContested(runs trio[[]placement]) {
	var texts trio[[]byte]
	for _, side := range sides {
		run := runs[side]
		texts[side] = l.files[side].Source[run[0].own().Start:run[len(run)-1].own().End]
	}
	first := runs[ours][0]
	line := 0
	if first.after >= 0 {
		line = l.baseLine(l.members[base][first.after].node[base].End - 1)
	} else if old := l.lists[base]; old != nil && old.Start > 0 {
		line = l.baseLine(old.Start)
	}
	c := newConflict(cmp.Or(first.own().Qualified, placeName(line+1, line)), "both sides added something at one place, and the order has a meaning", texts)
	c.Kind = syntax.Kind(first.own().Kind)
	l.items = append(l.items, item{first: first.member, last: runs[ours][len(runs[ours])-1].member, code: c, trail: settled(nil), complete: true})
}

// interleave joins two runs, each in its own order. It fails if both sides moved a member to different places.
func (l *list) interleave(runs trio[[]placement]) bool {
	var compare nodeOrder
	if len(runs[ours]) > 0 && len(runs[theirs]) > 0 {
		compare = l.sortOrder(runs)
	}
	for len(runs[ours])+len(runs[theirs]) > 0 {
		side := ours
		if len(runs[ours]) == 0 || len(runs[theirs]) > 0 && l.comparePlaces(runs[ours][0], runs[theirs][0], compare) > 0 {
			side = theirs
		}
		e := runs[side][0].member
		runs[side] = runs[side][1:]
		if l.stillToPlace(e) {
			l.add(e)
		} else if !e.added() {
			return false
		}
	}
	return true
}

func (l *list) comparePlaces(p, q placement, compare nodeOrder) int {
	switch {
	case p.precedes(q):
		return -1
	case q.precedes(p):
		return 1
	}
	if order := cmp.Or(compareBools(p.labelled, q.labelled), l.rank(p)-l.rank(q), q.own().Lead-p.own().Lead); order != 0 {
		return order
	}
	// What a side set right under the previous member stays there.
	if order := compareBools(p.paragraph > 0, q.paragraph > 0); order != 0 || compare == nil || !sameSort(p.own(), q.own()) {
		return order
	}
	return compare(p.own(), q.own(), p.side, q.side)
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// rank puts a file's header before its imports, those before its definitions,
// and those before the statements, which may need them.
func (l *list) rank(p placement) int {
	n, nodes, next := p.own(), l.lists[p.side].Nodes, p.index[p.side]+1
	if n.Role == outline.Note {
		if next == 1 && l.lists[p.side] == l.files[p.side].Root.Members {
			return 0
		}
		if next < len(nodes) {
			n, next = nodes[next], next+1
		}
	}
	switch {
	case n.Role == outline.Preamble || p.after < 0 && l.files[p.side].IsDirective(n):
		return 1
	case n.Role == outline.Import && n.Key == "import ": // from __future__
		return 2
	case n.Role == outline.Import:
		return 3
	case n.Role == outline.Statement && l.language.Script:
		if next < len(nodes) && nodes[next].Role == outline.Import {
			return 3
		}
		return 5
	}
	return 4
}

func sameSort(a, b *outline.Node) bool {
	return a.Role == b.Role && a.Kind == b.Kind && a.Key != "" && b.Key != ""
}

// nodeOrder compares two nodes, each of its own version.
type nodeOrder func(a, b *outline.Node, av, bv version) int

// sortOrder finds the rule by which both sides keep the members around their runs sorted, or nil.
func (l *list) sortOrder(runs trio[[]placement]) nodeOrder {
	byName := func(n *outline.Node, _ version) string {
		if n.Fixed { // the name of a record is that of its list
			return n.Key
		}
		return n.Name
	}
	byText := func(n *outline.Node, v version) string { return string(l.files[v].Source[n.Decl:n.CodeEnd]) }
	for _, key := range []func(*outline.Node, version) string{byName, byText} {
		for _, fold := range []func(string) string{strings.Clone, strings.ToLower} {
			compare := func(a, b *outline.Node, av, bv version) int { return cmp.Compare(fold(key(a, av)), fold(key(b, bv))) }
			ourBlock, theirBlock := l.sortedBlock(runs[ours][0], compare), l.sortedBlock(runs[theirs][0], compare)
			// Imports are sorted unless they show otherwise; anything else must show that it is.
			const evidence = 4
			n := runs[ours][0].own()
			if min(ourBlock, theirBlock) > 0 && (n.Role == outline.Import || n.Sorted || max(ourBlock, theirBlock) >= evidence) {
				return compare
			}
		}
	}
	return nil
}

// sortedBlock counts a member and its near neighbours in its paragraph, or is 0 if they are not sorted.
func (l *list) sortedBlock(p placement, compare nodeOrder) int {
	const reach = 6
	nodes, at := l.lists[p.side].Nodes, p.index[p.side]
	adjoins := func(j int) bool {
		return sameSort(nodes[j-1], nodes[j]) && bytes.Count(l.gapBefore(p.side, j), []byte{'\n'}) <= 1
	}
	first, last := at, at
	for first > max(0, at-reach) && adjoins(first) {
		first--
	}
	for last+1 < min(len(nodes), at+reach) && adjoins(last+1) {
		last++
	}
	block := nodes[first : last+1]
	if !slices.IsSortedFunc(block, func(a, b *outline.Node) int { return compare(a, b, p.side, p.side) }) {
		return 0
	}
	return len(block)
}
