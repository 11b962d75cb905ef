// Package extract fills a refs.Table from a parsed file. It follows scopes and
// the types of locals, and knows nothing of any other file.
package extract

import (
	"bytes"
	"math"
	"sort"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// Bounds on recursion and on work. Code past them is skipped, and the table marked partial.
const (
	maxDepth     = 600
	stepsPerByte = 16
)

// Symbol is what extraction needs of a symbol in the file's outline.
type Symbol struct {
	Name, Kind string
	Parent     int
	Start, End int
}

// collector is the state that every language's reader shares.
type collector struct {
	*refs.Builder
	src        []byte
	symbols    []Symbol
	lineStarts []int

	locals   map[string][]local // innermost last
	declared []string           // the names in locals, in order of declaration
	owner    string             // path of the enclosing types and namespaces
	lexical  string             // path of the innermost of them whose members need no qualifier
	fields   map[refs.Decl]bool
	bodies   int // function bodies entered
	depth    int
	steps    int
	branches int
	guarded  bool
}

type local struct {
	expr     refs.ExprID
	position int // in collector.declared
}

func newCollector(src []byte, symbols []Symbol) *collector {
	c := &collector{Builder: refs.NewBuilder(), src: src, symbols: symbols, locals: map[string][]local{}, lineStarts: []int{0}}
	c.fields = map[refs.Decl]bool{}
	for i, b := range src {
		if b == '\n' {
			c.lineStarts = append(c.lineStarts, i+1)
		}
	}
	head := src[:min(len(src), 2048)]
	c.Generated = bytes.Contains(head, []byte("DO NOT EDIT")) || bytes.Contains(head, []byte("@generated"))
	return c
}

// survive turns a panic into an empty, partial table. A tree that was recovered
// from syntax errors can have any shape, and one odd file must not stop a node.
func survive(table *refs.Table) {
	if recover() != nil {
		*table = refs.Table{Partial: true}
	}
}

// descend reports whether there is room to go deeper; if so, ascend must follow.
func (c *collector) descend() bool {
	if c.steps++; c.depth >= maxDepth || c.steps > stepsPerByte*len(c.src) {
		c.Partial = true
		return false
	}
	c.depth++
	return true
}

func (c *collector) ascend() { c.depth-- }

// openScope starts a scope of locals, which closeScope ends.
func (c *collector) openScope() int { return len(c.declared) }

func (c *collector) closeScope(mark int) {
	for _, name := range c.declared[mark:] {
		c.locals[name] = c.locals[name][:len(c.locals[name])-1]
	}
	c.declared = c.declared[:mark]
}

func (c *collector) bind(name string, e refs.ExprID) {
	c.locals[name] = append(c.locals[name], local{e, len(c.declared)})
	c.declared = append(c.declared, name)
}

// reassign gives a local another value in the scope that it has. Assigning
// something unknown, such as nil, keeps what was known.
func (c *collector) reassign(name string, e refs.ExprID) {
	if stack := c.locals[name]; len(stack) == 0 {
		c.bind(name, e)
	} else if e != 0 {
		stack[len(stack)-1].expr = e
	}
}

// guard runs read with its uses marked as guarded, if they are.
func (c *collector) guard(guarded bool, read func()) {
	outer := c.guarded
	c.guarded = outer || guarded
	read()
	c.guarded = outer
}

// field declares a member that a method assigns to its own instance.
func (c *collector) field(name string, t refs.ExprID) {
	d := refs.Decl{Owner: c.Intern(c.owner), Name: c.Intern(name), Kind: refs.Value, Type: t, Symbol: -1}
	if name != "" && !c.fields[d] {
		c.fields[d] = true
		c.Decls = append(c.Decls, d)
	}
}

func (c *collector) local(name string) (local, bool) {
	if stack := c.locals[name]; len(stack) > 0 {
		return stack[len(stack)-1], true
	}
	return local{}, false
}

// scope is the expression from which names are looked up.
func (c *collector) scope() refs.ExprID {
	if c.lexical == "" {
		return 0
	}
	return c.Named(refs.OpScope, 0, c.lexical)
}

// name is the expression for an identifier: what a local stands for, or else a look-up.
func (c *collector) name(name string) refs.ExprID {
	if l, ok := c.local(name); ok {
		return l.expr
	}
	return c.Named(refs.OpName, c.scope(), name)
}

func (c *collector) member(of refs.ExprID, name string) refs.ExprID {
	if c.Exprs[of].Op == refs.OpExternal {
		return of
	}
	return c.Named(refs.OpMember, of, name)
}

func (c *collector) module(spec string) refs.ExprID     { return c.Named(refs.OpModule, 0, spec) }
func (c *collector) value(of refs.ExprID) refs.ExprID   { return c.Apply(refs.OpValue, of) }
func (c *collector) element(of refs.ExprID) refs.ExprID { return c.Apply(refs.OpElement, of) }
func (c *collector) list(of refs.ExprID) refs.ExprID    { return c.Apply(refs.OpList, of) }
func (c *collector) external() refs.ExprID              { return c.Expr(refs.Expr{Op: refs.OpExternal}) }

// use records a use of e at a byte offset, and returns e.
func (c *collector) use(kind refs.UseKind, e refs.ExprID, offset int) refs.ExprID {
	c.record(refs.Use{Kind: kind, Expr: e}, offset)
	return e
}

// call records a call with so many arguments, and returns its result.
func (c *collector) call(u refs.Use, args, offset int) refs.ExprID {
	u.Kind = refs.Call
	if args > math.MaxUint8 {
		u.Flags |= refs.Spread
	}
	u.Args = uint8(min(args, math.MaxUint8))
	c.record(u, offset)
	return c.Apply(refs.OpCall, u.Expr)
}

func (c *collector) record(u refs.Use, offset int) {
	u.From, u.Line = int32(c.symbolAt(offset)), c.line(offset)
	if c.guarded {
		u.Flags |= refs.Guarded
	}
	c.Use(u)
}

func (c *collector) require(spec, member string, offset int, lazy bool) {
	c.Requires = append(c.Requires, refs.Require{
		Spec: c.Intern(spec), Member: c.Intern(member), Line: c.line(offset), Lazy: lazy || c.bodies > 0,
	})
}

// declare records a member of the current owner, whose name is written at offset.
func (c *collector) declare(name string, offset int, d refs.Decl) {
	d.Owner, d.Name, d.Symbol = c.Intern(c.owner), c.Intern(name), -1
	if name != "" && d.Flags&refs.Imported == 0 {
		d.Symbol = int32(c.symbolNamed(name, offset))
	}
	c.Decls = append(c.Decls, d)
}

// inside runs read with a member of the current owner as the owner.
func (c *collector) inside(name string, read func()) {
	outer := c.owner
	c.owner = refs.Join(outer, name)
	read()
	c.owner = outer
}

// body runs read as the body of a function, and counts its decision points.
func (c *collector) body(read func()) uint16 {
	before := c.branches
	c.bodies++
	read()
	c.bodies--
	return uint16(min(c.branches-before, math.MaxUint16))
}

func (c *collector) line(offset int) uint32 {
	return uint32(sort.SearchInts(c.lineStarts, offset+1))
}

// symbolAt returns the innermost symbol around an offset, or -1.
func (c *collector) symbolAt(offset int) int {
	i := sort.Search(len(c.symbols), func(i int) bool { return c.symbols[i].Start > offset }) - 1
	for i >= 0 && c.symbols[i].End <= offset {
		i = c.symbols[i].Parent
	}
	return i
}

// symbolNamed returns the symbol that is declared at offset, or -1 if the outline has none.
func (c *collector) symbolNamed(name string, offset int) int {
	at := c.symbolAt(offset)
	if at >= 0 && name == refs.Constructor {
		return at
	}
	// The names of one declaration, as in `a, b = 1, 2`, share a span.
	for i := at; i >= 0 && c.symbols[i].Start == c.symbols[at].Start; i-- {
		if c.symbols[i].Name == strings.TrimSuffix(name, "!") {
			return i
		}
	}
	return -1
}

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
