package members

import (
	"bytes"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// maxDepth is the nesting below which an entry is only text.
const maxDepth = 32

// place is a kind of list. A rule names the places in which it holds.
type place uint8

const (
	parameters place = 1 << iota
	arguments
	braces   // with commas: an object, a map, the fields of a literal
	brackets // with commas: an array
	block    // statements, the keys of YAML or TOML, the lines of a file
	attributes
	props
	alternatives // of a union, or the words of a line
)

// reader holds the lists of a file.
type reader struct {
	file     *File
	dialect  *dialect
	src      []byte
	literals []outline.Span
	tokens   []token
	balanced bool

	roots        []*outline.List
	entries      map[*outline.Node]*entry
	claims       []claim
	claimsSorted bool
	// signatures and calls hold the lists of parameters and arguments, by the name before them.
	signatures, calls map[string][]*outline.List
	names             map[outline.Span]names
	section           []byte // the header of the table that is being read
}

// entry is what the reader knows of a node.
type entry struct {
	*outline.Node
	tokens extent // without attributes
	in     *site
	rule   *rule // that gave it its identity, if any
}

// site is a list that is being read.
type site struct {
	place  place
	list   *outline.List
	parent *site
	depth  int
	// scope is the offset of the list in which names must differ, or wholeFile.
	scope int
	// callee is the name before a list of parameters or arguments, or that of a record.
	callee string
	isEnum bool
	// isBranch marks the block of a statement that defines no function and no class.
	isBranch bool
	heads    map[*rule][][]byte // the matches of the rules' heads, so far
}

func (f *File) read(regions []outline.Span) *reader {
	r := &reader{
		file: f, dialect: f.dialect, src: f.Source, literals: f.literals, balanced: true, claims: append([]claim{}, f.claims...),
		names: map[outline.Span]names{}, entries: map[*outline.Node]*entry{}, signatures: map[string][]*outline.List{}, calls: map[string][]*outline.List{},
	}
	if len(f.Source) > maxSize {
		return r
	}
	if r.literals == nil {
		r.literals = f.Literals()
	}
	for _, region := range regions {
		all := r.tokenize(region)
		s := &site{place: block, scope: wholeFile, list: &outline.List{Open: region.Start, Start: region.Start, End: region.End, Close: region.End}}
		if region == outline.Body(r.src) {
			s.list.Open = 0
		}
		if !r.dialect.code && len(regions) > 1 {
			s.scope = region.Start
		}
		var parts []extent
		if r.dialect.sections {
			parts = r.sections(all)
		} else {
			parts = r.statements(all, false)
		}
		if list := r.fill(s, parts, false); list != nil {
			r.roots = append(r.roots, list)
		}
	}
	return r
}

func (s *site) below(p place, list *outline.List) *site {
	return &site{place: p, list: list, parent: s, depth: s.depth + 1, scope: list.Open}
}

// fill reads the entries of a list. It returns nil for a list that cannot be taken apart.
func (r *reader) fill(s *site, parts []extent, commas bool) *outline.List {
	if !r.file.Fill(s.list, r.readEntries(s, parts), commas) {
		return nil
	}
	return s.list
}

func (r *reader) readEntries(s *site, parts []extent) []*outline.Node {
	nodes := make([]*outline.Node, len(parts))
	for i, part := range parts {
		start, end := r.tokens[part.start].Start, r.tokens[part.end-1].End
		n := &outline.Node{Role: outline.Statement, Ordered: true, Start: start, Decl: start, CodeEnd: end, Trail: end, End: end}
		e := &entry{Node: n, tokens: part, in: s}
		if s.depth < maxDepth {
			r.readInside(e)
		}
		r.identify(e)
		if i > 0 && r.fallsThrough(r.entries[nodes[i-1]]) {
			n.Family = ""
		}
		nodes[i], r.entries[n] = n, e
	}
	return nodes
}

func (e *entry) add(list *outline.List) {
	if list != nil {
		e.Inner = append(e.Inner, list)
		e.CodeEnd = max(e.CodeEnd, list.Close)
	}
}

// between makes a list without brackets, from one offset to another.
func between(start, end int, opener string) *outline.List {
	return &outline.List{Open: start, Start: start, End: end, Close: end, Opener: opener}
}

// readInside finds the outermost lists of an entry.
func (r *reader) readInside(e *entry) {
	s, all := e.in, e.tokens
	if found := r.attributes(all); len(found) > 0 && s.place&(attributes|props) == 0 && r.skipAttributes(all) < all.end {
		e.add(r.fill(s.below(attributes, between(e.Decl, r.tokens[found[len(found)-1].end-1].End, "@")), found, false))
		e.tokens.start = r.skipAttributes(all)
		all = e.tokens
	}
	if _, isHeader := r.sectionName(all.start); isHeader && r.dialect.sections && s.place == block {
		r.readTable(e)
		return
	}
	if r.readAlternatives(e) {
		return
	}
	depth := r.tokens[all.start].indent
	for i, last := all.start, -1; i < all.end; {
		t, next := r.tokens[i], r.after(i)
		switch {
		case t.kind == comment:
			i++
			continue
		case t.startsLine && t.indent > depth && last >= 0 && (r.dialect.nests || r.is(last, ":")):
			next = r.readBlock(e, last, depth)
		case t.closer > 0 && !r.is(i, "<"):
			e.add(r.readBrackets(e, i))
		case r.dialect.markup && t.closer == 0 && r.is(i, "<"):
			next = r.readProps(e, i)
		}
		i, last = next, next-1
	}
}

// readBlock reads the lines after a token that are deeper than its statement, and returns the token after them.
func (r *reader) readBlock(e *entry, opener, depth int) int {
	first := opener + 1
	for r.tokens[first].kind == comment && !r.tokens[first].startsLine {
		first++
	}
	end := first
	for i := first; i < e.tokens.end; i = r.after(i) {
		if t := r.tokens[i]; t.kind != comment {
			if t.startsLine && t.indent <= depth {
				break
			}
			end = r.after(i)
		}
	}
	last := end - 1
	if end < len(r.tokens) && r.tokens[end].kind == comment && !r.tokens[end].startsLine && !e.in.hasCommas() {
		last = end
	}
	list := between(r.tokens[first-1].End, r.tokens[last].End, ":")
	list.NeedsMember = r.file.Language.Indented
	s := e.in.below(block, list)
	s.isBranch = !r.is(e.tokens.start, "def", "class") && !r.is(e.tokens.start+1, "def")
	if r.is(e.tokens.start, "class") {
		s.callee = recordNamed(r.src[e.Decl:list.Open])
	}
	e.add(r.fill(s, r.statements(extent{first, end}, false), false))
	if s.callee != "" {
		r.signatures[s.callee] = append(r.signatures[s.callee], r.fieldsOf(list))
	}
	return end
}

func (s *site) hasCommas() bool { return s.place&(parameters|arguments|braces|brackets) != 0 }

// readTable reads the keys under a header, and the tables that belong to it.
func (r *reader) readTable(e *entry) {
	first := e.tokens.start
	for first = r.after(first); first < len(r.tokens) && !r.tokens[first].startsLine; {
		first = r.after(first)
	}
	headerEnd := r.tokens[first-1].End
	r.section = r.src[e.Decl:headerEnd]
	end := max(e.CodeEnd, headerEnd)
	if next := e.tokens.end; next < len(r.tokens) && !r.tokens[next].startsLine {
		end = r.tokens[next].End // a comment
	}
	e.add(r.fill(e.in.below(block, between(headerEnd, end, "]")), r.sections(extent{first, e.tokens.end}), false))
}

// readAlternatives reads the rest of an entry as a list, if a rule says so.
func (r *reader) readAlternatives(e *entry) bool {
	d := r.dialect
	if d.union == nil || e.in.place != block {
		return false
	}
	head := d.union.FindIndex(r.code(e))
	if head == nil {
		return false
	}
	all := r.tokensIn(outline.Span{Start: r.tokens[e.tokens.start].Start + head[1], End: e.CodeEnd})
	if r.is(all.end-1, ";") {
		all.end--
	}
	for i := all.start; i < all.end; i = r.after(i) {
		if r.tokens[i].kind == comment || r.is(i, "=>", "?", `\`) {
			return false
		}
	}
	parts := r.separated(all, "|")
	if d.words {
		parts = r.spaced(all)
	}
	if len(parts) == 0 {
		return false
	}
	// The bars are part of the gaps, so that a list may start with one or not.
	list := between(r.tokens[parts[0].start].Start, r.tokens[parts[len(parts)-1].end-1].End, "|")
	list.Nodes = r.readEntries(e.in.below(alternatives, list), parts)
	e.add(list)
	return true
}

// readProps reads the tag that starts at an index, if it is one, and returns the token after it.
func (r *reader) readProps(e *entry, open int) int {
	if !r.isWord(open+1) || !r.joined(open+1) {
		return open + 1
	}
	first := open + 1
	for first < e.tokens.end && r.joined(first) && (r.isWord(first) || r.is(first, ".", "-")) {
		first++
	}
	end := first
	for ; end < e.tokens.end && !r.is(end, "/", ">"); end = r.after(end) {
		if r.tokens[end].kind == sign && !r.is(end, "{", "=", "-", ":", "@", "#", ".") {
			return open + 1
		}
	}
	if end >= e.tokens.end {
		return open + 1
	}
	list := between(r.tokens[first-1].End, r.tokens[end].Start, string(r.src[r.tokens[open].Start:r.tokens[first-1].End]))
	list.Close = r.tokens[end].End
	e.add(r.fill(e.in.below(props, list), r.spaced(extent{first, end}), false))
	return end + 1
}

func (r *reader) readBrackets(e *entry, open int) *outline.List {
	closer := r.tokens[open].closer
	inside := extent{open + 1, closer}
	list := &outline.List{
		Open: r.tokens[open].Start, Start: r.tokens[open].End, End: r.tokens[closer].Start, Close: r.tokens[closer].End,
		Opener: string(r.text(open)),
	}
	s := e.in.below(brackets, list)
	switch {
	case r.is(open, "{") && r.dialect.arms != "" && r.follows(e, open, r.dialect.arms):
		s.place = block
		return r.fill(s, r.statements(inside, true), false)
	case r.is(open, "{") && !r.holdsEntries(open), r.is(open, "(") && r.dialect.groups && r.is(open-1, "var", "const", "type", "import"):
		if s.place = block; r.dialect.sameScope != "" && r.is(e.tokens.start, r.dialect.sameScope) {
			s.scope = e.in.scope
		}
		return r.fill(s, r.statements(inside, false), false)
	case r.is(open, "{"):
		s.place, s.isEnum = braces, r.follows(e, open, "enum")
	case r.is(open, "("):
		name := r.nameBefore(open)
		index := r.calls
		if s.place = arguments; r.declares(name, closer) {
			s.place, index = parameters, r.signatures
		}
		if name >= e.tokens.start && r.isWord(name) {
			s.callee = r.calledAs(name, e)
			list.Opener, index[s.callee] = string(r.text(name))+"(", append(index[s.callee], list)
		}
	}
	return r.fill(s, r.separated(inside, ","), true)
}

// follows reports whether a brace is the first of an entry after some word.
func (r *reader) follows(e *entry, open int, keyword string) bool {
	for i := open - 1; i >= max(e.tokens.start, open-maxHead) && !r.is(i, "{", "}"); i-- {
		if r.is(i, keyword) {
			return true
		}
	}
	return false
}

// holdsEntries tells the braces of a literal from those of a block.
func (r *reader) holdsEntries(open int) bool {
	if r.dialect.braces != either {
		return r.dialect.braces == literalsOnly
	}
	inside := extent{open + 1, r.tokens[open].closer}
	hasComma := false
	for i := inside.start; i < inside.end; i = r.after(i) {
		if r.is(i, ";") {
			return false
		}
		hasComma = hasComma || r.is(i, ",")
	}
	found := r.statements(inside, false)
	if len(found) != 1 {
		return false
	}
	first := r.skipAttributes(found[0])
	if r.is(first, "return", "case", "default", "var", "let", "const", "val", "for", "if") && !r.is(first+1, ":") {
		return false
	}
	assigns := false
	for i := first; i < found[0].end; i = r.after(i) {
		assigns = assigns || r.is(i, ":=") || r.dialect.groups && r.is(i, "=")
	}
	return !assigns && (hasComma || r.is(first+1, ":") || r.is(open-1, "(", ",", "=", "[", "const", "let", "var", "export", "return") ||
		r.dialect.groups && r.joined(open))
}

// nameBefore steps back from a parenthesis over type arguments.
func (r *reader) nameBefore(open int) int {
	if r.is(open-1, ">", "]") {
		for i := open - 2; i >= max(0, open-maxHead); i-- {
			if r.tokens[i].closer == open-1 {
				return i - 1
			}
		}
	}
	return open - 1
}

// declares reports whether parentheses hold parameters.
func (r *reader) declares(name, closer int) bool {
	keywords := []string{"def", "fn", "func", "function", "fun", "record", "constructor", "init"}
	switch {
	case !r.dialect.code || r.is(name, "if", "for", "while", "switch", "catch", "with", "using", "match", "when") || r.is(name-1, ".", "new"):
		return false
	case r.is(name, keywords...) || r.is(name-1, keywords...) || r.is(name-1, "class") && !r.file.Language.Indented:
		return true
	case r.dialect.groups: // a method of Go, after its receiver
		return r.isWord(name) && r.is(name-1, ")")
	}
	return r.dialect.bareFunctions && (r.is(closer+1, "{", "=>", "throws") || r.is(closer+1, ":") && r.joined(closer+1) && !r.is(name-1, "case"))
}

// calledAs is the name by which callers know a function. A constructor has that of its class.
func (r *reader) calledAs(name int, e *entry) string {
	if r.is(name, "__init__", "initialize", "constructor", "__construct") && !r.is(name-1, ".") {
		head := r.src[max(0, e.in.list.Open-maxHead):e.in.list.Open]
		if at := bytes.LastIndex(head, []byte("class ")); at >= 0 {
			if words := bytes.FieldsFunc(head[at:], func(c rune) bool { return c < 0x80 && !outline.IsWord(byte(c)) }); len(words) > 1 {
				return string(words[1])
			}
		}
	}
	return string(r.text(name))
}
