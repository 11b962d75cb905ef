package extract

import (
	"bytes"
	"regexp"
	"slices"
	"sort"

	"github.com/agentmesh/agentmesh/semantic/internal/refs"
)

// Whatever unread text means, it can declare only names that it spells. So its
// words are recorded, and a look-up of any other name is as sure as in a file that parses.

var (
	word = regexp.MustCompile(`[\pL_$#][\pL\pN_$]*`)
	// escaping matches what a function can declare outside itself.
	escaping      = regexp.MustCompile(`\b(?:self\.|this\.|exports\.|global\s+)([\pL_$#][\pL\pN_$]*)`)
	loadsModule   = regexp.MustCompile(`\b(import|require|use)\b|\bfrom\s*["']`)
	packageClause = regexp.MustCompile(`\bpackage\s+[\w.]+\s*;`)
	takesAll      = regexp.MustCompile(`\b(import|export|use)\b[^=(\n]*\*\s*(from\b|[;,}\n]|\z)`)
)

// isUnread reports whether an offset lies in text that the parser could only guess at.
func (c *collector) isUnread(offset int) bool {
	i := sort.Search(len(c.unread), func(i int) bool { return c.unread[i].End > offset })
	return i < len(c.unread) && c.unread[i].Start <= offset
}

// noteUnread records what the unread parts of the file may hold.
func (c *collector) noteUnread() {
	if len(c.unread) == 0 {
		return
	}
	wildcards := map[refs.NameID]bool{}
	for _, d := range c.Decls {
		if d.Kind == refs.Wildcard {
			wildcards[c.Exprs[d.Type].Name] = true
		}
	}
	imports := map[uint32]refs.NameID{} // those that were read, by line
	for _, required := range c.Requires {
		imports[required.Line] = required.Spec
	}
	names, damaged, bounded := map[string]bool{}, map[int32]bool{}, !c.Partial
	for _, span := range c.unread {
		text, symbol := c.src[span.Start:span.End], c.symbolAt(span.End-1)
		module, isRead := imports[c.line(span.Start)]
		c.Dynamic = c.Dynamic || !isRead && loadsModule.Match(text)
		bounded = bounded && (isRead && wildcards[module] || !takesAll.Match(text))
		bounded = bounded && (c.Package != 0 || !packageClause.Match(text))
		damaged[int32(symbol)] = true
		for _, name := range c.namesIn(span, symbol) {
			names[name] = true
		}
	}
	for i := range c.Decls {
		if d := c.Decls[i]; d.Symbol >= 0 && damaged[d.Symbol] {
			c.doubt(i, names[c.Text(d.Name)])
		}
	}
	if c.Partial = true; !bounded {
		return
	}
	names[refs.AllListed] = true
	for name := range names { // Finish sorts them
		c.Decls = append(c.Decls, refs.Decl{Owner: c.Intern(refs.Unread), Name: c.Intern(name), Kind: refs.Alias, Flags: refs.Imported, Symbol: -1})
	}
}

// namesIn lists what a span may declare. symbol is the one around its end.
func (c *collector) namesIn(span Span, symbol int) (names []string) {
	text := c.src[span.Start:span.End]
	closesIt := bytes.Count(text, []byte("}")) > bytes.Count(text, []byte("{"))
	if symbol >= 0 && !closesIt && c.symbols[symbol].Start <= span.Start && slices.Contains([]string{"function", "test"}, c.symbols[symbol].Kind) {
		for _, match := range escaping.FindAllSubmatch(text, -1) {
			names = append(names, string(match[1]))
		}
		return names
	}
	for _, match := range word.FindAll(text, -1) {
		name := string(match)
		if names = append(names, name); name == "__init__" || name == "constructor" || symbol >= 0 && name == c.symbols[symbol].Name {
			names = append(names, refs.Constructor)
		}
		if name[0] == '#' {
			names = append(names, name[1:])
		}
	}
	return names
}

// doubt marks a declaration that holds unread text: a function may have other parameters, and a type whose name is in it other bases.
func (c *collector) doubt(index int, named bool) {
	switch d := &c.Decls[index]; {
	case d.Kind == refs.Func:
		d.Flags |= refs.AnyArgs
	case named && (d.Kind == refs.Type || d.Kind == refs.Interface):
		c.Decls = append(c.Decls, refs.Decl{Owner: c.Intern(refs.Join(c.Text(d.Owner), c.Text(d.Name))), Kind: refs.Base, Symbol: -1})
	}
}
