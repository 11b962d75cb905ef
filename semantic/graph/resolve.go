package graph

import (
	"slices"
	"sync"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// state says how much is known of a value.
type state uint8

const (
	unknown    state = iota
	external         // outside the codebase, or perhaps supplied by something that is
	missing          // looked for in every place it could be, and not there
	inModule         // a module of the codebase
	declared         // one or more declarations
	structural       // a container, function or tuple type
)

// value is what an expression stands for.
type value struct {
	state     state
	instance  bool // a value of the type, not the type itself
	super     bool // members are looked up in the base types only
	uncertain bool
	open      bool   // a base type outside the codebase may add overloads
	unnamed   bool   // a member that is no declaration, and stands for its type
	onValue   bool   // a member that was selected from an instance
	decls     []decl // overloads, or variants for different builds; if missing, the type that lacks it
	via       []decl // the exports that passed it on and are symbols themselves
	module    module
	file      *file // of a structural type
	expr      refs.ExprID
	returns   returns // of a method that was selected from a container
}

// returns says what a method of a standard container gives.
type returns uint8

const (
	returnsUnknown returns = iota
	returnsElement
	returnsContainer
)

func (v value) found() bool { return v.state == declared || v.state == inModule }

func (v value) doubted(uncertain bool) value {
	v.uncertain = v.uncertain || uncertain
	return v
}

// decl is a declaration of a file.
type decl struct {
	file  *file
	index int
}

func (d decl) get() *refs.Decl     { return &d.file.Decls[d.index] }
func (d decl) kind() refs.DeclKind { return d.get().Kind }
func (d decl) name() string        { return d.file.text(d.get().Name) }
func (d decl) owner() string       { return d.file.text(d.get().Owner) }
func (d decl) path() string        { return refs.Join(d.owner(), d.name()) }
func (d decl) place() place        { return place{d.file, int(d.get().Symbol)} }
func (d decl) isType() bool        { return d.kind() == refs.Type || d.kind() == refs.Interface }

func (d decl) has(flags refs.DeclFlags) bool { return d.get().Flags&flags != 0 }

// forwards reports whether the declaration only passes on a name, as an import or export does.
func (d decl) forwards() bool { return d.kind() == refs.Alias && d.has(refs.Imported) }

// named returns the file's declarations with this owner and name.
func (f *file) named(owner, name string) []decl {
	var out []decl
	for i, end := f.Named(owner, name); i < end; i++ {
		out = append(out, decl{f, i})
	}
	return out
}

// want tells apart a function and a field or module of the same name.
type want bool

const (
	wantValue  want = false
	wantCallee want = true
)

// Bounds on the resolution of one reference. Past them it is unknown.
const (
	maxSteps = 4000
	maxDepth = 100
)

// resolver answers one question about a graph. It is not safe for concurrent use.
type resolver struct {
	*Graph
	memo         map[question]answer
	depth, steps int
	waitsOn      int // the least depth of an unfinished question that the current one ran into; 0 for a bound
	scanned      int // files searched for users
	budget       int // the most files to search, if positive
	// ended, if set, cuts a search for users short by returning an error.
	ended func() error
}

type question struct {
	file *file
	expr refs.ExprID
	want want
}

type answer struct {
	value
	pendingAt int // the depth at which it is being worked out, or 0 once it is known
}

// memos holds empty maps, which spare a question the cost of growing one.
var memos = sync.Pool{New: func() any { return map[question]answer{} }}

// maxReusedMemo keeps one long search from making later maps slow to empty.
const maxReusedMemo = 400

func (g *Graph) resolver() *resolver { return &resolver{Graph: g} }

// release ends the use of a resolver. To leave it out costs only time.
func (r *resolver) release() {
	if r.memo != nil && len(r.memo) <= maxReusedMemo {
		clear(r.memo)
		memos.Put(r.memo)
	}
	r.memo = nil
}

// eval works out what an expression of a file stands for.
func (r *resolver) eval(f *file, id refs.ExprID, w want) value {
	if id == 0 {
		return value{}
	}
	q := question{f, id, w}
	if known, asked := r.memo[q]; asked {
		if known.pendingAt > 0 {
			r.waitsOn = min(r.waitsOn, known.pendingAt)
		}
		return known.value
	}
	if !r.descend() {
		return value{}
	}
	defer r.ascend()
	if r.memo == nil {
		r.memo = memos.Get().(map[question]answer)
	}
	r.memo[q] = answer{pendingAt: r.depth}
	outer := r.waitsOn
	r.waitsOn = r.depth
	v := r.compute(f, id, w)
	if r.waitsOn >= r.depth {
		r.memo[q] = answer{value: v}
	} else {
		delete(r.memo, q) // it may come out better when asked from elsewhere
	}
	r.waitsOn = min(outer, r.waitsOn)
	return v
}

func (r *resolver) descend() bool {
	if r.depth == 0 {
		r.steps = 0
	}
	if r.steps++; r.steps > maxSteps || r.depth >= maxDepth {
		r.waitsOn = 0
		return false
	}
	r.depth++
	return true
}

func (r *resolver) ascend() { r.depth-- }

func (r *resolver) compute(f *file, id refs.ExprID, w want) value {
	e := f.Exprs[id]
	name := f.text(e.Name)
	switch e.Op {
	case refs.OpName:
		if rules := f.family.rules(); rules != nil {
			return rules.name(r, f, f.text(f.Exprs[e.Of].Name), name, w)
		}
	case refs.OpScope:
		return r.scope(f, name)
	case refs.OpModule:
		return moduleValue(r.locate(f, name))
	case refs.OpMember:
		return r.member(f, r.eval(f, e.Of, wantValue), name, w)
	case refs.OpField:
		return r.literalKey(f, r.eval(f, e.Of, wantValue), name)
	case refs.OpCall:
		return r.result(f, r.eval(f, e.Of, wantCallee), 0)
	case refs.OpResult:
		return r.result(f, r.eval(f, f.Exprs[e.Of].Of, wantCallee), int(e.Arg))
	case refs.OpValue:
		return r.instance(r.eval(f, e.Of, wantValue))
	case refs.OpSuper:
		v := r.instance(r.eval(f, e.Of, wantValue))
		v.super = true
		return v
	case refs.OpElement, refs.OpKey:
		return r.element(r.eval(f, e.Of, wantValue), e.Op)
	case refs.OpList, refs.OpFunc, refs.OpTuple:
		return value{state: structural, file: f, expr: id}
	case refs.OpExternal:
		return value{state: external}
	}
	return value{}
}

func moduleValue(m module) value { return value{state: m.state, module: m, uncertain: m.uncertain} }

// scope returns the type or namespace of a file that has this path.
func (r *resolver) scope(f *file, path string) value {
	for _, d := range f.named(splitPath(path)) {
		if d.isType() || d.kind() == refs.Namespace {
			return value{state: declared, decls: []decl{d}}
		}
	}
	return value{}
}

func splitPath(path string) (owner, name string) {
	for i := len(path) - 1; i >= 0; i-- {
		if path[i] == '.' {
			return path[:i], path[i+1:]
		}
	}
	return "", path
}

// choose picks, from the declarations of one name, those that the name means here.
func (r *resolver) choose(candidates []decl, w want) value {
	var preferred, others []decl
	fallback := value{state: missing}
	for _, d := range candidates {
		switch {
		case d.forwards():
			v := r.eval(d.file, d.get().Type, w)
			if d.get().Symbol >= 0 && v.state != missing {
				v.via = append(slices.Clip(v.via), d)
			}
			if v.found() && (v.state == declared && v.decls[0].kind() == refs.Func) == bool(w) && len(preferred) == 0 {
				return v
			}
			if v.found() || fallback.state == missing {
				fallback = v
			}
		case (d.kind() == refs.Func) == bool(w):
			preferred = append(preferred, d)
		default:
			others = append(others, d)
		}
	}
	switch {
	case len(preferred) > 0:
		return value{state: declared, decls: preferred}
	case len(others) > 0 && !fallback.found():
		return value{state: declared, decls: others}
	}
	return fallback
}

// unalias replaces a variable by its type, and a type alias by its target.
func (r *resolver) unalias(v value) value {
	for range maxDepth {
		if v.state != declared {
			return v
		}
		d := v.decls[0]
		if d.kind() != refs.Value && d.kind() != refs.Alias {
			return v
		}
		if d.hasAttached() {
			v.instance = true
			return v
		}
		next := r.eval(d.file, d.get().Type, wantValue).doubted(v.uncertain)
		for _, other := range v.decls[1:] {
			if next.state == unknown { // as in `self.x = None`, and later `self.x = X()`
				next = r.eval(other.file, other.get().Type, wantValue).doubted(v.uncertain)
			}
		}
		if next.state == missing {
			return value{state: external}
		}
		next.instance = next.instance || v.instance || d.kind() == refs.Value
		v = next
	}
	return value{}
}

// instance returns a value of the type v, or the value that v names.
func (r *resolver) instance(v value) value {
	if v = r.unalias(v); v.state == missing {
		return value{state: external}
	}
	v.instance = true
	return v
}

// underlying looks through Go's defined types, as in `type Handlers []Handler`.
func (r *resolver) underlying(v value) value {
	v = r.unalias(v)
	for range maxDepth {
		if v.state != declared || v.decls[0].kind() != refs.Type || v.decls[0].get().Type == 0 {
			return v
		}
		v = r.unalias(r.eval(v.decls[0].file, v.decls[0].get().Type, wantValue)).doubted(v.uncertain)
	}
	return value{}
}

// callable turns a CommonJS module that is called into what it exports.
func (r *resolver) callable(from *file, v value) value {
	for at, hops := v, 0; at.state == inModule && from.family == javascript && hops < maxReexports; hops++ {
		if at = r.member(from, at, "default", wantCallee); at.state == declared {
			return at
		}
	}
	return v
}

// maxReexports bounds a chain of module.exports = require(...).
const maxReexports = 4

// element returns an element, or with OpKey the first variable of a range.
func (r *resolver) element(v value, op refs.Op) value {
	v = r.unalias(v)
	if v.state == declared && (!v.instance || v.decls[0].kind() == refs.Func) {
		if op == refs.OpElement {
			return v // a generic with its type arguments
		}
		return value{}
	}
	if v.isEither() {
		return r.firstKnown(v, func(part value) value { return r.element(part, op) })
	}
	if v = r.underlying(v); v.state != structural || v.file.Exprs[v.expr].Op != refs.OpList {
		return value{}
	}
	inner := v.file.Exprs[v.expr].Of
	if op == refs.OpKey {
		inner = v.file.Exprs[v.expr].Arg
	}
	return r.instance(r.eval(v.file, inner, wantValue)).doubted(v.uncertain)
}

// literalKey resolves the key of a composite literal: a field of a struct, or
// else an ordinary name, which may be a local.
func (r *resolver) literalKey(f *file, of value, name string) value {
	if inner := r.underlying(of); inner.state == declared {
		return r.member(f, inner, name, wantValue)
	} else if inner.state == structural && f.family == golang {
		if v := (goRules{}).name(r, f, "", name, wantValue); v.found() {
			return v.doubted(true)
		}
	}
	return value{state: external}
}
