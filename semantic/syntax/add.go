package syntax

import (
	"bytes"
	"fmt"
	"go/token"
	"maps"
	"path"
	"regexp"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

var goFunction = regexp.MustCompile(`(?m)^\s*func\b`)

// AddSymbol adds a declaration at the end of a file, or for a name such as
// "Class.method" at the end of that class. A name that is taken is an error,
// unless the text is an overload of it. One that the file has already is not added again. src may be empty.
func AddSymbol(path string, src []byte, name string, text []byte) ([]byte, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, fmt.Errorf("%w: give the declaration of %s", errNoText, name)
	}
	if c := componentOf(path, src); c != nil {
		return c.editScript(func(path string, script []byte) ([]byte, error) { return AddSymbol(path, script, name, text) })
	}
	if len(bytes.TrimSpace(src)) == 0 {
		src = emptyFile(path, text)
	}
	e, err := edit(path, src)
	if err != nil {
		return nil, err
	}
	name = strings.ReplaceAll(name, "::", ".")
	container, err := e.containerFor(name, text)
	if err != nil {
		return nil, err
	}
	if list := container.Members; list.NeedsMember && len(list.Nodes) > 0 && outline.LineStart(e.Source, list.Nodes[0].Start) <= list.Start {
		return nil, fmt.Errorf("%s is written on one line: modify it as a whole", container.Qualified)
	}
	added := e.appendTo(container, text)
	if taken := e.countNamed(e.Source, name); taken > 0 && e.countNamed(added, name) == taken {
		return nil, fmt.Errorf("%s already has %s: modify that symbol, or choose another name", path, name)
	}
	if added, err = e.declaredOnce(added); err == nil && e.repeatsItself(added, name) {
		return src, nil
	}
	return added, err
}

// repeatsItself reports that an addition gave a file one more copy of a symbol which may have namesakes, such as Go's init.
func (e editor) repeatsItself(added []byte, name string) bool {
	texts := func(src []byte) map[string]bool {
		found := map[string]bool{}
		for _, s := range Extract(e.path, src).symbols() {
			found[string(src[s.Start:s.End])] = true
		}
		return found
	}
	return e.countNamed(e.Source, name) > 0 && maps.Equal(texts(e.Source), texts(added))
}

func (e editor) countNamed(src []byte, name string) int {
	count := 0
	for _, s := range Extract(e.path, src).symbols() {
		if withoutNumber(s.QualifiedName) == name {
			count++
		}
	}
	return count
}

// emptyFile is the least that a new file needs before its first symbol.
func emptyFile(file string, text []byte) []byte {
	switch LanguageOf(file) {
	case "go":
		if IsWholeFile(file, nil, "", text) {
			return nil
		}
		name := path.Base(path.Dir(file))
		if !token.IsIdentifier(name) {
			name = "main"
		}
		return []byte("package " + name + "\n")
	case "php":
		if !bytes.Contains(text, []byte("<?php")) {
			return []byte("<?php\n")
		}
	case "json":
		return []byte("{}\n")
	}
	return nil
}

func (e editor) containerFor(name string, text []byte) (*outline.Node, error) {
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 || e.Language.Name == "go" && goFunction.Match(text) {
		return e.topLevel(), nil
	}
	owner := name[:dot]
	// The text may say for itself where it belongs, as in void Cat::purr() or impl Cat {...}.
	if _, err := Extract(e.path, text).Find(name); err == nil {
		return e.topLevel(), nil
	}
	node, _, err := e.find(owner)
	if e.Language.Name == "rust" && bytes.Contains(text, []byte("fn ")) && (err != nil || node.Kind == string(Struct) || node.Kind == string(Enum)) {
		node, err = e.implOf(owner)
	}
	if err != nil {
		return nil, err
	}
	if node.Members == nil {
		return nil, fmt.Errorf("%s has no body of %s to add to: modify %s, or send the whole file", e.path, owner, owner)
	}
	return methodsOf(node, text), nil
}

