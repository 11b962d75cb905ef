package extract

import (
	"slices"
	"strings"
	"sync"

	"github.com/agentmesh/agentmesh/semantic/internal/cst"
	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// Tree reads a file that tree-sitter parsed.
func Tree(language string, root cst.Node, file File) (table refs.Table) {
	defer survive(&table)
	c := newCollector(file)
	copier := newTreeCopier(root, file.Source)
	defer copier.release()
	tree := copier.copy(c, root)
	switch language {
	case "python":
		(&pythonReader{collector: c, globals: map[string]bool{}}).expr(tree)
	case "javascript", "typescript", "tsx":
		s := &scriptReader{collector: c, typed: language != "javascript"}
		if s.expr(tree); file.Markup != nil {
			s.markup(file.Markup)
		}
		if s.openExports {
			s.export("", 0)
		}
	case "rust":
		(&rustReader{collector: c}).items(tree)
	case "java":
		(&javaReader{collector: c}).expr(tree)
	default:
		c.byName(tree)
	}
	return c.finish()
}

// node is a syntax node in the form that the readers want: with its text, and without comments. Its methods accept nil.
type node struct {
	kind, field, source string
	start               int
	named               bool
	tokens              []*node // all children
	children            []*node // the named ones
}

// treeCopier makes nodes in memory that serves one file after another.
type treeCopier struct {
	source  string
	nodes   []node
	lists   []*node
	pending []*node // the children so far of each node that is being copied
}

var treeCopiers = sync.Pool{New: func() any { return new(treeCopier) }}

func newTreeCopier(root cst.Node, src []byte) *treeCopier {
	t := treeCopiers.Get().(*treeCopier)
	t.source = string(src)
	t.nodes, t.lists = slices.Grow(t.nodes[:0], root.Size()), slices.Grow(t.lists[:0], 2*root.Size())
	return t
}

func (t *treeCopier) release() {
	clear(t.nodes)
	t.source, t.pending = "", t.pending[:0]
	treeCopiers.Put(t)
}

func (t *treeCopier) copy(c *collector, from cst.Node) *node {
	kind := from.Kind()
	if strings.HasSuffix(kind, "comment") {
		return nil
	}
	t.nodes = t.nodes[:len(t.nodes)+1]
	n, end := &t.nodes[len(t.nodes)-1], min(from.End(), len(t.source))
	n.kind, n.start, n.named = kind, min(from.Start(), end), from.IsNamed()
	n.source = t.source[n.start:end]
	if !n.named {
		return n
	}
	if n.field = from.Field(); from.Size() == 1 || !c.descend() {
		return n
	}
	first := len(t.pending)
	for child := range from.Children() {
		if copied := t.copy(c, child); copied != nil {
			t.pending = append(t.pending, copied)
		}
	}
	c.ascend()
	tokens := len(t.lists)
	t.lists = append(t.lists, t.pending[first:]...)
	named := len(t.lists)
	for _, child := range t.pending[first:] {
		if child.named {
			t.lists = append(t.lists, child)
		}
	}
	n.tokens, n.children, t.pending = t.lists[tokens:named:named], slices.Clip(t.lists[named:]), t.pending[:first]
	return n
}

func (n *node) is(kinds ...string) bool { return n != nil && slices.Contains(kinds, n.kind) }

func (n *node) text() string {
	if n == nil {
		return ""
	}
	return n.source
}

func (n *node) at() int {
	if n == nil {
		return 0
	}
	return n.start
}

func (n *node) all() []*node {
	if n == nil {
		return nil
	}
	return n.children
}

// get returns the first child in a field.
func (n *node) get(field string) *node {
	for _, child := range n.all() {
		if child.field == field {
			return child
		}
	}
	return nil
}

// find returns the first child of one of the kinds.
func (n *node) find(kinds ...string) *node {
	for _, child := range n.all() {
		if child.is(kinds...) {
			return child
		}
	}
	return nil
}

func (n *node) first() *node {
	if len(n.all()) == 0 {
		return nil
	}
	return n.children[0]
}

func (n *node) last() *node {
	if len(n.all()) == 0 {
		return nil
	}
	return n.children[len(n.children)-1]
}

// has reports whether a keyword or punctuation mark is a child.
func (n *node) has(token string) bool {
	return n != nil && slices.ContainsFunc(n.tokens, func(t *node) bool { return !t.named && t.kind == token })
}

// walk visits the nodes below n, without entering those for which visit is false.
func (n *node) walk(visit func(*node) bool) {
	for _, child := range n.all() {
		if visit(child) {
			child.walk(visit)
		}
	}
}

// lastName returns the last word of a dotted or scoped name.
func lastName(text string) string { return text[strings.LastIndexAny(text, ".:")+1:] }

func capitalised(name string) bool { return name != "" && name[0] >= 'A' && name[0] <= 'Z' }

// elementCallbacks are the methods of containers that pass each element to a function.
var elementCallbacks = setOf("map filter find forEach some every flatMap findIndex anyMatch allMatch ifPresent " +
	"for_each any all filter_map flat_map and_then find_map position retain is_some_and")
