package extract

import (
	"cmp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// pythonPlainDecorators leave a function's parameters as they are, and register it nowhere.
var pythonPlainDecorators = setOf("staticmethod classmethod abstractmethod override overload final cache lru_cache " +
	"contextmanager asynccontextmanager property cached_property")

// definition reads a function or a class, with the node that holds its decorators.
func (p *pythonReader) definition(n, decorated *node) {
	decorators := map[string]bool{}
	for _, decorator := range decorated.all() {
		if decorator.is("decorator") {
			p.expr(decorator.first())
			decorators[lastName(cmp.Or(decorator.first().get("function"), decorator.first()).text())] = true
		}
	}
	mark := p.openScope()
	n.get("type_parameters").walk(func(param *node) bool {
		if param.is("identifier") {
			p.bind(param.text(), 0)
		}
		return true
	})
	var d refs.Decl
	if n.is("class_definition") {
		d = p.class(n, decorators)
	} else {
		d = p.function(n, decorators)
	}
	p.closeScope(mark)
	for name := range decorators {
		if !pythonPlainDecorators[name] {
			d.Flags |= refs.AnyArgs | refs.Annotated
		}
	}
	if name := n.get("name"); name != nil {
		p.defineAs(pythonName(name.text()), name.at(), d)
	}
}

func (p *pythonReader) class(n *node, decorators map[string]bool) refs.Decl {
	var bases []refs.ExprID
	for _, base := range n.get("superclasses").all() {
		if base.is("subscript") {
			p.annotation(base)
			base = base.first()
		}
		if !base.is("keyword_argument") {
			bases = append(bases, p.use(refs.Inherit, p.path(base), base.at()))
		} else if p.expr(base); !strings.HasSuffix(base.text(), "ABCMeta") {
			bases = append(bases, 0) // a metaclass may add anything
		}
	}
	for name := range decorators {
		if name != "dataclass" && name != "final" { // and so may a decorator
			bases = append(bases, 0)
			break
		}
	}
	if p.bodies > 0 { // a class inside a function: its members are locals
		p.hoist(n.get("body"), p.openScope())
		p.expr(n.get("body"))
		return refs.Decl{Kind: refs.Type}
	}
	lexical, self := p.lexical, p.self
	p.inside(n.get("name").text(), func() {
		p.lexical, p.self = p.owner, p.value(p.Named(refs.OpScope, 0, p.owner))
		for _, base := range bases {
			p.declare("", 0, refs.Decl{Kind: refs.Base, Type: base})
		}
		written := false
		for _, member := range n.get("body").all() {
			name := cmp.Or(member.get("definition"), member).get("name").text()
			written = written || name == "__init__"
			if name == "__getattr__" || name == "__getattribute__" || strings.Contains(member.text(), "self.__dict__") {
				p.declare("", 0, refs.Decl{Kind: refs.Base})
			}
		}
		p.expr(n.get("body"))
		if len(decorators) > 0 && !written {
			generated := refs.Decl{Kind: refs.Func, Flags: refs.AnyArgs}
			if decorators["dataclass"] && len(bases) == 0 && !strings.Contains(n.text(), "KW_ONLY") {
				generated = refs.Decl{Kind: refs.Func, Params: p.dataclassFields(n.get("body"))}
			}
			p.declare(refs.Constructor, n.get("name").at(), generated)
		}
	})
	p.lexical, p.self = lexical, self
	return refs.Decl{Kind: refs.Type}
}

func (p *pythonReader) dataclassFields(body *node) refs.NameID {
	var s refs.Signature
	for _, statement := range body.all() {
		field := statement.find("assignment")
		if field.get("type") == nil || strings.Contains(field.get("type").text(), "ClassVar") {
			continue
		}
		param := refs.Param{Mode: refs.Required, Name: field.get("left").text()}
		if field.get("right") != nil {
			param.Mode = refs.Optional
		}
		s.Params = append(s.Params, param)
	}
	return p.Intern(s.String())
}

func (p *pythonReader) function(n *node, decorators map[string]bool) refs.Decl {
	d := refs.Decl{Kind: refs.Func}
	name := n.get("name").text()
	var first refs.ExprID
	if p.bodies == 0 && p.owner != "" && !decorators["staticmethod"] {
		first, d.Flags = p.self, refs.Receiver
		if decorators["classmethod"] || name == "__new__" || name == "__class_getitem__" || name == "__init_subclass__" {
			first, d.Flags = p.Exprs[p.self].Of, refs.Bound
		}
	}
	if decorators["abstractmethod"] {
		d.Flags |= refs.Abstract
	}
	result := p.annotation(n.get("return_type"))
	scope := p.openScope()
	d.Params = p.parameters(n.get("parameters"), first, p.bodies == 0 && (strings.HasPrefix(name, "test") || decorators["fixture"]))

	outer := *p
	lexical := p.lexical
	p.lexical, p.globals, p.returned = "", map[string]bool{}, 0
	d.Branches = p.body(func() {
		p.hoist(n.get("body"), scope)
		p.expr(n.get("body"))
	})
	d.Type = cmp.Or(result, p.returned)
	p.lexical, p.globals, p.returned = lexical, outer.globals, outer.returned

	if decorators["property"] || decorators["cached_property"] || decorators["setter"] || decorators["deleter"] {
		return refs.Decl{Kind: refs.Value, Type: d.Type, Branches: d.Branches}
	}
	return d
}

// parameters binds a function's parameters, the first to self if that is known.
func (p *pythonReader) parameters(list *node, self refs.ExprID, fixtures bool) refs.NameID {
	var s refs.Signature
	var types []refs.ExprID
	keywordOnly := false
	for _, param := range list.all() {
		name := cmp.Or(param.get("name"), param.first(), param)
		splat := cmp.Or(param.find("list_splat_pattern", "dictionary_splat_pattern"), param)
		t := p.value(p.annotation(param.get("type")))
		p.expr(param.get("value"))
		mode := refs.Required
		switch hasDefault := param.get("value") != nil; {
		case param.is("positional_separator", "keyword_separator"):
			keywordOnly = keywordOnly || param.is("keyword_separator")
			continue
		case splat.is("list_splat_pattern"):
			mode, name, t, keywordOnly = refs.Variadic, splat.first(), p.value(p.list(t)), true
		case splat.is("dictionary_splat_pattern"):
			mode, name, t = refs.KeywordVariadic, splat.first(), p.external()
		case keywordOnly && hasDefault:
			mode = refs.KeywordOptional
		case keywordOnly:
			mode = refs.KeywordRequired
		case hasDefault:
			mode = refs.Optional
		case len(types) == 0 && self != 0:
			t = self
		case fixtures: // pytest passes the result of the fixture with the parameter's name
			fixture := p.Named(refs.OpName, p.Named(refs.OpScope, 0, refs.FixtureScope), name.text())
			t = cmp.Or(t, p.call(refs.Use{Expr: fixture, Flags: refs.Guarded | refs.Spread}, 0, param.at()))
		}
		s.Params, types = append(s.Params, refs.Param{Mode: mode, Name: name.text()}), append(types, t)
	}
	for i, param := range s.Params {
		p.bind(param.Name, types[i])
	}
	return p.Intern(s.String())
}

// hoist binds every name that a body assigns, unless the scope has it as a
// parameter: such a name is local from the first line on.
func (p *pythonReader) hoist(body *node, scope int) {
	var names []string
	shared := map[string]bool{}
	add := func(name string) { names = append(names, name) }
	body.walk(func(n *node) bool {
		switch n.kind {
		case "function_definition", "class_definition":
			add(n.get("name").text())
			return false
		case "lambda":
			return false
		case "global_statement", "nonlocal_statement":
			for _, name := range n.all() {
				shared[name.text()] = true
				p.globals[name.text()] = n.is("global_statement")
			}
		case "assignment", "augmented_assignment", "for_statement":
			pythonTargets(n.get("left"), add)
		case "named_expression":
			add(n.get("name").text())
		case "as_pattern_target":
			pythonTargets(n, add)
		}
		return true
	})
	for _, name := range names {
		if l, bound := p.local(name); !shared[name] && (!bound || l.position < scope) {
			p.bind(name, 0)
		}
	}
}

// pythonTargets visits the names that an assignment to n binds.
func pythonTargets(n *node, visit func(string)) {
	if n.is("identifier") {
		visit(n.text())
	} else if !n.is("attribute", "subscript") {
		for _, part := range n.all() {
			pythonTargets(part, visit)
		}
	}
}
