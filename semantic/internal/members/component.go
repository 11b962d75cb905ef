package members

import (
	"bytes"
	"regexp"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// Script is the key of the group that holds the members of a component's script.
const Script = "<script>"

var scriptTag = regexp.MustCompile(`(?ms)^(?:\x{feff})?(<script\b(?:"[^"]*"|[^>"])*>)(.*?)</script>`)

// readComponent outlines a file of Vue or Svelte: its scripts as TypeScript, and the markup around them as text.
func (f *File) readComponent(src []byte) {
	language := outline.LanguageOf("a.ts")
	const maxScripts = 4
	tags := scriptTag.FindAllSubmatchIndex(src[:min(len(src), maxSize)], maxScripts+1)
	if len(src) > maxSize || len(tags) > maxScripts {
		return
	}
	body := outline.Body(src)
	root := &outline.List{Start: body.Start, End: body.End, Close: body.End}
	addMarkup := func(start, end int) {
		text := bytes.TrimSpace(src[start:end])
		if len(text) > 0 {
			start += bytes.Index(src[start:end], text)
			end = start + len(text)
			f.regions, f.literals = append(f.regions, outline.Span{Start: start, End: end}), append(f.literals, attributeValues(src, start, end)...)
			// No grammar has read it, so it is merged as a member with an error is: by line.
			root.Nodes = append(root.Nodes, &outline.Node{Ordered: true, Broken: true, Start: start, Decl: start, CodeEnd: end, Trail: end, End: end})
		}
	}
	var literals []outline.Span
	var scripts []*outline.Outline
	f.regions = nil
	at := body.Start
	for _, tag := range tags {
		start, code, end := tag[2], outline.Span{Start: tag[4], End: tag[5]}, tag[1]
		// With all before it blanked out, a script keeps its offsets and its lines.
		alone := bytes.Clone(src[:code.End])
		for i, b := range alone[:code.Start] {
			if b != '\n' {
				alone[i] = ' '
			}
		}
		script := outline.Of(language, alone)
		if script == nil || script.Root.Members == nil {
			return
		}
		list := between(code.Start, code.End, "")
		list.Nodes = script.Root.Children()
		addMarkup(at, start)
		root.Nodes = append(root.Nodes, &outline.Node{
			Role: outline.Group, Key: Script, Broken: script.Root.Broken, Members: list,
			Start: start, Decl: start, CodeEnd: end, Trail: end, End: end,
		})
		scripts, literals, at = append(scripts, script), append(literals, script.Literals()...), end
		f.regions, f.literals = append(f.regions, code), append(f.literals, script.Literals()...)
	}
	addMarkup(at, body.End)
	f.Outline = outline.Compose(language, src, literals)
	f.Root.Members = root
	for _, script := range scripts {
		if f.Errors += script.Errors; f.Problem == nil {
			f.Problem = script.Problem
		}
	}
}

// IsComponent reports whether a file is of Vue or Svelte.
func (f *File) IsComponent() bool { return f.dialect.component }

var styleTag = regexp.MustCompile(`(?ms)^<style(?:\s+(?:scoped|module|lang=["'](?:css|scss|less|postcss)["']))*>(.*?)</style>`)

// Style finds the content of the first style sheet in a span of a component, if that is written with braces.
func (f *File) Style(span outline.Span) (outline.Span, bool) {
	match := styleTag.FindSubmatchIndex(f.Source[span.Start:span.End])
	if match == nil {
		return outline.Span{}, false
	}
	return outline.Span{Start: span.Start + match[2], End: span.Start + match[3]}, true
}

var attributeValue = regexp.MustCompile(`=("[^"]*"|'[^']*')`)

// attributeValues finds the strings of markup. A quote anywhere else is only text.
func attributeValues(src []byte, start, end int) (spans []outline.Span) {
	for _, match := range attributeValue.FindAllSubmatchIndex(src[start:end], -1) {
		spans = append(spans, outline.Span{Start: start + match[2], End: start + match[3]})
	}
	return spans
}
