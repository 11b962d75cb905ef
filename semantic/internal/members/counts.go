package members

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// Some things count a list's members: a length, the rows of a table, a literal without keys. Each side keeps them
// in step with its own additions, and none of them knows of the other's.

// Misfit describes a row that has the wrong number of values in a merged file, and not on the sides. It returns "" if there is none.
func (f *File) Misfit(base, ours, theirs *File) string {
	found := f.misfits()
	if len(found) == 0 {
		return ""
	}
	old, a, b := len(base.misfits()), ours.misfits(), theirs.misfits()
	if len(found) <= max(len(a), len(b), len(a)+len(b)-old) {
		return ""
	}
	at := max(0, slices.IndexFunc(found, func(row string) bool { return !slices.Contains(a[:min(len(a), maxHead)], row) }))
	return fmt.Sprintf("with both changes, %.60q does not have a value for each column or field", found[at])
}

func (f *File) misfits() []string {
	switch {
	case f.dialect.prose:
		return f.unevenRows()
	case !f.dialect.code:
		return nil
	}
	r := f.lists()
	widths := map[string]int{}
	r.eachList(func(_, list *outline.List) {
		if name, ok := r.structBefore(list); ok && name != "" {
			widths[name] = r.fieldCount(list)
		}
	})
	var found []string
	r.eachList(func(previous, list *outline.List) {
		name, many := r.literalType(list)
		rows, width := r.rowsOf(list), widths[name]
		switch {
		case width > 0 && !many:
			rows = []*outline.List{list}
		case previous != nil && previous.Close == list.Open && r.isStruct(previous):
			width = r.fieldCount(previous)
		case width == 0 && len(rows) > 0:
			width = r.values(rows[0])
		}
		for _, row := range rows {
			if count := r.values(row); count > 0 && width > 0 && count != width {
				found = append(found, string(r.src[row.Open:min(row.Close, row.Open+maxHead)]))
				break // a list of uneven rows counts once, however it grows
			}
		}
	})
	return found
}

// eachList visits each inner list, with the one before it in its entry, if any.
func (r *reader) eachList(visit func(previous, list *outline.List)) {
	var walk func(lists []*outline.List)
	walk = func(lists []*outline.List) {
		for _, list := range lists {
			for _, n := range list.Nodes {
				var previous *outline.List
				for _, inner := range n.Inner {
					visit(previous, inner)
					previous = inner
				}
				walk(n.Inner)
			}
		}
	}
	walk(r.roots)
}

var (
	structHead  = regexp.MustCompile(`(?:\bstruct\s+(\w+)|(?:(\w+)\s+)?\bstruct)\s*\z`)
	literalHead = regexp.MustCompile(`(\]\*?)?\b(\w+)\z|\b(\w+)\s+\w+(\[\w*\])?\s*=\s*\z`)
)

// lineBefore is what precedes a list on its line.
func (r *reader) lineBefore(list *outline.List) []byte {
	const longest = 80
	head := r.src[max(0, list.Open-longest):list.Open]
	return head[bytes.LastIndexByte(head, '\n')+1:]
}

// structBefore reports whether a list holds the fields of a struct, which may have no name.
func (r *reader) structBefore(list *outline.List) (name string, ok bool) {
	head := r.lineBefore(list)
	if list.Opener != "{" || !bytes.Contains(head, []byte("struct")) {
		return "", false
	}
	match := structHead.FindSubmatch(head)
	if match == nil {
		return "", false
	}
	return string(match[1]) + string(match[2]), true
}

func (r *reader) isStruct(list *outline.List) bool {
	_, ok := r.structBefore(list)
	return ok
}

// literalType is the type before a literal of Go or C, and whether the literal holds many of it.
func (r *reader) literalType(list *outline.List) (name string, many bool) {
	if list.Opener != "{" || len(list.Nodes) == 0 || !list.Nodes[0].Listed || r.isStruct(list) {
		return "", false
	}
	match := literalHead.FindSubmatch(r.lineBefore(list))
	if match == nil {
		return "", false
	}
	return string(match[2]) + string(match[3]), len(match[1])+len(match[4]) > 0
}

// fieldCount counts both fields of `a, b int`.
func (r *reader) fieldCount(list *outline.List) (count int) {
	for _, n := range list.Nodes {
		if e := r.entries[n]; e != nil {
			count++
			for i := e.tokens.start; i < e.tokens.end; i = r.after(i) {
				if r.is(i, ",") {
					count++
				}
			}
		}
	}
	return count
}

// rowsOf lists the entries of a list that are nothing but brackets.
func (r *reader) rowsOf(list *outline.List) (rows []*outline.List) {
	for _, n := range list.Nodes {
		if n.Listed && len(n.Inner) == 1 && n.Inner[0].Open == n.Decl && n.Inner[0].Close == n.CodeEnd && list.Opener[len(list.Opener)-1] != '(' {
			rows = append(rows, n.Inner[0])
		}
	}
	return rows
}

