package graph

import (
	"crypto/sha1"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// tree is the content of files by path.
type tree map[string]string

func fileOf(path, content string) File {
	f := File{Path: path, Blob: sha1.Sum([]byte(content)), Facts: syntax.Extract(path, []byte(content))}
	if IsManifest(path) {
		f.Manifest = []byte(content)
	}
	return f
}

func (t tree) paths() []string { return slices.Sorted(maps.Keys(t)) }

func (t tree) graph() *Graph {
	var files []File
	for path, content := range t {
		files = append(files, fileOf(path, content))
	}
	return New(files)
}

// deleted is the content, in a change, of a file that it removes.
const deleted = "DELETED\n"

// onto applies a change to a graph.
func (t tree) onto(g *Graph) *Graph {
	var put []File
	var remove []string
	for _, path := range t.paths() {
		if t[path] == deleted {
			remove = append(remove, path)
		} else {
			put = append(put, fileOf(path, t[path]))
		}
	}
	return g.With(put, remove)
}

func readArchive(t testing.TB, path string) tree {
	t.Helper()
	archive, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	files := tree{}
	for _, f := range archive.Files {
		files[f.Name] = string(f.Data)
	}
	return files
}

// readFolder extracts every file below a folder.
func readFolder(t testing.TB, root string) []File {
	t.Helper()
	var files []File
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || strings.HasPrefix(path, ".git/") {
			return err
		}
		content, err := os.ReadFile(filepath.Join(root, path))
		files = append(files, fileOf(path, string(content)))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// symbols lists every symbol of the graph's code, with each file's own scope.
func (g *Graph) symbols() []Symbol {
	var all []Symbol
	for f := range g.under("") {
		for i := -1; f.family != "" && i < len(f.Facts.Symbols); i++ {
			all = append(all, place{f, i}.symbol())
		}
	}
	return all
}

// find returns the symbol "path:QualifiedName".
func (g *Graph) find(t testing.TB, name string) Symbol {
	t.Helper()
	path, qualified, _ := strings.Cut(name, ":")
	s, ok := g.Symbol(SymbolID(path, qualified))
	if !ok {
		t.Fatalf("no symbol %s", name)
	}
	return s
}

func label(s Symbol) string { return s.Path + ":" + s.QualifiedName }

func (e Edge) line() string {
	doubt := "?"
	if e.Certain {
		doubt = ""
	}
	return fmt.Sprintf("%s -%s%s-> %s", label(e.From), e.Kind, doubt, label(e.To))
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// sameLines reports the lines that only one of two sets has.
func sameLines(t testing.TB, what string, got, want []string) {
	t.Helper()
	for _, line := range got {
		if !slices.Contains(want, line) {
			t.Errorf("%s: unexpected %s", what, line)
		}
	}
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Errorf("%s: missing %s", what, line)
		}
	}
}
