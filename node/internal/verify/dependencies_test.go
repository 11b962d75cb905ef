package verify

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/dirhash"
)

func zipOf(t *testing.T, content files) string {
	t.Helper()
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	for _, name := range slices.Sorted(maps.Keys(content)) {
		text := content[name]
		entry, err := archive.Create(name)
		if err == nil {
			_, err = io.WriteString(entry, text)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return buffer.String()
}

func tarballOf(t *testing.T, content files) string {
	t.Helper()
	var buffer bytes.Buffer
	compressed := gzip.NewWriter(&buffer)
	archive := tar.NewWriter(compressed)
	var err error
	for _, name := range slices.Sorted(maps.Keys(content)) {
		text := content[name]
		err = errors.Join(err, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(text))}))
		_, writeErr := io.WriteString(archive, text)
		err = errors.Join(err, writeErr)
	}
	if err := errors.Join(err, archive.Close(), compressed.Close()); err != nil {
		t.Fatal(err)
	}
	return buffer.String()
}

// index is a package registry on loopback.
type index struct {
	*httptest.Server
	mu      sync.Mutex
	content files
	asked   []string
}

// registry serves files. {url} in one stands for the server's own address.
func registry(t *testing.T, content files) *index {
	i := &index{content: content}
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.mu.Lock()
		text, ok := i.content[r.URL.Path]
		i.asked = append(i.asked, r.URL.Path)
		i.mu.Unlock()
		if !ok {
			http.NotFound(w, r)
			return
		}
		if strings.HasPrefix(text, "{") {
			w.Header().Set("Content-Type", "application/json")
		}
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(strings.ReplaceAll(text, "{url}", i.URL)))
	}))
	t.Cleanup(i.Close)
	return i
}

func (i *index) publish(more files) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.content = i.content.with(more)
}

func (i *index) wasAsked(part string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	return slices.ContainsFunc(i.asked, func(path string) bool { return strings.Contains(path, part) })
}

func goSum(t *testing.T, content files) string {
	t.Helper()
	sum, err := dirhash.Hash1(slices.Collect(maps.Keys(content)), func(name string) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(content[name])), nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return sum
}

func TestGoModulesAreFetchedOnce(t *testing.T) {
	const manifest = "module example.test/two\n"
	module := files{"example.test/two@v1.0.0/go.mod": manifest, "example.test/two@v1.0.0/two.go": "package two\n\nconst Two = 2\n"}
	proxy := registry(t, files{
		"/example.test/two/@v/v1.0.0.info": `{"Version":"v1.0.0"}`,
		"/example.test/two/@v/v1.0.0.mod":  manifest,
		"/example.test/two/@v/v1.0.0.zip":  zipOf(t, module),
	})
	t.Setenv("GOPROXY", proxy.URL)
	t.Setenv("GOSUMDB", "off")
	r := newRunner(t, Config{}, "go")
	head := files{
		"go.mod": goShop["go.mod"] + "\nrequire example.test/two v1.0.0\n",
		"go.sum": fmt.Sprintf("example.test/two v1.0.0 %s\nexample.test/two v1.0.0/go.mod %s\n", goSum(t, module), goSum(t, files{"go.mod": manifest})),
		"a.go":   "package a\n\nimport \"example.test/two\"\n\nconst A = two.Two\n",
	}
	const compiles = "typecheck:passed lint:passed affected_tests:skipped"
	expect(t, r, head, nil, "dependencies:passed "+compiles)

	unknown := files{"go.mod": head["go.mod"] + "require example.test/three v1.0.0\n"}
	report := expect(t, r, head, unknown, "dependencies:failed typecheck:skipped lint:skipped affected_tests:skipped")
	mentions(t, report, "example.test/three")

	proxy.Close()
	expect(t, r, head, files{"b.go": "package a\n"}, compiles)
}
