package extract

import (
	"cmp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

func unquoted(n *node) string { return strings.Trim(n.text(), "\"'`") }

// source records the module that an import or export statement loads.
func (s *scriptReader) source(statement, source *node) refs.ExprID {
	s.require(unquoted(source), "", source.at(), statement.has("type"))
	return s.use(refs.Import, s.module(unquoted(source)), source.at())
}

func (s *scriptReader) importStatement(n *node) {
	legacy := n.find("import_require_clause")
	source := cmp.Or(n.get("source"), legacy.get("source"))
	if source == nil {
		return
	}
	module := s.source(n, source)
	imported := func(name *node, e refs.ExprID) {
		s.declare(name.text(), 0, refs.Decl{Kind: refs.Alias, Type: s.use(refs.Import, e, name.at()), Flags: refs.Imported})
	}
	if legacy != nil {
		imported(legacy.first(), module)
	}
	for _, clause := range n.find("import_clause").all() {
		switch clause.kind {
		case "identifier":
			imported(clause, s.member(module, "default"))
		case "namespace_import":
			imported(clause.first(), module)
		default:
			for _, item := range clause.all() {
				imported(cmp.Or(item.get("alias"), item.get("name")), s.member(module, unquoted(item.get("name"))))
			}
		}
	}
}

// export records that the module offers e under a name; with no name, all of e's members.
func (s *scriptReader) export(name string, e refs.ExprID) { s.exportAs(name, e, -1) }

// exportAs is export for a name that may be a symbol of its own, as in exports.name = other.
func (s *scriptReader) exportAs(name string, e refs.ExprID, symbol int) {
	if s.owner != "" { // a namespace's members are found by their own names
		return
	}
	d := refs.Decl{Owner: s.Intern(refs.Exports), Name: s.Intern(name), Kind: refs.Alias, Type: e, Symbol: int32(symbol), Flags: refs.Imported}
	if name == "" {
		d.Kind = refs.Wildcard
	}
	s.Decls = append(s.Decls, d)
}

func (s *scriptReader) exportStatement(n *node) {
	var module refs.ExprID
	if source := n.get("source"); source != nil {
		if module = s.source(n, source); n.has("*") {
			s.export("", module)
		}
	}
	for _, part := range n.all() {
		switch {
		case part.field == "source":
		case part.is("decorator"):
			s.expr(part.first())
		case part.is("namespace_export"):
			s.export(cmp.Or(unquoted(part.first()), "default"), module)
		case part.is("export_clause"):
			for _, item := range part.all() {
				name := unquoted(item.get("name"))
				e := s.name(name)
				if module != 0 {
					e = s.member(module, name)
				}
				s.export(cmp.Or(unquoted(item.get("alias")), name), s.use(refs.Import, e, item.at()))
			}
		case part.field == "declaration":
			s.declaration(part, func(name string) {
				if n.has("default") {
					s.export("default", s.name(name))
				} else {
					s.export(name, s.name(name))
				}
			})
		case n.has("="):
			s.exportWhole(part)
		case n.has("default"):
			s.exportValue("default", part, part.at())
		}
	}
}

// exportValue exports an expression. A function or a class that is written in
// place is declared among the exports.
func (s *scriptReader) exportValue(name string, value *node, offset int) {
	var d refs.Decl
	own, symbol := cmp.Or(value.get("name").text(), name), -1
	if name != "default" {
		symbol = s.symbolNamed(name, offset)
	}
	s.openExports = s.openExports || name == "__proto__"
	switch {
	case isFunction(value) || value.is("method_definition"):
		d = s.exportedFunction(name, value)
	case value.is("class") && s.topLevel() && s.owner == "":
		d = s.class(value, own)
		d.Name, d.Symbol = s.Intern(own), int32(s.symbolAt(offset))
		s.Decls = append(s.Decls, d)
		s.export(name, s.name(own))
		return
	case value.is("identifier", "shorthand_property_identifier", "member_expression"):
		s.exportAs(name, s.use(refs.Import, s.path(value), value.at()), symbol)
		return
	case hasMethods(value) && s.topLevel() && name == "default":
		d = refs.Decl{Kind: refs.Value, Type: s.Named(refs.OpScope, 0, name)}
		s.object(value, name, 0)
	default:
		if d = (refs.Decl{Kind: refs.Value, Type: s.expr(value)}); s.fromModule(d.Type) || s.owner != "" {
			s.exportAs(name, d.Type, symbol)
			return
		}
	}
	d.Owner, d.Name, d.Symbol = s.Intern(refs.Exports), s.Intern(name), int32(s.symbolAt(offset))
	s.Decls = append(s.Decls, d)
}

// commonJSExport reads an assignment if it is to module.exports or one of its members.
func (s *scriptReader) commonJSExport(left, right *node) bool {
	switch of := left.get("object").text(); {
	case left.text() == "module.exports" || left.text() == "exports":
		s.exportWhole(right)
	case (of == "module.exports" || of == "exports") && left.is("member_expression"):
		s.export(refs.CommonJS, 0)
		s.exportValue(left.get("property").text(), right, left.at())
	default:
		return false
	}
	return true
}

// exportWhole reads the value that replaces all of a module's exports.
func (s *scriptReader) exportWhole(value *node) {
	s.export(refs.CommonJS, 0)
	if !value.is("object") {
		s.exportValue("default", value, value.at())
		if value.is("call_expression") && value.get("function").text() == "require" {
			s.export("", s.expr(value))
			return
		}
		if value.is("identifier") {
			s.export("", s.name(value.text()))
		}
		s.export("", 0) // whatever other members the value has
		return
	}
	for _, item := range value.all() {
		switch key := cmp.Or(item.get("key"), item.get("name"), item); {
		case key.is("computed_property_name"):
			s.openExports = true
			s.expr(item)
		case item.is("shorthand_property_identifier", "pair", "method_definition"):
			s.exportValue(unquoted(key), cmp.Or(item.get("value"), item), item.at())
		default:
			s.export("", s.expr(item.first()))
		}
	}
}

var scriptMocks = setOf("jest.mock jest.doMock jest.requireActual vi.mock vi.doMock vi.importActual require.resolve")

// loadedModule reads a call if it is require() or import().
func (s *scriptReader) loadedModule(function, arguments *node) (refs.ExprID, bool) {
	spec := arguments.first()
	literal := spec.is("string", "template_string") && spec.find("template_substitution") == nil && unquoted(spec) != ""
	if literal && (scriptMocks[function.text()] || function.text() == "URL" && strings.HasPrefix(unquoted(spec), ".")) {
		s.require(unquoted(spec), "", spec.at(), true)
	}
	if name := function.text(); name == "require.context" || name == "import.meta.glob" {
		s.Dynamic = true
	} else if name == "Object.assign" || name == "Object.defineProperty" {
		s.assignedAtRunTime(spec)
	}
	if !function.is("import") && function.text() != "require" {
		return 0, false
	}
	if !literal {
		s.Dynamic = true
		s.children(arguments)
		return 0, true
	}
	s.require(unquoted(spec), "", spec.at(), function.is("import"))
	return s.use(refs.Import, s.module(unquoted(spec)), spec.at()), true
}

// assignedAtRunTime notes that a class gets members that its text does not show.
func (s *scriptReader) assignedAtRunTime(target *node) {
	switch class, isPrototype := strings.CutSuffix(target.text(), ".prototype"); {
	case target.is("this") && s.owner != "":
		s.declare("", 0, refs.Decl{Kind: refs.Base})
	case isPrototype:
		s.inside(class, func() { s.declare("", 0, refs.Decl{Kind: refs.Base}) })
	}
}
