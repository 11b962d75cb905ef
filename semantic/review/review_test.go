package review

import (
	"crypto/sha1"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/agentmesh/agentmesh/semantic/graph"
	"github.com/agentmesh/agentmesh/semantic/syntax"
)

// blobs holds content by its hash.
type blobs map[[20]byte][]byte

func (b blobs) file(path string, content []byte) graph.File {
	f := graph.File{Path: path, Blob: sha1.Sum(content), Facts: syntax.Extract(path, content)}
	if b[f.Blob] = content; graph.IsManifest(path) {
		f.Manifest = content
	}
	return f
}

func (b blobs) read(f graph.File) ([]byte, error) { return b[f.Blob], nil }

// changeOf describes edits to a tree. An empty text deletes the file.
func changeOf(base, edits map[string]string) Change {
	b := blobs{}
	var files, put []graph.File
	var remove []string
	for path, content := range base {
		files = append(files, b.file(path, []byte(content)))
	}
	for path, content := range edits {
		if content == "" {
			remove = append(remove, path)
		} else {
			put = append(put, b.file(path, []byte(content)))
		}
	}
	before := graph.New(files)
	return Change{Before: before, After: before.With(put, remove), Paths: slices.Collect(maps.Keys(edits)), Content: b.read}
}

// The secrets are put together here, so that no scanner takes this file for a leak.
var (
	githubToken = "ghp" + "_Zk3v9QpL2mXw7RtB5nYc8HdJ4sFa6GeU1oIq"
	awsKey      = "AKIA" + "Q3ZJ7XW2LK5MN4PB"
	keyBlock    = "-----BEGIN RSA PRIVATE" + " KEY-----\nMIIEowIBAAKCAQEA7bq98s1XkLp0aZ3vT\n"
)

const (
	sums     = "package sums\n\nfunc Add(a, b int) int { return plus(a, b) }\n\nfunc plus(a, b int) int { return a + b }\n\nfunc Old() {}\n"
	sumsTest = "package sums\n\nfunc TestAdd() { Add(1, 2) }\n"
)

func branchy(n int) string {
	return "package sums\n\nfunc Add(a, b int) int {\n" + strings.Repeat("\tif a > b { a-- }\n", n) + "\treturn a\n}\n\nfunc Old() {}\n"
}

func TestLocal(t *testing.T) {
	project := map[string]string{
		"go.mod": "module m", "sums/sums.go": sums, "sums/sums_test.go": sumsTest,
		"app/app.go":  "package app\n\nimport \"m/sums\"\n\nvar key = \"" + awsKey + "\"\n\nfunc Run() { sums.Add(1, 2) }\n",
		"lib/a.py":    "def load(path, strict=False):\n    return path\n\n\nclass Store:\n    def get(self):\n        pass\n",
		"src/util.ts": "export function slug(text: string) { return text; }\n",
	}
	edit := func(path, old, text string) map[string]string {
		return map[string]string{path: strings.Replace(project[path], old, text, 1)}
	}
	for _, c := range []struct {
		name  string
		edits map[string]string
		want  string
		score int
	}{
		{"tested through a caller", edit("sums/sums.go", "a + b", "b + a"), "", 5},
		{"untested", edit("sums/sums.go", "Old() {}", "Old() { println() }"), "warning test-gap sums/sums.go:7", 4},
		{"only a comment on untested code", edit("sums/sums.go", "func Old", "// Old is old.\nfunc Old"), "", 5},
		{"moved within its package", map[string]string{
			"sums/sums.go": strings.Replace(sums, "func Old() {}", "", 1), "sums/old.go": "package sums\nfunc Old() {}",
		}, "", 5},
		{"unused", edit("sums/sums.go", "func Old", "var spare = 1\nconst Limit = 2\nfunc Old"),
			"warning unused-code sums/sums.go:7, info unused-code sums/sums.go:8", 4},
		{"new and tested", map[string]string{
			"sums/new.go": "package sums\nfunc Sub() {}", "sums/new_test.go": "package sums\nfunc TestSub() { Sub() }",
		}, "", 5},
		{"public function removed", edit("sums/sums.go", "func Old() {}", ""), "warning public-api sums/sums.go:7", 4},
		{"removed but still used", edit("sums/sums.go", "func plus(a, b int) int { return a + b }", ""), "error dangling-reference sums/sums.go:3", 2},
		{"signature changed under its callers", edit("sums/sums.go", "Add(a, b int)", "Add(a, b, c int)"),
			"error public-api app/app.go:7, error public-api sums/sums_test.go:3, warning public-api sums/sums.go:3", 1},
		{"calls what is not there", edit("sums/sums.go", "a + b", "minus(a)"), "warning dangling-reference sums/sums.go:5", 4},
		{"import cycle", edit("sums/sums.go", "package sums\n", "package sums\nimport _ \"m/app\""), "error import-cycle sums/sums.go:2", 2},
		{"complex", map[string]string{"sums/sums.go": branchy(16)}, "warning complexity sums/sums.go:3", 4},
		{"at the limit of complexity", map[string]string{"sums/sums.go": branchy(15)}, "", 5},
		{"secret", map[string]string{".env": "A=1\nTOKEN=" + githubToken}, "error secret .env:2", 2},
		{"a secret that was there before", map[string]string{"app/app.go": project["app/app.go"] + "// x", "keys.txt": awsKey}, "", 5},
		{"keyword renamed", edit("lib/a.py", "strict=False", "exact=False"), "warning public-api lib/a.py:1, warning test-gap lib/a.py:1", 3},
		{"class removed with its method", map[string]string{"lib/a.py": "def load(path, strict=False):\n    return path\n"}, "warning public-api lib/a.py:5", 4},
		{"moved and exported again", map[string]string{
			"src/util.ts": "export { slug } from './slug';", "src/slug.ts": project["src/util.ts"],
		}, "", 5},
		{"moved without a trace", map[string]string{"src/util.ts": "", "src/slug.ts": project["src/util.ts"]}, "warning public-api src/slug.ts:1", 4},
		{"generated", map[string]string{"sums/gen.go": "// Code generated by hand. DO NOT EDIT.\npackage sums\nfunc spare() {}"}, "", 5},
	} {
		t.Run(c.name, func(t *testing.T) {
			report, err := Local(changeOf(project, c.edits))
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, f := range report {
				got = append(got, fmt.Sprintf("%s %s %s:%d", f.Severity, f.Category, f.Path, f.Line))
				if f.Message == "" || f.Suggestion == "" || f.EndLine < f.Line || strings.Contains(f.Message, githubToken) {
					t.Errorf("bad finding %+v", f)
				}
			}
			if strings.Join(got, ", ") != c.want || report.Score() != c.score {
				t.Errorf("got %v with score %d\nwant %s with score %d", report, report.Score(), c.want, c.score)
			}
		})
	}
}

