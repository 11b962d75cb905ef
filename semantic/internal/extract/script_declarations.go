package extract

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// declaration reads n if it is one, and passes each name that it declares to named.
func (s *scriptReader) declaration(n *node, named func(string)) bool {
	name := n.get("name")
	define := func(d refs.Decl) {
		if s.topLevel() {
			s.declare(name.text(), name.at(), d)
			named(name.text())
		}
	}
	switch n.kind {
	case "lexical_declaration", "variable_declaration":
		for _, declarator := range n.all() {
			s.variable(declarator, n.has("var"), named)
		}
	case "function_declaration", "generator_function_declaration", "function_signature":
		define(s.constructorFunction(n))
	case "class_declaration", "abstract_class_declaration":
		define(s.class(n, name.text()))
	case "interface_declaration":
		d := s.class(n, name.text())
		d.Kind = refs.Interface
		define(d)
	case "type_alias_declaration":
		if n.get("value").is("object_type") {
			define(s.class(n, name.text()))
			break
		}
		mark := s.openScope()
		s.typeParameters(n)
		target := s.typ(n.get("value"))
		s.closeScope(mark)
		define(refs.Decl{Kind: refs.Alias, Type: target})
	case "enum_declaration":
		s.enum(n)
		define(refs.Decl{Kind: refs.Type})
	case "internal_module", "module":
		s.namespace(n)
		if name.is("identifier") {
			define(refs.Decl{Kind: refs.Namespace})
		}
	case "ambient_declaration":
		for _, inner := range n.all() {
			if inner.is("statement_block") { // declare global
				s.children(inner)
			} else {
				s.declaration(inner, named)
			}
		}
	default:
		return false
	}
	return true
}

func (s *scriptReader) enum(n *node) {
	s.inside(n.get("name").text(), func() {
		for _, member := range n.get("body").all() {
			s.guard(true, func() { s.expr(member.get("value")) })
			if name := cmp.Or(member.get("name"), member); s.topLevel() {
				s.declare(name.text(), name.at(), refs.Decl{Kind: refs.Value})
			}
		}
	})
}

func (s *scriptReader) namespace(n *node) {
	if !s.topLevel() {
		s.expr(n.get("body"))
		return
	}
	lexical := s.lexical
	s.inside(n.get("name").text(), func() {
		s.lexical = s.owner
		s.children(n.get("body"))
	})
	s.lexical = lexical
}

func isFunction(n *node) bool {
	return n.is("arrow_function", "function_expression", "function", "generator_function")
}

func (s *scriptReader) variable(declarator *node, isVar bool, named func(string)) {
	name, value, annotation := declarator.get("name"), declarator.get("value"), declarator.get("type")
	topLevel := s.topLevel() || isVar && s.bodies == 0
	declare := func(name *node, d refs.Decl) {
		s.declare(name.text(), name.at(), d)
		named(name.text())
	}
	if targets, last := assignedChain(value); topLevel && name.is("identifier") && len(targets) > 0 && !slices.ContainsFunc(targets, func(t *node) bool { return !isExports(t) }) {
		s.exportWhole(name) // var app = module.exports = value
		value = last
	}
	if topLevel {
		defer s.share(s.share(s.declaredBy(name)))
	}
	declared := s.typ(annotation)
	switch {
	case topLevel && name.is("identifier") && isFunction(value):
		d := s.function(value, 0, declared)
		if d.Type == 0 {
			d.Type = s.Apply(refs.OpCall, declared)
		}
		if annotation != nil {
			d.Flags |= refs.AnyArgs
		}
		declare(name, d)
		return
	case topLevel && name.is("identifier") && value.is("class"):
		declare(name, s.class(value, name.text()))
		return
	case s.topLevel() && name.is("identifier") && annotation == nil && hasMethods(value):
		declare(name, refs.Decl{Kind: refs.Value, Type: s.Named(refs.OpScope, 0, refs.Join(s.owner, name.text()))})
		s.object(value, name.text(), 0)
		return
	case s.topLevel() && name.is("identifier") && hasMethods(value):
		// Its users see the declared type, so the literal's class gets a name that they cannot spell.
		declare(name, refs.Decl{Kind: refs.Value, Type: declared})
		s.object(value, name.text()+"{}", declared)
		return
	}
	v := s.expecting(value, declared)
	if annotation != nil {
		v = declared
	}
	imported := s.fromModule(v)
	s.pattern(name, v, func(name *node, v refs.ExprID) {
		switch {
		case topLevel && imported:
			declare(name, refs.Decl{Kind: refs.Alias, Type: v, Flags: refs.Imported})
		case topLevel:
			declare(name, refs.Decl{Kind: refs.Value, Type: v})
		case imported:
			s.reassign(name.text(), v)
		default:
			s.reassign(name.text(), s.value(v))
			s.fix(name.text(), declared)
		}
	})
}

// maxSharers is the most names of one pattern that each get the uses of its value.
const maxSharers = 32

// declaredBy returns the symbols that a declarator's name or pattern stands for.
func (s *scriptReader) declaredBy(pattern *node) sharing {
	own := sharing{span: s.symbolAt(pattern.at())}
	scriptTargets(pattern, func(name string) {
		if len(own.among) == maxSharers {
			return
		}
		if symbol := s.symbolNamed(name, pattern.at()); symbol >= 0 {
			own.among = append(own.among, symbol)
		}
	})
	return own
}

