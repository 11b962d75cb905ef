package extract

import (
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// Markup is what a component holds beside its scripts. The first of its file's symbols is the component itself.
type Markup struct {
	Names   []MarkupName
	Sources []MarkupName // modules that stand for a script
}

// MarkupName is a name, with any members, that a template may use.
type MarkupName struct {
	Text   string
	Offset int
	Called bool
}

// markup follows the scripts of a component.
func (s *scriptReader) markup(m *Markup) {
	// An import of the file gives the component, whatever its script exports by default.
	exports, name := s.Intern(refs.Exports), s.Intern("default")
	s.Decls = slices.DeleteFunc(s.Decls, func(d refs.Decl) bool { return d.Owner == exports && d.Name == name })
	s.Decls = append(s.Decls, refs.Decl{Owner: exports, Name: name, Kind: refs.Func, Flags: refs.AnyArgs | refs.Annotated})
	for _, source := range m.Sources {
		s.require(source.Text, "", source.Offset, false)
		module := s.use(refs.Import, s.module(source.Text), source.Offset)
		s.export("", module)
		s.guard(true, func() { s.use(refs.Import, s.member(module, "default"), source.Offset) })
	}
	declared := map[string]bool{}
	for _, d := range s.Decls {
		declared[s.Text(d.Name)] = declared[s.Text(d.Name)] || d.Owner == 0 && d.Name != 0
	}
	// A template's own variables are not known, and may hide these names.
	s.guarded = true
	for _, n := range m.Names {
		parts := strings.Split(n.Text, ".")
		if !declared[parts[0]] {
			continue
		}
		e := s.name(parts[0])
		for _, part := range parts[1:] {
			e = s.member(s.use(refs.Mention, e, n.Offset), part)
		}
		if n.Called {
			s.call(refs.Use{Expr: e, Flags: refs.Spread}, 0, n.Offset)
		} else {
			s.use(refs.Mention, e, n.Offset)
		}
	}
}
