package syntax

import (
	"go/ast"
	"go/token"

	sitter "github.com/smacker/go-tree-sitter"
)

// References is what a file imports and uses.
type References struct{}

// goReferences reads the references of a Go file. The file was parsed with
// comments and without object resolution, and is partial after a syntax error.
func goReferences(_ *token.File, _ *ast.File, _ []byte, _ []Symbol) References {
	return References{}
}

// treeReferences reads the references of a file that tree-sitter parsed. The
// tree is closed on return, and may hold ERROR nodes.
func treeReferences(_ Language, _ *sitter.Language, _ *sitter.Node, _ []byte, _ []Symbol) References {
	return References{}
}
