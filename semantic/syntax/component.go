package syntax

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/agentmesh/agentmesh/semantic/internal/cst"
	"github.com/agentmesh/agentmesh/semantic/internal/extract"
	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// The languages whose files are components: scripts within markup.
const (
	vue    Language = "vue"
	svelte Language = "svelte"
	astro  Language = "astro"
	mdx    Language = "mdx"
)

// IsComponent reports whether a file of the language holds scripts within markup, and is imported as one symbol.
func (l Language) IsComponent() bool { return l == vue || l == svelte || l == astro || l == mdx }

// maxScriptTags is many more than a component has.
const maxScriptTags = 64

// component is a file taken apart.
type component struct {
	language Language
	name     string
	src      []byte
	scripts  []outline.Span
	// scriptPath is a path whose extension gives the language of the scripts.
	scriptPath string
	// markup is src with all that is not a template blanked out.
	markup []byte
	// sources are the modules of <script src> tags.
	sources []extract.MarkupName
}

func componentLanguage(file string) Language {
	if l := Language(strings.TrimPrefix(strings.ToLower(path.Ext(file)), ".")); l.IsComponent() {
		return l
	}
	return ""
}

// componentOf returns nil for any other kind of file.
func componentOf(file string, src []byte) *component {
	language := componentLanguage(file)
	if language == "" {
		return nil
	}
	name := path.Base(file)
	c := &component{language: language, name: cmp.Or(strings.TrimSuffix(name, path.Ext(name)), "default"), src: src, scriptPath: "script.js"}
	if !outline.LanguageOf(c.scriptPath).Reads(src) {
		return c
	}
	c.markup = bytes.Clone(src)
	rest := c.takeFrontMatter()
	if language == mdx {
		c.takeParagraphs(rest)
	} else {
		c.takeTags(rest)
	}
	for _, script := range c.scripts {
		outline.Blank(c.markup[script.Start:script.End])
	}
	return c
}

var frontMatter = regexp.MustCompile(`(?s)\A(?:\x{feff})?\s*---[ \t]*(\r?\n(?:.*?\n)??)---`)

// takeFrontMatter returns the offset after it. Astro's is a script, and MDX's is data.
func (c *component) takeFrontMatter() int {
	match := frontMatter.FindSubmatchIndex(c.src)
	if c.language == astro {
		c.scriptPath = "script.ts"
	}
	if match == nil {
		return 0
	}
	if c.language == astro {
		c.scripts = append(c.scripts, outline.Span{Start: match[2], End: match[3]})
	}
	outline.Blank(c.markup[:match[1]])
	return match[1]
}

var (
	rawTag       = regexp.MustCompile(`<!--|<(script|style)(\s(?:"[^"]*"|'[^']*'|[^>"'])*)?>`)
	tagAttribute = regexp.MustCompile(`\s(lang|type|src)\s*=\s*["']?([^\s"'>]+)`)
)

// takeTags finds the scripts, and takes comments and styles out of the markup.
func (c *component) takeTags(at int) {
	for tags := 0; tags < maxScriptTags; {
		match := rawTag.FindSubmatchIndex(c.src[at:])
		if match == nil {
			return
		}
		start, body, closer := at+match[0], at+match[1], "-->"
		if match[2] >= 0 {
			tags, closer = tags+1, "</"+string(c.src[at+match[2]:at+match[3]])
		}
		tag := c.src[start:body]
		if length := bytes.Index(c.src[body:], []byte(closer)); bytes.HasSuffix(tag, []byte("/>")) {
			at = body
		} else if at = len(c.src); length >= 0 {
			at = body + length
		}
		if outline.Blank(c.markup[start:at]); closer == "</script" {
			c.takeScript(tag, outline.Span{Start: body, End: at})
		}
	}
}

func (c *component) takeScript(tag []byte, body outline.Span) {
	for _, attribute := range tagAttribute.FindAllSubmatch(tag, -1) {
		switch name, value := string(attribute[1]), string(attribute[2]); {
		case name == "src":
			c.sources = append(c.sources, extract.MarkupName{Text: value, Offset: body.Start - 1})
		case name == "type" && value != "module" && !strings.HasSuffix(value, "script"):
			return
		case value == "tsx":
			c.scriptPath = "script.tsx"
		case value == "ts" || strings.HasSuffix(value, "typescript"):
			c.scriptPath = "script.ts"
		}
	}
	c.scripts = append(c.scripts, body)
}

var (
	moduleLine = regexp.MustCompile(`\A(import|export)[\s{*]`)
	fenceLine  = regexp.MustCompile("\\A\\s*(```+|~~~+)")
	inlineCode = regexp.MustCompile("``[^\n]*?``|`[^`\n]*`|\\\\[{<]")
)

