package syntax

import (
	"regexp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

var (
	// levelLine is as deep as the declaration that it belongs to.
	levelLine   = regexp.MustCompile(`^\s*([)\]{}]|end\b|- )`)
	leadingLine = regexp.MustCompile(`^(@|#|//|/\*|\[)`)
	headerLine  = regexp.MustCompile(`^\s*(@|#|//|/\*|\[|def |async def |class )`)
)

func indentOf(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }

// indentAt is the indentation of the line that holds an offset.
func (e editor) indentAt(offset int) string {
	return indentOf(string(e.Source[outline.LineStart(e.Source, offset):offset]))
}

// indentUnit is one level of indentation, as the file has it.
func (e editor) indentUnit() string {
	for line := range strings.Lines(string(e.Source)) {
		if indent := indentOf(line); len(indent) > 1 || indent == "\t" {
			return indent
		}
	}
	switch e.Language.Name {
	case "go":
		return "\t"
	case "json", "typescript", "tsx", "javascript", "ruby", "scala":
		return "  "
	}
	return "    "
}

// fit prepares text to stand where a line is already indented: its other lines
// get that indentation, unless they are inside a string, and the file's line ending.
func (e editor) fit(text []byte, indent string) string {
	plain := strings.ReplaceAll(strings.TrimPrefix(string(text), "\ufeff"), "\r\n", "\n")
	plain = strings.TrimRight(plain, " \t\n")
	blank := len(plain) - len(strings.TrimLeft(plain, " \t\n"))
	plain = plain[strings.LastIndexByte(plain[:blank], '\n')+1:]

	lines := strings.Split(plain, "\n")
	fixed := e.linesInStrings(plain, len(lines))
	if own := ownIndent(lines, fixed, indent, e.Language.Name == "python"); own != indent {
		for i, line := range lines {
			if rest, ok := strings.CutPrefix(line, own); ok && !fixed[i] && strings.TrimSpace(line) != "" {
				lines[i] = indent + rest
			}
		}
	}
	lines[0] = strings.TrimLeft(lines[0], " \t")
	return strings.Join(lines, outline.Newline(e.Source))
}

// ownIndent is the level at which a declaration was written. Its first line
// may have lost that, as a symbol's text starts at its first word.
func ownIndent(lines []string, fixed []bool, target string, python bool) string {
	if indent := indentOf(lines[0]); indent != "" || len(lines) == 1 {
		return indent
	}
	least := -1
	for i := 1; i < len(lines); i++ {
		if !fixed[i] && strings.TrimSpace(lines[i]) != "" && (least < 0 || len(indentOf(lines[i])) < len(indentOf(lines[least]))) {
			least = i
		}
	}
	if least < 0 {
		return target
	}
	indent := indentOf(lines[least])
	level := !python || headerLine.MatchString(lines[least])
	switch {
	case levelLine.MatchString(lines[least]) || leadingLine.MatchString(lines[0]) && level:
		return indent
	case len(indent) > len(target):
		return target
	}
	return ""
}

// linesInStrings marks the lines that start inside a string. A docstring moves with its code.
func (e editor) linesInStrings(text string, count int) []bool {
	fixed := make([]bool, count)
	o := outline.Parse(e.Language, []byte(text), outline.Trees{})
	if o == nil {
		return fixed
	}
	line, at := 0, 0
	for _, span := range o.Literals() {
		line += strings.Count(text[at:span.Start], "\n")
		at = span.Start
		literal := text[span.Start:span.End]
		startsLine := strings.TrimSpace(text[outline.LineStart(o.Source, at):at]) == ""
		if e.Language.StartsWithComment([]byte(literal)) || e.Language.Name == "python" && startsLine {
			continue
		}
		for i := range strings.Count(literal, "\n") {
			fixed[line+1+i] = true
		}
	}
	return fixed
}
