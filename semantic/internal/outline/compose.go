package outline

// Compose starts an outline that another reader fills in. It has no members yet.
func Compose(language *Language, src []byte, literals []Span) *Outline {
	size := len(src)
	return &Outline{
		Language: language,
		Source:   src,
		Root:     &Node{Role: Group, CodeEnd: size, Trail: size, End: size},
		literals: func() []Span { return literals },
	}
}

// Fill makes nodes, which span from Decl to CodeEnd, the members of a list, and gives them the comments and commas
// between them. It reports false if the list cannot be taken apart and put together again.
func (o *Outline) Fill(list *List, nodes []*Node, commas bool) bool {
	parts := make([]part, len(nodes))
	for i, n := range nodes {
		parts[i] = codePart(n.Decl, n.CodeEnd, n)
	}
	return o.assemble(list, parts, commas)
}

// SetMembers gives a composed outline its members, and its definitions their qualified names.
func (o *Outline) SetMembers(list *List) {
	o.Root.Members = list
	o.qualify()
}

// Body is the span of a text without its byte order mark.
func Body(src []byte) Span { return Span{bomLength(src), len(src)} }
