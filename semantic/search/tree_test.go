package search

import (
	"crypto/sha1"
	"io/fs"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// blobs is a store of file contents.
type blobs map[[20]byte][]byte

func (b blobs) read(blob [20]byte) ([]byte, error) {
	content, ok := b[blob]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return content, nil
}

func (b blobs) file(path, text string) graph.File {
	content := []byte(text)
	file := graph.File{Path: path, Blob: sha1.Sum(content), Facts: syntax.Extract(path, content)}
	if graph.IsManifest(path) {
		file.Manifest = content
	}
	b[file.Blob] = content
	return file
}

type tree struct {
	blobs blobs
	files []graph.File
	graph *graph.Graph
	index *Index
}

func newTree(t testing.TB, texts map[string]string) tree {
	t.Helper()
	tr := tree{blobs: make(blobs)}
	for _, path := range slices.Sorted(maps.Keys(texts)) {
		tr.files = append(tr.files, tr.blobs.file(path, texts[path]))
	}
	tr.graph = graph.New(tr.files)
	var err error
	if tr.index, err = New(tr.files, tr.blobs.read); err != nil {
		t.Fatal(err)
	}
	return tr
}

func readTree(t testing.TB, dir string) tree {
	t.Helper()
	texts := make(map[string]string)
	root := os.DirFS(dir)
	err := fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		content, err := fs.ReadFile(root, path)
		texts[path] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return newTree(t, texts)
}

// search returns its results as path::qualified name.
func (tr tree) search(text string, limit int) []string {
	var names []string
	for _, s := range tr.index.Search(tr.graph, Query{Text: text, Limit: limit, Content: tr.blobs.read}) {
		names = append(names, s.Path+"::"+s.QualifiedName)
	}
	return names
}
