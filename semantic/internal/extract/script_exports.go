package extract

import (
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// A CommonJS module's exports are known only while all that happens to the exports object is understood:
// it or a named member is assigned outside any function, a member is read, or the object is tested.
// Every other mention of it opens the exports, and then no name is surely missing from them.

// holdsExports reports whether n is the exports object, or the module that has it.
func (s *scriptReader) holdsExports(n *node) bool {
	switch name := n.text(); name {
	case "this":
		return n.is("this") && s.visible[name] == s.exportsThis
	case "exports", "module":
		_, hidden := s.local(name)
		return !hidden
	default:
		return name == "module.exports"
	}
}

// escapes notes that any code may get hold of n.
func (s *scriptReader) escapes(n *node) { s.openExports = s.openExports || s.holdsExports(n) }

// lookAt reads an expression whose value is neither kept nor changed.
func (s *scriptReader) lookAt(n *node) refs.ExprID {
	before := s.openExports
	v := s.expr(n)
	if s.holdsExports(n) {
		s.openExports = before
	}
	return v
}

// written notes the target of an assignment that declares no export.
func (s *scriptReader) written(target *node) {
	switch {
	case target == nil || target.field == "right":
	case target.is("member_expression"):
		s.escapes(target.get("object"))
	case target.is("parenthesized_expression", "non_null_expression") || strings.HasSuffix(target.kind, "_pattern"):
		for _, part := range target.all() {
			s.written(part)
		}
	}
}

// exportedFunction reads a function among the exports. Unless it is a constructor, its this is the exports object.
func (s *scriptReader) exportedFunction(name string, n *node) refs.Decl {
	if name != "default" && !capitalised(name) && !n.is("arrow_function") {
		defer func(outer int) { s.exportsThis = outer }(s.exportsThis)
		s.exportsThis = len(s.locals) + 1 // this is the first local that a function binds
	}
	return s.function(n, 0, 0)
}
