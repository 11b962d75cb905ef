package cst

// #include "cst.h"
import "C"

import (
	"iter"
	"math"
)

// Node is a node of a tree. The zero Node stands for none, and only Exists may be asked of it.
type Node struct {
	tree  *Tree
	index uint32
}

// errorSymbol is tree-sitter's for text that it skipped.
const errorSymbol = math.MaxUint16

// Root returns the node of the whole text.
func (t *Tree) Root() Node { return Node{tree: t} }

func (n Node) record() *C.cst_node { return &n.tree.nodes[n.index] }

// Exists reports whether n is a node.
func (n Node) Exists() bool { return n.tree != nil }

// Kind is the grammar's name for the node.
func (n Node) Kind() string {
	if symbol := int(n.record().symbol); symbol < len(n.tree.grammar.kinds) {
		return n.tree.grammar.kinds[symbol]
	}
	return "ERROR"
}

// Field is the name that a named node has in its parent, if any.
func (n Node) Field() string { return n.tree.grammar.fields[n.record().field] }

// Start is the offset of the node's first byte.
func (n Node) Start() int { return int(n.record().start) }

// End is the offset after its last byte.
func (n Node) End() int { return int(n.record().end) }

// Stretch makes the node end at a later offset.
func (n Node) Stretch(end int) { n.record().end = max(n.record().end, C.uint32_t(end)) }

// Size counts the node and all below it.
func (n Node) Size() int { return int(uint32(n.record().after) - n.index) }

// IsNamed is false for a keyword or a punctuation mark.
func (n Node) IsNamed() bool { return n.record().flags&C.cst_named != 0 }

// IsError reports whether the parser skipped the node's text.
func (n Node) IsError() bool { return n.record().symbol == errorSymbol }

// IsMissing reports whether the parser made the node up.
func (n Node) IsMissing() bool { return n.record().flags&C.cst_missing != 0 }

// HasError reports whether the node, or any below it, was skipped or made up.
func (n Node) HasError() bool { return n.record().flags&C.cst_has_error != 0 }

// Parent returns none for the root.
func (n Node) Parent() Node {
	if n.index == 0 {
		return Node{}
	}
	return Node{n.tree, uint32(n.record().parent)}
}

// Children yields the node's children in order.
func (n Node) Children() iter.Seq[Node] {
	return func(yield func(Node) bool) {
		for at, end := n.index+1, uint32(n.record().after); at < end && yield(Node{n.tree, at}); {
			at = uint32(n.tree.nodes[at].after)
		}
	}
}

// Child returns the first child in a field, or none.
func (n Node) Child(field string) Node {
	for child := range n.Children() {
		if child.Field() == field {
			return child
		}
	}
	return Node{}
}

// Previous returns the sibling before the node, or none.
func (n Node) Previous() Node {
	parent := uint32(n.record().parent)
	if n.index == 0 || n.index-1 == parent {
		return Node{}
	}
	at := n.index - 1
	for uint32(n.tree.nodes[at].parent) != parent {
		at = uint32(n.tree.nodes[at].parent)
	}
	return Node{n.tree, at}
}

// Walk visits the node and those below it in order, without entering those for which visit is false.
func (n Node) Walk(visit func(Node) bool) {
	for at, end := n.index, uint32(n.record().after); at < end; {
		if visit(Node{n.tree, at}) {
			at++
		} else {
			at = uint32(n.tree.nodes[at].after)
		}
	}
}
