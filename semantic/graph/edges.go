package graph

import (
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// EdgeKind says how one symbol refers to another.
type EdgeKind string

// The Agent Protocol's kinds of edge, and two more.
const (
	DirectCall      EdgeKind = "direct_call"
	MethodCall      EdgeKind = "method_call"
	Import          EdgeKind = "import"
	Implements      EdgeKind = "implements" // a type to its interface, or a method to the one it overrides
	Inherits        EdgeKind = "inherits"
	MacroInvocation EdgeKind = "macro_invocation"
	TypeUse         EdgeKind = "type_use"
	Reference       EdgeKind = "reference" // a variable, constant or field, or a function used as a value
)

// IsCall reports whether the edge runs the symbol that it leads to.
func (k EdgeKind) IsCall() bool { return k == DirectCall || k == MethodCall || k == MacroInvocation }

// Edge is a reference from one symbol to another.
type Edge struct {
	From, To Symbol
	Kind     EdgeKind
	// Certain is false if the target was matched by name, not by scope and type.
	Certain bool
	// Line is where From first refers to To in this way.
	Line int
}

// link is an Edge before its ids are worked out.
type link struct {
	from, to place
	kind     EdgeKind
	certain  bool
	line     int
}

// edgeList collects edges, each pair of symbols and kind once.
type edgeList struct {
	links    []link
	position map[link]int
}

func (list *edgeList) add(l link) {
	identity := link{from: l.from, to: l.to, kind: l.kind}
	if i, ok := list.position[identity]; ok {
		list.links[i].certain = list.links[i].certain || l.certain
		return
	}
	if list.position == nil {
		list.position = map[link]int{}
	}
	list.position[identity] = len(list.links)
	list.links = append(list.links, l)
}

func (list *edgeList) edges() []Edge {
	if len(list.links) == 0 {
		return nil
	}
	edges := make([]Edge, len(list.links))
	for i, l := range list.links {
		e := &edges[i]
		e.Kind, e.Certain, e.Line = l.kind, l.certain, l.line
		// An id is a hash, and the edges of a list share one end.
		if i > 0 && l.from == list.links[0].from {
			e.From = edges[0].From
		} else {
			e.From = l.from.symbol()
		}
		if i > 0 && l.to == list.links[0].to {
			e.To = edges[0].To
		} else {
			e.To = l.to.symbol()
		}
	}
	return edges
}

// Outgoing returns the edges from a symbol's own text, without those of its
// members, to symbols of the codebase.
func (g *Graph) Outgoing(s Symbol) []Edge {
	from, ok := g.placeOf(s)
	if !ok {
		return nil
	}
	r := g.resolver()
	defer r.release()
	var list edgeList
	for _, u := range from.file.UsesFrom(from.index) {
		for _, l := range r.links(from.file, u) {
			list.add(l)
		}
	}
	for _, d := range from.decls() {
		for _, l := range r.implemented(d) {
			list.add(l)
		}
	}
	return list.edges()
}

// resolve returns what a use refers to.
func (r *resolver) resolve(f *file, u refs.Use) value {
	v := r.eval(f, u.Expr, want(u.Kind == refs.Call))
	switch {
	case v.unnamed:
		return value{state: external}
	case u.Kind == refs.Call:
		return r.callable(f, v)
	}
	return v
}

// links returns the edges of one use.
func (r *resolver) links(f *file, u refs.Use) []link {
	v := r.resolve(f, u)
	named := v
	switch {
	case v.state == declared && u.Kind == refs.Call:
		v = r.callees(v, u)
	case v.state == unknown || v.state == external && v.uncertain || v.state != declared && u.Kind == refs.Macro:
		v = r.byName(f, u)
	}
	if v.state != declared {
		v.decls = nil
	}
	links := make([]link, 0, len(v.decls)+len(named.via))
	add := func(to decl, kind EdgeKind, uncertain bool) {
		l := link{place{f, int(u.From)}, to.place(), kind, !uncertain, int(u.Line)}
		if l.to.index >= 0 && (l.to != l.from || l.kind.IsCall()) {
			links = append(links, l)
		}
	}
	for _, d := range v.decls {
		add(d, edgeKind(f, u, d), v.uncertain)
	}
	for _, d := range named.via {
		add(d, edgeKind(f, u, d), named.uncertain)
	}
	return links
}

// callees narrows overloads to those that the arguments fit, and adds a class's constructor.
func (r *resolver) callees(v value, u refs.Use) value {
	called := r.constructors(v)
	if len(called.decls) > 1 && called.decls[0].file.family == java {
		fitting := slices.DeleteFunc(slices.Clone(called.decls), func(d decl) bool { return misfit(d, u, called.onValue) != "" })
		if len(fitting) > 0 {
			called.decls = fitting
		}
		v.uncertain = v.uncertain || len(called.decls) > 1 && !v.decls[0].isType()
	}
	if v.decls[0].isType() {
		v.decls = slices.Concat(v.decls, called.decls)
	} else {
		v.decls = called.decls
	}
	return v
}

// constructors returns the functions that calling v runs: v itself unless it is a type.
func (r *resolver) constructors(v value) value {
	t := v.decls[0]
	switch {
	case !t.isType():
		return v
	case t.file.family == golang:
		return value{}
	case t.file.family.dynamic():
		if inherited := r.typeMember(t, refs.Constructor, wantCallee, false); inherited.state == declared {
			inherited.onValue = true
			return inherited
		}
		return value{}
	}
	return r.choose(t.file.named(t.path(), refs.Constructor), wantCallee)
}

// maxNamesakes is how many declarations a name may have and still be matched by name alone.
const maxNamesakes = 3

// containerNames are called on standard types far more often than on the codebase's own.
var containerNames = setOf(`get set add put pop push append extend insert remove delete has keys values items entries map filter find
	forEach includes indexOf join split slice replace format copy update clear sort read write close then catch toString equals size
	contains len iter next clone into unwrap collect is_empty to_string as_str as_ref Error String Close Len Read Write`)

// webNames are the same in JavaScript, where they belong to requests, responses and strings.
var webNames = setOf("text json blob arrayBuffer formData abort match test exec trim")

// byName matches a use whose receiver is unknown with the declarations of that name.
func (r *resolver) byName(f *file, u refs.Use) value {
	e := f.Exprs[u.Expr]
	name := f.text(e.Name)
	if v := r.byReceiver(f, e); v.found() {
		return v
	}
	if e.Op == refs.OpMember && (containerNames[name] || f.family == javascript && webNames[name] || f.family == python && strings.HasPrefix(name, "__")) {
		return value{}
	}
	var decls []decl
	collect := func(d decl) bool {
		if d.kind() == refs.Func && misfit(d, u, true) == "" || !f.family.resolved() {
			decls = append(decls, d)
		}
		return len(decls) <= maxNamesakes
	}
	switch {
	case u.Kind == refs.Macro && f.family == rust: // macro_rules are in scope by order of text, not by import
		for candidate := range r.lookup(declaredKey(string(rust), name)) {
			decls = appendOwn(decls, candidate.named("", name))
		}
	case !f.family.resolved():
		for i := range f.Decls {
			if f.Decls[i].Name == e.Name {
				collect(decl{f, i})
			}
		}
		if len(decls) == 0 {
			r.membersNamed(f.family, memberKey(f.family, name), name, collect)
		}
	case u.Kind == refs.Call && e.Op == refs.OpMember:
		r.membersNamed(f.family, memberKey(f.family, name), name, collect)
	}
	if len(decls) == 0 || len(decls) > maxNamesakes {
		return value{}
	}
	return value{state: declared, decls: decls, uncertain: true}
}

// byReceiver matches res.send() with the functions that are assigned to a res.send: code without types calls an object by one name everywhere.
func (r *resolver) byReceiver(f *file, e refs.Expr) value {
	if e.Op != refs.OpMember || e.Arg == 0 {
		return value{}
	}
	var decls []decl
	receiver, name := f.text(f.Exprs[e.Arg].Name), f.text(e.Name)
	r.membersNamed(f.family, memberKey(f.family, name), name, func(d decl) bool {
		if d.kind() == refs.Func && strings.EqualFold(d.owner(), receiver) {
			decls = append(decls, d)
		}
		return len(decls) <= maxNamesakes
	})
	if len(decls) == 0 || len(decls) > maxNamesakes {
		return value{}
	}
	return value{state: declared, decls: decls, uncertain: true}
}

func edgeKind(f *file, u refs.Use, to decl) EdgeKind {
	switch {
	case u.Kind == refs.Import:
		return Import
	case u.Kind == refs.Macro:
		return MacroInvocation
	case u.Kind == refs.Inherit:
		return Inherits
	case u.Kind == refs.Implement:
		return Implements
	case u.Kind == refs.Call && to.kind() == refs.Func:
		isMethod := to.owner() != "" && to.name() != refs.Constructor && f.Exprs[u.Expr].Op == refs.OpMember
		if isMethod && (f.family != rust || to.has(refs.Receiver)) {
			return MethodCall
		}
		return DirectCall
	case u.Kind == refs.Call && f.family != golang: // a class, or a variable that holds a function
		return DirectCall
	case to.isType() || to.kind() == refs.Alias && !to.forwards():
		return TypeUse
	}
	return Reference
}
