package checks

import (
	"bytes"
	"path"
	"regexp"
	"strings"

	"github.com/agentmesh/agentmesh/node/internal/verify/internal/findings"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

func publicRemovals(before, after *side) (found []findings.Finding) {
	for _, old := range before.symbols {
		if _, kept := after.byKey[keyOf(old)]; !kept && old.Visibility == syntax.Public {
			found = append(found, errorAt(old, "Keep it, and mark it as deprecated.", "the public %s %s was removed", old.Kind, old.QualifiedName))
		} else if now := after.byKey[keyOf(old)]; kept && old.Visibility == syntax.Public && now.Visibility != syntax.Public {
			found = append(found, errorAt(now, "Keep it public.", "%s is no longer public", old.QualifiedName))
		}
	}
	return found
}

// eachChangedFunction visits the functions that are on both sides, with their declarations.
func eachChangedFunction(before, after *side, visit func(now graph.Symbol, oldHeader, newHeader string)) {
	for _, old := range before.symbols {
		if now, kept := after.byKey[keyOf(old)]; kept && old.Kind == syntax.Function && old.Hash != now.Hash {
			visit(now, before.header(old), after.header(now))
		}
	}
}

var layout = regexp.MustCompile(`\s*,?\s*([)\]])|([(\[])\s+`)

// header returns a function's declaration up to its body, on one line however it was wrapped.
func (s *side) header(function graph.Symbol) string {
	text := s.body(function)
	depth, opened := 0, false
	opener := byte('{')
	if path.Ext(function.Path) == ".py" {
		opener = ':'
	}
	for i, c := range text {
		if c == '(' || c == '[' {
			depth, opened = depth+1, true
		} else if c == ')' || c == ']' {
			depth--
		} else if opened && depth == 0 && (c == opener && !bytes.HasPrefix(text[i:], []byte("{} ")) || bytes.HasPrefix(text[i:], []byte("=>"))) {
			text = text[:i]
			break
		}
	}
	return layout.ReplaceAllString(strings.Join(strings.Fields(string(text)), " "), "$1$2")
}

func changedSignatures(before, after *side) (found []findings.Finding) {
	eachChangedFunction(before, after, func(now graph.Symbol, oldHeader, newHeader string) {
		if before.byKey[keyOf(now)].Visibility == syntax.Public && oldHeader != newHeader {
			found = append(found, errorAt(now, "Keep the signature, and add a new function beside it.",
				"the signature changed from `%s` to `%s`", oldHeader, newHeader))
		}
	})
	return found
}

var reportsErrors = regexp.MustCompile(`->.*\bResult\b|\) \(?(.*[ ,])?error\)?$|\bthrows\b`)

func lostErrorResults(before, after *side) (found []findings.Finding) {
	eachChangedFunction(before, after, func(now graph.Symbol, oldHeader, newHeader string) {
		if reportsErrors.MatchString(oldHeader) && !reportsErrors.MatchString(newHeader) {
			found = append(found, errorAt(now, "Let the caller see the failure.", "%s no longer reports errors", now.QualifiedName))
		}
	})
	return found
}

var implements = regexp.MustCompile(`\bimpl\b.*\bfor\b|\bimplements\b`)

// lostTraitMethods finds methods that left a trait's implementation although the trait still declares them.
func lostTraitMethods(before, after *side) (found []findings.Finding) {
	for _, old := range before.symbols {
		if _, kept := after.byKey[keyOf(old)]; kept || old.Kind != syntax.Function || old.Parent < 0 {
			continue
		}
		file, _ := before.graph.File(old.Path)
		owner, stays := after.byKey[keyOf(symbolsOf(file)[old.Parent])]
		if !stays || !implements.MatchString(owner.Signature) {
			continue
		}
		if trait, ok := traitDeclaring(after.graph, owner.Signature, old.Name); ok {
			found = append(found, errorAt(owner, "Restore the method, or remove it from "+trait+" as well.",
				"%s no longer has the method %s of %s", owner.QualifiedName, old.Name, trait))
		}
	}
	return found
}

var identifier = regexp.MustCompile(`\w+`)

// traitDeclaring looks for a trait or interface that the signature names, and that has the method.
func traitDeclaring(g *graph.Graph, signature, method string) (string, bool) {
	mentioned := map[string]bool{}
	for _, word := range identifier.FindAllString(signature, -1) {
		mentioned[word] = true
	}
	for file := range g.Files() {
		if file.Facts == nil {
			continue
		}
		for _, symbol := range file.Facts.Symbols {
			if symbol.Name != method || symbol.Parent < 0 {
				continue
			}
			if owner := file.Facts.Symbols[symbol.Parent]; mentioned[owner.Name] && (owner.Kind == syntax.Trait || owner.Kind == syntax.Interface) {
				return owner.Name, true
			}
		}
	}
	return "", false
}
