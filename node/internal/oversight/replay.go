package oversight

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/rogpeppe/go-internal/diff"
)

// contextLines is how many lines a patch shows on each side of a change.
const contextLines = 3

// splice replaces the lines of a text from one index up to another.
type splice struct {
	from, to int
	lines    [][]byte
}

// replay makes the edit from before to after in another version of the text. It fails if that version differs from
// before in a line that the edit's patch shows, or has lines between those. Unlike a hash of the patch's hunks, it
// tells an edit from the same edit to a look-alike block elsewhere in the file.
func replay(before, after, other []byte) (result []byte, apart bool) {
	ours, theirs := splices(before, after), splices(before, other)
	lines, done := slices.Collect(bytes.Lines(before)), 0
	for len(ours)+len(theirs) > 0 {
		next, rest := &ours, theirs
		if len(ours) == 0 || len(theirs) > 0 && theirs[0].from < ours[0].from {
			next, rest = &theirs, ours
		}
		s := (*next)[0]
		if len(rest) > 0 && rest[0].from-s.to < contextLines {
			return nil, false
		}
		for _, line := range slices.Concat(lines[done:s.from], s.lines) {
			result = append(result, line...)
		}
		*next, done = (*next)[1:], s.to
	}
	return append(result, bytes.Join(lines[done:], nil)...), true
}

// splices reads the hunks of the very diff that a person is shown, each without its outer context.
func splices(before, after []byte) (found []splice) {
	old, next := slices.Collect(bytes.Lines(before)), slices.Collect(bytes.Lines(after))
	for line := range bytes.Lines(diff.Diff("a", before, "b", after)) {
		if !bytes.HasPrefix(line, []byte("@@")) {
			continue
		}
		var oldStart, oldCount, start, count int
		_, _ = fmt.Sscanf(string(line), "@@ -%d,%d +%d,%d @@", &oldStart, &oldCount, &start, &count) // only a hunk's header starts so
		// Lines count from 1, but an empty range is given by the line before it.
		oldStart, start = oldStart-min(oldCount, 1), start-min(count, 1)
		s := splice{oldStart, oldStart + oldCount, next[start : start+count]}
		for s.from < s.to && len(s.lines) > 0 && bytes.Equal(old[s.from], s.lines[0]) {
			s.from, s.lines = s.from+1, s.lines[1:]
		}
		for s.from < s.to && len(s.lines) > 0 && bytes.Equal(old[s.to-1], s.lines[len(s.lines)-1]) {
			s.to, s.lines = s.to-1, s.lines[:len(s.lines)-1]
		}
		found = append(found, s)
	}
	return found
}
