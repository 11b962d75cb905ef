package merge

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/agentmesh/agentmesh/semantic/internal/members"
	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// fault says what is wrong with a merged text that is wrong with neither side, if anything.
func (m *merger) fault(text []byte) string {
	if fault := m.invalid(text); fault != "" || !m.parsed() || outline.LanguageOf(m.path) == nil {
		return fault
	}
	return m.movedLine(text)
}

// invalid is the part of fault that also holds for a text with only some of the changes.
func (m *merger) invalid(text []byte) string {
	if m.files[ours] == nil || m.files[theirs] == nil {
		return ""
	}
	merged := m.readResult(text)
	if merged == nil {
		return ""
	}
	parsed := *cmp.Or(m.parsedAs, &m.files)
	if merged.Errors > m.errorsExpected() {
		return fmt.Sprintf("the two changes together do not parse: line %d: %s", merged.Problem.Line, merged.Problem.Message)
	}
	if fault := m.doubleClaim(merged); fault != "" {
		return fault
	}
	if name := merged.Redeclared(parsed[ours], parsed[theirs]); name != "" {
		return "the two changes together declare " + name + " twice"
	}
	if !m.parsed() {
		return ""
	}
	if fault := m.miscounted(merged); fault != "" || m.language.Data {
		return fault
	}
	if name := revived(parsed, merged.Outline); name != "" {
		return "one side removed " + name + ", and the other moved it"
	}
	if m.stillUsed = m.removedButUsed(parsed, merged.Outline); len(m.stillUsed) > 0 {
		return "one side removed " + strings.Join(slices.Sorted(maps.Keys(m.stillUsed)), ", ") + ", which the other began to use"
	}
	return ""
}

// miscounted finds what relies on the number or the positions of a list's members, which the other side changed.
func (m *merger) miscounted(merged *members.File) string {
	old, a, b := m.read[base], m.read[ours], m.read[theirs]
	fault := merged.StaleCount(old, a, b)
	if fault == "" && m.mergedInside {
		fault = merged.Misfit(old, a, b)
	}
	if fault == "" && (m.mergedInside || merged.HasRecords()) && !m.language.Data {
		fault = merged.CallFault(old, a, b)
	}
	if fault == "" && !m.language.Data {
		fault = m.outdatedUse(merged)
	}
	return fault
}

// doubleClaim finds a name, key, route or number that a member of each side takes.
func (m *merger) doubleClaim(merged *members.File) string {
	if merged == nil {
		return ""
	}
	claims := merged.ClaimedTwice(m.read[base], m.read[ours], m.read[theirs])
	if len(claims) == 0 {
		return ""
	}
	m.claimedTwice = map[string]bool{}
	for _, claim := range claims {
		m.claimedTwice[claim] = true
	}
	return "both sides added " + claims[0]
}

// revived finds a definition that one side removed, and that the merge has because the other put it elsewhere.
func revived(files trio[*outline.Outline], merged *outline.Outline) string {
	counts := map[string]trio[int]{}
	for v, file := range files {
		eachDefinition(file, func(name string) {
			count := counts[name]
			count[v]++
			counts[name] = count
		})
	}
	var first string
	found := map[string]int{}
	eachDefinition(merged, func(name string) {
		c := counts[name]
		removed := min(c[ours], c[theirs]) < c[base] && max(c[ours], c[theirs]) >= c[base]
		if found[name]++; removed && found[name] > c[ours]+c[theirs]-c[base] {
			first = cmp.Or(first, name)
		}
	})
	return first
}

func eachDefinition(file *outline.Outline, visit func(name string)) {
	file.Root.Walk(func(n, _ *outline.Node) {
		if n.Role == outline.Definition && !n.Repeatable && n.Kind != "impl" {
			visit(n.Name)
		}
	})
}

func (m *merger) errorsExpected() int {
	if m.files[ours].Errors == 0 && m.files[theirs].Errors == 0 {
		return 0
	}
	// Each side may have brought errors of its own, and a parser may count one error as several.
	return 2 * (m.files[ours].Errors + m.files[theirs].Errors)
}

