// Package syntax turns source bytes into symbols and references, checks that a
// file parses, and edits one symbol at a time. It is pure: every result depends
// only on the file's name and on the bytes.
package syntax

import "github.com/agentmesh/agentmesh/semantic/internal/refs"

// ExtractorVersion changes whenever Extract gives other facts for the same bytes.
// A new one needs a step of the cluster version: see "Reindexing" in docs/architecture.md.
const ExtractorVersion = 2

// Language is the lower-case name of a language or format, such as "go".
type Language string

// Kind says what a symbol is, in the Agent Protocol's words where it has one.
type Kind string

// The kinds of symbol. Methods and constructors are functions.
const (
	Function  Kind = "function"
	Struct    Kind = "struct"
	Enum      Kind = "enum"
	Trait     Kind = "trait"
	Impl      Kind = "impl"
	Class     Kind = "class"
	Interface Kind = "interface"
	Type      Kind = "type"
	Const     Kind = "const"
	Static    Kind = "static"
	Module    Kind = "module"
	Variable  Kind = "variable"
	Field     Kind = "field"
	Variant   Kind = "variant"
	Macro     Kind = "macro"
	Test      Kind = "test"    // a describe or it block, named by its title
	Key       Kind = "key"     // a member of a JSON, YAML or TOML document, or a line of go.mod
	Section   Kind = "section" // a Markdown heading with its text
)

// Visibility says who may use a symbol.
type Visibility string

// The visibilities of the Agent Protocol.
const (
	Public  Visibility = "Public"
	Private Visibility = "Private"
	Crate   Visibility = "Crate"
	Super   Visibility = "Super"
)

// Symbol is one named declaration of a file.
type Symbol struct {
	Name string
	// QualifiedName puts the enclosing types first ("Cat.Sound") and is unique
	// within the file: the second and later symbols of one name end in "#2", "#3".
	QualifiedName string
	Kind          Kind
	Visibility    Visibility
	// Parent is the index of the enclosing symbol in Facts.Symbols, or -1.
	// A Go method lies outside its type, so it has none.
	Parent int
	// Start and End are byte offsets that include the doc comment and decorators.
	Start, End int
	// Line and EndLine are the lines of Start and End, counted from 1.
	Line, EndLine int
	// Signature is the first line of the declaration.
	Signature string
	// Doc is the doc comment, or a Python docstring, without its markers.
	Doc string
	// Hash covers the symbol's own text, without that of its member symbols.
	Hash uint64
}

// Facts is all that is known of one file without looking at any other.
type Facts struct {
	Language Language
	// Symbols are in order of Start, each before its members.
	Symbols []Symbol
	// Refs is what the file declares, imports and uses, for the graph to resolve.
	// Its layout is no part of the API.
	Refs refs.Table
}