func TestUnreadableContentFailsTheReview(t *testing.T) {
	change := changeOf(nil, map[string]string{"a.txt": "a"})
	failure := errors.New("disk")
	change.Content = func(graph.File) ([]byte, error) { return nil, failure }
	if _, err := Local(change); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
}

func TestCredentials(t *testing.T) {
	const sure, doubtful, none = "sure", "doubtful", ""
	for _, c := range []struct{ path, text, want string }{
		{"a.go", `var token = "` + githubToken + `"`, sure},
		{"a.env", "\ufeffKEY=" + awsKey + "\r\n", sure},
		{"id_rsa", keyBlock, sure},
		{"run.sh", "AGENTMESH_TOKEN=amt" + "_K5ZQ7XW2LJ3MN4PBV6CD2FGH7R", sure},
		{"key.json", `{"private_key": "` + strings.ReplaceAll(keyBlock, "\n", `\n`) + `"}`, sure},
		{"a.py", `aws_secret_access_key = "` + "k9Lm2Qx7Vb4Nz8Rt1Yw5" + `Hc3Jd6Fg0Sa/PeUoI+Xq"`, sure},
		{"bundle.js", strings.Repeat("a=1;", 50_000) + `t="` + githubToken + `"`, sure},
		{"keys.txt", "AKIA" + "IOSFODNN7EXAMPLE " + awsKey, sure},
		{"keys.txt", strings.Repeat("AKIA"+"IOSFODNN7EXAMPLE\n", 100) + awsKey, sure},
		{"testdata/id_rsa", keyBlock, doubtful},
		{"a.go", `key := "AKIA` + `IOSFODNN7EXAMPLE"`, doubtful},
		{"a.py", `DB_PASSWORD = "` + `q8Zr2mV7xL0pT4"`, doubtful},
		{"a.yaml", "url: postgres://app:" + "q8Zr2mV7xL0p@db/app", doubtful},
		{"a.go", `const header = "-----BEGIN RSA PRIVATE` + ` KEY-----"`, none},
		{"a.go", `const tokenHeader = "X-Forwarded-Access-Token"`, none},
		{"a.go", `password := os.Getenv("DATABASE_PASSWORD")`, none},
		{"a.yaml", "url: postgres://app:${PASSWORD}@db/app\napi_key: your_key_1a2b3c4d5e6f", none},
		{"a_test.go", `password := "` + `q8Zr2mV7xL0pT4"`, none},
		{"a.bin", "\x00" + githubToken, none},
	} {
		got := none
		if found := Credentials(c.path, nil, []byte(c.text)); slices.ContainsFunc(found, func(c Credential) bool { return c.Sure }) {
			got = sure
		} else if len(found) > 0 {
			got = doubtful
		}
		if got != c.want {
			t.Errorf("%s with %q: got %q, want %q", c.path, c.text, got, c.want)
		}
		if again := Credentials(c.path, []byte(c.text), []byte("  "+c.text+"\nmore\n")); len(again) > 0 {
			t.Errorf("%s with %q: an old secret is reported: %v", c.path, c.text, again)
		}
	}
}
