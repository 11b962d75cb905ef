// Package outline reads a file as an ordered tree of spans that covers every
// byte: declarations with their comments and decorators, and the whitespace
// between them. Symbols, symbol edits and merges are all views of that tree.
package outline

import (
	"bytes"
	"regexp"
	"sync"
)

// Role says how a node is told from its siblings.
type Role uint8

// The roles of a node.
const (
	Statement  Role = iota // code without a name
	Note                   // a comment that stands apart from any declaration
	Label                  // a word such as "private:" that governs the members after it
	Item                   // an element without a name whose position means nothing, such as a bullet
	Preamble               // a package clause or a docstring
	Import                 // an import, or one name in it
	Definition             // a symbol
	Group                  // brackets around members that add nothing to their names, such as Go's const (...)
)

// Span is a range of bytes.
type Span struct{ Start, End int }

// Node is one member of a file or of a container.
//
//	Start      Decl             CodeEnd  Trail       End
//	| comments | decorators code | comma | a comment |
//
// Only an entry of a comma-separated list has text after CodeEnd. Any other
// node counts the comment at the end of its line as code.
type Node struct {
	Start, Decl, CodeEnd, Trail, End int

	Role Role
	// Key identifies a node among its siblings. It is empty for a node without
	// a name, and holds the parameter types where a language has overloads.
	Key string

	Name          string
	NameAt        int
	Also          []string // further names of the same declaration: a, b = 1, 2
	Owner         string   // the type that a method belongs to, where it is declared outside of it
	Qualified     string   // unique in the file; set for definitions only
	AlsoQualified []string
	Kind          string
	Value         string // the explicit value of an enum's variant, or the tag of a Go field
	Binds         string // the name that an import brings into scope
	Docstring     Span

	Listed        bool // separated from the next entry by a comma
	Ordered       bool // its position among its siblings has a meaning
	Sorted        bool // by convention in order of name
	Repeatable    bool // its key may legally be declared again
	Conditional   bool // compiled only in some configurations
	EndsInComment bool // nothing may follow it on its last line
	Broken        bool // holds a syntax error

	// Lead orders new siblings that nothing else does: the greater comes first.
	Lead int

	yields bool // leaves the plain name to a namesake

	Members *List // nil for a leaf

	// The rest is for merges, and set by package members alone.

	// Family is shared by ordered nodes whose order among themselves means nothing.
	Family string
	// Fixed says that a node with another key is another thing, however alike the two are.
	Fixed bool
	// Inner holds the outermost lists in a node's text.
	Inner []*List
}

// List is the members of a container. All between two members is whitespace.
//
//	Open      Start     End       Close
//	| bracket | members | bracket |
type List struct {
	Open, Start, End, Close int
	Nodes                   []*Node
	// Single marks a form that holds exactly one member: import "fmt".
	Single bool
	// Extensible marks a list that is only the sum of its members, so that two
	// such lists of one name can be joined. Two classes of one name cannot.
	Extensible bool
	// NeedsMember marks a list that is an error, or means something else, when empty.
	NeedsMember bool
	// Opener tells an inner list from the others of its node: its bracket, and the name before that.
	Opener string
}

// Problem is the first syntax error of a file.
type Problem struct {
	Line    int
	Message string
}

// Outline is a parsed file. It is shared between callers and never modified.
type Outline struct {
	Language *Language
	Source   []byte
	// Root spans the file. Its members are whatever could be recognised.
	Root    *Node
	Problem *Problem
	// Errors counts the places that do not parse.
	Errors int
	// Unread holds, in order, all the text that may be missing or wrong in the outline. It is set only in
	// one that is given to Trees, and is empty there, although Errors is not, if the harm has no known bounds.
	Unread []Span

	mended   *Outline // the same text without its unread parts
	literals func() []Span
}

// Literals lists, in order, the strings and comments: the spans in which
// whitespace and punctuation are content.
func (o *Outline) Literals() []Span {
	if o.literals == nil {
		return nil
	}
	return o.literals()
}

func (o *Outline) findLiteralsWith(scan func(src []byte) []Span) {
	o.literals = sync.OnceValue(func() []Span { return scan(o.Source) })
}

func (o *Outline) fail(line int, message string) {
	o.Errors++
	if o.Problem == nil {
		o.Problem = &Problem{Line: max(line, 1), Message: message}
	}
}

// Code is the text of a node without its comma and what follows that.
func (o *Outline) Code(n *Node) []byte { return o.Source[n.Start:n.CodeEnd:n.CodeEnd] }

var directiveStart = regexp.MustCompile(`\A(["']use |#!\[|#pragma|declare\()`)

// IsDirective reports whether a node is one that must stay above a file's imports, such as "use strict".
func (o *Outline) IsDirective(n *Node) bool { return directiveStart.Match(o.Source[n.Decl:n.CodeEnd]) }

// Children is the node's members, if it has any.
func (n *Node) Children() []*Node {
	if n.Members == nil {
		return nil
	}
	return n.Members.Nodes
}

// Walk visits every node below n, each before its members.
func (n *Node) Walk(visit func(node, parent *Node)) {
	for _, child := range n.Children() {
		visit(child, n)
		child.Walk(visit)
	}
}

// LineAt is the line, counted from 1, that holds an offset.
func LineAt(src []byte, offset int) int {
	return 1 + bytes.Count(src[:min(offset, len(src))], []byte{'\n'})
}

// LineStart is the offset of the first byte of the line that holds an offset.
func LineStart(src []byte, offset int) int {
	return max(bytes.LastIndexByte(src[:offset], '\n')+1, min(offset, bomLength(src)))
}

// LineEnd is the offset of the next line feed, or the end of src.
func LineEnd(src []byte, offset int) int {
	if i := bytes.IndexByte(src[offset:], '\n'); i >= 0 {
		return offset + i
	}
	return len(src)
}

// Newline is the line ending that a text uses.
func Newline(src []byte) string {
	if i := bytes.IndexByte(src, '\n'); i > 0 && src[i-1] == '\r' {
		return "\r\n"
	}
	return "\n"
}

// IsBinary applies git's test: a NUL among the first 8,000 bytes.
func IsBinary(src []byte) bool {
	return bytes.IndexByte(src[:min(len(src), 8000)], 0) >= 0
}

// IsSpace reports whether a byte is ASCII whitespace.
func IsSpace(b byte) bool {
	return b == ' ' || b == '\t' || b == '\n' || b == '\r' || b == '\f' || b == '\v'
}

// IsWord reports whether a byte can be part of an identifier or a number.
func IsWord(b byte) bool {
	return b == '_' || b == '$' || b >= 0x80 || '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z'
}

func bomLength(src []byte) int {
	const bom = "\xef\xbb\xbf"
	if bytes.HasPrefix(src, []byte(bom)) {
		return len(bom)
	}
	return 0
}

func trim(src []byte, start, end int) (int, int) {
	for start < end && IsSpace(src[start]) {
		start++
	}
	for end > start && IsSpace(src[end-1]) {
		end--
	}
	return start, end
}

func newlines(text []byte) int { return bytes.Count(text, []byte{'\n'}) }
