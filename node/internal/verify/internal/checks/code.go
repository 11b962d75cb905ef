package checks

import (
	"bytes"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// maxBranches is the complexity limit: the decisions that one function may make.
const maxBranches = 15

const doubleQuoted = `"(?:\\.|[^"\\])*"`

var (
	pythonProse = regexp.MustCompile(`(?s)#[^\n]*|""".*?"""|'''.*?'''|` + doubleQuoted + `|'(?:\\.|[^'\\])*'`)
	rustProse   = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/|r#".*?"#|` + doubleQuoted + `|'(?:\\.|[^'\\])'`)
	otherProse  = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/|` + doubleQuoted + "|`[^`]*`" + `|'(?:\\.|[^'\\\n])*'`)

	unsafeUse = regexp.MustCompile(`\bunsafe\s*(\{|fn\b|impl\b|\.\w)`)
	unwrapUse = regexp.MustCompile(`\.unwrap\(\s*\)`)
	branch    = regexp.MustCompile(`\b(if|elif|for|while|case|catch|except|match|loop|and|or)\b|&&|\|\|`)
)

// blank overwrites comments and strings with spaces, so that offsets and lines stay as they are.
func blank(name string, content []byte) []byte {
	prose := otherProse
	switch path.Ext(name) {
	case ".py", ".rb", ".sh":
		prose = pythonProse
	case ".rs":
		prose = rustProse
	}
	code := bytes.Clone(content)
	for _, span := range prose.FindAllIndex(content, -1) {
		for i := span[0]; i < span[1]; i++ {
			if code[i] != '\n' {
				code[i] = ' '
			}
		}
	}
	return code
}

func addedUnsafe(before, after *side) []findings.Finding {
	return addedUses(before, after, unsafeUse, "unsafe code was added", "Use a safe construct.")
}

func addedUnwraps(before, after *side) []findings.Finding {
	return addedUses(before, after, unwrapUse, "a call of unwrap() was added", "Return the error with ?, or handle it.")
}

// addedUses reports the new lines that match, if the change has more matches than it had. A moved use is not a new one.
func addedUses(before, after *side, use *regexp.Regexp, message, suggestion string) []findings.Finding {
	added := 0
	known := map[string]int{}
	before.eachUse(use, func(_ string, _ int, text string) {
		added--
		known[text]++
	})
	var found []findings.Finding
	after.eachUse(use, func(name string, line int, text string) {
		added++
		if known[text]--; known[text] < 0 {
			found = append(found, findings.Finding{Severity: findings.Error, Message: message, Path: name, Line: line, Suggestion: suggestion})
		}
	})
	if added <= 0 {
		return nil
	}
	return found
}

func (s *side) eachUse(use *regexp.Regexp, visit func(name string, line int, text string)) {
	for _, name := range slices.Sorted(maps.Keys(s.code)) {
		if path.Ext(name) != ".rs" && path.Ext(name) != ".go" {
			continue
		}
		code := bytes.Clone(s.code[name])
		for _, symbol := range s.symbols {
			if symbol.Path == name && bytes.Contains(bytes.SplitN(s.body(symbol), []byte("{"), 2)[0], []byte("#[cfg(test)]")) {
				copy(code[symbol.Start:], identifier.ReplaceAllFunc(s.body(symbol), func(word []byte) []byte { return bytes.Repeat([]byte(" "), len(word)) }))
			}
		}
		for i, line := range strings.Split(string(code), "\n") {
			for range use.FindAllString(line, -1) {
				visit(name, i+1, strings.TrimSpace(line))
			}
		}
	}
}

func complexFunctions(before, after *side) (found []findings.Finding) {
	for _, function := range after.symbols {
		if function.Kind != syntax.Function {
			continue
		}
		allowed := maxBranches
		if old, ok := before.byKey[keyOf(function)]; ok {
			allowed = max(allowed, len(branch.FindAll(before.body(old), -1)))
		}
		if branches := len(branch.FindAll(after.body(function), -1)); branches > allowed {
			found = append(found, errorAt(function, "Split the function.", "%s has %d branches, and the limit is %d", function.QualifiedName, branches, maxBranches))
		}
	}
	return found
}

// deadFunctions only warns: a function can be reached in ways that no graph sees.
func deadFunctions(before, after *side) (found []findings.Finding) {
	for _, function := range after.symbols {
		_, existed := before.byKey[keyOf(function)]
		isMember := function.Name != function.QualifiedName
		if existed || isMember || function.Kind != syntax.Function || function.Visibility == syntax.Public || function.Name == "main" || function.Name == "init" {
			continue
		}
		if len(after.graph.Incoming(function, 1)) == 0 {
			f := errorAt(function, "Use it, or remove it.", "nothing uses the new function %s", function.Name)
			f.Severity = findings.Warning
			found = append(found, f)
		}
	}
	return found
}

// addedCycles finds new uses of a module that leads back to the user. A module is a file; in Go and Java, a folder.
func addedCycles(before, after *side) (found []findings.Finding) {
	old, current := newModules(before.graph), newModules(after.graph)
	reported := map[[2]string]bool{}
	for _, symbol := range after.symbols {
		for _, edge := range after.graph.Outgoing(symbol) {
			from, to := moduleOf(symbol.Path), moduleOf(edge.To.Path)
			if from == to || !edge.Certain || reported[[2]string{from, to}] || old.uses(from)[to] {
				continue
			}
			if reported[[2]string{from, to}] = true; current.leads(to, from) {
				found = append(found, errorAt(symbol, "Move what both need into a third module.", "%s now uses %s, which depends on it", from, to))
			}
		}
	}
	return found
}

func moduleOf(file string) string {
	if ext := path.Ext(file); ext == ".go" || ext == ".java" {
		return path.Dir(file)
	}
	return file
}

type modules struct {
	graph *graph.Graph
	files map[string][]graph.File
	used  map[string]map[string]bool
}

func newModules(g *graph.Graph) *modules {
	m := &modules{graph: g, files: map[string][]graph.File{}, used: map[string]map[string]bool{}}
	for file := range g.Files() {
		if !graph.IsTest(file.Path) {
			m.files[moduleOf(file.Path)] = append(m.files[moduleOf(file.Path)], file)
		}
	}
	return m
}

func (m *modules) uses(module string) map[string]bool {
	if m.used[module] != nil {
		return m.used[module]
	}
	used := map[string]bool{}
	for _, file := range m.files[module] {
		for _, symbol := range symbolsOf(file) {
			for _, edge := range m.graph.Outgoing(symbol) {
				if edge.Certain {
					used[moduleOf(edge.To.Path)] = true
				}
			}
		}
	}
	m.used[module] = used
	return used
}

func (m *modules) leads(from, to string) bool {
	seen := map[string]bool{from: true}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		for next := range m.uses(queue[0]) {
			if !seen[next] {
				seen[next] = true
				queue = append(queue, next)
			}
		}
	}
	return seen[to]
}
