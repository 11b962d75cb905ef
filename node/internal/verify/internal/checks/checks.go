// Package checks holds the semantic checks that a .dkod/pipeline.yaml can ask for.
// Each judges only what a change adds: what the head has already never fails it.
package checks

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// Change is the two sides of a change.
type Change struct {
	Paths                 []string
	Before, After         *graph.Graph
	ReadBefore, ReadAfter func(path string) ([]byte, error)
}

// side is the changed source files as they are on one side. Tests are left out.
type side struct {
	graph   *graph.Graph
	code    map[string][]byte // by path, with comments and strings blanked
	symbols []graph.Symbol
	byKey   map[string]graph.Symbol
}

type check func(before, after *side) []findings.Finding

var all = map[string]check{
	"no-public-removal":        publicRemovals,
	"signature-stable":         changedSignatures,
	"trait-impl-complete":      lostTraitMethods,
	"no-unsafe-added":          addedUnsafe,
	"no-unwrap-added":          addedUnwraps,
	"error-handling-preserved": lostErrorResults,
	"complexity-limit":         complexFunctions,
	"no-dependency-cycles":     addedCycles,
	"dead-code-detection":      deadFunctions,
}

// Names returns the names of the checks, sorted.
func Names() []string { return slices.Sorted(maps.Keys(all)) }

// Run runs checks, each of which is one of Names.
func Run(names []string, change Change) ([]findings.Finding, error) {
	before, err := readSide(change.Before, change.ReadBefore, change.Paths)
	if err != nil {
		return nil, err
	}
	after, err := readSide(change.After, change.ReadAfter, change.Paths)
	if err != nil {
		return nil, err
	}
	var found []findings.Finding
	for _, name := range names {
		for _, f := range all[name](before, after) {
			f.Check = name
			found = append(found, f)
		}
	}
	return found, nil
}

func readSide(g *graph.Graph, read func(string) ([]byte, error), paths []string) (*side, error) {
	s := &side{graph: g, code: map[string][]byte{}, byKey: map[string]graph.Symbol{}}
	for _, name := range paths {
		file, ok := g.File(name)
		if !ok || file.Facts == nil || graph.IsTest(name) {
			continue
		}
		content, err := read(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		s.code[name] = blank(name, content)
		for _, symbol := range symbolsOf(file) {
			if symbol.Kind != syntax.Key && symbol.Kind != syntax.Section && symbol.End <= len(content) {
				s.symbols = append(s.symbols, symbol)
				s.byKey[keyOf(symbol)] = symbol
			}
		}
	}
	return s, nil
}

func symbolsOf(file graph.File) []graph.Symbol {
	if file.Facts == nil {
		return nil
	}
	symbols := make([]graph.Symbol, len(file.Facts.Symbols))
	for i, symbol := range file.Facts.Symbols {
		symbols[i] = graph.Symbol{ID: graph.SymbolID(file.Path, symbol.QualifiedName), Path: file.Path, Symbol: symbol}
	}
	return symbols
}

// keyOf names a symbol as its users do: a Go symbol can move between the files of its package.
func keyOf(s graph.Symbol) string {
	if path.Ext(s.Path) == ".go" {
		return path.Dir(s.Path) + "\x00" + s.QualifiedName
	}
	return s.Path + "\x00" + s.QualifiedName
}

func (s *side) body(symbol graph.Symbol) []byte { return s.code[symbol.Path][symbol.Start:symbol.End] }

func errorAt(s graph.Symbol, suggestion, format string, args ...any) findings.Finding {
	return findings.Finding{Severity: findings.Error, Message: fmt.Sprintf(format, args...),
		Path: s.Path, Line: s.Line, Symbol: s.QualifiedName, Suggestion: suggestion}
}
