package outline

import (
	"bytes"
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

var tomlName = strings.NewReplacer(" ", "", "\t", "", "[", "", "]", "", `"`, "")

// readTOML outlines tables and their keys; an array or an inline table is one value.
func readTOML(o *Outline, _ Trees) bool {
	if nestsTooDeep(o.Source) {
		return false
	}
	src := o.Source
	if err := checkTOML(src[bomLength(src):]); err != nil {
		line := 1
		if located := new(toml.DecodeError); errors.As(err, &located) {
			line, _ = located.Position()
		}
		o.fail(line, strings.TrimPrefix(err.Error(), "toml: "))
		return true
	}
	var literals []Span
	var top, keys []part
	closeTable := func() {
		if len(top) == 0 {
			top = keys
		} else {
			table := &top[len(top)-1]
			head := table.End
			if len(keys) > 0 {
				table.End = keys[len(keys)-1].End
			}
			if table.node.Members = o.unbracketed(head, table.End, keys); table.node.Members != nil {
				table.node.Members.Extensible = !table.node.Repeatable
			}
		}
		keys = nil
	}
	for at := bomLength(src); at < len(src); {
		if IsSpace(src[at]) {
			at++
			continue
		}
		end, nameEnd := tomlStatement(o, at, &literals)
		name := tomlName.Replace(string(src[at:nameEnd]))
		switch src[at] {
		case '#':
		case '[':
			closeTable()
			node := keyNode(name, at)
			node.Repeatable = bytes.HasPrefix(src[at:], []byte("[["))
			node.Ordered = node.Repeatable
			top = append(top, codePart(at, end, node))
		default:
			keys = append(keys, codePart(at, end, keyNode(name, at)))
		}
		at = end
	}
	closeTable()
	nameArrayTables(o, top)
	o.setRoot(top)
	o.qualify()
	o.literals = func() []Span { return literals }
	return true
}

// checkTOML leaves a long file with the check of its syntax alone: the search for
// keys that clash takes time with the square of their number.
func checkTOML(src []byte) error {
	const maxKeys = 10_000
	if bytes.Count(src, []byte{'='}) <= maxKeys {
		return toml.Unmarshal(src, new(map[string]any))
	}
	var parser unstable.Parser
	parser.Reset(src)
	for more := true; more; {
		more = parser.NextExpression()
	}
	return parser.Error()
}

// nameArrayTables settles what position means around [[tables]]. A table that
// follows one can belong to it, and a key above all tables must stay there.
func nameArrayTables(o *Outline, top []part) {
	arrays := map[string]bool{}
	for _, p := range top {
		node := p.node
		if o.Source[p.Start] != '[' {
			node.Lead = 1
		}
		if node.Repeatable {
			arrays[node.Name] = true
		}
		for i, b := range []byte(node.Name) {
			if b == '.' && arrays[node.Name[:i]] {
				node.Ordered, node.Repeatable = true, true
			}
		}
	}
}

// tomlStatement finds the end of the comment, header or key that starts at an
// offset, and the end of its name.
func tomlStatement(o *Outline, start int, literals *[]Span) (end, nameEnd int) {
	src := o.Source
	depth, at := 0, start
	for at < len(src) && (src[at] != '\n' || depth > 0) {
		next := at + 1
		switch src[at] {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case '#':
			next = o.Language.commentEnd(src, at)
			*literals = append(*literals, Span{at, next})
		case '"', '\'':
			next = tomlStringEnd(src, at)
			*literals = append(*literals, Span{at, next})
		}
		if nameEnd == 0 && (src[at] == '=' || src[at] == ']') {
			nameEnd = at
		}
		at = next
	}
	_, end = trim(src, start, at)
	return max(end, start+1), max(nameEnd, start)
}

func tomlStringEnd(src []byte, at int) int {
	quote := src[at]
	triple := []byte{quote, quote, quote}
	if !bytes.HasPrefix(src[at:], triple) {
		return StringEnd(src, at, quote == '"')
	}
	for i := at + 3; i < len(src); i++ {
		if quote == '"' && src[i] == '\\' {
			i++
		} else if bytes.HasPrefix(src[i:], triple) && !bytes.HasPrefix(src[i+1:], triple) {
			return i + 3
		}
	}
	return len(src)
}
