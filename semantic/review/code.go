package review

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/internal/refs"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// calledFromOutside reports whether a runtime or a framework may call a symbol
// that no code names.
func (s *symbol) calledFromOutside() bool {
	return s.decl.Flags&(refs.Annotated|refs.TestMarked) != 0 || s.Name == "main" || s.Name == "init" ||
		strings.HasPrefix(s.Name, "__") && s.Name != "__init__"
}

func testGaps(g *graph.Graph, edits []edit) []Finding {
	var changed []graph.Symbol
	for _, e := range edits {
		if s := e.after; e.rewritten() && s.Kind == syntax.Function && s.decl.Flags&refs.Abstract == 0 && !s.calledFromOutside() {
			changed = append(changed, s.inGraph())
		}
	}
	var found []Finding
	for _, s := range g.Untested(changed) {
		found = append(found, Finding{
			Severity: Warning, Category: TestGap, Path: s.Path, Line: s.Line, EndLine: s.EndLine,
			Message:    "no test reaches " + s.QualifiedName + ", directly or through its callers",
			Suggestion: "Add a test that calls " + s.Name + ".",
		})
	}
	return found
}

// maxUnusedChecks bounds the searches for users that one review makes.
const maxUnusedChecks = 100

func unused(g *graph.Graph, files []changedFile, edits []edit) []Finding {
	var added []*symbol
	for _, e := range edits {
		s := e.after
		if e.before != nil || s.calledFromOutside() || s.decl.Flags&refs.Overrides != 0 || s.decl.Kind == refs.Namespace {
			continue
		}
		// A public member may serve an interface, and a field or a variant serialisation.
		if isMember := s.decl.Owner != 0; !isMember || s.Kind == syntax.Function && s.Visibility == syntax.Private {
			added = append(added, s)
		}
	}
	if len(added) == 0 {
		return nil
	}
	// The graph misses uses in strings, templates and by reflection; the text does not.
	mentions := map[string]int{}
	for _, s := range added {
		mentions[s.Name] = 0
	}
	for _, f := range files {
		countWords(f.after.content, mentions)
	}
	var found []Finding
	checks := 0
	for _, s := range added {
		own := map[string]int{s.Name: 0}
		if countWords(s.text(), own); mentions[s.Name] > own[s.Name] || own[s.Name] == 0 {
			continue
		}
		if checks++; checks > maxUnusedChecks {
			break
		}
		self := s.inGraph()
		isOther := func(e graph.Edge) bool { return e.From.ID != self.ID }
		implements := func(e graph.Edge) bool { return e.Kind == graph.Implements && s.Kind == syntax.Function }
		if g.InTestCode(self) || slices.ContainsFunc(g.Incoming(self, 4), isOther) || slices.ContainsFunc(g.Outgoing(self), implements) {
			continue
		}
		if s.isAPI() {
			found = append(found, s.finding(Info, UnusedCode, "If it is not for other projects, use it or remove it.",
				"nothing in this codebase uses the new %s %s", s.Kind, s.name()))
		} else {
			found = append(found, s.finding(Warning, UnusedCode, "Use it, or remove it.", "nothing uses the new %s %s", s.Kind, s.name()))
		}
	}
	return found
}

// countWords counts the occurrences of the identifiers that counts already has.
func countWords(text []byte, counts map[string]int) {
	for word := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if _, wanted := counts[string(word)]; wanted {
			counts[string(word)]++
		}
	}
}

// maxBranches is how many ifs, loops, switches and catches a function may have without remark.
const maxBranches = 15

// complexity reports the functions that the change took over the limit, or much further past it.
func complexity(edits []edit) []Finding {
	const suggestion = "Move a part that can stand alone into a function of its own."
	var found []Finding
	for _, e := range edits {
		s := e.after
		if s == nil || s.decl.Branches <= maxBranches || graph.IsTest(s.in.Path) {
			continue
		}
		now := int(s.decl.Branches)
		if e.before == nil {
			found = append(found, s.finding(Warning, Complexity, suggestion, "%s has %d branches, and more than %d are hard to follow", s.name(), now, maxBranches))
		} else if was := int(e.before.decl.Branches); was <= maxBranches || now >= was+maxBranches/3 {
			found = append(found, s.finding(Warning, Complexity, suggestion, "%s went from %d to %d branches, and more than %d are hard to follow", s.name(), was, now, maxBranches))
		}
	}
	return found
}
