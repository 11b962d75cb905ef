package extract

import (
	"cmp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

type pythonReader struct {
	*collector
	self     refs.ExprID     // the instance whose method is being read
	globals  map[string]bool // declared global in the function being read
	returned refs.ExprID
	lazy     bool // under `if TYPE_CHECKING:`
}

func (p *pythonReader) children(n *node) {
	for _, child := range n.all() {
		p.expr(child)
	}
}

// expr reads a statement or an expression, and returns what it stands for.
func (p *pythonReader) expr(n *node) refs.ExprID {
	if n == nil {
		return 0
	}
	switch n.kind {
	case "identifier":
		return p.use(refs.Mention, p.path(n), n.at())
	case "attribute":
		return p.use(refs.Mention, p.path(n), n.get("attribute").at())
	case "call":
		return p.callExpr(n, 0)
	case "await", "parenthesized_expression":
		return p.expr(n.first())
	case "subscript":
		of := p.expr(n.first())
		for _, index := range n.all()[1:] {
			p.expr(index)
		}
		if n.find("slice") != nil {
			return p.value(of)
		}
		return p.element(of)
	case "conditional_expression", "boolean_operator":
		var v refs.ExprID
		for i, part := range n.all() {
			if operand := p.value(p.expr(part)); i != 1 || n.is("boolean_operator") {
				v = p.either(v, operand)
			}
		}
		return p.value(v)
	case "with_item":
		if item := n.first(); item.is("as_pattern") {
			p.assign(item.get("alias"), p.entered(p.value(p.expr(item.first()))))
			return 0
		}
	case "keyword_argument":
		return p.expr(n.get("value"))
	case "string", "integer", "float", "true", "false", "dictionary", "set", "tuple":
		p.children(n)
		return p.external()
	case "list":
		var first refs.ExprID
		for _, item := range n.all() {
			first = cmp.Or(first, p.value(p.expr(item)))
		}
		return p.value(p.list(first))
	case "lambda":
		defer p.closeScope(p.openScope())
		p.parameters(n.get("parameters"), 0, false)
		p.body(func() { p.expr(n.get("body")) })
		return 0
	case "list_comprehension", "set_comprehension", "dictionary_comprehension", "generator_expression":
		return p.comprehension(n)
	case "named_expression":
		v := p.expr(n.get("value"))
		p.assign(n.get("name"), v)
		return p.value(v)
	case "assignment":
		v := p.expr(n.get("right"))
		if annotation := n.get("type"); annotation != nil {
			v = p.annotation(annotation)
		}
		p.assign(n.get("left"), v)
		return p.value(v)
	case "as_pattern":
		p.assign(n.get("alias"), p.expr(n.first()))
		return 0
	case "type":
		return p.annotation(n)
	}
	p.statement(n)
	return 0
}

func (p *pythonReader) statement(n *node) {
	switch n.kind {
	case "import_statement", "import_from_statement":
		p.imports(n)
	case "future_import_statement", "global_statement", "nonlocal_statement":
	case "function_definition", "class_definition":
		p.definition(n, nil)
	case "decorated_definition":
		p.definition(n.get("definition"), n)
	case "type_alias_statement":
		name := n.first().first()
		p.define(cmp.Or(name.find("identifier"), name), refs.Decl{Kind: refs.Alias})
		p.guard(true, func() { p.expr(n.last()) })
	case "expression_statement":
		if len(n.all()) == 1 && n.first().is("call") {
			p.callExpr(n.first(), refs.Discarded)
		} else {
			p.children(n)
		}
	case "return_statement":
		p.returned = p.either(p.returned, p.value(p.expr(n.first())))
	case "for_statement":
		p.branches++
		p.assign(n.get("left"), p.element(p.value(p.expr(n.get("right")))))
		p.expr(n.get("body"))
		p.expr(n.get("alternative"))
	case "try_statement":
		p.try(n)
	case "if_statement":
		p.branches++
		condition, lazy := n.get("condition").text(), p.lazy
		p.lazy = lazy || strings.Contains(condition, "TYPE_CHECKING") || strings.Contains(condition, "__main__")
		p.guard(strings.Contains(condition, "hasattr("), func() { p.children(n) })
		p.lazy = lazy
	case "elif_clause", "while_statement", "except_clause", "match_statement":
		p.branches++
		p.children(n)
	case "case_pattern":
		p.pattern(n, false)
	default:
		p.children(n)
	}
}

func (p *pythonReader) try(n *node) {
	expected := false
	for _, clause := range n.all() {
		if caught := clause.first(); clause.is("except_clause") {
			for _, name := range []string{"ImportError", "ModuleNotFoundError", "AttributeError", "NameError"} {
				expected = expected || !caught.is("block") && strings.Contains(caught.text(), name)
			}
		}
	}
	p.guard(expected, func() { p.children(n) })
}

// pattern reads a pattern of a match statement.
func (p *pythonReader) pattern(n *node, isClass bool) {
	switch {
	case n.is("dotted_name") && (isClass || len(n.all()) > 1):
		e := p.use(refs.Mention, p.name(n.first().text()), n.at())
		for _, part := range n.all()[1:] {
			e = p.use(refs.Mention, p.member(e, part.text()), part.at())
		}
	case n.is("identifier"):
		p.assign(n, 0)
	default:
		for i, child := range n.all() {
			if i > 0 || !n.is("keyword_pattern") {
				p.pattern(child, n.is("class_pattern"))
			}
		}
	}
}

func (p *pythonReader) comprehension(n *node) refs.ExprID {
	mark := p.openScope()
	for _, clause := range n.all() {
		if clause.is("for_in_clause") {
			element := p.element(p.value(p.expr(clause.get("right"))))
			if left := clause.get("left"); left.is("identifier") {
				p.bind(left.text(), element)
			} else {
				pythonTargets(left, func(name string) { p.bind(name, 0) })
			}
		} else if clause.field != "body" {
			p.expr(clause)
		}
	}
	item := p.value(p.expr(n.get("body")))
	p.closeScope(mark)
	return p.value(p.list(item))
}

// path returns a name or an attribute, and leaves recording its use to the caller.
func (p *pythonReader) path(n *node) refs.ExprID {
	switch {
	case n.is("identifier"):
		return p.name(n.text())
	case n.is("attribute"):
		return p.member(p.expr(n.get("object")), pythonName(n.get("attribute").text()))
	}
	return p.expr(n)
}

func pythonName(name string) string {
	if name == "__init__" {
		return refs.Constructor
	}
	return name
}

func (p *pythonReader) callExpr(n *node, flags refs.UseFlags) refs.ExprID {
	function, arguments := n.get("function"), n.get("arguments")
	switch name := function.text(); {
	case name == "super":
		return p.Apply(refs.OpSuper, p.self)
	case name == "globals" || name == "exec" || name == "locals" && p.bodies == 0:
		p.openModule()
	case name == "setattr" && p.self != 0:
		p.declare("", 0, refs.Decl{Kind: refs.Base})
	case name == "__import__" || strings.HasSuffix(name, "import_module") || strings.HasSuffix(name, "spec_from_file_location"):
		p.Dynamic = true
	}
	u := refs.Use{Expr: p.path(function), Flags: flags}
	if p.Exprs[u.Expr].Op == refs.OpScope { // cls may be any subclass
		u.Flags |= refs.Spread
	}
	list := arguments.all()
	if arguments.is("generator_expression") {
		list = []*node{arguments}
	}
	var keywords []string
	var last refs.ExprID
	for _, argument := range list {
		last = p.expr(argument)
		if argument.is("keyword_argument") {
			keywords = append(keywords, argument.get("name").text())
		} else if argument.is("list_splat", "dictionary_splat") {
			u.Flags |= refs.Spread
		}
	}
	if strings.Contains(function.text(), "patch") { // mock.patch("package.module.name")
		p.patched(arguments.first())
	}
	u.Keywords = p.Intern(strings.Join(keywords, ","))
	result := p.call(u, len(list)-len(keywords), cmp.Or(function.get("attribute"), function).at())
	switch name := function.text(); {
	case name == "isinstance" && len(list) == 2:
		p.narrow(list[0].text(), last)
	case lastName(name) == "cast" && len(list) == 2 && (name == "cast" || strings.HasPrefix(name, "t")):
		return p.value(p.annotation(list[0]))
	case pythonCopiers[name] && len(list) == 1:
		return p.value(last)
	}
	return result
}

// pythonCopiers give a container with the elements of another.
var pythonCopiers = setOf("list tuple set frozenset sorted reversed iter copy.copy copy.deepcopy")

// entered is what a with statement binds: the result of __enter__, which is mostly the value itself, or what a generator yields.
func (p *pythonReader) entered(v refs.ExprID) refs.ExprID {
	if v == 0 {
		return 0
	}
	return p.value(p.either(p.either(p.Apply(refs.OpCall, p.member(v, "__enter__")), p.element(v)), v))
}

// patched notes the module that a test names in a string.
func (p *pythonReader) patched(target *node) {
	if dotted := target.find("string_content").text(); target.is("string") && isDotted(dotted) && strings.Contains(dotted, ".") {
		at := strings.LastIndexByte(dotted, '.')
		p.require(dotted[:at], dotted[at+1:], target.at(), true)
	}
}

// openModule notes that the module may have names that its text does not declare.
func (p *pythonReader) openModule() {
	p.Decls = append(p.Decls, refs.Decl{Kind: refs.Wildcard, Symbol: -1})
}

func (p *pythonReader) assign(target *node, v refs.ExprID) {
	switch {
	case target == nil:
	case target.is("identifier"):
		p.define(target, refs.Decl{Kind: refs.Value, Type: v})
	case target.is("attribute"):
		if of := p.expr(target.get("object")); of != 0 && p.value(of) == p.self {
			p.field(target.get("attribute").text(), v)
		} else if class := target.get("object"); p.bodies == 0 && class.is("identifier") && capitalised(class.text()) {
			p.inside(class.text(), func() { p.field(target.get("attribute").text(), v) })
		}
	case target.is("subscript"):
		p.expr(target)
	case target.is("as_pattern_target", "parenthesized_expression") && len(target.all()) == 1:
		p.assign(target.first(), v)
	default:
		for _, part := range target.all() {
			p.assign(part, 0)
		}
	}
}

// define gives a name a meaning in the current function, class or module.
func (p *pythonReader) define(name *node, d refs.Decl) { p.defineAs(name.text(), name.at(), d) }

func (p *pythonReader) defineAs(name string, offset int, d refs.Decl) {
	switch {
	case p.globals[name]:
		d.Name, d.Symbol = p.Intern(name), -1
		p.Decls = append(p.Decls, d)
	case p.bodies == 0:
		p.declare(name, offset, d)
	case d.Kind == refs.Value:
		p.reassign(name, p.value(d.Type))
	case d.Kind == refs.Alias:
		p.reassign(name, d.Type)
	default:
		p.bind(name, 0)
	}
}

func (p *pythonReader) imports(n *node) {
	from := strings.Join(strings.Fields(n.get("module_name").text()), "")
	imported := func(name string, e refs.ExprID, at int) {
		p.defineAs(name, at, refs.Decl{Kind: refs.Alias, Type: e, Flags: refs.Imported})
	}
	for _, item := range n.all() {
		name := cmp.Or(item.get("name"), item).text()
		alias := item.get("alias").text()
		switch {
		case item.is("wildcard_import"):
			p.require(from, "", item.at(), p.lazy)
			p.declare("", 0, refs.Decl{Kind: refs.Wildcard, Type: p.use(refs.Import, p.module(from), item.at()), Flags: refs.Imported})
		case item.field != "name":
		case from != "":
			p.require(from, name, item.at(), p.lazy)
			imported(cmp.Or(alias, name), p.use(refs.Import, p.member(p.module(from), name), item.at()), item.at())
		default:
			p.require(name, "", item.at(), p.lazy)
			module := p.use(refs.Import, p.module(name), item.at())
			if alias == "" { // import a.b binds a
				alias, _, _ = strings.Cut(name, ".")
				module = p.module(alias)
			}
			imported(alias, module, item.at())
		}
	}
}
