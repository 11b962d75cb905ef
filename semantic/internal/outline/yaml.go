package outline

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// readYAML outlines block mappings by key; a sequence is one value. The parser
// gives the line of each key, and indentation gives where its value ends.
func readYAML(o *Outline, _ Trees) bool {
	if nestsTooDeep(o.Source) {
		return false
	}
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(o.Source)); ; {
		document := new(yaml.Node)
		err := decoder.Decode(document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			fields := yamlError.FindStringSubmatch(err.Error())
			line, _ := strconv.Atoi(fields[1])
			o.fail(line, fields[2])
			return true
		}
		documents = append(documents, document.Content...)
	}
	// The parser also counts these as line breaks, so its lines would not be ours.
	if bytes.ContainsAny(o.Source, "\u0085\u2028\u2029") || bytes.Count(o.Source, []byte("\r")) != bytes.Count(o.Source, []byte("\r\n")) {
		return true
	}
	r := yamlReader{Outline: o, lines: splitLines(o.Source)}
	var parts []part
	for _, document := range documents {
		entries := r.mapping(document, r.documentEnd(document.Line-1), 0)
		if len(documents) == 1 {
			parts = entries
		} else if len(entries) > 0 {
			parts = append(parts, r.document(entries))
		}
	}
	if len(parts) > 0 || len(documents) == 0 {
		o.setRoot(parts)
		o.qualify()
	}
	return true
}

type yamlReader struct {
	*Outline
	lines []Span
}

// splitLines gives each line without its line feed.
func splitLines(src []byte) []Span {
	var lines []Span
	for at := bomLength(src); at < len(src); {
		end := LineEnd(src, at)
		lines = append(lines, Span{at, end})
		at = end + 1
	}
	return lines
}

func (r yamlReader) line(i int) []byte { return r.Source[r.lines[i].Start:r.lines[i].End] }

func (r yamlReader) documentEnd(line int) int {
	for line = max(line, 0); line < len(r.lines); line++ {
		text := r.line(line)
		marker := bytes.HasPrefix(text, []byte("---")) || bytes.HasPrefix(text, []byte("..."))
		if marker && (len(text) == 3 || IsSpace(text[3])) {
			break
		}
	}
	return min(line, len(r.lines))
}

// document wraps one of several documents, so that their keys do not meet.
func (r yamlReader) document(entries []part) part {
	start, end := entries[0].Start, entries[len(entries)-1].End
	node := &Node{Role: Statement, Ordered: true, Members: r.unbracketed(start, end, entries)}
	return codePart(start, end, node)
}

// mapping gives the entries of a block mapping that ends before a line, or nil for any other value.
func (r yamlReader) mapping(mapping *yaml.Node, endLine, depth int) []part {
	if mapping.Kind != yaml.MappingNode || mapping.Style&yaml.FlowStyle != 0 || depth >= maxDepth {
		return nil
	}
	var parts []part
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		first, next, indent := key.Line-1, endLine, key.Column-1
		if i+2 < len(mapping.Content) {
			next = mapping.Content[i+2].Line - 1
		}
		if key.Kind != yaml.ScalarNode || first < 0 || first >= next || next > endLine || indentOf(r.line(first)) != indent {
			return nil
		}
		last := r.lastLine(first, next, indent)
		start := r.lines[first].Start + indent
		_, end := trim(r.Source, start, r.lines[last].End)
		if keepsTrailingSpace(value, r.Source[start:end]) {
			return nil
		}
		node := keyNode(key.Value, start)
		if entries := r.mapping(value, last+1, depth+1); len(entries) > 0 {
			_, head := trim(r.Source, start, r.lines[first].End)
			if node.Members = r.unbracketed(head, end, entries); node.Members != nil {
				node.Members.NeedsMember = true
			}
		}
		parts = append(parts, codePart(start, end, node))
	}
	return parts
}

// keepsTrailingSpace reports whether the whitespace after a value may be part of it.
func keepsTrailingSpace(value *yaml.Node, text []byte) bool {
	for len(value.Content) > 0 {
		value = value.Content[len(value.Content)-1]
	}
	return value.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 && len(text) > 0 &&
		(strings.HasSuffix(value.Value, "\n\n") || strings.HasSuffix(value.Value, " \n"))
}

// lastLine skips the blank lines, and the comments that are not indented under the key.
func (r yamlReader) lastLine(first, next, indent int) int {
	last := next - 1
	for ; last > first; last-- {
		text := bytes.TrimSpace(r.line(last))
		if len(text) > 0 && (text[0] != '#' || indentOf(r.line(last)) > indent) {
			break
		}
	}
	return last
}

func indentOf(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " ")) }
