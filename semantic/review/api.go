package review

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/internal/refs"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// isAPI reports whether code outside the codebase can use the symbol.
func (s *symbol) isAPI() bool {
	facts, rooted := s.in.Facts, "/"+s.in.Path
	for at := s.Symbol; ; at = facts.Symbols[at.Parent] {
		if at.Visibility != syntax.Public && at.Kind != syntax.Impl {
			return false
		}
		if at.Parent < 0 {
			break
		}
	}
	switch {
	case graph.IsTest(s.in.Path) || strings.Contains(rooted, "/internal/") || strings.Contains(rooted, "/examples/"):
		return false
	case facts.Language == "go":
		onPrivateType := s.QualifiedName != s.Name && strings.ToLower(s.QualifiedName[:1]) == s.QualifiedName[:1]
		return !onPrivateType && facts.Refs.Names.At(facts.Refs.Package) != "main"
	case facts.Language == "python":
		return !strings.Contains(strings.ReplaceAll(rooted, "/__init__.", ""), "/_")
	}
	return true
}

func publicAPI(files []changedFile, edits []edit) []Finding {
	const suggestion = "Keep the old form as a deprecated wrapper, or announce the break to those who use it."
	current := map[string]*syntax.Facts{}
	for _, f := range files {
		current[f.path] = f.after.Facts
	}
	type place struct{ path, name string }
	removed := map[place]bool{}
	for _, e := range edits {
		if e.after == nil {
			removed[place{e.before.in.Path, e.before.QualifiedName}] = true
		}
	}
	var found []Finding
	for _, e := range edits {
		was, now := e.before, e.after
		if was == nil || !was.isAPI() || was.decl.Flags&refs.Overrides != 0 {
			continue
		}
		owner, isMember := strings.CutSuffix(was.name(), "."+was.Name)
		switch {
		case now != nil && now.Visibility != syntax.Public:
			found = append(found, now.finding(Warning, PublicAPI, suggestion, "%s is no longer public", was.name()))
		case now != nil && !sameAddress(was, now):
			if !isMember && !stillOffered(was, current[was.in.Path]) {
				found = append(found, now.finding(Warning, PublicAPI, suggestion, "the public %s %s has moved here from %s", was.Kind, was.name(), was.in.Path))
			}
		case now != nil:
			if why := narrowed(was, now); why != "" {
				found = append(found, now.finding(Warning, PublicAPI, suggestion, "the public %s changed in a way that breaks its callers: %s", was.name(), why))
			}
		case isMember && removed[place{was.in.Path, owner}]: // the finding on its type says it
		case !stillOffered(was, current[was.in.Path]):
			found = append(found, was.finding(Warning, PublicAPI, suggestion, "the public %s %s was removed", was.Kind, was.name()))
		}
	}
	return found
}

// sameAddress reports whether importers reach two symbols in the same way.
func sameAddress(a, b *symbol) bool {
	switch a.in.Facts.Language {
	case "python", "javascript", "typescript", "tsx", "rust":
		return a.in.Path == b.in.Path
	}
	return path.Dir(a.in.Path) == path.Dir(b.in.Path)
}

// stillOffered reports whether a file still has a name, by import, export or assignment.
func stillOffered(s *symbol, file *syntax.Facts) bool {
	if file == nil {
		return false
	}
	for _, owner := range []string{s.in.Facts.Refs.Names.At(s.decl.Owner), refs.Exports} {
		for i, end := file.Refs.Named(owner, s.Name); i < end; i++ {
			if file.Refs.Decls[i].Symbol < 0 {
				return true
			}
		}
	}
	return false
}

// narrowed says why some call that fitted a function does not fit it now.
func narrowed(was, now *symbol) string {
	if was.decl.Kind != refs.Func || now.decl.Kind != refs.Func || (was.decl.Flags|now.decl.Flags)&refs.AnyArgs != 0 {
		return ""
	}
	old, current := refs.ParseSignature(was.params()), refs.ParseSignature(now.params())
	count := func(s refs.Signature, modes ...refs.ParamMode) (n int) {
		for _, p := range s.Params {
			if slices.Contains(modes, p.Mode) {
				n++
			}
		}
		return n
	}
	language := now.in.Facts.Language
	switch positional := []refs.ParamMode{refs.Required, refs.Optional}; {
	case count(current, refs.Required, refs.KeywordRequired) > count(old, refs.Required, refs.KeywordRequired):
		return "it needs more arguments"
	case count(current, refs.Variadic) == 0 && (count(old, refs.Variadic) > 0 || count(current, positional...) < count(old, positional...)):
		return "it takes fewer arguments"
	case language == "python" && count(current, refs.KeywordVariadic) == 0:
		for _, p := range old.Params {
			hasDefault := p.Mode == refs.Optional || p.Mode == refs.KeywordOptional || p.Mode == refs.KeywordRequired
			if hasDefault && !slices.ContainsFunc(current.Params, func(q refs.Param) bool { return q.Name == p.Name }) {
				return "it has no parameter " + p.Name
			}
		}
	case language == "go" || language == "rust" || language == "java":
		for i := range min(len(old.Params), len(current.Params)) {
			if from, to := old.Params[i].Type, current.Params[i].Type; spelling(from) != spelling(to) && spelling(to) != "any" {
				return fmt.Sprintf("its parameter %d is now of type %s, not %s", i+1, to, from)
			}
		}
		if from, to := strings.Join(old.Results, ", "), strings.Join(current.Results, ", "); from != "" && spelling(from) != spelling(to) {
			return fmt.Sprintf("it now returns (%s), not (%s)", to, from)
		}
	}
	return ""
}

// spelling makes two ways of writing one type equal.
var spelling = strings.NewReplacer("interface{}", "any", " ", "").Replace
