package syntax

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// importForms turn the bare name of a module into a statement.
var importForms = map[string]string{
	"python": "import %s", "rust": "use %s;", "java": "import %s;", "kotlin": "import %s", "scala": "import %s",
	"swift": "import %s", "csharp": "using %s;", "php": "use %s;", "ruby": "require %q", "c": "#include %s", "cpp": "#include %s",
}

// AddImport adds import statements among those that a file has, and leaves out
// any that it has already. Where a language allows, the name of a module is enough.
func AddImport(path string, src []byte, text string) ([]byte, error) {
	if c := componentOf(path, src); c != nil {
		return c.editScript(func(path string, script []byte) ([]byte, error) { return AddImport(path, script, text) })
	}
	if len(bytes.TrimSpace(src)) == 0 {
		src = emptyFile(path, nil)
	}
	e, err := edit(path, src)
	if err != nil {
		return nil, err
	}
	sent := outline.Parse(e.Language, []byte(importSource(e.Language.Name, strings.TrimSpace(text))), outline.Trees{})
	statements := importsIn(sent)
	if len(statements) == 0 {
		return nil, fmt.Errorf("%.80q is not an import for %s: give the whole statement", text, path)
	}
	for _, statement := range statements {
		if e.Language.Name == "go" {
			src = e.addGoImport(statement, string(sent.Code(statement)))
		} else {
			src = e.addStatement(sent.Code(statement))
		}
		if e, err = edit(path, src); err != nil {
			return nil, err
		}
	}
	return src, nil
}

// importSource makes a file that holds nothing but the import.
func importSource(language, text string) string {
	bare := !strings.ContainsAny(text, " \t\n(")
	if form, ok := importForms[language]; ok && bare && text != "" {
		text = fmt.Sprintf(form, text)
	}
	switch language {
	case "go":
		if bare && text != "" && !strings.HasPrefix(text, `"`) {
			text = strconv.Quote(text)
		}
		if !strings.HasPrefix(text, "import") {
			text = "import (\n" + text + "\n)"
		}
		return "package p\n" + text + "\n"
	case "php":
		return "<?php\n" + text + "\n"
	}
	return text + "\n"
}

// importsIn gives a file's imports, or nil if it holds anything else.
func importsIn(o *outline.Outline) []*outline.Node {
	if o == nil || o.Problem != nil {
		return nil
	}
	var imports []*outline.Node
	for _, n := range o.Root.Children() {
		switch {
		case n.Role == outline.Preamble:
		case n.Role == outline.Import && o.Language.Name == "go":
			imports = append(imports, n.Children()...)
		case n.Role == outline.Import || bytes.Contains(o.Code(n), []byte("require(")):
			imports = append(imports, n)
		default:
			return nil
		}
	}
	return imports
}

// addStatement puts an import after the last one, or else below the file's header.
func (e editor) addStatement(statement []byte) []byte {
	container, newline := e.topLevel(), outline.Newline(e.Source)
	nodes := container.Children()
	if len(nodes) == 0 {
		return e.fillEmpty(container, statement)
	}
	var after *outline.Node
	header, comesFirst := true, bytes.HasPrefix(statement, []byte("from __future__"))
	for _, n := range nodes {
		if bytes.Equal(e.Source[n.Decl:n.CodeEnd], statement) {
			return bytes.Clone(e.Source)
		}
		header = header && (n.Role == outline.Preamble || n.Role == outline.Note || n.Role == outline.Import && !comesFirst ||
			e.IsDirective(n) || container != e.Root && n == nodes[0])
		if header && (after == nil || after.Role != outline.Import || n.Role == outline.Import) {
			after = n
		}
	}
	text := e.Fit(statement, "")
	switch {
	case after == nil:
		return e.splice(nodes[0].Start, nodes[0].Start, text+newline+newline)
	case after.Role == outline.Import && e.Language.Name != "go":
		return e.splice(after.End, after.End, newline+e.IndentAt(after.Start)+e.Fit(statement, e.IndentAt(after.Start)))
	}
	return e.splice(after.End, after.End, newline+newline+text)
}

// addGoImport keeps the import block in gofmt's order, with the standard library apart.
func (e editor) addGoImport(spec *outline.Node, text string) []byte {
	var block *outline.Node
	for _, n := range e.Root.Children() {
		if n.Role != outline.Import || len(n.Children()) == 0 {
			continue
		}
		if slices.ContainsFunc(n.Children(), func(s *outline.Node) bool { return s.Key == spec.Key }) {
			return bytes.Clone(e.Source)
		}
		if block == nil {
			block = n
		}
	}
	if block == nil {
		return e.addStatement([]byte("import " + text))
	}
	newline, list := outline.Newline(e.Source), block.Members
	if list.Single {
		grouped, err := edit(e.path, e.splice(list.Start, list.End, "("+newline+"\t"+string(e.Source[list.Start:list.End])+newline+")"))
		if err == nil {
			return grouped.addGoImport(spec, text)
		}
	}
	var last *outline.Node
	for _, n := range list.Nodes {
		if n.Role != outline.Import || isStandard(n.Name) != isStandard(spec.Name) {
			continue
		}
		if n.Name > spec.Name {
			return e.splice(n.Start, n.Start, text+newline+"\t")
		}
		last = n
	}
	if last != nil {
		return e.splice(last.End, last.End, newline+"\t"+text)
	}
	if isStandard(spec.Name) {
		return e.splice(list.Nodes[0].Start, list.Nodes[0].Start, text+newline+newline+"\t")
	}
	end := list.Nodes[len(list.Nodes)-1].End
	return e.splice(end, end, newline+newline+"\t"+text)
}

func isStandard(importPath string) bool {
	first, _, _ := strings.Cut(importPath, "/")
	return !strings.Contains(first, ".")
}
