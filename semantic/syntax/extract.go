package syntax

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/agentmesh/agentmesh/semantic/internal/cst"
	"github.com/agentmesh/agentmesh/semantic/internal/extract"
	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

const (
	maxSignature = 240
	// A lock file or a table of data has keys without end, and nobody looks them up.
	maxDataDepth   = 3
	maxDataSymbols = 500
)

// LanguageOf names the language of a path, or is empty if there is no grammar for it.
func LanguageOf(path string) Language {
	if language := outline.LanguageOf(path); language != nil {
		return Language(language.Name)
	}
	return componentLanguage(path)
}

// Extract reads the symbols and references of a file, as far as it parses. It
// returns nil without a grammar, for binary input, and past the limits of size
// and nesting. The result may be shared with other callers: do not modify it.
func Extract(path string, src []byte) *Facts {
	_, facts := read(path, src)
	return facts
}

func read(path string, src []byte) (*outline.Outline, *Facts) {
	if c := componentOf(path, src); c != nil {
		return c.read()
	}
	language := outline.LanguageOf(path)
	if parsed, ok := outline.Recall(language, src); ok && parsed.Derived != nil {
		return parsed.Outline, parsed.Derived.(*Facts)
	}
	var facts *Facts
	o := outline.Parse(language, src, outline.Trees{
		Go: func(o *outline.Outline, file outline.GoFile) {
			facts = factsOf(o)
			facts.Refs = extract.Go(file.File, file.Bodies, fileOf(o, facts.Symbols))
		},
		Sitter: func(o *outline.Outline, root cst.Node) {
			facts = factsOf(o)
			facts.Refs = extract.Tree(o.Language.Name, root, fileOf(o, facts.Symbols))
		},
	})
	if o == nil {
		return nil, nil
	}
	if facts == nil {
		facts = factsOf(o)
	}
	outline.Remember(o, facts)
	return o, facts
}

func fileOf(o *outline.Outline, symbols []Symbol) extract.File {
	file := extract.File{Source: o.Source, Symbols: make([]extract.Symbol, len(symbols)), Unreliable: o.Errors > 0 && len(o.Unread) == 0}
	for i, s := range symbols {
		file.Symbols[i] = extract.Symbol{Name: s.Name, Kind: string(s.Kind), Parent: s.Parent, Start: s.Start, End: s.End}
	}
	for _, span := range o.Unread {
		file.Unread = append(file.Unread, extract.Span(span))
	}
	return file
}

func factsOf(o *outline.Outline) *Facts {
	c := collector{Outline: o, line: 1, depthLimit: -1}
	if o.Language.Data {
		c.depthLimit = maxDataDepth
		for c.depthLimit > 0 && countSymbols(o.Root, c.depthLimit) > maxDataSymbols {
			c.depthLimit--
		}
	}
	if count := countSymbols(o.Root, c.depthLimit); count > 0 {
		c.symbols = make([]Symbol, 0, count) // facts live long, so they get no spare room
	}
	c.collect(o.Root, nil, -1, 0)
	return &Facts{Language: Language(o.Language.Name), Symbols: c.symbols}
}

// countSymbols counts the declarations down to a depth, or with a negative one all.
func countSymbols(n *outline.Node, depth int) int {
	if depth == 0 {
		return 0
	}
	count := 0
	for _, child := range n.Children() {
		if child.Role != outline.Definition {
			count += countSymbols(child, depth)
		} else {
			count += 1 + len(child.Also) + countSymbols(child, depth-1)
		}
	}
	return count
}

type collector struct {
	*outline.Outline
	symbols    []Symbol
	depthLimit int // -1 for none
	// offset lies on line. Both only move forwards.
	offset, line int
}

func (c *collector) collect(container, owner *outline.Node, parent, depth int) {
	if depth == c.depthLimit {
		return
	}
	label := ""
	for _, n := range container.Children() {
		if n.Role == outline.Label {
			label = strings.Trim(string(c.Code(n)), ": ")
		}
		if n.Role != outline.Definition {
			c.collect(n, owner, parent, depth)
			continue
		}
		symbol := c.symbol(n, parent, depth+1 == c.depthLimit)
		index := len(c.symbols)
		qualified := append([]string{n.Qualified}, n.AlsoQualified...)
		for i, name := range append([]string{n.Name}, n.Also...) {
			symbol.Name, symbol.QualifiedName = name, qualified[i]
			symbol.Visibility = declaration{c.Outline, n, owner, name, label}.visibility()
			c.symbols = append(c.symbols, symbol)
		}
		c.collect(n, n, index, depth+1)
	}
}

func (c *collector) symbol(n *outline.Node, parent int, leaf bool) Symbol {
	c.line += bytes.Count(c.Source[c.offset:n.Start], []byte{'\n'})
	c.offset = n.Start
	hash := xxhash.Sum64(c.Code(n))
	if n.Members != nil && !leaf {
		digest := xxhash.New()
		c.hashOwnText(digest, n)
		hash = digest.Sum64()
	}
	return Symbol{
		Kind:      Kind(n.Kind),
		Parent:    parent,
		Start:     n.Start,
		End:       n.CodeEnd,
		Line:      c.line,
		EndLine:   c.line + bytes.Count(c.Code(n), []byte{'\n'}),
		Signature: c.signature(n),
		Doc:       c.doc(n),
		Hash:      hash,
	}
}

// hashOwnText leaves out member symbols with the space around them, so that a
// new method does not count as a change to its class.
func (c *collector) hashOwnText(digest *xxhash.Digest, n *outline.Node) {
	// A digest's Write cannot fail.
	if n.Members == nil {
		_, _ = digest.Write(c.Code(n))
		return
	}
	_, _ = digest.Write(c.Source[n.Start:n.Members.Start])
	for _, member := range n.Children() {
		if member.Role != outline.Definition {
			c.hashOwnText(digest, member)
		}
	}
	_, _ = digest.Write(c.Source[n.Members.End:n.CodeEnd])
}

// signature is the line that holds the name, which skips decorators.
func (c *collector) signature(n *outline.Node) string {
	at := min(max(n.NameAt, n.Decl), n.CodeEnd)
	start := n.Decl + bytes.LastIndexByte(c.Source[n.Decl:at], '\n') + 1
	end := outline.LineEnd(c.Source[:min(n.CodeEnd, max(at, start+maxSignature))], at)
	line := c.Source[start:min(end, start+maxSignature)]
	return validText(string(bytes.TrimSpace(line)))
}

func (c *collector) doc(n *outline.Node) string {
	text := string(c.Source[n.Start:n.Decl])
	markers := []string{"///", "//", "/**", "/*", "*", "#"}
	if n.Docstring.End > 0 {
		text = string(c.Source[n.Docstring.Start:n.Docstring.End])
		text, markers = strings.Trim(strings.TrimLeft(text, "rRuU"), `"'`), nil
	}
	if text == "" {
		return ""
	}
	var doc strings.Builder
	doc.Grow(len(text))
	for line := range strings.SplitSeq(text, "\n") {
		line = strings.TrimSuffix(strings.TrimSpace(line), "*/")
		if at := slices.IndexFunc(markers, func(m string) bool { return strings.HasPrefix(line, m) }); at >= 0 {
			line = line[len(markers[at]):]
		}
		doc.WriteString(strings.TrimSpace(line))
		doc.WriteByte('\n')
	}
	return validText(strings.TrimSpace(doc.String()))
}

func validText(text string) string {
	if utf8.ValidString(text) { // many times faster than finding nothing to replace
		return text
	}
	return strings.ToValidUTF8(text, "")
}