// values counts the entries of a row. It is 0 if any has a key.
func (r *reader) values(row *outline.List) (count int) {
	for _, n := range row.Nodes {
		if e := r.entries[n]; e != nil {
			if n.Key != "" && (r.is(e.tokens.start+1, ":", "=>") || r.is(e.tokens.start, ".") || !r.dialect.groups && row.Opener == "{") {
				return 0
			}
			count++
		}
	}
	return count
}

var tableRule = regexp.MustCompile(`\A\|?(?:\s*:?-+:?\s*\|)+(?:\s*:?-+:?)?\z`)

// unevenRows lists the rows of Markdown tables that have not as many cells as their heading.
func (f *File) unevenRows() (found []string) {
	cells := func(row []byte) int {
		row = bytes.TrimSuffix(bytes.TrimPrefix(row, []byte("|")), []byte("|"))
		return 1 + bytes.Count(row, []byte("|")) - bytes.Count(row, []byte(`\|`))
	}
	for _, region := range f.regions {
		width := 0
		for line := range bytes.Lines(f.Source[region.Start:region.End]) {
			switch row := bytes.TrimSpace(line); {
			case !bytes.Contains(row, []byte("|")):
				width = 0
			case width == 0 && tableRule.Match(row):
				width = cells(row)
			case width > 0 && cells(row) != width:
				found = append(found, string(row))
			}
		}
	}
	return found
}

// StaleCount describes a number that both sides raised along with the length of a list, to which each added
// something else. It returns "" if there is none.
func (f *File) StaleCount(base, ours, theirs *File) string {
	raised := raisedNumbers(base.Source, ours.Source)
	if len(raised) > 0 {
		alike := raisedNumbers(base.Source, theirs.Source)
		maps.DeleteFunc(raised, func(r raise, _ bool) bool { return !alike[r] })
	}
	if len(raised) == 0 {
		return ""
	}
	steps := map[[2]int]bool{}
	for r := range raised {
		steps[[2]int{r.from, r.to}] = true
	}
	old, a, b, merged := base.lengths(), ours.lengths(), theirs.lengths(), f.lengths()
	for _, list := range slices.Sorted(maps.Keys(merged)) {
		if steps[[2]int{old[list], a[list]}] && a[list] == b[list] && merged[list] > a[list] {
			return fmt.Sprintf("both sides raised %d to %d as they added to a list, which with both changes has %d members", old[list], a[list], merged[list])
		}
	}
	return ""
}

// raise is a number that became a greater one, with the text before it.
type raise struct {
	after    string
	from, to int
}

func raisedNumbers(old, changed []byte) map[raise]bool {
	type number struct {
		after string
		value int
	}
	surplus := map[number]int{}
	for sign, text := range differingLines(old, changed) {
		for at := 0; at < len(text); at++ {
			end := at
			for end < len(text) && outline.IsWord(text[end]) {
				end++
			}
			if '0' <= text[at] && text[at] <= '9' {
				const context = 12
				if value, err := strconv.Atoi(string(text[at:end])); err == nil {
					before := text[max(0, at-context):at]
					surplus[number{string(before[bytes.LastIndexByte(before, '\n')+1:]), value}] += 2*sign - 1
				}
			}
			at = end
		}
	}
	gone := map[string][]int{}
	for n, count := range surplus {
		if count < 0 {
			gone[n.after] = append(gone[n.after], n.value)
		}
	}
	raised := map[raise]bool{}
	for n, count := range surplus {
		// Many numbers after one text are data, and no count.
		const most = 8
		if count <= 0 || len(gone[n.after]) > most {
			continue
		}
		for _, from := range gone[n.after] {
			if from < n.value {
				raised[raise{n.after, from, n.value}] = true
			}
		}
	}
	return raised
}

// differingLines leaves out the lines with which two texts both start and end.
func differingLines(a, b []byte) [2][]byte {
	start, end := 0, 0
	for start < min(len(a), len(b)) && a[start] == b[start] {
		start++
	}
	start = bytes.LastIndexByte(a[:start], '\n') + 1
	for end < min(len(a), len(b))-start && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	end -= outline.LineEnd(a, len(a)-end) - (len(a) - end)
	return [2][]byte{a[start : len(a)-end], b[start : len(b)-end]}
}

// lengths counts the entries of each list, which is known by what precedes it on its line, without any digits.
func (f *File) lengths() map[string]int {
	r := f.lists()
	lengths, seen := map[string]int{}, map[string]int{}
	r.eachList(func(_, list *outline.List) {
		head := string(slices.DeleteFunc(bytes.Clone(r.lineBefore(list)), func(b byte) bool { return '0' <= b && b <= '9' }))
		seen[head]++
		name := fmt.Sprint(head, seen[head])
		for _, n := range list.Nodes {
			if r.entries[n] != nil {
				lengths[name]++
			}
		}
	})
	return lengths
}
