package graph

import (
	"path"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// family is a group of languages whose files can refer to each other.
type family string

// The families whose references are resolved. Others are matched by name.
const (
	golang     family = "go"
	python     family = "python"
	javascript family = "javascript"
	rust       family = "rust"
	java       family = "java"
)

func familyOf(language syntax.Language) family {
	if language.IsComponent() {
		return javascript
	}
	switch language {
	case "typescript", "tsx":
		return javascript
	case "cpp":
		return "c"
	case "json", "yaml", "toml", "markdown", "gomod", "gosum":
		return ""
	}
	return family(language)
}

// rules are one family's ways of finding modules and names.
type rules interface {
	// locate finds what an import means. The answer may depend only on the
	// paths, packages, imports and manifests of the tree: see layout. What it
	// asks of the tree must note a probe, and be known to changedProbes.
	locate(g *Graph, from *file, spec string) module
	// name looks an identifier up from a scope of a file.
	name(r *resolver, from *file, scope, name string, w want) value
	// export looks a name up in a module.
	export(r *resolver, from *file, m module, name string, w want) value
}

func (f family) rules() rules {
	switch f {
	case golang:
		return goRules{}
	case python:
		return pythonRules{}
	case javascript:
		return javascriptRules{}
	case rust:
		return rustRules{}
	case java:
		return javaRules{}
	}
	return nil
}

func (f family) resolved() bool { return f.rules() != nil }

// dynamic reports whether a value may have members that its declared type lacks.
func (f family) dynamic() bool { return f == python || f == javascript }

// packageScope names the set of files among which the file's top-level names are looked for.
func (f *file) packageScope() string {
	switch f.family {
	case golang:
		return goScope(f.dir)
	case java:
		return javaScope(f.text(f.Package))
	}
	return string(f.family)
}

// moduleStem is the last word of an import of the file.
func moduleStem(p string) string {
	stem, _, _ := strings.Cut(path.Base(p), ".")
	if stem == "index" || stem == "__init__" {
		stem, _, _ = strings.Cut(path.Base(path.Dir(p)), ".")
	}
	return stem
}

func familyOfPath(p string) family { return familyOf(syntax.LanguageOf(p)) }

// mayHide reports whether text that was not read may declare a name in a package.
func (g *Graph) mayHide(scope, name string) bool {
	return g.listedUnread(scope, name) || g.listedUnread(scope, "")
}

func (g *Graph) listedUnread(scope, name string) bool {
	for f := range g.lookup(unreadKey(scope, name)) {
		if f.packageScope() == scope && f.MayHide(name) {
			return true
		}
	}
	return false
}
