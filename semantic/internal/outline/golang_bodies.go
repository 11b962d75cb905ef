package outline

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/token"
	"hash/maphash"

	"github.com/agentmesh/agentmesh/internal/cache"
)

// A file that many agents change at once is parsed in many versions, which share
// nearly all their functions. So a body that was parsed before is blanked out,
// and its earlier syntax tree stands in. That changes no result.
const (
	// These bound the trees that are kept to about 16 MB, and usually a tenth of that.
	keptBodies  = 256
	maxBodySize = 4 << 10
)

// GoFile is a parsed Go file. Nobody may change it.
type GoFile struct {
	*ast.File
	// Bodies maps each function body that is empty in File to what it really holds.
	// The positions in that count from its own opening brace.
	Bodies map[*ast.BlockStmt]*ast.BlockStmt
}

type knownBody struct {
	text  string
	block *ast.BlockStmt
}

var (
	bodySeed    = maphash.MakeSeed()
	knownBodies = cache.NewCounted[uint64, knownBody](keptBodies)
)

// parseGo keeps the bodies that it parses if asked to, or if the file has some that are kept already.
func parseGo(src []byte, mode parser.Mode, keep bool) (GoFile, error) {
	spans := likelyBodies(src)
	if file, ok := parseAroundKnown(src, spans, mode); ok {
		keepBodies(file, src, spans)
		return file, nil
	}
	parsed, err := parser.ParseFile(token.NewFileSet(), "", src, mode)
	if keep && err == nil {
		keepBodies(GoFile{File: parsed}, src, spans)
	}
	return GoFile{File: parsed}, err
}

// likelyBodies finds, by their start, the braces of functions as gofmt lays them out. It may be wrong.
func likelyBodies(src []byte) map[int]Span {
	spans := map[int]Span{}
	for at := 0; ; {
		function := bytes.Index(src[at:], []byte("\nfunc "))
		if function < 0 {
			return spans
		}
		at = LineEnd(src, at+function+1)
		open := len(bytes.TrimSuffix(src[:at], []byte("\r"))) - 1
		if src[open] != '{' {
			continue
		}
		if length := bytes.Index(src[at:min(open+maxBodySize, len(src))], []byte("\n}")); length >= 0 {
			at += length + len("\n}")
			spans[open] = Span{open, at}
		}
	}
}

// parseAroundKnown fails unless the parser finds a function's body at each place that was blanked out.
func parseAroundKnown(src []byte, spans map[int]Span, mode parser.Mode) (GoFile, bool) {
	var blanked []byte
	known := map[Span]*ast.BlockStmt{}
	for _, span := range spans {
		text := src[span.Start:span.End]
		if body, ok := knownBodies.Get(maphash.Bytes(bodySeed, text)); ok && body.text == string(text) {
			if known[span] = body.block; blanked == nil {
				blanked = bytes.Clone(src)
			}
			for i := span.Start + 1; i < span.End-1; i++ {
				blanked[i] = ' '
			}
		}
	}
	if blanked == nil {
		return GoFile{}, false
	}
	parsed, err := parser.ParseFile(token.NewFileSet(), "", blanked, mode)
	file := GoFile{parsed, map[*ast.BlockStmt]*ast.BlockStmt{}}
	for span, body := range file.functionBodies {
		if block := known[span]; block != nil {
			file.Bodies[body] = block
		}
	}
	return file, err == nil && len(file.Bodies) == len(known)
}

func keepBodies(file GoFile, src []byte, spans map[int]Span) {
	for span, body := range file.functionBodies {
		if text := src[span.Start:span.End]; spans[span.Start] == span && file.Bodies[body] == nil {
			knownBodies.Add(maphash.Bytes(bodySeed, text), knownBody{string(text), body})
		}
	}
}

func (f GoFile) functionBodies(yield func(Span, *ast.BlockStmt) bool) {
	for _, declaration := range f.Decls {
		function, ok := declaration.(*ast.FuncDecl)
		if ok && function.Body != nil && !yield(Span{int(function.Body.Pos() - f.FileStart), int(function.Body.End() - f.FileStart)}, function.Body) {
			return
		}
	}
}
