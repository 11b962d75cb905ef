package outline

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	sitter "github.com/smacker/go-tree-sitter"

	"github.com/agentmesh/agentmesh/semantic/internal/metered"
)

// readTree outlines any language that has a tree-sitter grammar and a query.
func readTree(o *Outline, trees Trees) bool {
	if nestsTooDeep(o.Source) {
		return false
	}
	tree, _ := metered.Parse(o.Language.grammar(), o.Source, parseBudget(o.Source))
	if tree == nil {
		return false
	}
	defer tree.Close()
	root := tree.RootNode()
	if exceedsLimits(root, maxNesting) {
		return false
	}

	r := treeReader{Outline: o, captures: o.Language.query().run(root, o.Source)}
	r.findErrors(root)
	parts, broken := r.parts(children(root), "", 0)
	o.Root.Broken = broken || root.IsError()
	o.setRoot(parts)
	o.qualify()
	literals := r.literalSpans
	o.literals = func() []Span { return literals }
	if trees.Sitter != nil {
		trees.Sitter(o, root)
	}
	return true
}

func parseBudget(src []byte) uint64 { return parseCostPerByte*uint64(len(src)) + spareParseCost }

// exceedsLimits guards the queries, whose time grows with the square of a tree's
// depth and width. It does not look into nodes that are too short for either.
func exceedsLimits(n *sitter.Node, depthLeft int) bool {
	if span := spanOf(n); span.End-span.Start < maxNesting {
		return false
	}
	return depthLeft == 0 || n.ChildCount() > maxChildren ||
		slices.ContainsFunc(children(n), func(child *sitter.Node) bool { return exceedsLimits(child, depthLeft-1) })
}

// importSpelling evens out the ways to write one import.
var importSpelling = strings.NewReplacer("'", `"`, ";", "")

type treeReader struct {
	*Outline
	*captures
}

func children(n *sitter.Node) []*sitter.Node {
	// Child(i) walks from the first child each time; a cursor does not.
	cursor := sitter.NewTreeCursor(n)
	defer cursor.Close()
	var nodes []*sitter.Node
	for ok := cursor.GoToFirstChild(); ok; ok = cursor.GoToNextSibling() {
		nodes = append(nodes, cursor.CurrentNode())
	}
	return nodes
}

func spanOf(n *sitter.Node) Span { return Span{int(n.StartByte()), int(n.EndByte())} }

func isComment(n *sitter.Node) bool { return strings.HasSuffix(n.Type(), "comment") }

func (r treeReader) findErrors(root *sitter.Node) {
	for stack := []*sitter.Node{root}; len(stack) > 0; {
		n := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		line := int(n.StartPoint().Row) + 1
		switch {
		case n.IsMissing():
			r.fail(line, fmt.Sprintf("missing %q", n.Type()))
		case n.IsError():
			start, end := trim(r.Source, int(n.StartByte()), int(n.EndByte()))
			r.fail(line, fmt.Sprintf("cannot parse %.40q", r.Source[start:LineEnd(r.Source[:end], start)]))
		case n.HasError():
			pending := len(stack)
			below := children(n)
			for i := len(below) - 1; i >= 0; i-- {
				if below[i].HasError() {
					stack = append(stack, below[i])
				}
			}
			if len(stack) == pending {
				r.fail(int(n.EndPoint().Row)+1, "incomplete "+strings.ReplaceAll(n.Type(), "_", " "))
			}
		}
	}
}

// parts classifies the children of a list. broken reports an error between
// members, after which the members themselves cannot be trusted.
func (r treeReader) parts(nodes []*sitter.Node, container string, depth int) (parts []part, broken bool) {
	parts = make([]part, 0, len(nodes))
	for _, n := range nodes {
		p := part{Span: spanOf(n)}
		m := r.marks[n.ID()]
		switch {
		case n.IsError():
			broken = true
		case !n.IsNamed() || p.End == p.Start+1 && r.Source[p.Start] == ';':
			continue // assemble finds separators and stray words by itself
		case isComment(n) || r.Language.commentEnd(r.Source, p.Start) >= p.End:
			p.class = comment
		case m != nil && m.subject == "attribute":
			p.class = attribute
		case m != nil && m.subject == "inline":
			inner, innerBroken := r.parts(children(n), container, depth)
			parts, broken = append(parts, inner...), broken || innerBroken
			continue
		case (m != nil && m.subject == "continuation" || n.Type() == "heredoc_body") && len(parts) > 0:
			parts[len(parts)-1].End = p.End
			continue
		default:
			p.Span = r.extent(n, m)
			p.node = r.member(n, p.Span, container, depth)
			p.node.Broken = p.node.Broken || n.HasError() && p.node.Members == nil
		}
		parts = append(parts, p)
	}
	return parts, broken
}

