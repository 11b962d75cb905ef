package outline

import (
	"bytes"
	"encoding/json"
	"errors"
)

// readJSON outlines objects by key; an array is one value. Comments and
// trailing commas are accepted here, as many configuration files have them.
func readJSON(o *Outline, _ Trees) bool {
	if nestsTooDeep(o.Source) {
		return false
	}
	o.findLiteralsWith(func(src []byte) []Span { return scanLiterals(src, o.Language, `"`) })
	r := jsonReader{Outline: o, plain: plainJSON(o)}
	if problem := JSONProblem(r.plain); problem != nil {
		o.fail(problem.Line, problem.Message)
		return true
	}
	start, end := trim(r.plain, 0, len(r.plain))
	document := &Node{Role: Group, Key: "<document>"}
	if r.plain[start] == '{' {
		document.Members, _ = r.object(start, 0)
	}
	o.setRoot([]part{codePart(start, end, document)})
	o.qualify()
	return true
}

// JSONProblem judges a text by the letter of the standard, but for a byte order mark.
func JSONProblem(src []byte) *Problem {
	src = src[bomLength(src):]
	if json.Valid(src) {
		return nil
	}
	problem := &Problem{Line: 1, Message: "invalid JSON"}
	var syntaxError *json.SyntaxError
	if errors.As(json.Unmarshal(src, new(json.RawMessage)), &syntaxError) {
		problem.Line, problem.Message = LineAt(src, max(int(syntaxError.Offset)-1, 0)), syntaxError.Error()
	}
	return problem
}

// plainJSON blanks the byte order mark, comments and trailing commas, keeping every offset.
func plainJSON(o *Outline) []byte {
	plain := bytes.Clone(o.Source)
	blank := func(start, end int) {
		for i := start; i < end; i++ {
			if plain[i] != '\n' {
				plain[i] = ' '
			}
		}
	}
	blank(0, bomLength(plain))
	last := -1 // the last byte that is neither whitespace nor comment
	for at := 0; at < len(plain); at++ {
		switch b := plain[at]; {
		case IsSpace(b):
			continue
		case b == '"':
			at = StringEnd(plain, at, true) - 1
		case b == '/':
			end := o.Language.commentEnd(plain, at)
			if end == at {
				return plain
			}
			blank(at, end)
			continue
		case (b == '}' || b == ']') && last >= 0 && plain[last] == ',':
			blank(last, last+1)
		}
		last = at
	}
	return plain
}

// jsonReader walks text that is known to be valid.
type jsonReader struct {
	*Outline
	plain []byte
}

func (r jsonReader) skip(at int) int {
	for IsSpace(r.plain[at]) || r.plain[at] == ',' || r.plain[at] == ':' {
		at++
	}
	return at
}

func (r jsonReader) object(open, depth int) (list *List, end int) {
	var parts []part
	at := r.skip(open + 1)
	for r.plain[at] != '}' {
		keyEnd := StringEnd(r.plain, at, true)
		node := keyNode(string(r.plain[at+1:keyEnd-1]), at)
		if node.Key == "default" { // of a package's exports, the first that fits wins
			node.Lead = -1
		}
		value := r.skip(keyEnd)
		if r.plain[value] == '{' && depth < maxDepth {
			node.Members, end = r.object(value, depth+1)
		} else {
			end = r.valueEnd(value)
		}
		parts = append(parts, codePart(at, end, node))
		at = r.skip(end)
	}
	if list = r.bracketed(open, at, parts, true); list != nil {
		list.Extensible = true
	}
	return list, at + 1
}

func (r jsonReader) valueEnd(at int) int {
	for depth := 0; ; at++ {
		switch b := r.plain[at]; {
		case b == '"':
			at = StringEnd(r.plain, at, true) - 1
		case b == '{' || b == '[':
			depth++
		case depth == 0 && (b == '}' || b == ',' || IsSpace(b)):
			return at
		case b == '}' || b == ']':
			depth--
		}
	}
}

func keyNode(name string, at int) *Node {
	if name == "" {
		name = `""`
	}
	return &Node{Role: Definition, Kind: kindKey, Key: name, Name: name, NameAt: at}
}
