// Package metered parses with tree-sitter within a budget of work. The count
// follows from the text and the grammar alone, so every node gives up on the same files.
package metered

// #include "meter.h"
import "C"

import (
	"context"
	"reflect"
	"runtime"

	sitter "github.com/smacker/go-tree-sitter"
)

// chunkSize is how much text the lexer gets at a time. It asks again for what it has left behind.
const chunkSize = 1024

func init() { C.meter_install() }

// Parse returns the tree of a text and its cost: the bytes that the parser
// allocated, freed or not, and those that it read. Past the budget there is no tree.
func Parse(grammar *sitter.Language, src []byte, budget uint64) (tree *sitter.Tree, cost uint64) {
	// A parser that was stopped would resume that parse, so none is reused.
	parser := sitter.NewParser()
	defer parser.Close()
	parser.SetLanguage(grammar)
	// The binding offers no way to stop a parser from within its own thread.
	native := reflect.ValueOf(parser).Elem().FieldByName("c").UnsafePointer()

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	C.meter_start(native, C.uint64_t(budget))
	tree, err := parser.ParseInputCtx(context.Background(), nil, sitter.Input{Read: func(offset uint32, _ sitter.Point) []byte {
		rest := src[min(int(offset), len(src)):]
		chunk := rest[:min(len(rest), chunkSize)]
		if uint64(C.meter_charge(C.uint64_t(len(chunk)))) > budget {
			return nil
		}
		return chunk
	}})
	cost = uint64(C.meter_stop(native))
	if err != nil {
		return nil, cost
	}
	if cost > budget {
		tree.Close()
		return nil, cost
	}
	return tree, cost
}