// extent mends the span of an import or a package clause, into
// which some grammars take the comment of the next declaration, and of a label,
// which leaves out its colon.
func (r treeReader) extent(n *sitter.Node, m *mark) Span {
	span := spanOf(n)
	switch {
	case m == nil:
	case m.subject == "label" && bytes.HasPrefix(r.Source[span.End:], []byte(":")):
		span.End++
	case m.subject == "import" || m.subject == "preamble":
		for i := int(n.ChildCount()) - 1; i > 0 && isComment(n.Child(i)); i-- {
			span.End = int(n.Child(i - 1).EndByte())
		}
	}
	return span
}

func (r treeReader) member(n *sitter.Node, span Span, container string, depth int) *Node {
	m := r.unwrap(n)
	if m == nil || m.subject == "" {
		if container == "import" {
			return r.importedName(span)
		}
		return unnamed(code)
	}
	node := r.describe(m, span)
	if depth < maxDepth {
		r.fillMembers(node, m, depth+1)
	}
	if node.Role == Import && node.Members == nil {
		// Without a list of names, only the whole text tells one import from another.
		node.Key = importSpelling.Replace(squeeze(r.text(span)))
	}
	return node
}

// unwrap looks through export statements, decorators and templates for the declaration inside.
func (r treeReader) unwrap(n *sitter.Node) *mark {
	m := r.marks[n.ID()]
	var signature []Span
	for range maxDepth {
		if m == nil || m.inner == nil || m.subject != "" {
			break
		}
		ordered := m.ordered
		signature = append(signature, m.signature...)
		if m = r.marks[m.inner.ID()]; m != nil {
			m.ordered = m.ordered || ordered
		}
	}
	if m != nil {
		m.signature = append(signature, m.signature...)
	}
	return m
}

func (r treeReader) text(s Span) string { return string(r.Source[s.Start:s.End]) }

// squeeze puts a text on one line, with single spaces.
func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

func (r treeReader) describe(m *mark, whole Span) *Node {
	node := &Node{NameAt: whole.Start, Ordered: m.ordered, Repeatable: m.repeatable, Docstring: m.docstring, Lead: m.lead}
	for _, declarator := range m.declarators {
		r.readDeclarator(m, declarator)
	}
	for i, name := range m.names {
		text := strings.Trim(squeeze(r.text(name)), "\"'`:")
		if i == 0 {
			node.Name, node.NameAt = text, name.Start
		} else {
			node.Also = append(node.Also, text)
		}
	}
	node.Owner, node.Value = squeeze(r.text(m.owner)), squeeze(r.text(m.value))
	node.Binds = boundName(r.text(Span{m.binds.Start, min(m.binds.End, whole.End)}))
	node.Key = join(node.Owner, node.Name)
	var signature []string
	for _, s := range m.signature {
		signature = append(signature, strings.Join(strings.Fields(r.text(s)), ""))
	}
	if m.prototype {
		signature, node.yields = append(signature, ";"), true
	}
	switch m.subject {
	case "import":
		if node.Owner != "" {
			node.Key = node.Owner
		}
		node.Role, node.Key = Import, "import "+node.Key
	case "preamble":
		node.Role, node.Key = Preamble, "<"+m.node.Type()+">"
	case "group":
		node.Role, node.Key, node.Repeatable = Group, "<"+m.node.Type()+">"+node.Key, true
	case "label":
		node.Role, node.Ordered = Label, true
	case "item":
		node.Role = Item
	case kindImpl:
		node.Role, node.Kind, node.Key = Definition, kindImpl, "impl "+node.Name
		if len(signature) > 0 {
			node.Key = "impl " + strings.Join(signature, " ") + " for " + node.Name
		}
		// Its members are named after the bare type: Stack.push, for impl<T> a::Stack<T>.
		bare, _, _ := strings.Cut(node.Name, "<")
		node.Name = cmp.Or(bare[strings.LastIndexAny(bare, ": &")+1:], node.Name)
		return node
	default:
		if node.Name == "" {
			return unnamed(code)
		}
		node.Role, node.Kind = Definition, m.subject
		node.Listed = node.Kind == kindVariant
	}
	if len(signature) > 0 || node.Kind == kindFunction && r.Language.overloads {
		node.Key += "(" + strings.Join(signature, ",") + ")"
	}
	return node
}

