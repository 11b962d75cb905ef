package outline

import (
	"bytes"
	"errors"
	"strings"

	"golang.org/x/mod/modfile"
)

// readGoMod outlines go.mod and go.work by directive. A requirement is known by
// its module, so that two changes of one version meet.
func readGoMod(o *Outline, _ Trees) bool {
	bom := bomLength(o.Source)
	file, err := modfile.ParseLax("go.mod", o.Source[bom:], func(_, version string) (string, error) { return version, nil })
	if err != nil {
		problem := modfile.Error{Err: err}
		if list := (modfile.ErrorList{}); errors.As(err, &list) && len(list) > 0 {
			problem = list[0]
		}
		o.fail(problem.Pos.Line, problem.Err.Error())
		return true
	}
	var parts []part
	for _, statement := range file.Syntax.Stmt {
		start, end := statement.Span()
		switch s := statement.(type) {
		case *modfile.Line:
			parts = append(parts, codePart(bom+start.Byte, bom+end.Byte, directive(s.Token[0], s.Token[1:], bom+start.Byte)))
		case *modfile.LineBlock:
			var lines []part
			for _, line := range s.Line {
				lines = append(lines, codePart(bom+line.Start.Byte, bom+line.End.Byte, directive(s.Token[0], line.Token, bom+line.Start.Byte)))
			}
			group := &Node{Role: Group, Key: s.Token[0] + " (", Name: s.Token[0], Repeatable: true}
			group.Members = o.bracketed(bom+s.LParen.Pos.Byte, bom+s.RParen.Pos.Byte, lines, false)
			parts = append(parts, codePart(bom+start.Byte, bom+s.RParen.Pos.Byte+1, group))
		}
	}
	o.setRoot(parts)
	o.qualify()
	return true
}

func directive(verb string, words []string, at int) *Node {
	switch verb {
	case "module", "go", "toolchain":
		words = nil
	case "require":
		words = words[:min(1, len(words))]
	}
	subject, _, _ := strings.Cut(strings.Join(words, " "), "=")
	node := keyNode(strings.TrimSpace(verb+" "+subject), at)
	node.Sorted = len(words) > 0
	return node
}

// readGoSum outlines go.sum by module and version. Its lines are not symbols.
func readGoSum(o *Outline, _ Trees) bool {
	var parts []part
	for i, line := range splitLines(o.Source) {
		switch fields := bytes.Fields(o.Source[line.Start:line.End]); len(fields) {
		case 0:
		case 3:
			name := string(fields[0]) + " " + string(fields[1])
			parts = append(parts, part{Span: line, node: &Node{Role: Item, Key: name, Name: name, Sorted: true}})
		default:
			o.fail(i+1, "want a module, a version and a hash")
			return true
		}
	}
	o.setRoot(parts)
	return true
}
