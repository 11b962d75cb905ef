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

// useTree reads a part of a use declaration, whose path so far is prefix.
func (r *rustReader) useTree(n *node, prefix refs.ExprID) {
	imported := func(name string, e refs.ExprID) {
		if r.use(refs.Import, e, n.at()); r.bodies > 0 {
			r.bind(name, e)
		} else if name != "_" {
			r.declare(name, 0, refs.Decl{Kind: refs.Alias, Type: e, Flags: refs.Imported})
		}
	}
	switch {
	case n == nil:
	case n.is("scoped_use_list"):
		r.useTree(n.get("list"), r.usePath(n.get("path"), prefix))
	case n.is("use_list"):
		for _, item := range n.all() {
			r.useTree(item, prefix)
		}
	case n.is("use_wildcard"):
		source := r.use(refs.Import, r.usePath(n.first(), prefix), n.at())
		if r.bodies > 0 {
			r.guarded = true // until the function ends, any name may come from there
		} else {
			r.declare("", 0, refs.Decl{Kind: refs.Wildcard, Type: source, Flags: refs.Imported})
		}
	case n.is("use_as_clause"):
		imported(n.get("alias").text(), r.usePath(n.get("path"), prefix))
	case n.is("self"):
		imported(r.Text(r.Exprs[prefix].Name), prefix)
	case n.is("identifier") && prefix == 0: // a crate, which is in scope anyway
	default:
		imported(lastName(n.text()), r.usePath(n, prefix))
	}
}

func (r *rustReader) usePath(n *node, prefix refs.ExprID) refs.ExprID {
	switch {
	case n == nil || n.is("self") && prefix != 0:
		return prefix
	case n.is("scoped_identifier"):
		return r.usePath(n.get("name"), r.usePath(n.get("path"), prefix))
	case prefix == 0:
		return r.segment(n)
	}
	return r.step(prefix, n.text())
}

// segment returns the first part of a path.
func (r *rustReader) segment(n *node) refs.ExprID {
	switch name := n.text(); name {
	case "crate", "$crate":
		return r.module("crate")
	case "self":
		return cmp.Or(r.scope(), r.module("self"))
	case "super":
		return r.step(cmp.Or(r.scope(), r.module("self")), name)
	default:
		// A local variable does not hide a module of its name.
		if l, ok := r.local(name); ok && (capitalised(name) || r.Exprs[l.expr].Name != 0) {
			return l.expr
		}
		return r.Named(refs.OpName, r.scope(), name)
	}
}

// step extends a path.
func (r *rustReader) step(of refs.ExprID, name string) refs.ExprID {
	if name != "super" || r.Exprs[of].Op != refs.OpScope {
		return r.member(of, name)
	}
	inner := r.Text(r.Exprs[of].Name)
	if at := strings.LastIndexByte(inner, '.'); at >= 0 {
		return r.Named(refs.OpScope, 0, inner[:at])
	}
	return r.module("self")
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

var (
	rustPointers   = setOf("Box Rc Arc Cow Pin Ref RefMut MutexGuard")
	rustContainers = setOf("Vec VecDeque Option HashSet BTreeSet Mutex RwLock RefCell OnceCell")
)

// typ reads a type, and returns the one whose members a value of it has.
func (r *rustReader) typ(n *node) refs.ExprID {
	if n == nil {
		return 0
	}
	switch n.kind {
	case "type_identifier", "scoped_type_identifier":
		return r.use(refs.TypeUse, r.path(n), n.at())
	case "primitive_type":
		return r.external()
	case "reference_type":
		return r.typ(n.get("type"))
	case "dynamic_type", "abstract_type":
		return r.typ(n.get("trait"))
	case "array_type":
		r.expr(n.get("length"))
		return r.list(r.typ(n.get("element")))
	case "type_binding":
		r.typ(n.get("type"))
		return 0
	case "generic_type":
		var arguments []refs.ExprID
		for _, argument := range n.get("type_arguments").all() {
			if !argument.is("lifetime") {
				arguments = append(arguments, r.typ(argument))
			}
		}
		generic := r.typ(n.get("type"))
		switch name := lastName(n.get("type").text()); {
		case len(arguments) == 0:
		case rustPointers[name]:
			return arguments[0]
		case rustContainers[name] || strings.HasSuffix(name, "Result"):
			return r.list(arguments[0])
		case name == "HashMap" || name == "BTreeMap":
			return r.list(arguments[min(1, len(arguments)-1)])
		}
		return generic
	}
	var first refs.ExprID
	for _, child := range n.all() {
		first = cmp.Or(first, r.typ(child))
	}
	if n.is("trait_bounds", "bounded_type") {
		return first
	}
	return 0
}

// path returns a name, a path or a field, and leaves recording its use to the caller.
func (r *rustReader) path(n *node) refs.ExprID {
	switch {
	case n.is("identifier", "type_identifier", "self"):
		return r.name(n.text())
	case n.is("generic_function", "generic_type", "generic_type_with_turbofish"):
		r.typ(n.get("type_arguments"))
		return r.path(n.first())
	case n.is("field_expression"):
		return r.member(r.value(r.expr(n.get("value"))), n.get("field").text())
	case !n.is("scoped_identifier", "scoped_type_identifier"):
		return r.expr(n)
	}
	var of refs.ExprID
	switch qualifier := n.get("path"); {
	case qualifier == nil:
		return r.segment(n.get("name"))
	case qualifier.is("bracketed_type"):
		r.typ(qualifier)
	case len(qualifier.all()) == 0:
		of = r.use(refs.Mention, r.segment(qualifier), n.at())
	default:
		of = r.use(refs.Mention, r.path(qualifier), n.at())
	}
	return r.step(of, n.get("name").text())
}
