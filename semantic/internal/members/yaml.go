package members

import (
	"bytes"
	"slices"
	"strings"

	"github.com/agentmesh/agentmesh/semantic/internal/outline"
)

// readDocuments prepares YAML. Each document is a region, and claims the object that it describes.
func (f *File) readDocuments() {
	f.literals = yamlScalars(f.Source)
	if f.Root.Members == nil {
		return
	}
	var markers int
	var current []*outline.Node
	closeDocument := func() {
		if len(current) > 0 {
			f.documents, current = append(f.documents, f.document(current)), nil
		}
	}
	for _, n := range f.Root.Children() {
		rest, isMarker := bytes.CutPrefix(f.Source[n.Decl:n.CodeEnd], []byte("---"))
		if !isMarker || n.Role != outline.Statement {
			current = append(current, n)
			continue
		}
		if rest = bytes.TrimSpace(rest); len(rest) > 0 && rest[0] != '#' { // a tag, or the document itself
			f.documents = nil
			return
		}
		if end := n.Start + len(bytes.TrimRight(f.Source[n.Start:n.Decl], " \t\r\n")); end > n.Start {
			// The comments above a marker are the end of a document.
			current = append(current, &outline.Node{Role: outline.Note, Start: n.Start, Decl: n.Start, CodeEnd: end, Trail: end, End: end})
		}
		markers++
		closeDocument()
	}
	closeDocument()
	if markers == 0 || len(f.documents) == 0 {
		return
	}
	f.regions = nil
	for _, n := range f.documents {
		if f.regions = append(f.regions, outline.Span{Start: n.Start, End: n.End}); n.Key != "" {
			f.claims = append(f.claims, claim{"the object " + n.Key, n.Start, wholeFile})
		}
	}
}

// document makes one node of the keys and comments between two markers.
func (f *File) document(nodes []*outline.Node) *outline.Node {
	start, end := nodes[0].Start, nodes[len(nodes)-1].End
	list := between(start, end, "")
	for _, n := range nodes {
		if n.Role != outline.Statement || n.Members == nil {
			list.Nodes = append(list.Nodes, n)
			continue
		}
		// The outline wraps the keys of each of several documents, and gives the wrapper their outer comments.
		keys := slices.Clone(n.Children())
		first := *keys[0]
		first.Start, keys[0] = n.Start, &first
		last := *keys[len(keys)-1]
		last.CodeEnd, last.Trail, last.End, keys[len(keys)-1] = n.End, n.End, n.End, &last
		list.Nodes = append(list.Nodes, keys...)
	}
	n := &outline.Node{Role: outline.Statement, Ordered: true, Start: start, Decl: start, CodeEnd: end, Trail: end, End: end, Members: list}
	kind, name := f.valueAt(n, "kind"), f.valueAt(n, "metadata", "name")
	if kind != "" && name != "" {
		n.Key = strings.TrimSpace(kind + " " + name + " " + f.valueAt(n, "metadata", "namespace"))
		n.Fixed, n.Family = true, "object"
	}
	return n
}

func (f *File) valueAt(n *outline.Node, keys ...string) string {
	for _, key := range keys {
		at := slices.IndexFunc(n.Children(), func(child *outline.Node) bool { return child.Key == key })
		if at < 0 {
			return ""
		}
		n = n.Children()[at]
	}
	_, value, _ := bytes.Cut(f.Source[n.Decl:n.CodeEnd], []byte(":"))
	value, _, _ = bytes.Cut(value, []byte(" #"))
	return identity([][]byte{value})
}

// HasDocuments reports whether a file is YAML with more than one document.
func (f *File) HasDocuments() bool { return len(f.documents) > 1 }

// ListDocuments makes the documents of YAML the members of the file, even if there is just one. The markers
// between them are their gaps.
func (f *File) ListDocuments() {
	if len(f.documents) == 0 {
		return
	}
	o, root, list := *f.Outline, *f.Root, *f.Root.Members
	o.Root, root.Members, list.Nodes = &root, &list, f.documents
	f.Outline = &o
}

// yamlScalars finds the comments and scalars of YAML, so that only its own punctuation is left.
func yamlScalars(src []byte) []outline.Span {
	spans := []outline.Span{}
	endsHere := func(i int) bool { return i >= len(src) || outline.IsSpace(src[i]) }
	flow, lineStart, owner := 0, 0, 0 // owner is the column of the last key or dash
	for at := outline.Body(src).Start; at < len(src); {
		end := at
		switch b := src[at]; {
		case b == '\n':
			lineStart = at + 1
		case outline.IsSpace(b), b == ':' && (endsHere(at+1) || flow > 0), b == ',' && flow > 0:
		case b == '-' && endsHere(at+1):
			owner = at - lineStart
		case b == '[' || b == '{':
			flow++
		case flow > 0 && (b == ']' || b == '}'):
			flow--
		case b == '#':
			end = outline.LineEnd(src, at)
		case b == '"' || b == '\'':
			end = outline.StringEnd(src, at, b == '"')
		case flow == 0 && (b == '|' || b == '>'):
			end = blockScalarEnd(src, at, owner)
		default:
			for end++; end < len(src) && src[end] != '\n'; end++ {
				if c := src[end]; c == ':' && endsHere(end+1) || c == '#' && outline.IsSpace(src[end-1]) || flow > 0 && strings.IndexByte(",[]{}", c) >= 0 {
					break
				}
			}
		}
		if end > at {
			if spans = append(spans, outline.Span{Start: at, End: end}); end < len(src) && src[end] == ':' {
				owner = at - lineStart
			}
		}
		at = max(end, at+1)
	}
	return spans
}

// blockScalarEnd is the end of the last line that is deeper than a column.
func blockScalarEnd(src []byte, at, column int) int {
	end := outline.LineEnd(src, at)
	for start := end + 1; start < len(src); {
		line := src[start:outline.LineEnd(src, start)]
		if text := bytes.TrimLeft(line, " "); len(bytes.TrimSpace(text)) > 0 {
			if len(line)-len(text) <= column {
				break
			}
			end = start + len(line)
		}
		start += len(line) + 1
	}
	return end
}
