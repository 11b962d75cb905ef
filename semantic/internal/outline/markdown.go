package outline

import (
	"bytes"
	"regexp"
	"strings"
)

var (
	atxHeading  = regexp.MustCompile(`^ {0,3}(#{1,6})[ \t]+(.*?)[ \t#\r]*$`)
	setextRule  = regexp.MustCompile(`^(=+|--+)[ \t\r]*$`)
	bulletStart = regexp.MustCompile(`^[-*+][ \t]+[^-* \t]`)
	fenceStart  = regexp.MustCompile("^[ \t]*(```+|~~~+)")
)

// textLead puts new text before a new section of any level, as a deeper section
// goes before a shallower one. Otherwise it would become part of that section.
const textLead = 7

// block is a heading (level 1 to 6), or a paragraph, bullet or code block (level 0).
type block struct {
	part
	level int
}

// readMarkdown outlines a document as sections that nest by heading level.
func readMarkdown(o *Outline, _ Trees) bool {
	parts, _ := o.sections(markdownBlocks(o.Source), 0)
	o.setRoot(parts)
	o.qualify()
	return true
}

// sections takes the blocks that belong under a heading of the given level.
func (o *Outline) sections(blocks []block, level int) (parts []part, rest []block) {
	for len(blocks) > 0 && (blocks[0].level == 0 || blocks[0].level > level) {
		b := blocks[0]
		blocks = blocks[1:]
		if b.level > 0 {
			var members []part
			members, blocks = o.sections(blocks, b.level)
			_, head := trim(o.Source, b.Start, b.End)
			b.End = head
			if len(members) > 0 {
				b.End = members[len(members)-1].End
			}
			b.node.Members = o.unbracketed(head, b.End, members)
		}
		parts = append(parts, b.part)
	}
	return parts, blocks
}

func markdownBlocks(src []byte) []block {
	lines := splitLines(src)
	text := func(i int) []byte { return src[lines[i].Start:lines[i].End] }
	var blocks []block
	open := false // the last block takes the next line unless that starts a new one
	for i := 0; i < len(lines); i++ {
		line, span := text(i), lines[i]
		if start, end := trim(line, 0, len(line)); start == end {
			open = false
			continue
		}
		if closing := rawBlockEnd(line, i == 0); closing != nil {
			for i+1 < len(lines) {
				if i++; closing(text(i)) {
					break
				}
			}
			span.End = lines[i].End
		} else if heading := atxHeading.FindSubmatch(line); heading != nil && len(heading[2]) > 0 {
			blocks, open = append(blocks, sectionBlock(span, heading[2], len(heading[1]))), false
			continue
		} else if !open && !IsSpace(line[0]) && !bulletStart.Match(line) && i+1 < len(lines) && setextRule.Match(text(i+1)) {
			i++
			level := 1 + strings.IndexByte("=-", text(i)[0])
			blocks, open = append(blocks, sectionBlock(Span{span.Start, lines[i].End}, line, level)), false
			continue
		}
		last := len(blocks) - 1
		switch {
		case bulletStart.Match(line):
			blocks = append(blocks, block{part: part{Span: span, node: &Node{Role: Item, Lead: textLead}}})
		case open || last >= 0 && blocks[last].level == 0 && IsSpace(line[0]):
			blocks[last].End = span.End
		default:
			blocks = append(blocks, block{part: part{Span: span, node: &Node{Role: Statement, Ordered: true, Lead: textLead}}})
		}
		open = true
	}
	return blocks
}

// rawBlockEnd recognises the start of fenced code, front matter or a comment,
// in which nothing is a heading, and returns the test for its last line.
func rawBlockEnd(line []byte, firstLine bool) func([]byte) bool {
	if fence := fenceStart.FindSubmatch(line); fence != nil && !bytes.Contains(line[len(fence[0]):], []byte("`")) {
		return func(l []byte) bool {
			l = bytes.TrimSpace(l)
			return bytes.HasPrefix(l, fence[1]) && len(bytes.Trim(l, "`~")) == 0
		}
	}
	isRule := func(l []byte) bool { return string(bytes.TrimSpace(l)) == "---" }
	if firstLine && isRule(line) {
		return isRule
	}
	endsComment := func(l []byte) bool { return bytes.Contains(l, []byte("-->")) }
	if bytes.HasPrefix(line, []byte("<!--")) && !endsComment(line) {
		return endsComment
	}
	return nil
}

func sectionBlock(span Span, title []byte, level int) block {
	name := squeeze(string(title))
	node := &Node{Role: Definition, Kind: kindSection, Key: name, Name: name, NameAt: span.Start, Lead: level}
	if name == "" {
		node.Role = Statement
	}
	return block{part: part{Span: span, node: node}, level: level}
}
