// Package checklist reads the tasks of a Markdown file. It does no I/O.
package checklist

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the size of the largest checklist.
const MaxBytes = 512 << 10

// maxIndent bounds nesting, which costs a Markdown parser time by its square.
const maxIndent = 200

// Task is one entry of a list that starts with a box.
type Task struct {
	Line        int
	Title, Body string
	// Section is the heading above it.
	Section string
	Ticked  bool
	// Parent is the task that it is nested in, or nil.
	Parent   *Task
	HasParts bool

	// These come from lines such as "after: TITLE". Each of After is a title or an item's id.
	After    []string
	Priority int32
	Needs    string
	Paths    []string
}

var (
	box     = regexp.MustCompile(`^\\?\[([ xX\x{a0}]{0,3})\\?\](?:[ \t\x{a0}]+|$|([^(\[:]))`)
	setting = regexp.MustCompile(`(?i)^\s*(?:[-*+]\s+)?(?:\*\*)?(after|depends on|priority|needs|paths?)(?::\*\*|\*\*:|:)\s*(.*?)\s*$`)
	// looksLikeTask finds the tasks that Markdown takes for something else, with any mark that people type before the box.
	looksLikeTask = regexp.MustCompile(`^\s*(?:[-*+•–]|\d+[.)])?\s*\[[ xX]\]\s*[^\s(\[:]`)
	// otherBox is one of the marks to which each editor gives a meaning of its own.
	otherBox = regexp.MustCompile(`^\s*(?:[-*+]|\d+[.)])\s+(\[[^\s\w\]]\])\s`)
	nesting  = regexp.MustCompile(`^[-*+>\d.) \t]*`)
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// Read returns a file's tasks in its order, so a parent comes before its parts.
func Read(file []byte) ([]*Task, error) {
	if len(file) > MaxBytes {
		return nil, fmt.Errorf("the checklist has %d KiB, and the limit is %d: split it", len(file)>>10, MaxBytes>>10)
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), file)
	if err != nil || !utf8.Valid(decoded) || bytes.IndexByte(decoded, 0) >= 0 {
		return nil, errors.New("the checklist is not UTF-8 text: save it as that")
	}
	r := reader{source: []byte(lineEnds.Replace(string(decoded)))}
	r.lines = strings.Split(string(r.source), "\n")
	r.owners, r.quoted = make([]*Task, len(r.lines)), make([]bool, len(r.lines))
	offset := 0
	for i, line := range r.lines {
		if len(nesting.FindString(line)) > maxIndent && strings.Trim(line, "-*_ \t") != "" {
			return nil, fmt.Errorf("line %d is nested too deep: flatten the list", i+1)
		}
		r.starts, offset = append(r.starts, offset), offset+len(line)+1
	}
	// Titles and bodies stay as they were typed, so only the blocks are parsed.
	r.walk(parser.NewParser(parser.WithBlockParsers(parser.DefaultBlockParsers()...)).Parse(text.NewReader(r.source)), nil)
	if err := r.finish(); err != nil {
		return nil, err
	}
	return r.tasks, nil
}

type reader struct {
	source []byte
	lines  []string
	starts []int
	// owners has the task that each line belongs to, and quoted marks the lines of fenced code and comments.
	owners  []*Task
	quoted  []bool
	section string
	tasks   []*Task
}

func (r *reader) lineAt(offset int) int {
	line, exact := slices.BinarySearch(r.starts, offset)
	if !exact {
		line--
	}
	return line
}

func (r *reader) walk(node ast.Node, within *Task) {
	if node.Type() == ast.TypeInline {
		return
	}
	if task := r.taskAt(node); task != nil {
		task.Parent, within = within, task
		r.tasks = append(r.tasks, task)
	}
	if node.Kind() == ast.KindHeading && within == nil {
		r.section = strings.Join(strings.Fields(string(node.Lines().Value(r.source))), " ")
	}
	r.mark(node, within)
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		r.walk(child, within)
	}
}

// mark gives a block's own lines to a task.
func (r *reader) mark(block ast.Node, owner *Task) {
	segments := block.Lines()
	if segments.Len() == 0 {
		return
	}
	first, last := r.lineAt(segments.At(0).Start), r.lineAt(segments.At(segments.Len()-1).Start)
	fenced := block.Kind() == ast.KindFencedCodeBlock
	if fenced {
		first--
	}
	// The parser leaves out the line that closes a block.
	if html, ok := block.(*ast.HTMLBlock); ok && html.HasClosure() || fenced && last+1 < len(r.lines) && isFence(r.lines[last+1]) {
		last++
	}
	for line := max(first, 0); line <= min(last, len(r.lines)-1); line++ {
		r.owners[line], r.quoted[line] = owner, fenced || isComment(block)
	}
}

