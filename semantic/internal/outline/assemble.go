package outline

import "bytes"

// part is a stretch of a list as a parser reports it, before comments and
// separators have been given to the declarations that they belong to.
type part struct {
	Span
	class partClass
	node  *Node // for code; nil stands for a statement
}

type partClass uint8

const (
	code partClass = iota
	comment
	attribute
	comma
	semicolon
)

func codePart(start, end int, node *Node) part {
	return part{Span: Span{start, end}, node: node}
}

// assemble fills a list with nodes. The parts are in order; the text between
// them is searched for comments and separators. It reports false if the list
// has a shape that cannot be taken apart and put together again.
func (o *Outline) assemble(list *List, parts []part, commas bool) bool {
	parts, ok := o.complete(list, parts)
	if !ok {
		return false
	}
	list.Nodes = make([]*Node, 0, len(parts))
	enum := commas && hasVariants(parts)
	for i := 0; i < len(parts); {
		first := i
		for i+1 < len(parts) && o.leadsInto(parts[i], parts[i+1]) {
			i++
		}
		node := parts[i].node
		if node == nil {
			node = unnamed(parts[i].class)
		}
		node.Start, node.Decl = parts[first].Start, parts[i].Start
		for _, p := range parts[first:i] {
			if p.class == attribute {
				node.Decl = min(node.Decl, p.Start)
			}
		}
		if o.isFileHeader(parts, first, i, node) {
			list.Nodes = append(list.Nodes, note(node.Start, parts[i-1].End))
			node.Start = node.Decl
		}
		if parts[i].class == code {
			o.keyByCondition(node, parts[first:i])
		}
		if parts[i].class == comma && commas {
			return false
		}
		node.Listed = commas && parts[i].class == code && node.Role != Group && (node.Listed || !enum)
		i = o.takeEnding(node, parts, i)
		node.EndsInComment = parts[i-1].class == comment && !bytes.HasPrefix(o.Source[parts[i-1].Start:], []byte("/*"))
		list.Nodes = append(list.Nodes, node)
	}
	return true
}

// keyByCondition tells apart the alternatives of one name that Rust's #[cfg] selects from.
func (o *Outline) keyByCondition(node *Node, leading []part) {
	for _, p := range leading {
		if text := o.Source[p.Start:p.End]; p.class == attribute && node.Key != "" && bytes.HasPrefix(text, []byte("#[cfg(")) {
			node.Key += squeeze(string(text))
			node.Conditional = true
		}
	}
}

// hasVariants tells an enum's body, where only the variants take commas, from a plain list.
func hasVariants(parts []part) bool {
	for _, p := range parts {
		if p.class == code {
			return p.node != nil && p.node.Kind == kindVariant
		}
	}
	return false
}

func unnamed(class partClass) *Node {
	if class == comment {
		return &Node{Role: Note}
	}
	return &Node{Role: Statement, Ordered: true}
}

func note(start, end int) *Node {
	return &Node{Role: Note, Start: start, Decl: start, CodeEnd: end, Trail: end, End: end}
}

// leadsInto reports whether a comment or attribute belongs to what follows it.
func (o *Outline) leadsInto(p, next part) bool {
	switch {
	case next.class == comma || next.class == semicolon:
		return false
	case p.class == comment:
		text := o.Source[p.Start:p.End]
		if next.class != comment && (bytes.HasPrefix(text, []byte("#!")) || bytes.HasPrefix(text, []byte("//!"))) {
			return false
		}
		return newlines(o.Source[p.End:next.Start]) <= 1
	default:
		return p.class == attribute
	}
}

// isFileHeader reports whether the comments above a file's first import are
// about the file, and so stay on top when another import comes before it.
func (o *Outline) isFileHeader(parts []part, first, last int, node *Node) bool {
	return first == 0 && last > 0 && node.Role == Import && node.Decl == parts[last].Start &&
		node.Start == bomLength(o.Source)
}