// implOf finds a Rust type's own impl block.
func (e editor) implOf(name string) (*outline.Node, error) {
	for _, s := range Extract(e.path, e.Source).symbols() {
		if s.Kind == Impl && s.Name == name[strings.LastIndexByte(name, '.')+1:] && !strings.Contains(s.QualifiedName, " for ") {
			node, _, err := e.find(s.QualifiedName)
			return node, err
		}
	}
	return nil, fmt.Errorf("%s has no impl block of %s: send the method inside one", e.path, name)
}

// methodsOf finds the part of a Java enum after its constants.
func methodsOf(node *outline.Node, text []byte) *outline.Node {
	members := node.Children()
	if last := len(members) - 1; last >= 0 && members[last].Key == "<enum_body_declarations>" && members[last].Members != nil &&
		bytes.ContainsAny(text, ";{") {
		return members[last]
	}
	return node
}

// topLevel looks inside a JSON document and a header's include guard.
func (e editor) topLevel() *outline.Node {
	nodes := e.Root.Children()
	if last := len(nodes) - 1; last >= 0 && nodes[last].Members != nil && nodes[last].Role == outline.Group {
		if e.Language.Name == "json" || bytes.HasPrefix(e.Source[nodes[last].Decl:], []byte("#ifndef")) && countCode(nodes) == 1 {
			return nodes[last]
		}
	}
	return e.Root
}

func (e editor) appendTo(container *outline.Node, text []byte) []byte {
	list, newline := container.Members, outline.Newline(e.Source)
	if len(list.Nodes) == 0 {
		return e.fillEmpty(container, text)
	}
	last := e.lastBeforeEpilogue(list.Nodes)
	indent := e.IndentAt(list.Nodes[0].Start)
	fitted := e.Fit(text, indent)
	gap := newline
	standsApart := container == e.Root || strings.Contains(fitted, "\n") || last.Kind == string(Function)
	if container == e.Root && e.Language.Name == "python" {
		gap += newline + newline
	} else if e.Language.Name == "markdown" || standsApart && !e.Language.Data {
		gap += newline
	}
	if e.Language.Name == "python" && container != e.Root && len(list.Nodes) == 1 && string(e.Code(last)) == "pass" {
		return e.splice(last.Start, last.End, fitted)
	}
	if !last.Listed {
		return e.splice(last.End, last.End, gap+indent+fitted)
	}
	comma, comment := string(e.Source[last.CodeEnd:last.Trail]), string(e.Source[last.Trail:last.End])
	return e.splice(last.CodeEnd, last.End, ","+comment+gap+indent+strings.TrimSuffix(fitted, ",")+comma)
}

// lastBeforeEpilogue is the last node that a new declaration may follow: not
// the code that runs the file, nor what closes it.
func (e editor) lastBeforeEpilogue(nodes []*outline.Node) *outline.Node {
	last := len(nodes) - 1
	for ; last > 0; last-- {
		text := e.Source[nodes[last].Decl:nodes[last].End]
		epilogue := nodes[last].Key == "<enum_body_declarations>"
		for _, prefix := range []string{"if __name__", "?>", `main "$@"`} {
			epilogue = epilogue || bytes.HasPrefix(text, []byte(prefix))
		}
		if !epilogue {
			break
		}
	}
	return nodes[last]
}

func (e editor) fillEmpty(container *outline.Node, text []byte) []byte {
	list, newline := container.Members, outline.Newline(e.Source)
	if container == e.Root {
		return e.splice(list.Start, list.End, e.Fit(text, "")+newline)
	}
	outer := e.IndentAt(container.Decl)
	if list.Open == list.Start {
		return e.splice(list.Start, list.Start, newline+outer+e.Fit(text, outer))
	}
	indent := outer + e.IndentUnit()
	return e.splice(list.Start, list.End, newline+indent+e.Fit(text, indent)+newline+outer)
}
