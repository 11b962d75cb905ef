package syntax

import (
	"regexp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/extract"
	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// A template is not parsed. Its tags, its directives and the names in its expressions are listed, and count if a script declares them.

var (
	openingTag = regexp.MustCompile(`<([A-Za-z][\w.-]*)`)
	// dottedName skips strings, and the members of what is not a name.
	dottedName      = regexp.MustCompile(`'[^'\n]*'|"[^"\n]*"|\.\.\.|\.[\w$]+|\d[\w$]*|([A-Za-z_$][\w$]*(?:\??\.[A-Za-z_$][\w$]*)*)([(:]?)`)
	vueExpression   = regexp.MustCompile(`(?s)\{\{(.*?)(?:\}\}|\z)|\s(?:(?:v-|[:@#])[^\s=<>]*|ref)\s*=\s*(?:"([^"]*)"|'([^']*)')|\s:([a-z]\w*)[\s/>]`)
	vueDirective    = regexp.MustCompile(`\s(v-[a-z][\w-]*)`)
	svelteDirective = regexp.MustCompile(`\s(?:use|transition|in|out|animate|bind|class|style):([A-Za-z_$][\w$.]*)(=?)`)
)

func (c *component) markupNames() (names []extract.MarkupName) {
	for _, tag := range openingTag.FindAllSubmatchIndex(c.markup, -1) {
		name := string(c.markup[tag[2]:tag[3]])
		if c.language == vue && strings.Contains(name, "-") {
			name = camelCase("-" + name)
		}
		if name[0] < 'a' || strings.Contains(name, ".") { // not an HTML tag
			names = append(names, extract.MarkupName{Text: name, Offset: tag[2], Called: true})
		}
	}
	for _, span := range c.expressions() {
		for _, match := range dottedName.FindAllSubmatchIndex(c.markup[span.Start:span.End], -1) {
			if match[2] < 0 {
				continue
			}
			name, next := string(c.markup[span.Start+match[2]:span.Start+match[3]]), string(c.markup[span.Start+match[4]:span.Start+match[5]])
			if c.language == svelte && len(name) > 1 {
				name = strings.TrimPrefix(name, "$") // the value of a store
			}
			if next != ":" { // not a key
				names = append(names, extract.MarkupName{Text: strings.ReplaceAll(name, "?", ""), Offset: span.Start + match[2], Called: next == "("})
			}
		}
	}
	return append(names, c.directives()...)
}

func (c *component) directives() (names []extract.MarkupName) {
	switch c.language {
	case vue:
		for _, match := range vueDirective.FindAllSubmatchIndex(c.markup, -1) {
			names = append(names, extract.MarkupName{Text: camelCase(string(c.markup[match[2]:match[3]])), Offset: match[2]})
		}
	case svelte:
		for _, match := range svelteDirective.FindAllSubmatchIndex(c.markup, -1) {
			// bind:value alone names a variable, and before "=" a property.
			if isFunction := !strings.ContainsRune("bcs", rune(c.markup[match[0]+1])); isFunction || match[4] == match[5] {
				names = append(names, extract.MarkupName{Text: string(c.markup[match[2]:match[3]]), Offset: match[2], Called: isFunction})
			}
		}
	}
	return names
}

func (c *component) expressions() (spans []outline.Span) {
	if c.language == vue {
		for _, match := range vueExpression.FindAllSubmatchIndex(c.markup, -1) {
			for group := 2; group < len(match); group += 2 {
				if match[group] >= 0 {
					spans = append(spans, outline.Span{Start: match[group], End: match[group+1]})
				}
			}
		}
		return spans
	}
	start, depth := 0, 0
	for at, b := range c.markup {
		if b == '{' {
			if depth++; depth == 1 {
				start = at + 1
			}
		} else if b == '}' && depth > 0 {
			if depth--; depth == 0 {
				spans = append(spans, outline.Span{Start: start, End: at})
			}
		}
	}
	return spans
}

// camelCase turns my-button into myButton.
func camelCase(name string) string {
	words := strings.Split(name, "-")
	for i, word := range words {
		if i > 0 && word != "" {
			words[i] = strings.ToUpper(word[:1]) + word[1:]
		}
	}
	return strings.Join(words, "")
}
