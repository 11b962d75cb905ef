// Package extract fills a refs.Table from a parsed file. It follows scopes and
// the types of locals, and knows nothing of any other file.
package extract

import (
	"bytes"
	"math"
	"slices"
	"sort"
	"strings"
	"sync"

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

// Span is a range of bytes.
type Span struct{ Start, End int }

// File is a text with what its outline knows.
type File struct {
	Source  []byte
	Symbols []Symbol
	// Unread holds, in order, the text that did not parse. Unreliable says that any text may be misread.
	Unread     []Span
	Unreliable bool
	Markup     *Markup // of a component
}

// collector is the state that every language's reader shares.
type collector struct {
	*refs.Builder
	src        []byte
	symbols    []Symbol
	unread     []Span
	lineStarts []int
	lastLine   int

	locals   []local        // in order of declaration
	visible  map[string]int // one more than the position in locals of what a name means
	owner    string         // path of the enclosing types and namespaces
	lexical  string         // path of the innermost of them whose members need no qualifier
	fields   map[refs.Decl]bool
	bodies   int // function bodies entered
	depth    int
	steps    int
	branches int
	guarded  bool
	sharing  sharing
}

// sharing says which of a statement's symbols, which all have its span, make the uses that are being read.
type sharing struct {
	span  int // what symbolAt gives there
	among []int
}

// share sets the sharing, and returns the one before.
func (c *collector) share(next sharing) sharing {
	outer := c.sharing
	c.sharing = next
	return outer
}

type local struct {
	name     string
	expr     refs.ExprID
	position int  // in collector.locals
	shadows  int  // what collector.visible had for the name before
	fixed    bool // has a declared type, which an assignment does not change
}

// Growing the maps anew would be a third of the cost of reading a file.
var collectors = sync.Pool{New: func() any {
	return &collector{Builder: refs.NewBuilder(), visible: map[string]int{}, fields: map[refs.Decl]bool{}}
}}

// maxReusedSource keeps one large file from making every later collector slow to empty.
const maxReusedSource = 128 << 10

// finish returns the table, and ends the use of the collector.
func (c *collector) finish() refs.Table {
	c.noteUnread()
	table := c.Finish()
	if len(c.src) <= maxReusedSource {
		c.Reset()
		clear(c.visible)
		clear(c.fields)
		clear(c.locals[:cap(c.locals)])
		*c = collector{Builder: c.Builder, lineStarts: c.lineStarts[:0], locals: c.locals[:0], visible: c.visible, fields: c.fields}
		collectors.Put(c)
	}
	return table
}

func newCollector(file File) *collector {
	c, src := collectors.Get().(*collector), file.Source
	c.src, c.symbols, c.lineStarts = src, file.Symbols, append(c.lineStarts, 0)
	c.unread, c.Partial = file.Unread, file.Unreliable
	end := 0
	for line := range bytes.Lines(src) {
		if end += len(line); line[len(line)-1] == '\n' {
			c.lineStarts = append(c.lineStarts, end)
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
func (c *collector) openScope() int { return len(c.locals) }

func (c *collector) closeScope(mark int) {
	for _, l := range slices.Backward(c.locals[mark:]) {
		c.visible[l.name] = l.shadows
	}
	c.locals = c.locals[:mark]
}

func (c *collector) bind(name string, e refs.ExprID) {
	c.locals = append(c.locals, local{name: name, expr: e, position: len(c.locals), shadows: c.visible[name]})
	c.visible[name] = len(c.locals)
}

// reassign gives a local another value in the scope that it has. Assigning
// something unknown, such as nil, keeps what was known.
func (c *collector) reassign(name string, e refs.ExprID) {
	if l, ok := c.local(name); !ok {
		c.bind(name, e)
	} else if e != 0 {
		c.locals[l.position].expr = e
	}
}

// fix gives a local its declared type for good, unless that is unknown or a union, which an assignment narrows.
func (c *collector) fix(name string, declared refs.ExprID) {
	if l, ok := c.local(name); ok && declared != 0 && c.Exprs[declared].Op != refs.OpTuple {
		c.locals[l.position].fixed = true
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
	if at := c.visible[name]; at > 0 {
		return c.locals[at-1], true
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

// either is one of two types or values. One that is unknown or external has no members of ours, and is left out.
func (c *collector) either(a, b refs.ExprID) refs.ExprID {
	switch {
	case a == 0 || a == b || b != 0 && c.Exprs[a].Op == refs.OpExternal:
		return b
	case b == 0 || c.Exprs[b].Op == refs.OpExternal:
		return a
	}
	return c.union(a, b)
}

func (c *collector) union(a, b refs.ExprID) refs.ExprID {
	return c.Expr(refs.Expr{Op: refs.OpTuple, Name: c.Intern(refs.Either), Of: a, Arg: b})
}

// narrow notes that a local has been tested for a type. It stays a union, from which
// no member is surely missing, as the test may have failed. A method's own instance stays as it is.
func (c *collector) narrow(name string, to refs.ExprID) {
	if l, ok := c.local(name); ok && to != 0 && c.Exprs[to].Op != refs.OpExternal && c.Exprs[c.Exprs[l.expr].Of].Op != refs.OpScope {
		c.reassign(name, c.value(c.union(l.expr, to)))
	}
}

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
	if e := c.Exprs[u.Expr]; e.Name == 0 || e.Op == refs.OpTuple {
		return // only names are used
	}
	u.From, u.Line = int32(c.symbolAt(offset)), c.line(offset)
	if c.guarded || c.isUnread(offset) {
		u.Flags |= refs.Guarded
	}
	if len(c.sharing.among) > 0 && int(u.From) == c.sharing.span {
		for _, symbol := range c.sharing.among {
			u.From = int32(symbol)
			c.Use(u)
		}
		return
	}
	c.Use(u)
	// A function that is assigned to two names makes its uses under both.
	if u.From > 0 && c.symbols[u.From-1].Kind == "function" && c.symbols[u.From-1].Start == c.symbols[u.From].Start {
		u.From--
		c.Use(u)
	}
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
	// Most uses are on the line of the one before.
	if n := c.lastLine; n == 0 || n == len(c.lineStarts) || offset < c.lineStarts[n-1] || offset >= c.lineStarts[n] {
		c.lastLine, _ = slices.BinarySearch(c.lineStarts, offset+1)
	}
	return uint32(c.lastLine)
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