// takenBy returns the symbol that a key of the pattern being read declares, or else the one around the statement.
func (s *scriptReader) takenBy(key *node) sharing {
	symbol := s.symbolNamed(key.text(), key.at())
	if symbol < 0 || key.field == "key" {
		symbol = s.symbols[s.sharing.span].Parent
	}
	return sharing{span: s.sharing.span, among: []int{symbol}}
}

// fromModule reports whether an expression is a module, or a member of one.
func (s *scriptReader) fromModule(e refs.ExprID) bool {
	for s.Exprs[e].Op == refs.OpMember {
		e = s.Exprs[e].Of
	}
	return s.Exprs[e].Op == refs.OpModule
}

func (s *scriptReader) typeParameters(n *node) {
	for _, param := range n.get("type_parameters").all() {
		s.bind(param.get("name").text(), 0)
	}
	for _, param := range n.get("type_parameters").all() {
		s.typ(param.get("value"))
		s.bind(param.get("name").text(), s.value(s.typ(param.get("constraint"))))
	}
}

// class reads a class, an interface or an object type.
func (s *scriptReader) class(n *node, name string) refs.Decl {
	defer s.closeScope(s.openScope())
	s.typeParameters(n)
	d := refs.Decl{Kind: refs.Type}
	if !n.is("class_declaration", "class") || n.get("body").find("method_signature") != nil { // or only declared
		d.Flags |= refs.Abstract
	}
	var bases []refs.Decl
	for _, part := range n.all() {
		if part.is("decorator") {
			s.expr(part.first())
			d.Flags |= refs.Annotated
		} else if part.is("class_heritage", "extends_type_clause") {
			bases = s.heritage(part, refs.Base, bases)
		}
	}
	body := cmp.Or(n.get("body"), n.get("value"))
	if !s.topLevel() {
		s.members(body, 0)
		return d
	}
	s.inside(name, func() {
		for _, base := range bases {
			s.declare("", 0, base)
		}
		s.members(body, s.Named(refs.OpScope, 0, s.owner))
	})
	return d
}

func (s *scriptReader) heritage(n *node, kind refs.DeclKind, bases []refs.Decl) []refs.Decl {
	for _, base := range n.all() {
		switch {
		case base.is("extends_clause"):
			bases = s.heritage(base, refs.Base, bases)
		case base.is("implements_clause"):
			bases = s.heritage(base, refs.Contract, bases)
		case base.is("type_arguments"):
			s.typ(base)
		default:
			s.typ(base.get("type_arguments"))
			if base.is("generic_type") {
				base = base.get("name")
			}
			how := refs.Inherit
			if kind == refs.Contract {
				how = refs.Implement
			}
			bases = append(bases, refs.Decl{Kind: kind, Type: s.use(how, s.path(base), base.at())})
		}
	}
	return bases
}

// members reads the body of a class. They are declared only if the class is known.
func (s *scriptReader) members(body *node, class refs.ExprID) {
	var decorated refs.DeclFlags
	for _, member := range body.all() {
		if member.is("decorator") {
			s.expr(member.first())
			decorated = refs.Annotated
			continue
		}
		this := s.value(class)
		if member.has("static") {
			this = class
		}
		mark := s.openScope()
		s.bind("this", this)
		name := cmp.Or(member.get("name"), member.get("property"))
		d := s.classMember(member, this)
		s.closeScope(mark)
		if name.is("computed_property_name") {
			s.children(name)
		}
		if d.Flags |= decorated; member.has("static") {
			d.Flags |= refs.Static
		}
		decorated = 0
		switch {
		case class == 0:
		case member.is("index_signature"):
			s.declare("", 0, refs.Decl{Kind: refs.Base})
		case member.is("call_signature"):
			d.Flags &^= refs.Abstract // no class can implement it
			s.declare(refs.CallSignature, 0, d)
		case name.text() == "constructor":
			s.declare(refs.Constructor, name.at(), d)
		case name != nil:
			s.declare(strings.Trim(name.text(), `"'`), name.at(), d)
		}
	}
}

func (s *scriptReader) classMember(n *node, this refs.ExprID) (d refs.Decl) {
	value := n.get("value")
	switch {
	case n.get("parameters") != nil:
		if d = s.function(n, this, 0); n.has("get") || n.has("set") {
			d = refs.Decl{Kind: refs.Value, Type: s.Apply(refs.OpCall, s.Apply(refs.OpFunc, d.Type)), Branches: d.Branches}
		} else if n.get("body") == nil && !n.has("?") {
			d.Flags |= refs.Abstract
		}
	case n.is("class_static_block"):
		s.body(func() { s.children(n) })
	case isFunction(value) && n.get("type") == nil:
		d = s.function(value, this, 0)
	default:
		d.Kind = refs.Value
		s.body(func() {
			declared := s.typ(n.get("type"))
			d.Type = cmp.Or(declared, s.expecting(value, declared))
		})
	}
	for _, part := range n.all() {
		if part.is("decorator") {
			s.expr(part.first())
			d.Flags |= refs.Annotated
		} else if part.is("accessibility_modifier") && part.text() == "private" {
			d.Flags |= refs.Private
		} else if part.is("override_modifier") {
			d.Flags |= refs.Overrides
		}
	}
	return d
}
