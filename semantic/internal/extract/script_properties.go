package extract

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// JavaScript builds much of an API by assigning functions to properties, outside any class.

// maxChain is the most targets of a = b = c that each get the function.
const maxChain = 8

// assignedChain takes a = b = value apart.
func assignedChain(n *node) (targets []*node, value *node) {
	for value = n; value.is("assignment_expression") && len(targets) < maxChain; value = value.get("right") {
		targets = append(targets, value.get("left"))
	}
	return targets, value
}

func isExports(n *node) bool { return n.text() == "exports" || n.text() == "module.exports" }

// propertyOwner returns X for X and for X.prototype, if that is a plain path.
func propertyOwner(object *node) (string, bool) {
	owner := strings.TrimSuffix(object.text(), ".prototype")
	return owner, isDotted(strings.ReplaceAll(owner, "$", "_")) && !isExports(object) && !strings.HasPrefix(owner+".", "this.")
}

// assignedFunction reads an assignment outside any function, if it gives properties a function or a prototype its methods.
func (s *scriptReader) assignedFunction(n *node) bool {
	targets, value := assignedChain(n)
	if owner, ok := propertyOwner(targets[0]); ok && value.is("object") && owner != targets[0].text() {
		s.expr(targets[0].first())
		s.properties(value, owner, s.dotted(owner), 0)
		return true
	}
	if !isFunction(value) || slices.ContainsFunc(targets, func(t *node) bool { return !t.is("member_expression") && !isExports(t) }) {
		return false
	}
	for _, target := range targets {
		object, property := target.get("object"), target.get("property")
		owner, ok := propertyOwner(object)
		switch {
		case s.commonJSExport(target, value):
		case ok:
			s.guard(true, func() { s.expr(object) })
			s.inside(owner, func() { s.declare(property.text(), property.at(), s.function(value, s.value(s.dotted(owner)), 0)) })
		default:
			s.expr(object)
			s.expr(value)
		}
	}
	return true
}

// assignedMember declares what an assignment outside any function puts on a class or a prototype.
func (s *scriptReader) assignedMember(target *node, v refs.ExprID) {
	class, onPrototype := strings.CutSuffix(target.get("object").text(), ".prototype")
	switch name := target.get("property"); {
	case onPrototype && name != nil && s.symbolNamed(name.text(), name.at()) >= 0:
		s.inside(class, func() { s.declare(name.text(), name.at(), refs.Decl{Kind: refs.Value, Type: v}) })
	case capitalised(class):
		s.inside(class, func() { s.field(name.text(), v) })
	}
}

func (s *scriptReader) dotted(path string) refs.ExprID {
	parts := strings.Split(path, ".")
	e := s.name(parts[0])
	for _, part := range parts[1:] {
		e = s.member(e, part)
	}
	return e
}

// assignedMethods reads Object.assign(X.prototype, {...}) outside any function.
func (s *scriptReader) assignedMethods(function, arguments *node) bool {
	owner, ok := propertyOwner(arguments.first())
	if s.bodies > 0 || function.text() != "Object.assign" || len(arguments.all()) != 2 || !ok || !hasMethods(arguments.last()) {
		return false
	}
	s.guard(true, func() { s.expr(arguments.first()) })
	s.properties(arguments.last(), owner, s.dotted(owner), 0)
	return true
}

// constructorFunction reads a function declaration, which in JavaScript may be a class.
func (s *scriptReader) constructorFunction(n *node) (d refs.Decl) {
	name := n.get("name").text()
	if s.typed || !s.topLevel() || !capitalised(name) || !strings.Contains(n.text(), "this.") {
		return s.function(n, 0, 0)
	}
	this := s.value(s.name(name))
	s.inside(name, func() { d = s.function(n, this, 0) })
	return d
}

func hasMethods(n *node) bool {
	return n.is("object") && slices.ContainsFunc(n.all(), func(item *node) bool { return item.is("method_definition") || isFunction(item.get("value")) })
}

// object declares the members of a variable's object literal, as those of a class with this name.
func (s *scriptReader) object(n *node, name string, declared refs.ExprID) {
	s.Decls = append(s.Decls, refs.Decl{Owner: s.Intern(s.owner), Name: s.Intern(name), Kind: refs.Type, Symbol: -1})
	class, first := s.Named(refs.OpScope, 0, refs.Join(s.owner, name)), len(s.Decls)
	s.properties(n, name, class, declared)
	// Whoever is given the object may run any of them, so it counts as their user.
	for _, d := range s.Decls[first:] {
		if d.Symbol >= 0 {
			s.guard(true, func() { s.use(refs.Mention, s.member(class, s.Text(d.Name)), n.at()) })
		}
	}
}

// properties declares those of an object literal, whose type may be declared, as members of an owner.
func (s *scriptReader) properties(n *node, owner string, class, declared refs.ExprID) {
	s.inside(owner, func() {
		this := s.value(class)
		for _, item := range n.all() {
			key, value := cmp.Or(item.get("key"), item.get("name"), item), cmp.Or(item.get("value"), item)
			var expected refs.ExprID
			if declared != 0 {
				expected = s.member(declared, unquoted(key))
			}
			switch {
			case !key.is("property_identifier", "shorthand_property_identifier", "string"):
				s.children(item)
				s.declare("", 0, refs.Decl{Kind: refs.Base})
			case isFunction(value) || item.is("method_definition") && !item.has("get") && !item.has("set"):
				s.declare(unquoted(key), key.at(), s.function(value, this, expected))
			default:
				s.declare(unquoted(key), key.at(), refs.Decl{Kind: refs.Value, Type: s.expecting(value, expected)})
			}
		}
		if !s.typed { // anybody may add to it
			s.declare("", 0, refs.Decl{Kind: refs.Base})
		}
	})
}