// takeParagraphs finds MDX's scripts, which are paragraphs that start with import or export, and takes code samples out of the markup.
func (c *component) takeParagraphs(at int) {
	var fence []byte
	at = max(at, outline.Body(c.src).Start)
	inScript, startsParagraph, depth := false, true, 0
	for line := range bytes.Lines(c.src[at:]) {
		text, isBlank := c.markup[at:at+len(line)], len(bytes.TrimSpace(line)) == 0
		switch mark := fenceLine.FindSubmatch(line); {
		case inScript || fence == nil && startsParagraph && moduleLine.Match(line):
			if !inScript {
				c.scripts, depth = append(c.scripts, outline.Span{Start: at}), 0
			}
			c.scripts[len(c.scripts)-1].End = at + len(line)
			depth += countAny(line, "{([") - countAny(line, "})]")
			inScript = !isBlank || depth > 0
		case fence != nil:
			if outline.Blank(text); mark != nil && bytes.HasPrefix(mark[1], fence) {
				fence = nil
			}
		case mark != nil:
			fence = mark[1]
			outline.Blank(text)
		default:
			for _, code := range inlineCode.FindAllIndex(line, -1) {
				outline.Blank(text[code[0]:code[1]])
			}
		}
		at, startsParagraph = at+len(line), isBlank || line[0] == '#' || at > 0 && c.src[at-1] == '-'
	}
}

func countAny(text []byte, marks string) (count int) {
	for _, b := range text {
		if strings.IndexByte(marks, b) >= 0 {
			count++
		}
	}
	return count
}

// read parses the scripts where they stand, with all else blanked out. The component itself is a symbol around theirs.
func (c *component) read() (*outline.Outline, *Facts) {
	if c.markup == nil {
		return nil, nil
	}
	code := bytes.Clone(c.src)
	outline.Blank(code)
	for _, script := range c.scripts {
		copy(code[script.Start:], c.src[script.Start:script.End])
	}
	var facts *Facts
	o := outline.Parse(outline.LanguageOf(c.scriptPath), code, outline.Trees{Sitter: func(o *outline.Outline, root cst.Node) {
		facts = &Facts{Language: c.language, Symbols: c.around(factsOf(o).Symbols)}
		file := fileOf(o, facts.Symbols)
		file.Markup = &extract.Markup{Names: c.markupNames(), Sources: c.sources}
		facts.Refs = extract.Tree(o.Language.Name, root, file)
	}})
	if o == nil {
		return nil, nil
	}
	return o, facts
}

func (c *component) around(inner []Symbol) []Symbol {
	own := Symbol{
		Name: validText(c.name), Kind: Module, Visibility: Public, Parent: -1, End: len(c.src),
		Line: 1, EndLine: outline.LineAt(c.src, max(len(c.src)-1, 0)), Signature: "<" + validText(c.name) + " />",
	}
	taken, digest, at := map[string]int{}, xxhash.New(), 0
	for i, s := range inner {
		if taken[s.QualifiedName] = 1; s.Start >= at {
			_, _ = digest.Write(bytes.TrimSpace(c.src[at:s.Start])) // a digest's Write cannot fail
			at = s.End
		}
		inner[i].Parent++
	}
	_, _ = digest.Write(bytes.TrimSpace(c.src[at:]))
	own.QualifiedName, own.Hash = outline.Unique(taken, own.Name), digest.Sum64()
	return slices.Concat([]Symbol{own}, inner)
}

// editSymbol applies an edit to the script that declares a symbol.
func (c *component) editSymbol(name string, edit func(path string, script []byte, name string) ([]byte, error)) ([]byte, error) {
	_, facts := c.read()
	symbol, err := facts.Find(name)
	if err != nil {
		return nil, err
	}
	for _, span := range c.scripts {
		script := c.src[span.Start:span.End]
		for _, s := range Extract(c.scriptPath, script).symbols() {
			if symbol.Parent >= 0 && s.Name == symbol.Name && span.Start+s.End == symbol.End {
				edited, err := edit(c.scriptPath, script, s.QualifiedName)
				return c.with(span, edited, err)
			}
		}
	}
	return nil, fmt.Errorf("%s is the component itself: send or delete the whole file", name)
}

// editScript applies an edit to the script that the template sees.
func (c *component) editScript(edit func(path string, script []byte) ([]byte, error)) ([]byte, error) {
	if len(c.scripts) == 0 {
		return nil, fmt.Errorf("%s has no script: send the whole file", c.name)
	}
	span := c.scripts[0]
	if c.language == vue || c.language == svelte {
		span = c.scripts[len(c.scripts)-1]
	}
	edited, err := edit(c.scriptPath, c.src[span.Start:span.End])
	return c.with(span, edited, err)
}

// with puts a new text in a script's place, and keeps the space that sets it apart from the markup.
func (c *component) with(span outline.Span, script []byte, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	old := c.src[span.Start:span.End]
	before := old[:len(old)-len(bytes.TrimLeft(old, "\r\n"))]
	after := old[len(bytes.TrimRight(old, " \t\r\n")):]
	return slices.Concat(c.src[:span.Start], before, bytes.TrimRight(bytes.TrimLeft(script, "\r\n"), " \t\r\n"), after, c.src[span.End:]), nil
}

// isWhole reports whether text that was sent for a symbol is a new version of the component.
func (c *component) isWhole(name string, text []byte) bool {
	if _, facts := c.read(); facts == nil || len(c.scripts) == 0 || name == facts.Symbols[0].QualifiedName {
		return true
	}
	text = bytes.TrimSpace(text)
	return bytes.HasPrefix(text, []byte("<")) || bytes.HasPrefix(text, []byte("---")) || bytes.HasPrefix(text, []byte("# "))
}