// takeEnding gives a node the separator and the comments on its last line, and
// returns the index of the first part that is left.
func (o *Outline) takeEnding(node *Node, parts []part, i int) int {
	end := parts[i].End
	node.CodeEnd, node.Trail = end, end
	separated := false
	for i++; i < len(parts); i++ {
		p := parts[i]
		sameLine := newlines(o.Source[end:p.Start]) == 0
		switch {
		case p.class == comma && node.Listed && !separated && (sameLine || end == node.CodeEnd):
			node.CodeEnd, node.Trail, separated = end, p.End, true
		case p.class == comment && sameLine && !o.precedesCode(parts, i):
		case (p.class == semicolon || p.class == comma) && sameLine && !node.Listed:
		default:
			node.finish(end)
			return i
		}
		end = p.End
	}
	node.finish(end)
	return i
}

func (n *Node) finish(end int) {
	n.End = end
	if !n.Listed {
		n.CodeEnd, n.Trail = end, end
	}
}

func (o *Outline) precedesCode(parts []part, i int) bool {
	return i+1 < len(parts) && parts[i+1].class == code && newlines(o.Source[parts[i].End:parts[i+1].Start]) == 0
}

// complete trims the parts and adds one for all else that is not whitespace.
func (o *Outline) complete(list *List, parts []part) ([]part, bool) {
	all := make([]part, 0, 2*len(parts))
	at := list.Start
	for _, p := range parts {
		p.Start, p.End = trim(o.Source, p.Start, p.End)
		if p.Start >= p.End {
			continue
		}
		if p.Start < at || p.End > list.End {
			return nil, false
		}
		if p.node != nil {
			p.node.fitMembers(p.Span)
		}
		all = append(o.scanGap(all, at, p.Start), p)
		at = p.End
	}
	return o.scanGap(all, at, list.End), list.Start <= list.End
}

// fitMembers keeps a list without brackets inside its node, which has lost its
// trailing whitespace.
func (n *Node) fitMembers(span Span) {
	list := n.Members
	if list == nil {
		return
	}
	list.Close = min(list.Close, span.End)
	list.End = min(list.End, list.Close)
	overflows := len(list.Nodes) > 0 && list.Nodes[len(list.Nodes)-1].End > list.End
	if list.Open < span.Start || list.Start > list.End || overflows {
		n.Members = nil
	}
}

func (o *Outline) scanGap(parts []part, at, end int) []part {
	for at < end {
		if IsSpace(o.Source[at]) {
			at++
			continue
		}
		p := part{Span: Span{at, at + 1}}
		if stop := o.Language.commentEnd(o.Source[:end], at); stop > at {
			p.class, p.End = comment, stop
		} else if o.Source[at] == ',' {
			p.class = comma
		} else if o.Source[at] == ';' {
			p.class = semicolon
		} else {
			_, p.End = trim(o.Source, at, LineEnd(o.Source[:end], at))
		}
		parts = append(parts, p)
		at = p.End
	}
	return parts
}

// commentEnd is the end of the comment that starts at an offset, or that offset.
func (l *Language) commentEnd(src []byte, at int) int {
	rest := src[at:]
	switch {
	case l.LineComment == "":
	case bytes.HasPrefix(rest, []byte(l.LineComment)):
		_, end := trim(src, at, LineEnd(src, at))
		return end
	case l.LineComment == "//" && bytes.HasPrefix(rest, []byte("/*")):
		if i := bytes.Index(rest[2:], []byte("*/")); i >= 0 {
			return at + i + 4
		}
	}
	return at
}

// setRoot makes parts the members of the file.
func (o *Outline) setRoot(parts []part) {
	size := len(o.Source)
	list := &List{Start: bomLength(o.Source), End: size, Close: size, Extensible: true}
	if o.assemble(list, parts, false) {
		o.Root.Members = list
	}
}

// bracketed builds the list between the one-byte brackets at open and closing.
func (o *Outline) bracketed(open, closing int, parts []part, commas bool) *List {
	list := &List{Open: open, Start: open + 1, End: closing, Close: closing + 1}
	if list.Close > len(o.Source) || !o.assemble(list, parts, commas) {
		return nil
	}
	return list
}

// unbracketed builds the list that runs from start to end.
func (o *Outline) unbracketed(start, end int, parts []part) *List {
	list := &List{Open: start, Start: start, End: end, Close: end, Extensible: true}
	if !o.assemble(list, parts, false) {
		return nil
	}
	return list
}

// StartsWithComment reports whether a text begins with a comment.
func (l *Language) StartsWithComment(text []byte) bool { return l.commentEnd(text, 0) > 0 }
