package outline

import (
	"regexp"
	"strings"
)

var (
	// levelLine is as deep as the declaration that it belongs to.
	levelLine   = regexp.MustCompile(`^\s*([)\]{}]|end\b|- )`)
	leadingLine = regexp.MustCompile(`^(@|#|//|/\*|\[)`)
	headerLine  = regexp.MustCompile(`^\s*(@|#|//|/\*|\[|def |async def |class )`)
)

func leadingSpace(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }

// IndentAt is the indentation of the line that holds an offset.
func (o *Outline) IndentAt(offset int) string {
	return leadingSpace(string(o.Source[LineStart(o.Source, offset):offset]))
}

// IndentUnit is one level of indentation, as the file has it.
func (o *Outline) IndentUnit() string {
	for line := range strings.Lines(string(o.Source)) {
		if indent := leadingSpace(line); len(indent) > 1 || indent == "\t" {
			return indent
		}
	}
	switch o.Language.Name {
	case "go":
		return "\t"
	case "json", "typescript", "tsx", "javascript", "ruby", "scala":
		return "  "
	}
	return "    "
}

// Fit prepares text to stand where a line is already indented: its other lines
// get that indentation, unless they are inside a string, and the file's line ending.
func (o *Outline) Fit(text []byte, indent string) string {
	plain := strings.ReplaceAll(strings.TrimPrefix(string(text), "\ufeff"), "\r\n", "\n")
	plain = strings.TrimRight(plain, " \t\n")
	blank := len(plain) - len(strings.TrimLeft(plain, " \t\n"))
	plain = plain[strings.LastIndexByte(plain[:blank], '\n')+1:]

	lines := strings.Split(plain, "\n")
	fixed := o.linesInStrings(plain, len(lines))
	if own := ownIndent(lines, fixed, indent, o.Language.Name == "python"); own != indent {
		for i, line := range lines {
			if rest, ok := strings.CutPrefix(line, own); ok && !fixed[i] && strings.TrimSpace(line) != "" {
				lines[i] = indent + rest
			}
		}
	}
	lines[0] = strings.TrimLeft(lines[0], " \t")
	return strings.Join(lines, Newline(o.Source))
}

// ownIndent is the level at which a declaration was written. Its first line
// may have lost that, as a symbol's text starts at its first word.
func ownIndent(lines []string, fixed []bool, target string, python bool) string {
	if indent := leadingSpace(lines[0]); indent != "" || len(lines) == 1 {
		return indent
	}
	least := -1
	for i := 1; i < len(lines); i++ {
		if !fixed[i] && strings.TrimSpace(lines[i]) != "" && (least < 0 || len(leadingSpace(lines[i])) < len(leadingSpace(lines[least]))) {
			least = i
		}
	}
	if least < 0 {
		return target
	}
	indent := leadingSpace(lines[least])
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
func (o *Outline) linesInStrings(text string, count int) []bool {
	fixed := make([]bool, count)
	parsed := Parse(o.Language, []byte(text), Trees{})
	if parsed == nil {
		return fixed
	}
	line, at := 0, 0
	for _, span := range parsed.Literals() {
		line += strings.Count(text[at:span.Start], "\n")
		at = span.Start
		literal := text[span.Start:span.End]
		startsLine := strings.TrimSpace(text[LineStart(parsed.Source, at):at]) == ""
		if o.Language.StartsWithComment([]byte(literal)) || o.Language.Name == "python" && startsLine {
			continue
		}
		for i := range strings.Count(literal, "\n") {
			fixed[line+1+i] = true
		}
	}
	return fixed
}
