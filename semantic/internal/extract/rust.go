package extract

import (
	"cmp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

type rustReader struct {
	*collector
	impl      refs.ExprID    // the type of the impl block being read
	inherited refs.DeclFlags // what that block, or a trait, says of all its items
	inTrait   bool           // or in the impl of one: items have no visibility of their own
}

// rustAttributes is what the attributes before an item say.
type rustAttributes struct {
	flags   refs.DeclFlags
	path    string
	derives bool // a derive macro from outside the standard library may add methods
}

var (
	rustPlainDerives = setOf("Debug Clone Copy Default PartialEq Eq PartialOrd Ord Hash Serialize Deserialize")
	rustInert        = setOf("derive doc allow warn deny expect inline must_use repr cold deprecated non_exhaustive track_caller serde cfg_attr rustfmt")
)

func (r *rustReader) attribute(item *node, into *rustAttributes) {
	attribute := item.first()
	switch name := lastName(attribute.first().text()); {
	case name == "cfg":
		into.flags |= refs.Conditional
	case name == "path":
		into.path = strings.Trim(attribute.get("value").text(), `"`)
	case name == "derive":
		for _, trait := range attribute.get("arguments").all() {
			into.derives = into.derives || capitalised(trait.text()) && !rustPlainDerives[trait.text()]
		}
	case strings.HasSuffix(name, "test") || name == "bench":
		into.flags |= refs.TestMarked
	case !rustInert[name]:
		into.flags |= refs.Annotated
	}
}

// items reads the contents of a file, a module, a trait or an impl block.
func (r *rustReader) items(list *node) {
	var attributes rustAttributes
	for _, n := range list.all() {
		if n.is("attribute_item") {
			r.attribute(n, &attributes)
			continue
		}
		if n.is("expression_statement") {
			n = n.first()
		}
		if n.is("macro_invocation") { // which may declare anything
			r.expr(n)
			r.define(nil, refs.Decl{Kind: r.openKind()})
		} else if n != nil && !r.item(n, attributes) && n.is("ERROR") {
			r.items(n)
		}
		attributes = rustAttributes{}
	}
}

func (r *rustReader) openKind() refs.DeclKind {
	if r.impl != 0 || r.inTrait {
		return refs.Base
	}
	return refs.Wildcard
}

// define declares an item, unless it is local to a function.
func (r *rustReader) define(name *node, d refs.Decl) {
	if r.bodies == 0 {
		d.On, d.Flags = r.impl, d.Flags|r.inherited
		r.declare(name.text(), name.at(), d)
	}
}

// item reads n if it is one.
func (r *rustReader) item(n *node, attributes rustAttributes) bool {
	if n.is("use_declaration") {
		r.useTree(n.get("argument"), 0)
		return true
	}
	defer r.closeScope(r.openScope())
	r.generics(n)
	name := n.get("name")
	var d refs.Decl
	switch n.kind {
	case "function_item", "function_signature_item":
		d = r.function(n)
	case "struct_item", "union_item", "enum_item":
		d.Kind = refs.Type
		r.dataType(n, attributes)
	case "trait_item":
		d.Kind = refs.Interface
		r.trait(n)
	case "const_item", "static_item":
		d = refs.Decl{Kind: refs.Value, Type: r.typ(n.get("type"))}
		r.body(func() { r.expr(n.get("value")) })
	case "type_item", "associated_type":
		d = refs.Decl{Kind: refs.Alias, Type: r.typ(n.get("type"))}
	case "mod_item":
		d = r.mod(n, attributes)
	case "impl_item":
		r.implBlock(n, attributes)
		return true
	case "foreign_mod_item":
		r.items(n.get("body"))
		return true
	case "extern_crate_declaration":
		if alias := n.get("alias"); alias != nil {
			r.define(alias, refs.Decl{Kind: refs.Alias, Type: r.segment(name), Flags: refs.Imported})
		}
		return true
	case "macro_definition":
		if r.bodies == 0 {
			r.declare(name.text()+"!", name.at(), refs.Decl{Kind: refs.Value})
		}
		r.guard(true, func() {
			for _, rule := range n.all() {
				r.tokens(rule.get("right"))
			}
		})
		return true
	default:
		return false
	}
	if d.Flags |= attributes.flags; n.find("visibility_modifier") == nil && !r.inTrait {
		d.Flags |= refs.Private
	}
	r.define(name, d)
	return true
}

func (r *rustReader) mod(n *node, attributes rustAttributes) refs.Decl {
	name := n.get("name").text()
	if n.get("body") == nil {
		spec := "mod " + strings.ReplaceAll(refs.Join(r.lexical, name), ".", "/")
		if attributes.path != "" {
			spec = "path " + attributes.path
		}
		r.require(spec, "", n.at(), false)
		module := r.module(spec)
		r.guard(attributes.flags&refs.Conditional != 0, func() { r.use(refs.Import, module, n.at()) })
		return refs.Decl{Kind: refs.Alias, Type: module, Flags: refs.Imported}
	}
	lexical := r.lexical
	r.inside(name, func() {
		r.lexical = r.owner
		r.items(n.get("body"))
	})
	r.lexical = lexical
	return refs.Decl{Kind: refs.Namespace}
}

// generics binds an item's type parameters, each to its first bound.
func (r *rustReader) generics(n *node) {
	var bounded []*node
	for _, param := range n.get("type_parameters").all() {
		if param.is("optional_type_parameter") {
			r.typ(param.get("default_type"))
			param = param.get("name")
		}
		r.bind(cmp.Or(param.get("left"), param.get("name"), param).text(), 0)
		bounded = append(bounded, param)
	}
	for _, param := range append(bounded, n.find("where_clause").all()...) {
		bound, name := r.typ(param.get("bounds")), param.get("left").text()
		if l, ok := r.local(name); ok && l.expr == 0 {
			r.reassign(name, r.value(bound))
		}
	}
}

func (r *rustReader) dataType(n *node, attributes rustAttributes) {
	name := n.get("name")
	r.inside(name.text(), func() {
		self := r.Named(refs.OpScope, 0, r.owner)
		r.bind("Self", self)
		if attributes.derives || attributes.flags&refs.Annotated != 0 {
			r.define(nil, refs.Decl{Kind: refs.Base})
		}
		var literal refs.Signature
		conditional := false
		for _, member := range n.get("body").all() {
			switch member.kind {
			case "attribute_item":
				conditional = conditional || strings.Contains(member.text(), "cfg")
				continue
			case "field_declaration":
				d := refs.Decl{Kind: refs.Value, Type: r.typ(member.get("type"))}
				if member.find("visibility_modifier") == nil {
					d.Flags = refs.Private
				}
				r.define(member.get("name"), d)
				field := refs.Param{Mode: refs.KeywordRequired, Name: member.get("name").text()}
				if conditional {
					field.Mode = refs.KeywordOptional
				}
				literal.Params = append(literal.Params, field)
			case "enum_variant":
				r.typ(member.get("body"))
				r.define(member.get("name"), refs.Decl{Kind: refs.Value, Type: self})
			default:
				r.typ(member)
			}
			conditional = false
		}
		// A literal must give every field, as a call gives every keyword argument.
		if n.is("struct_item") && len(literal.Params) > 0 && r.bodies == 0 && attributes.flags&refs.Annotated == 0 {
			r.declare(refs.Constructor, name.at(), refs.Decl{Kind: refs.Func, Params: r.Intern(literal.String())})
		}
	})
}

func (r *rustReader) trait(n *node) {
	outer := r.inTrait
	r.inTrait = true
	r.inside(n.get("name").text(), func() {
		r.bind("Self", r.value(r.Named(refs.OpScope, 0, r.owner)))
		for _, bound := range n.get("bounds").all() {
			if !bound.is("lifetime") {
				r.define(nil, refs.Decl{Kind: refs.Base, Type: r.use(refs.Inherit, r.path(bound), bound.at())})
			}
		}
		r.items(n.get("body"))
	})
	r.inTrait = outer
}

func (r *rustReader) implBlock(n *node, attributes rustAttributes) {
	target, trait := n.get("type"), n.get("trait")
	self := r.typ(target)
	outer, owner := *r, r.owner
	// The items belong to the type, wherever that is declared.
	r.impl, r.inTrait, r.inherited = cmp.Or(self, r.external()), trait != nil, attributes.flags&refs.Conditional
	r.owner = cmp.Or(r.Text(r.Exprs[self].Name), "<foreign>")
	if target.is("generic_type") {
		r.inherited |= refs.Conditional
	}
	r.bind("Self", self)
	if trait != nil {
		r.define(nil, refs.Decl{Kind: refs.Contract, Type: r.use(refs.Implement, r.path(trait), trait.at())})
		r.inherited |= refs.Overrides
	}
	r.items(n.get("body"))
	r.impl, r.inTrait, r.inherited, r.owner = outer.impl, outer.inTrait, outer.inherited, owner
}

func (r *rustReader) function(n *node) refs.Decl {
	d := refs.Decl{Kind: refs.Func, Type: r.typ(n.get("return_type"))}
	var signature refs.Signature
	if result := n.get("return_type"); result != nil {
		signature.Results = []string{result.text()}
	}
	for _, param := range n.get("parameters").all() {
		switch {
		case param.is("attribute_item", "variadic_parameter"):
			d.Flags |= refs.AnyArgs
			continue
		case param.is("self_parameter") || param.get("pattern").is("self"):
			d.Flags |= refs.Receiver
			self, _ := r.local("Self")
			r.bind("self", r.value(self.expr))
		default:
			r.pattern(param.get("pattern"), r.value(r.typ(param.get("type"))))
		}
		signature.Params = append(signature.Params, refs.Param{Mode: refs.Required, Type: param.get("type").text()})
	}
	d.Params = r.Intern(signature.String())
	if n.get("body") == nil {
		d.Flags |= refs.Abstract
	}
	d.Branches = r.body(func() { r.guard(false, func() { r.expr(n.get("body")) }) })
	return d
}
