package outline

import (
	"context"
	"go/build"
	"os"
	"path/filepath"
	"testing"

	sitter "github.com/smacker/go-tree-sitter"
	"github.com/smacker/go-tree-sitter/golang"
)

// BenchmarkGo is the reason that Go has a reader of its own: its whole outline
// against tree-sitter's parse alone, on a file of the standard library.
func BenchmarkGo(b *testing.B) {
	src, err := os.ReadFile(filepath.Join(build.Default.GOROOT, "src/net/http/server.go"))
	if err != nil {
		b.Skip(err)
	}
	b.Run("outline", func(b *testing.B) {
		b.SetBytes(int64(len(src)))
		for b.Loop() {
			Parse(LanguageOf("server.go"), src, Trees{})
		}
	})
	b.Run("tree-sitter", func(b *testing.B) {
		b.SetBytes(int64(len(src)))
		parser := sitter.NewParser()
		defer parser.Close()
		parser.SetLanguage(golang.GetLanguage())
		for b.Loop() {
			tree, err := parser.ParseCtx(context.Background(), nil, src)
			if err != nil {
				b.Fatal(err)
			}
			tree.Close()
		}
	})
}
