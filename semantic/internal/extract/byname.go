package extract

import (
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

var (
	symbolKinds = map[string]refs.DeclKind{
		"function": refs.Func, "macro": refs.Func, "const": refs.Value,
		"class": refs.Type, "struct": refs.Type, "enum": refs.Type, "type": refs.Type, "module": refs.Type,
		"interface": refs.Interface, "trait": refs.Interface,
	}
	callKinds = setOf("call call_expression invocation_expression function_call_expression member_call_expression " +
		"nullsafe_member_call_expression scoped_call_expression object_creation_expression new_expression instance_expression command")
	nameKinds     = setOf("identifier simple_identifier field_identifier type_identifier constant name word")
	typeKinds     = setOf("type_identifier constant")
	baseKinds     = setOf("superclass base_clause base_list base_class_clause class_interface_clause delegation_specifier inheritance_specifier extends_clause")
	argumentKinds = setOf("arguments argument_list call_suffix type_arguments type_argument_list template_argument_list block do_block")
)

// byName reads a language that has no reader of its own. Declarations come from
// the outline, and uses are the names of what is called, constructed or extended.
func (c *collector) byName(root *node) {
	for i, s := range c.symbols {
		if kind, ok := symbolKinds[s.Kind]; ok && s.Name != "" {
			d := refs.Decl{Name: c.Intern(s.Name), Symbol: int32(i), Kind: kind, Flags: refs.AnyArgs}
			if s.Parent >= 0 {
				d.Owner = c.Intern(c.symbols[s.Parent].Name)
			}
			c.Decls = append(c.Decls, d)
		}
	}
	use := func(kind refs.UseKind, name *node) {
		c.record(refs.Use{Kind: kind, Expr: c.Named(refs.OpName, 0, name.text()), Flags: refs.Spread}, name.at())
	}
	root.walk(func(n *node) bool {
		switch {
		case callKinds[n.kind]:
			if name := calleeName(n); name != nil && !strings.ContainsAny(name.text(), " \n") {
				use(refs.Call, name)
			}
		case baseKinds[n.kind]:
			for _, base := range n.all() {
				if name := finalName(base); name != nil {
					use(refs.Inherit, name)
				}
			}
		case typeKinds[n.kind] || n.field == "type" && nameKinds[n.kind] || n.kind == "named_type":
			if name := finalName(n); name != nil && n.field != "name" {
				use(refs.TypeUse, name)
			}
		}
		return true
	})
}

func calleeName(call *node) *node {
	for _, field := range []string{"method", "name", "function", "type"} {
		if callee := call.get(field); callee != nil {
			return finalName(callee)
		}
	}
	return finalName(call.first())
}

// finalName returns the last name of a path such as a.b::c<T>.
func finalName(n *node) *node {
	for n != nil && !nameKinds[n.kind] {
		var last *node
		for _, child := range n.all() {
			if !argumentKinds[child.kind] && child.kind != "value_arguments" {
				last = child
			}
		}
		n = last
	}
	return n
}
