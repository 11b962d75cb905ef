package merge

import (
	"bytes"
	"regexp"
	"slices"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// namesFrom matches a statement that takes names from one module. Its groups are that module.
var namesFrom = regexp.MustCompile(`\A\s*(?:(?://|#)[^\n]*\n\s*)*(?:from\s+([\w.]+)\s+import\b|` +
	`(?:import|export)\b[\w\s,{}*$]*(?://[^\n]*\n[\w\s,{}*$]*)*\bfrom\s*["']([^"'\n]*)["']|` +
	`(?:const|let|var)\s*\{[^}]*\}\s*=\s*(?:require|await import)\(\s*["']([^"'\n]*)["']|` +
	`(?:pub(?:\(\w+\))?\s+)?(?:use|import)\s+([\w:.\\]+)\{)`)

// addsToMovedImport reports whether one side added a name to an import whose module the other changed.
// Nothing says that the new module has that name.
func (m *merger) addsToMovedImport(texts trio[[]byte]) bool {
	if m.language == nil || m.language.Data {
		return false
	}
	var modules trio[[]byte]
	for v, text := range texts {
		match := namesFrom.FindSubmatch(text[:min(len(text), maxSearched)])
		if match == nil {
			return false
		}
		modules[v] = bytes.Join(match[1:], nil)
	}
	mover, ok := pick(modules)
	if !ok || bytes.Equal(modules[ours], modules[theirs]) {
		return false
	}
	known := map[string]bool{}
	for _, word := range slices.Concat(wordsOf(texts[base]), wordsOf(texts[mover])) {
		known[string(word)] = true
	}
	return slices.ContainsFunc(wordsOf(texts[mover.other()]), func(word []byte) bool { return !known[string(word)] })
}

var typeImport = regexp.MustCompile(`(?m)^\s*import\s+type\s*\{`)

// addsToTypeImport reports whether a name would join an import that the other side has left without values.
func (m *merger) addsToTypeImport(e *member) bool {
	if e.newest().Role != outline.Import || slices.Contains(e.node[:], nil) {
		return false
	}
	texts := m.slice(e.excerpt(codeOf))
	return !typeImport.Match(texts[base]) && slices.ContainsFunc(sides[:], func(side version) bool {
		other := side.other()
		return typeImport.Match(texts[side]) && !typeImport.Match(texts[other]) && slices.ContainsFunc(e.node[other].Children(), func(n *outline.Node) bool {
			isSame := func(known *outline.Node) bool { return known.Binds == n.Binds }
			return !slices.ContainsFunc(e.node[base].Children(), isSame) && !slices.ContainsFunc(e.node[side].Children(), isSame)
		})
	})
}
