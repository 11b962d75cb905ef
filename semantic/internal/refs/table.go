// Package refs is the language-neutral record of what one file declares,
// imports and uses.
//
// Locals are already substituted: after `s := NewServer()`, the call `s.Start()`
// is recorded as the member Start of the result of calling the name NewServer.
// What remains are names that only other files can explain, so a table depends
// on one file's bytes alone, and the graph resolves it on demand.
package refs

import (
	"sort"
	"strings"
)

// NameID is an index into Table.Names. Zero is the empty string.
type NameID uint32

// ExprID is an index into Table.Exprs. Zero is the expression nothing is known of.
type ExprID uint32

// Op says how an expression is computed.
type Op uint8

// The operations. Operands always precede the expression that uses them.
const (
	OpUnknown  Op = iota
	OpName        // Name, looked up from the scope Of outwards
	OpScope       // the type or namespace of this file whose path is Name
	OpModule      // the module that the import text Name means
	OpMember      // Of.Name. The Name of Arg, if any, is how the text spells Of
	OpField       // the key Name in a literal of type Of
	OpCall        // the first result of calling Of
	OpResult      // result number Arg of the call Of; Arg is a count, not an expression
	OpValue       // a value of the type Of, or the value that Of names
	OpSuper       // the value Of, seen as its base types
	OpElement     // an element of the container Of
	OpKey         // the first variable of a Go range over Of
	OpList        // the type of a container of Of, with keys of type Arg
	OpFunc        // the type of a function that returns Of
	OpTuple       // Of, followed by the tuple Arg
	OpExternal    // something that is surely not declared in the codebase
	opCount
)

// The names that give an OpTuple another meaning. They are no operations of their own, so that every build can decode them.
const (
	Either    = "|" // the type Of or the type Arg
	Repeated  = "*" // any number of Of, at the end of a tuple
	HasMember = "." // before a name: an object type that has that member, of type Of, and those of Arg
)

// Expr is one node of a file's expressions, which share their operands.
type Expr struct {
	Name    NameID
	Of, Arg ExprID
	Op      Op // last, so that a map hashes the fields in one go
}

// DeclKind says what a declaration introduces.
type DeclKind uint8

// The kinds of declaration. The last three have no name.
const (
	Func      DeclKind = iota // Type is its result; in TypeScript, a tuple of that and its parameters
	Value                     // a variable, constant or field of type Type
	Type                      // a struct, class or enum, or a Go type defined as Type
	Interface                 // an interface or a trait
	Namespace                 // a module written inside the file
	Alias                     // an import or a type alias: another name for Type
	Base                      // Owner extends or embeds Type
	Contract                  // Owner implements Type
	Wildcard                  // Owner takes in every member of Type; an unknown Type may bring any name
	declKindCount
)

// DeclFlags qualify a declaration.
type DeclFlags uint16

// The flags of a declaration.
const (
	Imported    DeclFlags = 1 << iota // an alias made by an import
	Receiver                          // the first parameter (self) is implied in a call on a value
	Bound                             // the first parameter (cls) is always implied
	AnyArgs                           // a decorator may have changed the parameters
	Abstract                          // a method with no body
	Overrides                         // marked as overriding, or written in an impl of a trait
	Annotated                         // carries a decorator, attribute or directive that may register it
	TestMarked                        // the language's test runner calls it
	Private                           // hidden from other files, or in Rust from other modules
	Conditional                       // exists only in some builds, or for some type arguments
	Static                            // JavaScript: a member of the class, which may have a namesake on its instances
)

// Owners and names that no language can spell.
const (
	Exports       = "<exports>"  // the owner of a JavaScript module's exports
	Constructor   = "<init>"     // the name of a constructor
	CallSignature = "<call>"     // the member that describes a call of an instance
	CommonJS      = "<commonjs>" // exported by a file that assigns to module.exports
	FixtureScope  = "<fixture>"  // the scope from which a pytest parameter is looked up
	Unread        = "<unread>"   // the owner of the names that text which did not parse may declare
	AllListed     = "<listed>"   // among those if it can declare no others
)

// Decl is a declaration outside any function body.
type Decl struct {
	Owner, Name NameID // Owner is the dotted path of the enclosing types and namespaces
	Type        ExprID
	On          ExprID // Rust: the type that the enclosing impl block is for
	Params      NameID // see Signature
	Symbol      int32  // index of its symbol in the file's outline, or -1
	Kind        DeclKind
	Flags       DeclFlags
	Branches    uint16 // decision points in a function's body
}

