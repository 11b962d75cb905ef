// Package cst parses with tree-sitter, and gives the concrete syntax tree as a flat array that Go
// reads with no call into C: such a call for each node costs several times as much as the parse.
//
// A parse has a budget of work. The count follows from the text and the
// grammar alone, so every node gives up on the same files.
package cst

// #include "cst.h"
import "C"

import (
	"reflect"
	"slices"
	"sync"
	"unsafe"

	sitter "github.com/smacker/go-tree-sitter"
)

func init() { C.cst_install_meter() }

// Grammar is a tree-sitter language, with the names of its nodes and fields.
type Grammar struct {
	language      *sitter.Language
	native        unsafe.Pointer
	kinds, fields []string
}

// NewGrammar reads the names of a language.
func NewGrammar(language *sitter.Language) *Grammar {
	g := &Grammar{language: language, native: nativePointer(language, "ptr"), fields: []string{""}}
	for symbol := range language.SymbolCount() {
		g.kinds = append(g.kinds, language.SymbolName(sitter.Symbol(symbol)))
	}
	for field := range int(C.ts_language_field_count(g.native)) {
		g.fields = append(g.fields, language.FieldName(field+1))
	}
	return g
}

// nativePointer reads a field that the binding keeps to itself.
func nativePointer(of any, field string) unsafe.Pointer {
	return reflect.ValueOf(of).Elem().FieldByName(field).UnsafePointer()
}

// Tree is a parsed text. It is not safe for concurrent use.
type Tree struct {
	grammar *Grammar
	native  unsafe.Pointer
	nodes   []C.cst_node
	// handles holds a TSNode for each node, as numbers: the collector need not follow pointers into C.
	handles  [][C.sizeof_TSNode / 8]uint64
	captures []C.cst_capture
}

var trees = sync.Pool{New: func() any { return &Tree{captures: make([]C.cst_capture, 256)} }}

// Parse returns the tree of a text and its cost: the bytes that the parser
// allocated, freed or not, and those that it read. Past the budget there is no tree.
func Parse(grammar *Grammar, src []byte, budget uint64) (tree *Tree, cost uint64) {
	var spent C.uint64_t
	native := C.cst_parse(grammar.native, (*C.char)(unsafe.Pointer(unsafe.SliceData(src))), C.uint32_t(len(src)), C.uint64_t(budget), &spent)
	if native == nil {
		return nil, uint64(spent)
	}
	t, room := trees.Get().(*Tree), C.cst_count(native)
	t.grammar, t.native = grammar, native
	t.nodes, t.handles = slices.Grow(t.nodes[:0], int(room))[:room], slices.Grow(t.handles[:0], int(room))[:room]
	t.nodes = t.nodes[:C.cst_flatten(native, &t.nodes[0], t.firstHandle(), room)]
	return t, uint64(spent)
}

func (t *Tree) firstHandle() *C.TSNode { return (*C.TSNode)(unsafe.Pointer(&t.handles[0])) }

// Close frees the tree. Its nodes must not be used afterwards.
func (t *Tree) Close() {
	C.ts_tree_delete(t.native)
	t.native = nil
	trees.Put(t)
}