// movedLine finds a line of some substance whose move a merge can get wrong
// without noticing: it is doubled if both sides moved it, and it comes back if
// one side moved it and the other removed it.
func (m *merger) movedLine(text []byte) string {
	// Either fault gives the merge a line more than the two changes add up to.
	if sumOfLines(text)+sumOfLines(m.texts[base]) == sumOfLines(m.texts[ours])+sumOfLines(m.texts[theirs]) {
		return ""
	}
	type tally struct {
		in     trio[uint8]
		merged uint8
	}
	tallies := make(map[uint64]tally, len(text)/32)
	for v, source := range m.texts {
		for line := range bytes.Lines(source) {
			if id, ok := lineIdentity(line); ok {
				t := tallies[id]
				t.in[v] = min(t.in[v]+1, 2)
				tallies[id] = t
			}
		}
	}
	var squeezed trio[[]byte]
	// A line that was only wrapped, or joined to another, is still there.
	bothHave := func(line []byte) bool {
		if squeezed[ours] == nil {
			squeezed[ours], squeezed[theirs] = squeeze(m.texts[ours]), squeeze(m.texts[theirs])
		}
		line = bytes.TrimRight(squeeze(line), ",;")
		m.comparisons += len(squeezed[ours]) / bytesPerComparison
		return m.comparisons <= maxComparisons && bytes.Contains(squeezed[ours], line) && bytes.Contains(squeezed[theirs], line)
	}
	for line := range bytes.Lines(text) {
		id, ok := lineIdentity(line)
		t := tallies[id]
		if !ok || t.in[base] != 1 {
			continue
		}
		t.merged++
		tallies[id] = t
		switch line = bytes.TrimSpace(line); {
		case t.in[ours] == 1 && t.in[theirs] == 1 && t.merged > 1:
			return fmt.Sprintf("both sides moved %.60q, to different places", line)
		case t.in[ours]+t.in[theirs] == 1 && !bothHave(line):
			return fmt.Sprintf("one side moved %.60q, which the other removed or changed", line)
		}
	}
	return ""
}

// sumOfLines is a hash of a text's lines in any order.
func sumOfLines(text []byte) (sum uint64) {
	for line := range bytes.Lines(text) {
		sum += xxhash.Sum64(line)
	}
	return sum
}

func squeeze(text []byte) []byte { return bytes.Join(bytes.Fields(text), nil) }

// lineIdentity hashes a line without its spacing and separators. It fails for a line too short to be one of a kind.
func lineIdentity(line []byte) (id uint64, ok bool) {
	const substance, prime = 16, 1099511628211
	length := 0
	for _, b := range line {
		if !outline.IsSpace(b) && b != ',' && b != ';' {
			id, length = (id^uint64(b))*prime, length+1
		}
	}
	return id, length >= substance
}

// removedButUsed finds the names that one side took out of the file's scope,
// with every use, and that the merge still uses.
func (m *merger) removedButUsed(files trio[*outline.Outline], merged *outline.Outline) map[string]bool {
	var lost map[string]bool
	remaining := namesInScope(merged)
	for name := range namesInScope(files[base]) {
		if m.proceed(); remaining[name] || !uses(merged, name) {
			continue
		}
		if !uses(files[ours], name) || !uses(files[theirs], name) {
			if lost == nil {
				lost = map[string]bool{}
			}
			lost[name] = true
		}
	}
	return lost
}

// namesInScope lists what only this file can provide: its imports and, where a
// file is a module, its definitions, with methods as their class spells them.
// Elsewhere a sibling file may have the name now.
func namesInScope(o *outline.Outline) map[string]bool {
	names := map[string]bool{}
	o.Root.Walk(func(n, parent *outline.Node) {
		if n.Binds != "" {
			names[n.Binds] = true
		}
		if (parent == o.Root || parent.Key == members.Script) && o.Language.FileIsModule && n.Role == outline.Definition && n.Kind != "impl" && n.Kind != "test" && n.Owner == "" {
			names[n.Name] = true
			for _, name := range n.Also {
				names[name] = true
			}
		}
		if parent.Kind == "class" && n.Kind == "function" && o.Language.Self != "" {
			names[o.Language.Self+n.Name] = true
		}
	})
	return names
}

// uses reports whether a name stands in code on its own, and not as a member of something else.
func uses(o *outline.Outline, name string) bool {
	src, literals := o.Source, o.Literals()
	for end := 0; ; {
		i := bytes.Index(src[end:], []byte(name))
		if i < 0 {
			return false
		}
		start := end + i
		end = start + len(name)
		for len(literals) > 0 && literals[0].End <= start {
			literals = literals[1:]
		}
		before, after := src[:start], src[end:]
		switch {
		case len(literals) > 0 && literals[0].Start <= start:
		case start > 0 && outline.IsWord(src[start-1]) || len(after) > 0 && outline.IsWord(after[0]):
		case bytes.HasSuffix(before, []byte(".")) && !bytes.HasSuffix(before, []byte("..")) || bytes.HasSuffix(before, []byte("::")):
		case o.Language.Name == "go" && !bytes.HasPrefix(after, []byte(".")):
		default:
			return true
		}
	}
}