// UseKind says how a name is used.
type UseKind uint8

// The kinds of use.
const (
	Mention UseKind = iota
	Call
	TypeUse
	Import
	Inherit
	Implement
	Macro
	useKindCount
)

// UseFlags qualify a use.
type UseFlags uint8

// The flags of a use.
const (
	Spread    UseFlags = 1 << iota // the number of arguments is not known
	Literals                       // every argument is a literal
	Discarded                      // the result of the call is not used
	Guarded                        // the code expects that the name may be absent
)

// Use is the first occurrence, within one symbol, of one way of using a name.
type Use struct {
	Expr     ExprID
	From     int32 // index of the enclosing symbol, or -1
	Line     uint32
	Keywords NameID // Python: the keyword arguments, separated by commas
	Kind     UseKind
	Flags    UseFlags
	Args     uint8 // positional arguments
}

// Require is a module that the file loads.
type Require struct {
	Spec   NameID // as OpModule spells it
	Member NameID // the name taken from it, which may itself be a module
	Line   uint32
	Lazy   bool // inside a function, or for types only: no part of a cycle at load time
}

// Table holds the references of one file.
type Table struct {
	Package    NameID // Go, Java: the declared package
	Constraint NameID // Go: the build constraint
	Dynamic    bool   // loads code by a name that is computed at run time
	Partial    bool   // has syntax errors, so declarations may be absent: see MayHide
	Generated  bool
	Names      Names
	Exprs      []Expr
	Decls      []Decl // sorted by Owner, then Name
	Uses       []Use  // sorted by From, then Line
	Requires   []Require
}

// Names is a sorted set of strings, stored without a header for each.
type Names struct {
	text string
	ends []uint32
}

// Len counts the names.
func (n *Names) Len() int { return len(n.ends) }

// At returns one name.
func (n *Names) At(id NameID) string {
	if id == 0 {
		return ""
	}
	return n.text[n.ends[id-1]:n.ends[id]]
}

// Find returns the id of a name, if the file mentions it.
func (n *Names) Find(name string) (NameID, bool) {
	if name == "" {
		return 0, true
	}
	i := sort.Search(len(n.ends), func(i int) bool { return n.At(NameID(i)) >= name })
	return NameID(i), i < len(n.ends) && n.At(NameID(i)) == name
}

// Named returns the range of Decls that have this owner and name.
func (t *Table) Named(owner, name string) (start, end int) {
	nameID, ok := t.Names.Find(name)
	if !ok {
		return 0, 0
	}
	ownerID, ok := t.Names.Find(owner)
	if !ok {
		return 0, 0
	}
	start = t.firstDecl(ownerID, nameID)
	end = start
	for end < len(t.Decls) && t.Decls[end].Owner == ownerID && t.Decls[end].Name == nameID {
		end++
	}
	return start, end
}

// MayHide reports whether a part of the file that was not read may declare a name.
func (t *Table) MayHide(name string) bool {
	return t.Partial && (t.Unreliable() || t.listsUnread(strings.TrimSuffix(name, "!")))
}

// Unreliable reports whether the file may declare anything, and its uses may be misread.
func (t *Table) Unreliable() bool { return t.Partial && !t.listsUnread(AllListed) }

func (t *Table) listsUnread(name string) bool {
	start, end := t.Named(Unread, name)
	return start < end
}

// Members returns the range of Decls that have this owner.
func (t *Table) Members(owner string) (start, end int) {
	id, ok := t.Names.Find(owner)
	if !ok {
		return 0, 0
	}
	return t.firstDecl(id, 0), t.firstDecl(id+1, 0)
}

func (t *Table) firstDecl(owner, name NameID) int {
	return sort.Search(len(t.Decls), func(i int) bool {
		d := &t.Decls[i]
		return d.Owner > owner || d.Owner == owner && d.Name >= name
	})
}

// UsesFrom returns the uses written in one symbol, without those of its members.
func (t *Table) UsesFrom(symbol int) []Use {
	first := func(from int) int {
		return sort.Search(len(t.Uses), func(i int) bool { return int(t.Uses[i].From) >= from })
	}
	return t.Uses[first(symbol):first(symbol+1)]
}

// Join gives the path of a member of owner.
func Join(owner, name string) string {
	if owner == "" {
		return name
	}
	return owner + "." + name
}
