package extract

import (
	"cmp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

type javaReader struct {
	*collector
	this, super refs.ExprID // the enclosing class and its superclass
	lombok      bool        // annotations write members
}

func (j *javaReader) children(n *node) {
	for _, child := range n.all() {
		j.expr(child)
	}
}

// declaration reads n if it is one.
func (j *javaReader) declaration(n *node) bool {
	switch n.kind {
	case "package_declaration":
		j.Package = j.Intern(n.last().text())
	case "import_declaration":
		j.importDeclaration(n)
	case "module_declaration":
	case "class_declaration", "interface_declaration", "enum_declaration", "record_declaration", "annotation_type_declaration":
		j.class(n)
	case "method_declaration", "constructor_declaration", "compact_constructor_declaration", "annotation_type_element_declaration":
		j.method(n)
	case "field_declaration", "constant_declaration", "local_variable_declaration":
		j.variables(n)
	case "enum_constant":
		j.modifiers(n)
		j.body(func() {
			j.children(n.get("arguments"))
			j.localClass(n.get("body"))
		})
		j.define(n.get("name"), refs.Decl{Kind: refs.Value, Type: j.this})
	default:
		return false
	}
	return true
}

func (j *javaReader) define(name *node, d refs.Decl) {
	if j.bodies == 0 {
		j.declare(name.text(), name.at(), d)
	} else if d.Kind == refs.Value {
		j.bind(name.text(), j.value(d.Type))
	}
}

// qualified returns a dotted name that starts with a package, and notes that the file needs it.
func (j *javaReader) qualified(dotted string, offset int, kind refs.UseKind) refs.ExprID {
	words := strings.Split(strings.Join(strings.Fields(dotted), ""), ".")
	class := 0 // by custom, the first word with a capital
	for class < len(words) && !capitalised(words[class]) {
		class++
	}
	pkg := strings.Join(words[:class], ".")
	e := j.module(pkg)
	j.require(pkg, strings.Join(words[class:min(class+1, len(words))], ""), offset, false)
	for _, word := range words[class:] {
		e = j.use(kind, j.member(e, word), offset)
	}
	return e
}

func (j *javaReader) importDeclaration(n *node) {
	dotted := n.first().text()
	j.lombok = j.lombok || strings.HasPrefix(dotted, "lombok")
	// These frameworks find classes by scanning, or by name.
	j.Dynamic = j.Dynamic || strings.HasSuffix(dotted, ".ServiceLoader") || strings.HasPrefix(dotted, "org.springframework.boot") ||
		strings.HasPrefix(dotted, "org.springframework.test") || strings.HasPrefix(dotted, "io.quarkus.test")
	d := refs.Decl{Kind: refs.Alias, Type: j.qualified(dotted, n.at(), refs.Import), Flags: refs.Imported}
	if n.find("asterisk") != nil {
		d.Kind = refs.Wildcard
		j.declare("", 0, d)
	} else {
		j.declare(lastName(dotted), 0, d)
	}
}

func (j *javaReader) modifiers(n *node) (flags refs.DeclFlags) {
	modifiers := n.find("modifiers")
	if modifiers.has("abstract") {
		flags |= refs.Abstract
	}
	if modifiers.has("private") {
		flags |= refs.Private
	}
	for _, annotation := range modifiers.all() {
		j.expr(annotation)
		switch name := lastName(annotation.get("name").text()); {
		case name == "Override":
			flags |= refs.Overrides
		case strings.HasSuffix(name, "Test") || name == "TestFactory" || name == "Theory":
			flags |= refs.TestMarked
		case name != "Deprecated" && name != "SuppressWarnings":
			flags |= refs.Annotated
		}
	}
	return flags
}

func (j *javaReader) typeParameters(n *node) {
	for _, param := range n.get("type_parameters").all() {
		j.bind(param.find("type_identifier").text(), 0)
	}
	for _, param := range n.get("type_parameters").all() {
		j.bind(param.find("type_identifier").text(), j.value(j.typ(param.find("type_bound").first())))
	}
}

func (j *javaReader) class(n *node) {
	name := n.get("name")
	if j.bodies > 0 {
		j.bind(name.text(), 0)
	}
	defer j.closeScope(j.openScope())
	j.typeParameters(n)
	d := refs.Decl{Kind: refs.Type, Flags: j.modifiers(n)}
	if n.is("interface_declaration", "annotation_type_declaration") {
		d.Kind = refs.Interface
	} else if n.is("enum_declaration") { // each constant may implement the methods itself
		d.Flags |= refs.Abstract
	}
	var bases []refs.Decl
	var super refs.ExprID
	if extended := n.get("superclass"); extended != nil {
		super = j.base(extended.first(), refs.Inherit)
		bases = append(bases, refs.Decl{Kind: refs.Base, Type: super})
	}
	for _, base := range n.get("interfaces").first().all() {
		bases = append(bases, refs.Decl{Kind: refs.Contract, Type: j.base(base, refs.Implement)})
	}
	for _, base := range n.find("extends_interfaces").first().all() {
		bases = append(bases, refs.Decl{Kind: refs.Base, Type: j.base(base, refs.Inherit)})
	}
	if j.bodies > 0 {
		j.parameters(n)
		j.localClass(n.get("body"))
		return
	}
	j.define(name, d)
	outer, lexical := *j, j.lexical
	j.inside(name.text(), func() {
		j.lexical, j.this, j.super = j.owner, j.Named(refs.OpScope, 0, j.owner), super
		if j.lombok {
			bases = append(bases, refs.Decl{Kind: refs.Base})
		}
		for _, base := range bases {
			j.declare("", 0, base)
		}
		j.impliedMembers(n)
		j.children(n.get("body"))
	})
	j.lexical, j.this, j.super = lexical, outer.this, outer.super
}

// impliedMembers declares what the compiler writes: a default constructor, or a record's.
func (j *javaReader) impliedMembers(n *node) {
	constructor := refs.Decl{Kind: refs.Func}
	switch {
	case j.lombok:
		constructor.Flags = refs.AnyArgs
	case n.is("record_declaration"):
		mark := j.openScope()
		constructor.Params = j.Intern(refs.Signature{Params: j.parameters(n)}.String())
		for _, component := range n.get("parameters").all() {
			name := component.get("name")
			t, _ := j.local(name.text())
			j.field(name.text(), t.expr)
			j.define(name, refs.Decl{Kind: refs.Func, Type: t.expr})
		}
		j.closeScope(mark)
	case !n.is("class_declaration") || n.get("body").find("constructor_declaration") != nil:
		return
	}
	j.declare(refs.Constructor, n.get("name").at(), constructor)
}

// localClass reads an anonymous or local class. Its members are locals, and what it inherits is not known.
func (j *javaReader) localClass(body *node) {
	defer j.closeScope(j.openScope())
	for _, member := range body.all() {
		if member.is("method_declaration") {
			j.bind(member.get("name").text()+"()", 0)
		}
	}
	outer := *j
	j.this, j.super = 0, 0
	j.guard(true, func() { j.children(body) })
	j.this, j.super = outer.this, outer.super
}

func (j *javaReader) method(n *node) {
	mark := j.openScope()
	j.typeParameters(n)
	d := refs.Decl{Kind: refs.Func, Flags: j.modifiers(n), Type: j.typ(n.get("type"))}
	signature := refs.Signature{Params: j.parameters(n)}
	if result := n.get("type"); result != nil && !result.is("void_type") {
		signature.Results = []string{result.text()}
	}
	d.Params = j.Intern(signature.String())
	j.children(n.find("throws"))
	d.Branches = j.body(func() { j.expr(n.get("body")) })
	j.closeScope(mark)

	name := n.get("name")
	if n.get("body") == nil && !n.find("modifiers").has("native") {
		d.Flags |= refs.Abstract
	}
	if strings.HasPrefix(name.text(), "test") && len(signature.Params) == 0 && j.super != 0 && n.get("type").is("void_type") {
		d.Flags |= refs.TestMarked // JUnit 3
	}
	if n.is("constructor_declaration") && j.bodies == 0 {
		j.declare(refs.Constructor, name.at(), d)
	} else if !n.is("compact_constructor_declaration") {
		j.define(name, d)
	}
}

func (j *javaReader) parameters(n *node) []refs.Param {
	var params []refs.Param
	for _, param := range n.get("parameters").all() {
		j.modifiers(param)
		switch param.kind {
		case "identifier":
			j.bind(param.text(), 0)
		case "formal_parameter":
			j.bind(param.get("name").text(), j.value(j.typ(param.get("type"))))
			params = append(params, refs.Param{Mode: refs.Required, Type: param.get("type").text() + param.get("dimensions").text()})
		case "spread_parameter":
			element := param.all()[max(0, len(param.all())-2)]
			j.bind(param.last().get("name").text(), j.value(j.list(j.typ(element))))
			params = append(params, refs.Param{Mode: refs.Variadic, Type: element.text()})
		}
	}
	return params
}

func (j *javaReader) variables(n *node) {
	d := refs.Decl{Kind: refs.Value, Flags: j.modifiers(n)}
	declared := j.typ(n.get("type"))
	for _, declarator := range n.all() {
		if declarator.field == "declarator" {
			j.body(func() { d.Type = cmp.Or(declared, j.expr(declarator.get("value"))) })
			if declarator.get("dimensions") != nil {
				d.Type = j.list(d.Type)
			}
			j.define(declarator.get("name"), d)
		}
	}
}

// base reads a type that is extended, implemented or constructed, and returns its class.
func (j *javaReader) base(n *node, kind refs.UseKind) refs.ExprID {
	if n.is("generic_type") {
		j.children(n.last())
		n = n.first()
	}
	if kind == refs.Call {
		return j.path(n)
	}
	return j.use(kind, j.path(n), n.at())
}

var javaContainers = setOf("List ArrayList LinkedList Set HashSet Collection Iterable Iterator Queue Deque Optional Stream " +
	"Map HashMap TreeMap LinkedHashMap ConcurrentHashMap Supplier AtomicReference ThreadLocal")

// typ reads a type, and returns the one whose members a value of it has.
func (j *javaReader) typ(n *node) refs.ExprID {
	switch {
	case n == nil || n.text() == "var":
	case n.is("type_identifier", "scoped_type_identifier"):
		return j.use(refs.TypeUse, j.path(n), n.at())
	case n.is("array_type"):
		return j.list(j.typ(n.get("element")))
	case n.is("wildcard", "annotated_type"):
		return j.typ(n.last())
	case n.is("generic_type"):
		var last refs.ExprID
		for _, argument := range n.last().all() {
			last = j.typ(argument)
		}
		if generic := j.typ(n.first()); !javaContainers[n.first().text()] {
			return generic
		}
		return j.list(last)
	case n.is("integral_type", "floating_point_type", "boolean_type"):
		return j.external()
	}
	return 0
}
