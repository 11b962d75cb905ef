package merge

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// fault says what is wrong with a merged text that is wrong with neither side, if anything.
func (m *merger) fault(text []byte) string {
	if m.files[ours] == nil || m.files[theirs] == nil {
		return ""
	}
	merged := m.outlineOfResult(text)
	if merged == nil {
		return ""
	}
	if merged.Errors > m.errorsExpected() {
		return fmt.Sprintf("the two changes together do not parse: line %d: %s", merged.Problem.Line, merged.Problem.Message)
	}
	if name := merged.Redeclared(m.files[ours], m.files[theirs]); name != "" {
		return "the two changes together declare " + name + " twice"
	}
	if !m.parsed() {
		return ""
	}
	if line := m.doubledLine(text); line != nil {
		return fmt.Sprintf("both sides moved %.60q, to different places", line)
	}
	if m.stillUsed = m.removedButUsed(merged); len(m.stillUsed) > 0 {
		return "one side removed " + strings.Join(slices.Sorted(maps.Keys(m.stillUsed)), ", ") + ", which the other began to use"
	}
	return ""
}

func (m *merger) errorsExpected() int {
	if m.files[ours].Errors == 0 && m.files[theirs].Errors == 0 {
		return 0
	}
	// Each side may have brought errors of its own, and a parser may count one error as several.
	return 2 * (m.files[ours].Errors + m.files[theirs].Errors)
}

// doubledLine finds a line of some substance that every version has once and
// the merge has twice, which happens when both sides move the same code.
func (m *merger) doubledLine(text []byte) []byte {
	const substance = 12
	seen := make(map[string]bool, len(text)/64)
	var repeated [][]byte
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) >= substance {
			if seen[string(line)] {
				repeated = append(repeated, line)
			}
			seen[string(line)] = true
		}
	}
	if len(repeated) == 0 {
		return nil
	}
	counts := make(map[string]*trio[int], len(repeated))
	for _, line := range repeated {
		counts[string(line)] = new(trio[int])
	}
	for v, source := range m.texts {
		for line := range bytes.Lines(source) {
			if count := counts[string(bytes.TrimSpace(line))]; count != nil {
				count[v]++
			}
		}
	}
	for _, line := range repeated {
		if *counts[string(line)] == (trio[int]{1, 1, 1}) {
			return line
		}
	}
	return nil
}

// removedButUsed finds the names that one side took out of the file's scope,
// with every use, and that the merge still uses.
func (m *merger) removedButUsed(merged *outline.Outline) map[string]bool {
	var lost map[string]bool
	remaining := namesInScope(merged)
	for name := range namesInScope(m.files[base]) {
		if remaining[name] || !uses(merged, name) {
			continue
		}
		if !uses(m.files[ours], name) || !uses(m.files[theirs], name) {
			if lost == nil {
				lost = map[string]bool{}
			}
			lost[name] = true
		}
	}
	return lost
}

// namesInScope lists what only this file can provide: its imports and, where a
// file is a module, its definitions. Elsewhere a sibling file may have the name now.
func namesInScope(o *outline.Outline) map[string]bool {
	names := map[string]bool{}
	o.Root.Walk(func(n, parent *outline.Node) {
		if n.Binds != "" {
			names[n.Binds] = true
		}
		if parent == o.Root && o.Language.FileIsModule && n.Role == outline.Definition && n.Kind != "impl" && n.Kind != "test" && n.Owner == "" {
			names[n.Name] = true
			for _, name := range n.Also {
				names[name] = true
			}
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