func isComment(block ast.Node) bool {
	html, ok := block.(*ast.HTMLBlock)
	return ok && html.HasClosure()
}

func isFence(line string) bool {
	line = strings.TrimLeft(line, " \t>")
	return strings.HasPrefix(line, "```") || strings.HasPrefix(line, "~~~")
}

func (r *reader) taskAt(node ast.Node) *Task {
	first := node.FirstChild()
	if node.Kind() != ast.KindListItem || first == nil || first.Lines().Len() == 0 || first.IsRaw() {
		return nil
	}
	segment := first.Lines().At(0)
	line := strings.TrimSpace(string(segment.Value(r.source)))
	match := box.FindStringSubmatch(line)
	if match == nil {
		return nil
	}
	title := strings.TrimSpace(match[2] + line[len(match[0]):])
	return &Task{Line: r.lineAt(segment.Start) + 1, Title: title, Section: r.section, Ticked: strings.ContainsAny(match[1], "xX")}
}

// finish gives each task its lines, and refuses what looks like a task but was not read as one.
func (r *reader) finish() error {
	bodies := map[*Task][]string{}
	var last *Task
	for i, line := range r.lines {
		task := r.owners[i]
		if strings.TrimSpace(line) == "" && last != nil {
			task = last
		}
		last = task
		match := setting.FindStringSubmatch(line)
		switch {
		case task != nil && task.Line == i+1:
		case !r.quoted[i] && looksLikeTask.MatchString(line):
			return fmt.Errorf("line %d looks like a task, but Markdown does not read it as one: write it as \"- [ ] TITLE\", in line with the text of the task above it or at the margin", i+1)
		case !r.quoted[i] && otherBox.MatchString(line):
			return fmt.Errorf("line %d has the box %s: make it [ ] for work to do, or [x] to leave it out", i+1, otherBox.FindStringSubmatch(line)[1])
		case task == nil:
		case !r.quoted[i] && match != nil:
			if err := task.set(strings.ToLower(match[1]), match[2]); err != nil {
				return fmt.Errorf("line %d: %w", i+1, err)
			}
		default:
			bodies[task] = append(bodies[task], line)
		}
	}
	for _, task := range r.tasks {
		task.Body = dedent(bodies[task])
	}
	for _, task := range slices.Backward(r.tasks) {
		if task.Parent != nil && !task.isEmpty() {
			task.Parent.HasParts = true
		}
	}
	r.tasks = slices.DeleteFunc(r.tasks, (*Task).isEmpty)
	return nil
}

// isEmpty is true of a bare box: a template's, or the editor's next line.
func (t *Task) isEmpty() bool { return t.Title == "" && t.Body == "" && !t.HasParts }

func (t *Task) set(key, value string) error {
	plain := strings.Trim(value, "`\"")
	switch key {
	case "after", "depends on":
		t.After = append(t.After, value)
	case "priority":
		number, err := strconv.ParseInt(plain, 10, 32)
		if err != nil {
			return fmt.Errorf("the priority %.40q is not a whole number: use one, where the higher goes first", value)
		}
		t.Priority = int32(number)
	case "needs":
		t.Needs = plain
	default:
		t.Paths = append(t.Paths, splitPatterns(value)...)
	}
	return nil
}

// pattern is one of a list with commas or spaces between. Backticks and braces may hold either.
var pattern = regexp.MustCompile("`([^`]+)`|((?:\\{[^}]*\\}|[^\\s,`])+)")

func splitPatterns(list string) (patterns []string) {
	for _, match := range pattern.FindAllStringSubmatch(list, -1) {
		patterns = append(patterns, match[1]+match[2])
	}
	return patterns
}

// dedent takes off the indent that all the lines share.
func dedent(lines []string) string {
	shared := -1
	for _, line := range lines {
		if indent := len(line) - len(strings.TrimLeft(line, " \t")); indent < len(line) && (shared < 0 || indent < shared) {
			shared = indent
		}
	}
	for i, line := range lines {
		lines[i] = line[min(max(shared, 0), len(line)):]
	}
	return strings.TrimRight(strings.TrimLeft(strings.Join(lines, "\n"), "\n"), " \t\n")
}
