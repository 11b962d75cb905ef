package merge

import "slices"

// maxRechecked bounds the bytes that are parsed again to find which changes are wrong together.
const maxRechecked = 1 << 20

// faultyFile is the conflict for changes that merge by line and are wrong together. If leaving out one change of
// either side mends the file, the markers go around those two alone.
func (m *merger) faultyFile(fault string) Result {
	c := newConflict(EntireFile, fault, m.texts)
	text := m.wholeFile()
	changes := regions(diffSides(text), touching)
	without := func(left int) []byte {
		var out []byte
		at := 0
		for i, r := range changes {
			if i != left {
				merged, _ := uncontested(text, r)
				out, at = append(append(out, text[base].text(stretch{at, r.in[base].start})...), merged...), r.in[base].end
			}
		}
		return append(out, text[base].text(stretch{at, text[base].count()})...)
	}
	check := m.invalid
	if m.invalid(without(-1)) == "" {
		check = m.fault
	}
	var mended trio[[]byte]
	budget := maxRechecked
	for i, r := range changes {
		for _, side := range sides {
			if mended[side] != nil || len(r.hunks[side]) > 0 || budget < 0 {
				continue
			}
			candidate := without(i)
			if budget -= len(candidate); check(candidate) == "" {
				mended[side] = candidate
			}
		}
	}
	if !slices.ContainsFunc(sides[:], func(side version) bool { return mended[side] == nil }) {
		c.narrow = mended
	}
	return conflicted(c, []*conflictPiece{c})
}

// withConflicts makes the result of a tree. Its proposals are checked as a merge is, and withdrawn if they fail.
func (m *merger) withConflicts(tree piece, conflicts []*conflictPiece) Result {
	proposed := slices.DeleteFunc(slices.Clone(conflicts), func(c *conflictPiece) bool { return c.Proposal == nil })
	if len(proposed) == 0 {
		return conflicted(tree, conflicts)
	}
	check := m.fault
	if len(proposed) < len(conflicts) {
		check = m.invalid
	}
	if fault := check(render(tree, narrowed(ours))); fault != "" {
		for _, c := range proposed {
			c.Reason, c.Proposal, c.narrow = fault, nil, trio[[]byte]{c.Base, c.Ours, c.Theirs}
		}
	}
	return conflicted(tree, conflicts)
}
