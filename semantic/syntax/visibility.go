package syntax

import (
	"bytes"
	"go/token"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// declaration is a name with all that decides who may use it.
type declaration struct {
	*outline.Outline
	node, owner *outline.Node // owner is nil at the top level
	name        string
	label       string // the last "private:" or the like above it
}

func (d declaration) visibility() Visibility {
	switch d.Language.Name {
	case "go":
		return publicIf(token.IsExported(d.name))
	case "python":
		return publicIf(!strings.HasPrefix(d.name, "_") || strings.HasSuffix(d.name, "__"))
	case "typescript", "tsx", "javascript":
		if (d.owner == nil || d.within(Module)) && !d.isProperty() {
			return publicIf(d.has("export", "exports", "module", "declare"))
		}
		return publicIf(!d.has("private") && !strings.HasPrefix(d.name, "#"))
	case "rust":
		return d.rustVisibility()
	case "java":
		return d.byKeyword(Crate)
	case "csharp":
		if d.owner == nil || d.within(Module) {
			return d.byKeyword(Crate)
		}
		return d.byKeyword(Private)
	case "swift":
		return d.byKeyword(Crate)
	case "c", "cpp":
		if d.owner == nil || d.within(Module) {
			return publicIf(!d.has("static"))
		}
		return publicIf(!strings.HasPrefix(d.label, "private") && (d.label != "" || !d.within(Class)))
	case "ruby":
		return publicIf(d.label != "private")
	case "php", "kotlin", "scala":
		return d.byKeyword(Public)
	}
	return Public
}

// isProperty reports whether a JavaScript function is assigned to an object, whose users all see it.
func (d declaration) isProperty() bool {
	return strings.Contains(d.node.Qualified, ".") && d.owner == nil
}

func publicIf(public bool) Visibility {
	if public {
		return Public
	}
	return Private
}

func (d declaration) within(kinds ...Kind) bool {
	return d.owner != nil && slices.Contains(kinds, Kind(d.owner.Kind))
}

// modifiers is the text between the start of the declaration and its name.
func (d declaration) modifiers() []byte {
	return d.Source[d.node.Decl:max(d.node.Decl, d.node.NameAt)]
}

func (d declaration) has(keywords ...string) bool {
	for word := range bytes.FieldsFuncSeq(d.modifiers(), func(r rune) bool { return r < 0x80 && !outline.IsWord(byte(r)) }) {
		if slices.Contains(keywords, string(word)) {
			return true
		}
	}
	return false
}

func (d declaration) byKeyword(unstated Visibility) Visibility {
	switch {
	case d.has("public", "protected", "open"):
		return Public
	case d.has("private", "fileprivate"):
		return Private
	case d.has("internal"):
		return Crate
	case d.within(Interface) || Kind(d.node.Kind) == Variant || Kind(d.node.Kind) == Module:
		return Public
	}
	return unstated
}

func (d declaration) rustVisibility() Visibility {
	modifiers := string(d.modifiers())
	switch {
	case strings.Contains(modifiers, "pub(super)"):
		return Super
	case strings.Contains(modifiers, "pub(self)"):
		return Private
	case strings.Contains(modifiers, "pub("):
		return Crate
	case d.within(Impl) && strings.Contains(d.owner.Key, " for "):
		return Public
	}
	return publicIf(d.has("pub", "macro_export") || d.within(Trait, Enum) || Kind(d.node.Kind) == Impl)
}
