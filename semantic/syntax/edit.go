package syntax

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// editor changes one file, and leaves every byte outside the change as it is.
type editor struct {
	*outline.Outline
	path string
}

func edit(path string, src []byte) (editor, error) {
	o := outlineOf(path, src)
	if o == nil || o.Best().Root.Members == nil {
		return editor{}, fmt.Errorf("%s cannot be read as symbols: send the whole file", path)
	}
	return editor{o.Best(), path}, nil
}

// find returns a symbol's node and the container that it is in.
func (e editor) find(name string) (node, container *outline.Node, err error) {
	e.Root.Walk(func(n, parent *outline.Node) {
		if n.Role == outline.Definition && (n.Qualified == name || slices.Contains(n.AlsoQualified, name)) {
			node, container = n, parent
		}
	})
	if node != nil {
		return node, container, nil
	}
	symbol, err := Extract(e.path, e.Source).Find(name)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", e.path, err)
	}
	return e.find(symbol.QualifiedName)
}

func (e editor) splice(start, end int, text string) []byte {
	return slices.Concat(e.Source[:start], []byte(text), e.Source[end:])
}

// declaredOnce refuses an edit that leaves a name declared twice.
func (e editor) declaredOnce(edited []byte) ([]byte, error) {
	if o := outlineOf(e.path, edited); o != nil {
		if name := o.Best().Redeclared(e.Outline); name != "" {
			return nil, fmt.Errorf("%s already has %s: modify that symbol, or choose another name", e.path, name)
		}
	}
	return edited, nil
}

var (
	errNoText = errors.New("the symbol's text is empty")
	goKeyword = regexp.MustCompile(`\A((?:\s*//.*\n)*\s*)(?:const|var|type)\s+([^(\s])`)
)

// ReplaceSymbol puts text in the place of a symbol, with the file's indentation
// and line endings. The doc comment stays unless the text starts with a comment.
func ReplaceSymbol(path string, src []byte, qualifiedName string, text []byte) ([]byte, error) {
	if c := componentOf(path, src); c != nil {
		return c.editSymbol(qualifiedName, func(path string, script []byte, name string) ([]byte, error) {
			return ReplaceSymbol(path, script, name, text)
		})
	}
	e, err := edit(path, src)
	if err != nil {
		return nil, err
	}
	node, container, err := e.find(qualifiedName)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, fmt.Errorf("%w: to remove %s, delete it", errNoText, qualifiedName)
	}
	if bytes.Equal(text, e.Code(node)) {
		return bytes.Clone(src), nil
	}
	if container.Role == outline.Definition && node.Name != container.Name && !e.Language.Data {
		if sent, err := Extract(path, text).Find(container.Name); err == nil && sent.Kind == Kind(container.Kind) && sent.Parent < 0 {
			return nil, fmt.Errorf("the text for %s holds the %s around it: send that symbol alone, or name %s", node.Qualified, container.Kind, container.Qualified)
		}
	}
	if e.Language.Name == "go" && container != e.Root && container.Role == outline.Group {
		text = goKeyword.ReplaceAll(text, []byte("$1$2"))
	}
	fitted := e.Fit(text, e.IndentAt(node.Decl))
	if node.Listed {
		fitted = strings.TrimSuffix(fitted, ",")
	}
	start := node.Decl
	if e.Language.StartsWithComment([]byte(fitted)) {
		start = node.Start
	}
	return e.declaredOnce(e.splice(start, node.CodeEnd, fitted))
}

// RemoveSymbol takes a symbol out, with its comments and the space that set it apart.
func RemoveSymbol(path string, src []byte, qualifiedName string) ([]byte, error) {
	if c := componentOf(path, src); c != nil {
		return c.editSymbol(qualifiedName, RemoveSymbol)
	}
	e, err := edit(path, src)
	if err != nil {
		return nil, err
	}
	node, container, err := e.find(qualifiedName)
	if err != nil {
		return nil, err
	}
	if len(node.Also) > 0 {
		return nil, fmt.Errorf("%s declares %s and %s together: modify that declaration instead", path, node.Name, strings.Join(node.Also, ", "))
	}
	list := container.Members
	at := slices.Index(list.Nodes, node)
	switch last := len(list.Nodes) - 1; {
	case list.NeedsMember && e.Language.Name == "python" && countCode(list.Nodes) == 1:
		return e.splice(node.Start, node.End, "pass"), nil
	case last == 0 && container == e.Root:
		return e.splice(list.Start, list.End, ""), nil
	case last == 0:
		return e.splice(list.Start, node.End, ""), nil
	case at == 0:
		return e.splice(node.Start, list.Nodes[1].Start, ""), nil
	case at < last && list.Nodes[at+1].Start-node.End <= node.Start-list.Nodes[at-1].End:
		// Of the two gaps the wider stays, as it may separate two groups.
		return e.splice(node.Start, list.Nodes[at+1].Start, ""), nil
	}
	previous := list.Nodes[at-1]
	if node.Listed && node.Trail == node.CodeEnd && previous.Listed {
		// The list has no comma at its end, and must not gain one.
		return e.splice(previous.CodeEnd, node.End, string(e.Source[previous.Trail:previous.End])), nil
	}
	return e.splice(previous.End, node.End, ""), nil
}

func countCode(nodes []*outline.Node) int {
	count := 0
	for _, n := range nodes {
		if n.Role != outline.Note {
			count++
		}
	}
	return count
}

// IsWholeFile reports whether text that was sent for one symbol is plainly a
// new version of the file: it has a package clause, or it declares most of what
// else the file does.
func IsWholeFile(path string, current []byte, name string, text []byte) bool {
	if c := componentOf(path, current); c != nil {
		return c.isWhole(name, text)
	}
	sent := outlineOf(path, text)
	if sent == nil {
		return false
	}
	keys := map[string]bool{}
	for _, n := range sent.Root.Children() {
		if n.Role == outline.Preamble && sent.Language.Name != "python" {
			return true
		}
		keys[n.Key] = true
	}
	e, err := edit(path, current)
	if err != nil {
		return false
	}
	target, _, _ := e.find(name)
	others, repeated, lacksImport := 0, 0, false
	for _, n := range e.Root.Children() {
		switch {
		case n.Role == outline.Import:
			lacksImport = lacksImport || !keys[n.Key]
		case n.Role == outline.Definition && (target == nil || target.End <= n.Start || n.End <= target.Start):
			if others++; keys[n.Key] {
				repeated++
			}
		}
	}
	if others > 0 {
		return 2*repeated > others
	}
	// The file has nothing else to lose, if the text brings its imports.
	return !lacksImport && target != nil && (len(keys) > 1 || !slices.Contains(e.Root.Children(), target)) &&
		slices.ContainsFunc(e.Root.Children(), func(n *outline.Node) bool { return n != target && n.Key != "" && keys[n.Key] })
}
