// Package query answers questions about one tree: ranked context, text search,
// outlines, impact and maps. Its functions only read the View they are given.
package query

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
	dkodv1 "github.com/agentmesh/agentmesh/node/api/dkod/v1"
	"github.com/agentmesh/agentmesh/node/internal/fault"
	"github.com/agentmesh/agentmesh/node/internal/gitobj"
	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/search"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// View is one tree with what was derived from it: a head, or a session's version
// with its edits.
type View struct {
	Tree  gitobj.Tree
	Graph *graph.Graph
	Index *search.Index
}

const (
	// maxReplyBytes leaves room under the 4 MiB that gRPC clients accept.
	maxReplyBytes = 3 << 20

	maxSignatureBytes = 500
	maxDocBytes       = 2000
)

// tokens is the Agent Protocol's estimate, rounded up.
func tokens(bytes int) int { return (bytes + 3) / 4 }

// Clean makes source, paths and command output fit a proto3 string. NUL goes
// too, since some clients cannot store it.
func Clean(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\ufffd"), "\x00", "\ufffd")
}

// clip cleans text and shortens it to limit bytes, between characters.
func clip(text string, limit int) string {
	const ellipsis = "…"
	text = Clean(text[:min(len(text), limit+utf8.UTFMax)])
	if len(text) <= limit {
		return text
	}
	end := limit - len(ellipsis)
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + ellipsis
}

func (v View) symbolRef(s graph.Symbol) *dkodv1.SymbolRef {
	ref := &dkodv1.SymbolRef{
		Id:            s.ID,
		Name:          Clean(s.Name),
		QualifiedName: Clean(s.QualifiedName),
		Kind:          string(s.Kind),
		Visibility:    string(s.Visibility),
		FilePath:      Clean(s.Path),
		StartByte:     uint32(s.Start),
		EndByte:       uint32(s.End),
		Signature:     clip(s.Signature, maxSignatureBytes),
	}
	if s.Doc != "" {
		ref.DocComment = new(clip(s.Doc, maxDocBytes))
	}
	if parent := v.parentID(s); parent != "" {
		ref.ParentId = &parent
	}
	return ref
}

func (v View) symbolInfo(s graph.Symbol) *agentmeshv1.SymbolInfo {
	return &agentmeshv1.SymbolInfo{
		Id:            s.ID,
		Path:          Clean(s.Path),
		QualifiedName: clip(s.QualifiedName, maxSignatureBytes),
		Kind:          string(s.Kind),
		Visibility:    string(s.Visibility),
		Line:          uint32(s.Line),
		EndLine:       uint32(s.EndLine),
		Signature:     clip(s.Signature, maxSignatureBytes),
		ParentId:      v.parentID(s),
	}
}

func (v View) parentID(s graph.Symbol) string {
	if symbols := declarations(v.Graph, s.Path); s.Parent >= 0 && s.Parent < len(symbols) {
		return graph.SymbolID(s.Path, symbols[s.Parent].QualifiedName)
	}
	return ""
}

// declarations returns a file's symbols; none if there is no such file.
func declarations(g *graph.Graph, path string) []syntax.Symbol {
	if file, ok := g.File(path); ok && file.Facts != nil {
		return file.Facts.Symbols
	}
	return nil
}

func symbolIn(path string, s syntax.Symbol) graph.Symbol {
	return graph.Symbol{ID: graph.SymbolID(path, s.QualifiedName), Path: path, Symbol: s}
}

// label names a symbol as a query may.
func label(s graph.Symbol) string { return Clean(s.Path + "::" + s.QualifiedName) }

// setting returns a request's number, or its default for 0, and refuses one past the limit.
func setting(name string, asked uint32, usual, most int) (int, error) {
	if asked == 0 {
		return usual, nil
	}
	if int64(asked) > int64(most) {
		return 0, fault.New(fault.Invalid, "%s is %d, and can be at most %d", name, asked, most)
	}
	return int(asked), nil
}

// allowance is the room that is left in a reply.
type allowance int

// take reports whether there is room for the message, and takes it if so.
func (a *allowance) take(m proto.Message) bool {
	const framing = 4
	size := allowance(proto.Size(m) + framing)
	if size > *a {
		return false
	}
	*a -= size
	return true
}

// sources reads symbols' text, and each file once.
type sources struct {
	tree  gitobj.Tree
	graph *graph.Graph
	files map[string][]byte
}

func (v View) sources() sources {
	return sources{tree: v.Tree, graph: v.Graph, files: make(map[string][]byte)}
}

func (r sources) of(s graph.Symbol) ([]byte, error) {
	content, ok := r.files[s.Path]
	if !ok {
		file, _ := r.graph.File(s.Path)
		var err error
		if content, err = r.tree.Blob(file.Blob); err != nil {
			return nil, fmt.Errorf("read %s: %w", s.Path, err)
		}
		r.files[s.Path] = content
	}
	if s.End > len(content) {
		return nil, fmt.Errorf("%s lies outside %s, which has %d bytes", s.QualifiedName, s.Path, len(content))
	}
	return content[s.Start:s.End], nil
}
