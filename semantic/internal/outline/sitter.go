package outline

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/cst"
)

// readTree outlines any language that has a tree-sitter grammar and a query.
func readTree(o *Outline, trees Trees) bool {
	if nestsTooDeep(o.Source) {
		return false
	}
	tree := o.Language.treeOf(o.Source)
	if tree == nil {
		return false
	}
	defer tree.Close()
	root := tree.Root()
	o.describeTree(root)
	if trees.Sitter != nil {
		o.readAroundFaults(root, trees.Sitter)
	}
	return true
}

// treeOf returns nil past the limits.
func (l *Language) treeOf(src []byte) *cst.Tree {
	tree, _ := cst.Parse(l.grammar(), src, parseBudget(src))
	if tree != nil && exceedsLimits(tree.Root(), maxNesting) {
		tree.Close()
		return nil
	}
	return tree
}

func (o *Outline) describeTree(root cst.Node) {
	r := treeReader{Outline: o, query: o.Language.query(), marks: map[cst.Node]*mark{}, asked: map[cst.Node]bool{}}
	r.findErrors(root)
	parts, broken := r.parts(children(root), "", 0)
	o.Root.Broken = broken || root.IsError()
	o.setRoot(parts)
	o.qualify()
	literals := r.query.literalsIn(root)
	o.literals = func() []Span { return literals }
}

func parseBudget(src []byte) uint64 { return parseCostPerByte*uint64(len(src)) + spareParseCost }

// exceedsLimits guards the queries, whose time grows with the square of a tree's
// depth and width. It does not look into nodes that are too short for either.
func exceedsLimits(n cst.Node, depthLeft int) bool {
	if n.End()-n.Start() < maxNesting {
		return false
	}
	count := 0
	for child := range n.Children() {
		if count++; count > maxChildren || depthLeft == 0 || exceedsLimits(child, depthLeft-1) {
			return true
		}
	}
	return depthLeft == 0
}

// importSpelling evens out the ways to write one import.
var importSpelling = strings.NewReplacer("'", `"`, ";", "")

type treeReader struct {
	*Outline
	query *query
	marks map[cst.Node]*mark
	asked map[cst.Node]bool // the nodes at which the query has run
}

func children(n cst.Node) []cst.Node { return slices.Collect(n.Children()) }

func spanOf(n cst.Node) Span { return Span{n.Start(), n.End()} }

func isComment(n cst.Node) bool { return strings.HasSuffix(n.Kind(), "comment") }

// parts classifies the children of a list. broken reports an error between
// members, after which the members themselves cannot be trusted.
func (r treeReader) parts(nodes []cst.Node, container string, depth int) (parts []part, broken bool) {
	parts = make([]part, 0, len(nodes))
	for _, n := range nodes {
		p := part{Span: spanOf(n)}
		m := r.markOf(n)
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
		case (m != nil && m.subject == "continuation" || n.Kind() == "heredoc_body") && len(parts) > 0:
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
func (r treeReader) extent(n cst.Node, m *mark) Span {
	span := spanOf(n)
	switch {
	case m == nil:
	case m.subject == "label" && bytes.HasPrefix(r.Source[span.End:], []byte(":")):
		span.End++
	case m.subject == "import" || m.subject == "preamble":
		for rest := children(n); len(rest) > 1 && isComment(rest[len(rest)-1]); rest = rest[:len(rest)-1] {
			span.End = rest[len(rest)-2].End()
		}
	}
	return span
}

func (r treeReader) member(n cst.Node, span Span, container string, depth int) *Node {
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
func (r treeReader) unwrap(n cst.Node) *mark {
	m := r.markOf(n)
	var signature []Span
	for range maxDepth {
		if m == nil || !m.inner.Exists() || m.subject != "" {
			break
		}
		ordered := m.ordered
		signature = append(signature, m.signature...)
		if m = r.markOf(m.inner); m != nil {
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
	node.Owner, node.Value = strings.TrimSuffix(squeeze(r.text(m.owner)), ".prototype"), squeeze(r.text(m.value))
	node.Binds = boundName(r.text(Span{m.binds.Start, min(m.binds.End, whole.End)}))
	node.Key = join(node.Owner, node.Name)
	if m.title.End > 0 && len(m.names) == 1 {
		node.Name, node.NameAt = r.text(m.title), m.title.Start
	}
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
		node.Role, node.Key = Preamble, "<"+m.node.Kind()+">"
	case "group":
		node.Role, node.Key, node.Repeatable = Group, "<"+m.node.Kind()+">"+node.Key, true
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
func (r treeReader) locate(m *mark) (*List, []cst.Node) {
	var nodes []cst.Node
	var span Span
	switch {
	case m.single.Exists():
		span = spanOf(m.single)
		return &List{Open: span.Start, Start: span.Start, End: span.End, Close: span.End, Single: true}, []cst.Node{m.single}
	case m.body.Exists():
		nodes, span = children(m.body), spanOf(m.body)
	case m.after.Exists():
		span = Span{m.after.End(), m.node.End()}
		for _, n := range children(m.node) {
			if n.Start() >= span.Start {
				nodes = append(nodes, n)
			}
		}
	default:
		return nil, nil
	}
	if last := len(nodes) - 1; last > 0 && isBracketPair(nodes[0].Kind(), nodes[last].Kind()) {
		open, closing := spanOf(nodes[0]), spanOf(nodes[last])
		return &List{Open: open.Start, Start: open.End, End: closing.Start, Close: closing.End}, nodes[1:last]
	}
	if last := len(nodes) - 1; last >= 0 && nodes[last].Kind() == "#endif" {
		nodes, span.End = nodes[:last], nodes[last].Start()
	}
	if m.body.Exists() && len(nodes) > 0 && nodes[0].Kind() == ":" {
		nodes, span.Start = nodes[1:], nodes[0].End()
	} else if m.body.Exists() {
		// A grammar puts the comments above the first member outside of a body without brackets.
		before := m.body.Previous()
		for ; before.Exists() && isComment(before); before = before.Previous() {
			nodes = append([]cst.Node{before}, nodes...)
		}
		if before.Exists() {
			span.Start = before.End()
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
		for a := m.node.Previous(); a.Exists() && (isComment(a) || a.Kind() == "attribute_item"); a = a.Previous() {
			text := r.Source[a.Start():a.End()]
			numbered = numbered || bytes.Contains(text, []byte("Ord")) || bytes.Contains(text, []byte("repr("))
		}
	}
	for _, n := range enum.Children() {
		n.Ordered = n.Ordered || numbered && n.Kind == kindVariant
	}
}