// importedName describes one entry of an import list: "a", "a as b", "type A".
func (r treeReader) importedName(s Span) *Node {
	text := squeeze(r.text(s))
	return &Node{Role: Import, Key: text, Name: text, NameAt: s.Start, Binds: boundName(text)}
}

// boundName is the last word of an import, unless that stands for many names or none.
func boundName(text string) string {
	text = strings.TrimRight(text, "; ")
	start := len(text)
	for start > 0 && IsWord(text[start-1]) {
		start--
	}
	if name := text[start:]; name != "self" && name != "_" {
		return name
	}
	return ""
}

func (r treeReader) fillMembers(node *Node, m *mark, depth int) {
	list, nodes := r.locate(m)
	if list == nil {
		return
	}
	parts, broken := r.parts(nodes, m.subject, depth)
	list.Extensible = node.Role == Import || node.Kind == kindImpl || node.Kind == kindModule || node.Kind == kindTest
	list.NeedsMember = list.Open == list.Start && r.Language.Indented
	if m.enumeration {
		for _, p := range parts {
			if p.node != nil && p.node.Kind == kindVariable {
				p.node.Kind = kindVariant
			}
		}
	}
	if !r.assemble(list, parts, m.commas) {
		return
	}
	node.Members, node.Broken = list, broken
	r.orderVariants(node, m)
	if node.Role == Import && m.exports {
		node.Walk(func(name, _ *Node) { name.Binds = "" })
	}
}

// locate finds the extent of a declaration's list, and the nodes in it.
func (r treeReader) locate(m *mark) (*List, []*sitter.Node) {
	var nodes []*sitter.Node
	var span Span
	switch {
	case m.single != nil:
		span = spanOf(m.single)
		return &List{Open: span.Start, Start: span.Start, End: span.End, Close: span.End, Single: true}, []*sitter.Node{m.single}
	case m.body != nil:
		nodes, span = children(m.body), spanOf(m.body)
	case m.after != nil:
		span = Span{int(m.after.EndByte()), int(m.node.EndByte())}
		for _, n := range children(m.node) {
			if int(n.StartByte()) >= span.Start {
				nodes = append(nodes, n)
			}
		}
	default:
		return nil, nil
	}
	if last := len(nodes) - 1; last > 0 && isBracketPair(nodes[0].Type(), nodes[last].Type()) {
		open, closing := spanOf(nodes[0]), spanOf(nodes[last])
		return &List{Open: open.Start, Start: open.End, End: closing.Start, Close: closing.End}, nodes[1:last]
	}
	if last := len(nodes) - 1; last >= 0 && nodes[last].Type() == "#endif" {
		nodes, span.End = nodes[:last], int(nodes[last].StartByte())
	}
	if m.body != nil && len(nodes) > 0 && nodes[0].Type() == ":" {
		nodes, span.Start = nodes[1:], int(nodes[0].EndByte())
	} else if m.body != nil {
		// A grammar puts the comments above the first member outside of a body without brackets.
		before := m.body.PrevSibling()
		for ; before != nil && isComment(before); before = before.PrevSibling() {
			nodes = append([]*sitter.Node{before}, nodes...)
		}
		if before != nil {
			span.Start = int(before.EndByte())
		}
	} else if m.subject == "import" {
		span.Start, _ = trim(r.Source, span.Start, span.End)
	}
	return &List{Open: span.Start, Start: span.Start, End: span.End, Close: span.End}, nodes
}

func isBracketPair(open, closing string) bool {
	return open == "{" && closing == "}" || open == "(" && closing == ")" || open == "[" && closing == "]"
}

// orderVariants marks variants as ordered where their position gives them a number.
func (r treeReader) orderVariants(enum *Node, m *mark) {
	numbered := false
	for _, n := range enum.Children() {
		if n.Kind == kindVariant && (n.Value == "" || strings.HasSuffix(n.Value, "auto()")) {
			numbered, n.Value = true, ""
		}
	}
	if numbered && m.payload {
		// Variants with data have no number, unless an attribute asks for one.
		numbered = false
		for a := m.node.PrevNamedSibling(); a != nil && (isComment(a) || a.Type() == "attribute_item"); a = a.PrevNamedSibling() {
			text := r.Source[a.StartByte():a.EndByte()]
			numbered = numbered || bytes.Contains(text, []byte("Ord")) || bytes.Contains(text, []byte("repr("))
		}
	}
	for _, n := range enum.Children() {
		n.Ordered = n.Ordered || numbered && n.Kind == kindVariant
	}
}
